// The reference for casts with scaled formats, and the checks that use it. Like reference.h, it
// works slowly in doubles and reads only the spec's keys.
#pragma once

#include "verify/paths.h"

// The amax history of a delayed or autoflex rule, oldest first. Start with a zeroed struct, and
// free `entries` afterwards.
typedef struct fpg_reference_history {
    double *entries;
    int count;
    double expected; // the amax that is predicted for the next cast
} fpg_reference_history;

// The scale of the block that holds an element, without the per-tensor scale. It is 1 in an
// unscaled format.
double fpg_reference_block_scale(const fpg_tensor *t, int64_t batch, int64_t row, int64_t column);

// That block's zero point or offset, likewise. It is 0 in a format that has neither.
double fpg_reference_block_offset(const fpg_tensor *t, int64_t batch, int64_t row, int64_t column);

// Writes everything that fpg_cast would, on host tensors. `history` replaces `options->history`.
fpg_status fpg_reference_scaled_cast(const fpg_tensor *source, const fpg_tensor *destination,
                                     const fpg_cast_options *options,
                                     fpg_reference_history *history);

// Casts on a path, and describes in `fault` the first result that differs from the reference. Both
// casts start from the destination's current bytes, so a stray write is found too. The path's
// result is left in the destination.
fpg_status fpg_try_cast(const fpg_path *path, const fpg_test_tensor *source,
                        const fpg_test_tensor *destination, const fpg_cast_options *options,
                        fpg_reference_history *history, char *fault, size_t bytes);

// Quantises and dequantises matrices of ordinary and extreme values, with partial blocks at the
// edges.
fpg_status fpg_verify_scaled(const fpg_format *format, const fpg_path *path, char *fault,
                             size_t bytes);
