// Adds B's offsets to the accumulators. A weight is element x scale + offset, so over one block
//
//     sum of a x weight  =  scale x (sum of a x element)  +  offset x (sum of a)
//
// The other kernels compute the first term, and know nothing of offsets. The second is a small GEMM
// of A's row sums with B's offsets, with one value of K for each block. gemmlowp and ggml's Q4_1 do
// the same. A zero point first becomes the offset -(zero point x scale).
#pragma once

#include "cpu/kernels/gemm_microkernel.inc"

static void fold_zero_points(const float *zero_points, const float *scales, float *offsets,
                             size_t count) {
    for (size_t i = 0; i < count; i += FPG_LANES) {
        store_32(offsets + i, (fpg_lanes)(-(fpg_floats)load_32(zero_points + i) *
                                          (fpg_floats)load_32(scales + i)));
    }
}

// The register tile is the microkernel's, for the NR columns from `column` on.
FPG_INLINE void add_offsets_to_micropanel(size_t rows, const fpg_k_block_params *g, size_t column) {
    float *acc_tile = g->acc_tile + column;
    fpg_lanes accumulators[FPG_MR][NR_VECTORS];
    UNROLLED for (size_t i = 0; i < rows; i++) {
        UNROLLED for (size_t j = 0; j < NR_VECTORS; j++) {
            accumulators[i][j] = load_32(acc_tile + i * FPG_PANEL + j * FPG_LANES);
        }
    }
    size_t block = 0;
    do {
        fpg_lanes offsets[NR_VECTORS];
        UNROLLED for (size_t j = 0; j < NR_VECTORS; j++) {
            offsets[j] = load_32(g->b_offsets + block * FPG_PANEL + column + j * FPG_LANES);
        }
        UNROLLED for (size_t i = 0; i < rows; i++) {
            const fpg_lanes sum = fpg_splat((g->row_sums + i * g->row_sum_stride)[block]);
            UNROLLED for (size_t j = 0; j < NR_VECTORS; j++) {
                accumulators[i][j] = accumulate_f32(accumulators[i][j], sum, offsets[j]);
            }
        }
    } while (++block != g->blocks);
    UNROLLED for (size_t i = 0; i < rows; i++) {
        UNROLLED for (size_t j = 0; j < NR_VECTORS; j++) {
            store_32(acc_tile + i * FPG_PANEL + j * FPG_LANES, accumulators[i][j]);
        }
    }
}

static void add_offsets(const fpg_k_block_params *gemm, size_t rows) {
    UNROLLED for (size_t count = 1; count <= FPG_MR; count++) {
        _Pragma("GCC unroll 1") for (size_t column = 0; count == rows && column < FPG_PANEL;
                                     column += NR) {
            add_offsets_to_micropanel(count, gemm, column);
        }
    }
}
