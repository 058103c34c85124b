// A layout is one tool's convention for storing quantised weights: the names, dtypes and shapes of
// the arrays, and the `quantization_config` that announces them. Each file in layouts/ defines one
// of these structs, and layouts/table.c lists them. Any member may be NULL.
#pragma once

#include "checkpoint/layouts/support/config_rules.h"
#include "checkpoint/layouts/support/weight_arrays.h"
#include "checkpoint/selection.h"

// What a layout's writer needs to know of a conversion.
typedef struct fpg_layout_request {
    const struct fpg_checkpoint_layout *layout;
    const fpg_model *model; // the input
    const fpg_format *format;
    const char *reader;  // the program that will load the output, or NULL for transformers
    fpg_choice *choices; // one for each weight
} fpg_layout_request;

typedef struct fpg_checkpoint_layout {
    // ---- Reading ----

    const char *quant_method;       // as a `quantization_config` names the layout
    const char *config_file;        // a file beside config.json that may hold such a config
    const char *config_file_suffix; // that file counts only if some array's name ends in this
    const char *metadata_key; // a key of safetensors metadata that holds a config of its own kind
    const fpg_config_rule *config_rules;

    // Takes what detection needs from a config that has passed `config_rules`.
    fpg_status (*read_config)(fpg_declared *declared, const fpg_config_place *at,
                              const json_t *config);

    // If `array` holds the elements of a weight in this layout, adds that weight to the model, and
    // otherwise does nothing. Every layout is asked, whatever the config says, since a lone file
    // has no config.
    fpg_status (*detect_weight)(fpg_model *model, const fpg_array *array);

    // ---- Writing ----

    const char *formats; // those that it holds, for messages
    bool is_opt_in;      // it is written only if the user names it or a reader
    // If this is not NULL, only the linear layers of a folder can be written, and its config must
    // name one of these space-separated classes.
    const char *architectures;

    // The name under which model_types.json knows `format`, or NULL if the layout cannot store it.
    const char *(*find_format)(const fpg_format *format);

    // The arrays for one weight. Their count is 0 if the layout cannot hold its shape.
    fpg_weight_arrays (*arrays_for)(const fpg_stored_weight *weight);

    // Sets the packings of a weight that is about to be written to those arrays, and fills any
    // array that does not depend on its values.
    fpg_status (*prepare_weight)(fpg_weight *out, const fpg_array *arrays);

    // Before a folder is written: deselects the weights that its reader could not load, or refuses.
    fpg_status (*fit_to_reader)(const fpg_layout_request *request);

    // The output's `quantization_config`, or NULL if memory has run out.
    json_t *(*write_config)(const fpg_layout_request *request);

    bool fuses_tensor_scales; // weights with one fpg_fusion_key must have the same tensor scale
} fpg_checkpoint_layout;
