#include "cli/model_options.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "checkpoint/formats.h"
#include "checkpoint/layouts/open.h"
#include "checkpoint/quantise/quantiser.h"

enum {
    LONGEST_BLOCK = 1 << 16
};

const fpg_option fpg_scale_option = {"scale", "BLOCK",
                                     .help =
                                         "Give a format that has no scales an f32 scale for each "
                                         "`tensor`, each `row`, or each N elements of a row."};
const fpg_option fpg_include_option = {"include", "PATTERN",
                                       .help =
                                           "Take these tensors too. A pattern may hold * and ?, "
                                           "and matches a whole name or some of its dotted parts."};
const fpg_option fpg_exclude_option = {"exclude", "PATTERN",
                                       .help = "Leave these tensors out. Both options may be "
                                               "repeated, and the last pattern that matches wins."};
const fpg_option fpg_unrelated_option = {
    "unrelated", "NAMES",
    .help = "Say which tensors beside quantised weights are no part of the quantisation. Give the "
            "last part of each name, as in gamma,beta."};
const fpg_option fpg_from_option = {"from", "FORMAT",
                                    .help = "Say what a .npy file holds, if its dtype does not."};
const fpg_option fpg_seed_option = {"seed", "N", .help = "Seed stochastic rounding."};

static bool read_whole_number(const char *word, uint64_t *number) {
    char *end = NULL;
    errno = 0;
    *number = strtoull(word, &end, 10);
    return *word >= '0' && *word <= '9' && !*end && errno == 0;
}

static bool read_block(const char *word, fpg_model_arguments *options) {
    uint64_t length = 0;
    const bool is_tensor = strcasecmp(word, "tensor") == 0;
    if (!is_tensor && strcasecmp(word, "row") != 0 &&
        (!read_whole_number(word, &length) || length < 1 || length > LONGEST_BLOCK)) {
        return false;
    }
    options->block_rows = is_tensor ? FPG_WHOLE : 1;
    options->block_columns = length ? (int32_t)length : FPG_WHOLE;
    return true;
}

fpg_exit fpg_read_model_arguments(const fpg_arguments *a, fpg_model_arguments *options) {
    *options = (fpg_model_arguments){
        .selection.patterns = calloc((size_t)a->option_count + 1, sizeof(fpg_name_pattern)),
        .modes = fpg_modes_of(a),
        .from = fpg_option_value(a, &fpg_from_option, NULL),
        .unrelated = fpg_option_value(a, &fpg_unrelated_option, NULL),
        .style = fpg_style_of(a)};
    fpg_selection *selection = &options->selection;
    if (!selection->patterns) {
        return fpg_failure("out of memory");
    }
    for (const fpg_given_option *o = a->options; o < a->options + a->option_count; o++) {
        if (o->option == &fpg_include_option || o->option == &fpg_exclude_option) {
            selection->patterns[selection->count++] =
                (fpg_name_pattern){o->value, o->option == &fpg_include_option, false};
        } else if (o->option == &fpg_seed_option &&
                   !read_whole_number(o->value, &options->modes.seed)) {
            return fpg_usage_error("--seed takes a whole number below 2^64, not `%s`", o->value);
        } else if (o->option == &fpg_scale_option && !read_block(o->value, options)) {
            return fpg_usage_error("--scale takes tensor, row or a length from 1 to %d, not `%s`",
                                   LONGEST_BLOCK, o->value);
        }
    }
    return FPG_EXIT_OK;
}

bool fpg_load_target(const char *name, const fpg_model_arguments *options,
                     const fpg_format **format) {
    if (!fpg_load_format(name, format)) {
        return false;
    }
    fpg_status status = FPG_OK;
    if (options->block_rows && fpg_is_scaled(*format)) {
        fpg_warning("%s keeps its own scales; --scale is for formats that have none", name);
    } else if (options->block_rows) {
        status =
            fpg_format_under_scale(*format, options->block_rows, options->block_columns, format);
    }
    if (status == FPG_OK && fpg_is_scaled(*format)) {
        const fpg_format *variant = NULL; // only the quantiser needs it: files record the format
        status = fpg_format_with_rule(*format, options->modes.scale_rule, &variant);
    }
    status = status == FPG_OK ? fpg_check_streamable(*format) : status;
    return status == FPG_OK || !fpg_failure("%s", fpg_last_error());
}

bool fpg_load_model(const char *path, const fpg_model_arguments *options, fpg_model *model) {
    const fpg_format *stored = NULL;
    *model = (fpg_model){0};
    if (options->from && !fpg_load_format(options->from, &stored)) {
        return false;
    }
    fpg_raise_file_limit(); // every shard stays open
    const fpg_model_options how = {.stored = stored, .unrelated = options->unrelated};
    return fpg_open_model(path, &how, model) == FPG_OK || !fpg_failure("%s", fpg_last_error());
}

json_t *fpg_shape_cell(const fpg_entry *entry, fpg_style style) {
    fpg_phrase text = fpg_phrase_of("%s", entry->rank ? "" : "scalar");
    for (int i = 0; i < entry->rank; i++) {
        text = fpg_phrase_of("%s%s%lld", text.text, i ? "x" : "", (long long)entry->shape[i]);
    }
    return style == FPG_AS_JSON ? fpg_shape_json(entry) : json_string(text.text);
}

const char *fpg_plural(size_t count) {
    return count == 1 ? "" : "s";
}
