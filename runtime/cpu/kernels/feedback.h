// The kernel of GPTQ's error feedback, as the code in gptq/ sees it. feedback.inc is its one
// source.
#pragma once

#include <stddef.h>

enum {
    FPG_TILE_ROWS = 64 // the rows of a weight that are rounded together, one in each lane
};

// One column of those rows.
typedef struct fpg_tile_column {
    float rows[FPG_TILE_ROWS];
} fpg_tile_column;

// targets[j] += coefficients[j x stride + i] x errors[i], for each j < count and i < depth.
typedef void fpg_feedback_kernel(const float *coefficients, size_t stride,
                                 const fpg_tile_column *errors, size_t depth,
                                 fpg_tile_column *targets, size_t count);

fpg_feedback_kernel fpg_scalar_feedback, fpg_avx2_feedback, fpg_avx512_feedback, fpg_neon_feedback;
