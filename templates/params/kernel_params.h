// The parameters of casts and GEMMs, for the CPU and the GPU alike. All strides are in bytes.
//
// A destination is never transposed. If the caller's is, the runtime transposes the whole call.
#pragma once

#include "fpgen/kernels/params/base.h"

typedef struct fpg_shape {
    int64_t batches;
    int64_t rows;
    int64_t columns;
} fpg_shape;

// A matrix with one stored scale for each block of a scaled format.
typedef struct fpg_block_scales {
    uint8_t *data;
    int64_t row_stride, column_stride, batch_stride;
    int64_t first_row, first_column; // where the view starts in the matrix that was scaled
    bool transposed;                 // whether the view was transposed before any staging copy
} fpg_block_scales;

// How a tensor's stored elements become values: value = element x block scale x tensor scale.
// A scale that the tensor lacks has a null pointer.
typedef struct fpg_quantisation {
    float *tensor_scale;
    fpg_block_scales blocks;
} fpg_quantisation;

// A batch of matrices in memory. A "stored row" is contiguous: it is a row of the matrix, or a
// column if the view is transposed. Blocks of scales follow the stored rows.
typedef struct fpg_view {
    uint8_t *data;
    int64_t row_stride; // between stored rows
    int64_t batch_stride;
    bool transposed;
    fpg_quantisation quant;
} fpg_view;

// The state of the counter-based RNG for stochastic rounding. An element's random bits depend only
// on `key` and on its position: offset + *counter + its index in the caller's row-major order.
typedef struct fpg_rng {
    uint64_t key;
    uint64_t offset;
    const uint64_t *counter;
    uint64_t batch_step;
    uint64_t row_step;
    uint64_t column_step;
} fpg_rng;

// Space for the arguments of a cast's prologue (cast/source.cuh). The cast itself never reads it.
typedef struct fpg_hook_params {
    uint64_t opaque[3];
} fpg_hook_params;

typedef struct fpg_cast_params {
    fpg_shape shape;
    fpg_view source;
    fpg_view destination;
    fpg_rng rng;
    fpg_quantisation through;         // the scales of the fake-quantisation format
    float *amax;                      // or null
    struct fpg_amax_history *history; // or null
    const float *importance;          // for each column, under the rule `search`; or null
    // Null, or a flag that is set to 1 by a value that a GEMM's MMA type may lose.
    uint32_t *extremes;
    fpg_hook_params hook;
} fpg_cast_params;

// A scalar that the device reads from `address`, or `value` if the address is null.
typedef struct fpg_scalar {
    const float *address;
    float value;
} fpg_scalar;

// Where a GEMM applies an operand's block scales.
typedef enum fpg_scale_place {
    FPG_UNSCALED,
    FPG_AT_EPILOGUE,  // one scale serves all of K
    FPG_AT_PROMOTION, // to the accumulator of each block's part of K
    FPG_AT_DECODING   // to each element
} fpg_scale_place;

// The groups of a grouped GEMM. Group g is the rows of A, C and D from offsets[g - 1] up to
// offsets[g], and takes batch g of B and of the bias. The other tensors have a batch stride of 0,
// so a kernel can address every tensor with g as the batch.
typedef struct fpg_groups {
    int64_t count; // 0 if the GEMM is not grouped
    const int32_t *offsets;
    int64_t b_scale_step; // floats from one group's tensor scale of B to the next one's, or 0
} fpg_groups;

// D = activation(alpha x A x B + beta x C + bias). An absent term has a null `data`.
typedef struct fpg_gemm_params {
    fpg_shape shape; // of D
    int64_t k;
    fpg_view a, b, c, bias, d;
    fpg_groups groups;
    fpg_scalar alpha, beta;
    // The tensor scales of A and B, or null. Most can wait for the epilogue, and are moved here
    // from the views. A tensor scale that stays in its view is applied to each element.
    const float *a_scale, *b_scale;
    fpg_rng rng;
    float *amax;    // or null
    double unscale; // undoes the powers of two by which A and B were shifted into their MMA types
    int32_t activation;
    // Accumulators in the workspace: the partial ones of split-K, or those that cuBLASLt leaves for
    // the epilogue kernel.
    fpg_view accumulators;
    bool has_integer_accumulators; // they are int32, not f32
    // Null, or the flag of the casts that stage A and B. If one of them sets it, the tensor-core
    // kernel returns at once and the SIMT fallback computes D.
    uint32_t *extremes;
} fpg_gemm_params;

FPG_INLINE int64_t fpg_ceil_div(int64_t count, int64_t size) {
    return (count + size - 1) / size;
}

FPG_INLINE int64_t fpg_round_up(int64_t count, int64_t multiple) {
    return fpg_ceil_div(count, multiple) * multiple;
}

FPG_INLINE int64_t fpg_smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

FPG_INLINE int64_t fpg_larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// The number of blocks that cover a length. A `side` of 0 means one block for the whole length.
FPG_INLINE int64_t fpg_blocks_in(int64_t length, uint32_t side) {
    return side ? fpg_ceil_div(length, side) : length > 0;
}

FPG_INLINE int64_t fpg_elements(fpg_shape shape) {
    return shape.rows * shape.columns * shape.batches;
}

FPG_INLINE int64_t fpg_packed_bytes(int64_t elements, int64_t bits) {
    return (elements * bits + 7) >> 3;
}

FPG_INLINE uint8_t *fpg_row_address(const fpg_view *view, int64_t batch, int64_t row) {
    return view->data + (batch * view->batch_stride + row * view->row_stride);
}

// The address of the scale for the element at a stored row and column. A block side of 0 means the
// whole matrix.
FPG_INLINE uint8_t *fpg_scale_address(const fpg_block_scales *scales, uint32_t block_rows,
                                      uint32_t block_columns, int64_t batch, int64_t row,
                                      int64_t column) {
    const uint64_t down = block_rows ? (uint64_t)(scales->first_row + row) / block_rows : 0;
    const uint64_t across =
        block_columns ? (uint64_t)(scales->first_column + column) / block_columns : 0;
    return scales->data + (batch * scales->batch_stride + (int64_t)down * scales->row_stride +
                           (int64_t)across * scales->column_stride);
}

FPG_INLINE uint64_t fpg_position(const fpg_rng *rng, int64_t batch, int64_t row, int64_t column) {
    return rng->offset + (rng->counter ? *rng->counter : 0) + (uint64_t)batch * rng->batch_step +
           (uint64_t)row * rng->row_step + (uint64_t)column * rng->column_step;
}

// B's tensor scale for one group, given the first group's, which may be null.
FPG_INLINE const float *fpg_group_scale(const fpg_groups *groups, const float *first,
                                        int64_t group) {
    return first ? first + group * groups->b_scale_step : first;
}

FPG_INLINE float fpg_scalar_value(const fpg_scalar *scalar) {
    return scalar->address ? *scalar->address : scalar->value;
}
