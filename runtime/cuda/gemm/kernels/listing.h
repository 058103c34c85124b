// What the *_configs.c files share. Each lists one kernel's configs, and defines its table row.
#pragma once

#include "cuda/gemm/kernels/kernels.h"

enum {
    FPG_PROMOTION_TILE = 128 // one promotion covers at most this many elements of K, and columns
};

// Skips a tile that does not fit in shared memory, or that is not the forced one.
fpg_status fpg_add_config(const fpg_config_listing *l, fpg_gemm_config config, bool needs_k_major);

// A kernel that promotes applies the scales of blocks that span whole multiples of 128 along K,
// unless they have offsets.
fpg_gemm_input fpg_gemm_input_of(const fpg_format *format, bool is_k_major, bool promotes);

// The part of a shift by 2^exponent that a kernel undoes as it promotes, so that its accumulators
// do not overflow before D would. A larger part could take a partial sum out of f32's range.
static inline int fpg_shift_undone_at_promotion(int exponent) {
    return (int)fpg_larger(-16, fpg_smaller(exponent, 16));
}

// That part for a weight-only kernel. Without fix-ups, only A's scales can be extreme, and folded
// scales already make up for B's shift.
int fpg_prepacked_shift_undone(const fpg_config_listing *l);

// Chooses among `types` for a dense kernel. Prepacked weights keep the MMA type of their layout,
// and the kernel that unpacks them applies their block scales and offsets.
fpg_status fpg_choose_dense_types(const fpg_config_listing *l, unsigned types, bool promotes,
                                  fpg_mma_inputs *mma);
