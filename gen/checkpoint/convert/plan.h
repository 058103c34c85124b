// The plan of a conversion: what becomes of each weight, decided from the headers alone, before
// anything is written. `--dry-run` prints it, and convert.h carries it out.
#pragma once

#include "checkpoint/layouts/support/layout.h"
#include "checkpoint/quantise/amax.h"

// What is learnt of a weight while it is converted or copied.
typedef struct fpg_weight_outcome {
    fpg_amax_stats stats; // if something needed them
    float amax;           // as fpg_cast reports it
    bool is_transcoded;
    // The next in a circular list of the weights that share one tensor scale. The plan sets it, to
    // the weight's own index if it shares with none.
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

// Free the conversion even if this fails.
fpg_status fpg_plan_conversion(const fpg_selection *selection, fpg_conversion *conversion);
void fpg_free_conversion(fpg_conversion *conversion);

// The name of the output's layout, for reports. NULL if only plain tensors are written.
const char *fpg_planned_layout_name(const fpg_conversion *conversion);

// ---- The plan for the weight with this index ----

// Whether the input holds it with its last two dimensions swapped, compared with the loaded model.
bool fpg_is_read_transposed(const fpg_conversion *conversion, size_t index);

// Its shape and format in the output.
fpg_stored_weight fpg_planned_weight(const fpg_conversion *conversion, size_t index);

// The arrays that it becomes. A weight that is left as it is keeps its arrays and their names.
fpg_weight_arrays fpg_planned_arrays(const fpg_conversion *conversion, size_t index);

// The name of one of those arrays, or NULL if memory has run out. The caller frees it.
char *fpg_planned_name(const fpg_conversion *conversion, size_t index,
                       const fpg_weight_arrays *arrays, size_t part);

// In a folder, all its arrays go to the shard that held its elements.
size_t fpg_planned_shard(const fpg_conversion *conversion, size_t index);
