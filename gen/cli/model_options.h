// What `analyze` and `convert` share: the options that open a model, choose its tensors and put a
// format under a scale.
#pragma once

#include "checkpoint/selection.h"
#include "cli/listing.h"

extern const fpg_option fpg_scale_option, fpg_include_option, fpg_exclude_option,
    fpg_unrelated_option, fpg_from_option, fpg_seed_option;

// The entries for a verb's list of options.
#define FPG_MODEL_OPTIONS                                                                      \
    &fpg_scale_option, &fpg_scale_rule_option, &fpg_include_option, &fpg_exclude_option,       \
        &fpg_unrelated_option, &fpg_from_option, &fpg_rounding_option, &fpg_saturation_option, \
        &fpg_seed_option

typedef struct fpg_model_arguments {
    fpg_selection selection;
    fpg_cast_options modes;
    const char *from, *unrelated;
    int32_t block_rows, block_columns; // 0 without --scale
    fpg_style style;
} fpg_model_arguments;

// Reads FPG_MODEL_OPTIONS. The caller frees `selection.patterns`, even if this fails.
fpg_exit fpg_read_model_arguments(const fpg_arguments *arguments, fpg_model_arguments *options);

// Loads a format, applies --scale to it, and checks that --scale-rule suits it. If that fails, this
// prints why and returns false.
bool fpg_load_target(const char *name, const fpg_model_arguments *options,
                     const fpg_format **format);

// Opens a checkpoint, or prints why it cannot. Close the model even if this fails.
bool fpg_load_model(const char *path, const fpg_model_arguments *options, fpg_model *model);

// A tensor's shape: a list in JSON, and otherwise text such as "576x1536".
json_t *fpg_shape_cell(const fpg_entry *entry, fpg_style style);

// Returns "s" unless the count is 1.
const char *fpg_plural(size_t count);
