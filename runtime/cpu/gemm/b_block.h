// The piece of B that a kernel takes in one call.
#pragma once

#include "cpu/kernels/gemm.h"

// One k-block of one panel: k_count values of K from `k` on, in `columns` columns from `column` on.
typedef struct fpg_b_block {
    int64_t batch, column, columns, k, k_count;
    int64_t first_scale, scales; // the scale blocks along K that it touches
} fpg_b_block;

enum {
    FPG_MAX_BLOCK_SCALES = FPG_PANEL * (FPG_K_BLOCK / 4 + 1),
    FPG_MAX_BLOCK_ROW_BYTES = FPG_K_BLOCK * FPG_MAX_PANEL_BITS / 8
};

// Fills in which scales a k-block touches.
static inline void fpg_find_block_scales(fpg_b_block *b, uint32_t block) {
    b->first_scale = block ? b->k / block : 0;
    b->scales = block ? (b->k + b->k_count - 1) / block - b->first_scale + 1 : 1;
}
