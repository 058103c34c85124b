// A conversion's request, its plan, and what is learnt while it runs. plan.h fills it in.
#pragma once

#include "checkpoint/layouts/support/layout.h"
#include "checkpoint/quantise/amax.h"

// What is learnt of a weight while it is converted or copied.
typedef struct fpg_weight_outcome {
    fpg_amax_stats stats; // if something needed them
    float amax;           // as fpg_cast reports it

    // The plan sets the rest.
    bool is_transcoded, may_round;
    // The next in a circular list of the weights that are rounded under one tensor scale. It is the
    // weight's own index if it shares with none.
    size_t next_fused;
} fpg_weight_outcome;

typedef struct fpg_conversion {
    // The caller fills these in.
    const fpg_model *model;
    const char *path; // of the output
    const fpg_format *format;
    fpg_cast_options modes;  // the rounding, saturation and seed
    const char *reader;      // the program that will load the output, or NULL for transformers
    const char *layout_name; // a `quant_method`, or NULL for the format's usual layout
    bool takes_any_value;    // round values that are out of range, instead of refusing them

    // The plan fills these in.
    fpg_container container;
    const fpg_checkpoint_layout *layout; // a weight that it cannot hold falls back to fpgen's
    bool has_config;
    bool keeps_quantization_config;             // the input's is still true of the output
    const fpg_checkpoint_layout *config_layout; // which writes the new one, or NULL for none
    fpg_choice *choices;                        // one for each weight
    fpg_weight_outcome *outcomes;               // likewise
    size_t selected_count;
    json_t *weight_map; // from each array of the output to the name of its shard
    int64_t bytes;      // of those arrays
    json_t *skipped;    // the names of the folder's files that are not copied
} fpg_conversion;
