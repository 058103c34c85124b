// The arrays in which a writer stores a weight, and the weight that they then hold.
#pragma once

#include "checkpoint/model.h"

// All that a reader must know of a weight besides its bytes.
typedef struct fpg_stored_weight {
    fpg_entry entry; // its name, and its shape as it is stored
    const fpg_format *format;
    bool is_transposed; // the user's tensor has the last two dimensions swapped
    bool is_stacked;    // blocks restart in each matrix, instead of running through the stack
} fpg_stored_weight;

typedef struct fpg_weight_arrays {
    size_t count;
    fpg_entry parts[FPG_MAX_FOREIGN_PARTS]; // in the order of fpg_parts_of
    const char
        *suffixes[FPG_MAX_FOREIGN_PARTS]; // which follow the weight's name in each part's name
    size_t replaced_bytes; // so many of that name's last bytes make way for the suffix
    int64_t bytes;         // of all the parts
    bool is_foreign;       // they are in another tool's layout
    bool needs_record;     // they are in fpgen's layout, and are no plain tensor
    bool divides;          // the tensor scale is stored as its reciprocal
} fpg_weight_arrays;

// Appends a part with this dtype and the rank and shape of `shape`.
void fpg_add_part(fpg_weight_arrays *arrays, const char *suffix, const fpg_dtype *dtype,
                  fpg_entry shape);

// The shape of the weight's scales, as a matrix. Those of a stack's matrices follow one another.
fpg_entry fpg_scale_matrix_of(const fpg_stored_weight *stored);

// The weight that these arrays hold, with the scales in that shape.
fpg_weight fpg_weight_in(const fpg_stored_weight *stored,
                         const fpg_array *const parts[FPG_MAX_PARTS]);

// The reverse, for a weight that is in fpgen's layout or has no scales.
fpg_stored_weight fpg_stored_weight_of(const fpg_weight *weight);
