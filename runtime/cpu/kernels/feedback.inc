// The kernel of feedback.h: an outer-product GEMM whose lanes are the rows of a weight.
//
//                      VECTORS
//                    +---------+
//              depth | errors  |
//           +-----+  +---------+
//   TARGETS |     |  | targets |   in registers
//           +-----+  +---------+
//
// The includer defines FPG_FEEDBACK as the kernel's name, FPG_LANES, fpg_lanes and multiply_add.
#pragma once

#include "cpu/kernels/feedback.h"
#include "cpu/kernels/hints.h"
#include "cpu/kernels/simd_load_store.h"

enum {
    TARGETS = 4,
    VECTORS = FPG_LANES == 8 ? 2 : 4, // AVX2 has only 16 registers
    L1_DEPTH = 64                     // so many errors stay in the L1 cache for all the targets
};

FPG_INLINE void feed_rows(const float *coefficients, size_t stride, const fpg_tile_column *errors,
                          size_t depth, fpg_tile_column *targets, size_t count, size_t row) {
    fpg_lanes sums[TARGETS][VECTORS];
    UNROLLED_16 for (size_t n = 0; n < count * VECTORS; n++) {
        sums[n / VECTORS][n % VECTORS] =
            load_32(targets[n / VECTORS].rows + row + n % VECTORS * FPG_LANES);
    }
    for (size_t i = 0; i < depth; i++) {
        UNROLLED for (size_t j = 0; j < count; j++) {
            uint32_t bits = 0;
            memcpy(&bits, coefficients + j * stride + i, sizeof bits);
            UNROLLED for (size_t v = 0; v < VECTORS; v++) {
                const fpg_lanes error = load_32(errors[i].rows + row + v * FPG_LANES);
                sums[j][v] = multiply_add(fpg_splat(bits), error, sums[j][v]);
            }
        }
    }
    UNROLLED_16 for (size_t n = 0; n < count * VECTORS; n++) {
        store_32(targets[n / VECTORS].rows + row + n % VECTORS * FPG_LANES,
                 sums[n / VECTORS][n % VECTORS]);
    }
}

FPG_INLINE void feed_targets(const float *coefficients, size_t stride,
                             const fpg_tile_column *errors, size_t depth, fpg_tile_column *targets,
                             size_t count) {
    for (size_t row = 0; row < FPG_TILE_ROWS; row += (size_t)VECTORS * FPG_LANES) {
        feed_rows(coefficients, stride, errors, depth, targets, count, row);
    }
}

void FPG_FEEDBACK(const float *coefficients, size_t stride, const fpg_tile_column *errors,
                  size_t depth, fpg_tile_column *targets, size_t count) {
    for (size_t i = 0; i < depth; i += L1_DEPTH) {
        const size_t taken = depth - i < L1_DEPTH ? depth - i : L1_DEPTH;
        size_t j = 0;
        for (; j + TARGETS <= count; j += TARGETS) {
            feed_targets(coefficients + j * stride + i, stride, errors + i, taken, targets + j,
                         TARGETS);
        }
        for (; j < count; j++) {
            feed_targets(coefficients + j * stride + i, stride, errors + i, taken, targets + j, 1);
        }
    }
}
