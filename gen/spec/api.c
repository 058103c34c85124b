// <fpgen/spec.h>: the faults go to fpg_last_error() in place of a stream.
#include <fpgen/spec.h>

#include <stdlib.h>

#include "spec/spec.h"

// With no `yaml`, the origin is a name or a path to load.
static fpg_status read_format(const char *yaml, size_t bytes, const char *origin,
                              const fpg_format **format) {
    char *message = NULL;
    size_t length = 0;
    FILE *faults = open_memstream(&message, &length);
    if (!faults) {
        return FPG_NO_MEMORY();
    }
    fpg_spec spec = {0};
    const fpg_status status = yaml ? fpg_parse_spec(yaml, bytes, origin, &spec, faults)
                                   : fpg_load_spec(origin, &spec, faults);
    fclose(faults);
    if (status == FPG_OK) {
        *format = spec.format;
    } else {
        fpg_set_error("%.*s", length ? (int)length - 1 : 0, length ? message : "");
    }
    free(spec.description);
    free(message);
    return status;
}

fpg_status fpg_format_load(const char *name_or_path, const fpg_format **format) {
    if (!name_or_path || !format) {
        return FPG_INVALID("%s is NULL", format ? "name_or_path" : "format");
    }
    return read_format(NULL, 0, name_or_path, format);
}

fpg_status fpg_format_parse(const char *yaml, size_t bytes, const char *origin,
                            const fpg_format **format) {
    if (!yaml || !format) {
        return FPG_INVALID("%s is NULL", format ? "yaml" : "format");
    }
    return read_format(yaml, bytes, origin ? origin : "spec", format);
}
