// fpgen's own layout, which holds a weight of any shape in any format. `fpgen convert` and Python's
// fpgen.save both write it through these functions.
#pragma once

#include "checkpoint/layouts/support/layout.h"

extern const fpg_checkpoint_layout fpg_own_layout;

// An unscaled weight in a dtype of 16 bits or more becomes a plain tensor, and needs no record.
fpg_weight_arrays fpg_own_layout_arrays(const fpg_stored_weight *stored);

// Adds the weights that the shards' records list, and those of any PackedLinear whose state_dict
// was saved.
fpg_status fpg_read_records(fpg_model *model);

// The record of one file, while it is being built. It starts as zero.
typedef struct fpg_record {
    json_t *formats, *tensors;
    const fpg_format *latest; // the format of the previous weight
    size_t index;             // of that format in `formats`
    int version;              // the lowest that describes every weight so far
} fpg_record;

fpg_status fpg_add_to_record(fpg_record *record, const fpg_stored_weight *stored);

// Puts the record in the file's metadata, in place of any earlier one, and frees it.
fpg_status fpg_finish_record(fpg_record *record, json_t *metadata);
