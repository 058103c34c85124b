#include "spec/spec.h"

#include <errno.h>
#include <stdlib.h>

#include "core/files.h"
#include "spec/keys.h"
#include "spec/names.h"

static fpg_status refuse_size(const char *origin, FILE *faults) {
    fprintf(faults, "%s: error: a spec may not be larger than 1 MiB\n", origin);
    return FPG_INVALID_ARGUMENT;
}

fpg_status fpg_parse_spec(const char *text, size_t bytes, const char *origin, fpg_spec *spec,
                          FILE *faults) {
    if (bytes > FPG_LARGEST_SPEC) {
        return refuse_size(origin, faults);
    }
    fpg_report report = {.origin = origin, .text = text, .bytes = bytes};
    fpg_keys keys;
    fpg_read_keys(&report, &keys);
    fpg_print_report(&report, faults);
    const fpg_status status =
        report.count ? FPG_INVALID_ARGUMENT : fpg_float_format(&keys.spec, &spec->format);
    if (status == FPG_OK) {
        spec->description = keys.description;
        return FPG_OK;
    }
    if (report.count == 0) {
        fprintf(faults, "%s: error: %s\n", origin, fpg_last_error());
    }
    free(keys.description);
    return status;
}

static fpg_status load_shipped(const char *name, fpg_spec *spec, FILE *faults) {
    const fpg_file *file = fpg_find_shipped(name);
    if (file) {
        return fpg_parse_spec(file->text, strlen(file->text), file->name, spec, faults);
    }
    const char *nearest = fpg_suggest_shipped(name);
    fprintf(faults, "error: no shipped format is called `%.80s`\n", name);
    if (nearest) {
        fprintf(faults, "help: did you mean `%s`?\n", nearest);
    } else {
        fputs("help: a spec's path holds a `/` or ends in .yaml; `fpgen --help` lists the names\n",
              faults);
    }
    return FPG_INVALID_ARGUMENT;
}

fpg_status fpg_load_spec(const char *name_or_path, fpg_spec *spec, FILE *faults) {
    if (!fpg_is_spec_path(name_or_path)) {
        return load_shipped(name_or_path, spec, faults);
    }
    char *text = NULL;
    size_t bytes = 0;
    if (!fpg_read_file(name_or_path, FPG_LARGEST_SPEC, &text, &bytes)) {
        if (errno == EFBIG) {
            return refuse_size(name_or_path, faults);
        }
        fprintf(faults, "%s: error: cannot read the spec: %s\n", name_or_path, strerror(errno));
        return FPG_INVALID_ARGUMENT;
    }
    const fpg_status status = fpg_parse_spec(text, bytes, name_or_path, spec, faults);
    free(text);
    return status;
}
