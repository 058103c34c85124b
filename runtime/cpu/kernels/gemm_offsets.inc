// Adds B's offsets to the accumulators. A weight is element x scale + offset, so over one block
//
//     sum of a x weight  =  scale x (sum of a x element)  +  offset x (sum of a)
//
// The other kernels compute the first term, and know nothing of offsets. The second is a small GEMM
// of A's row sums with B's offsets, with one value of K for each block. gemmlowp and ggml's Q4_1 do
// the same. A zero point first becomes the offset -(zero point x scale).
#pragma once

#include "cpu/kernels/gemm_microkernel.inc"
#include "cpu/kernels/gemm_scales.inc"

FPG_INLINE fpg_lanes fold_zero_point(fpg_lanes zero_points, const float *scales) {
    return (fpg_lanes)(-(fpg_floats)zero_points * (fpg_floats)load_32(scales));
}

static void fold_zero_points(const float *zero_points, const float *scales, float *offsets,
                             size_t count) {
    for (size_t first = 0; first < count; first += FPG_PANEL) {
        UNROLLED for (size_t i = 0; i < FPG_PANEL; i += FPG_LANES) {
            store_32(offsets + first + i,
                     fold_zero_point(load_32(zero_points + first + i), scales + first + i));
        }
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
        if (count == rows) {
            _Pragma("GCC unroll 1") for (size_t column = 0; column < FPG_PANEL; column += NR) {
                add_offsets_to_micropanel(count, gemm, column);
            }
        }
    }
}

// One row uses each offset once, so this decodes them in registers. The bits are add_offsets's.
FPG_INLINE void gemv_offsets_by(fpg_scale_decoder decoder, size_t bytes, fpg_scale_constants how,
                                const uint8_t *words, bool are_zero_points,
                                const fpg_k_block_params *g) {
    enum {
        VECTORS = FPG_PANEL / FPG_LANES
    };
    float *acc_tile = g->acc_tile;
    const float *scales = g->b_scales;
    const uint32_t *sum = g->row_sums;
    const uint32_t *end = sum + g->blocks;
    fpg_lanes accumulators[VECTORS];
    UNROLLED_16 for (size_t j = 0; j < VECTORS; j++) {
        accumulators[j] = load_32(acc_tile + j * FPG_LANES);
    }
    do {
        const fpg_lanes value = fpg_splat(*sum);
        prefetch_later_block(words, bytes);
        UNROLLED_16 for (size_t j = 0; j < VECTORS; j++) {
            const fpg_lanes stored =
                decode_scale_vector(decoder, bytes, &how, words + j * FPG_LANES * bytes);
            accumulators[j] = accumulate_f32(
                accumulators[j], value,
                are_zero_points ? fold_zero_point(stored, scales + j * FPG_LANES) : stored);
        }
        words += FPG_PANEL * bytes, scales += FPG_PANEL;
    } while (++sum != end);
    UNROLLED_16 for (size_t j = 0; j < VECTORS; j++) {
        store_32(acc_tile + j * FPG_LANES, accumulators[j]);
    }
}

static void gemv_offsets(const fpg_scale_constants *how, const uint8_t *words, bool are_zero_points,
                         const fpg_k_block_params *gemm) {
    if (are_zero_points) {
        WITH_SCALE_DECODER(how, gemv_offsets_by, *how, words, true, gemm)
    } else {
        WITH_SCALE_DECODER(how, gemv_offsets_by, *how, words, false, gemm)
    }
}
