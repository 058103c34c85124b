// What a cast or a GEMM is told at run time, on the CPU and the GPU alike.
//
// The destination is never transposed: the runtime transposes the whole job instead.
#pragma once

#include "base.h"

typedef struct fpg_shape {
    int64_t batches;
    int64_t rows;
    int64_t columns;
} fpg_shape;

// A "line" is a run of elements in memory: a row, or a column if the view is transposed.
typedef struct fpg_view {
    uint8_t *data;
    int64_t line_stride;
    int64_t batch_stride;
    bool transposed;
    const float *scale; // or null
} fpg_view;

// An element's position is offset + *counter + its index in the caller's row-major order.
typedef struct fpg_draws {
    uint64_t key;
    uint64_t offset;
    const uint64_t *counter;
    uint64_t batch_step;
    uint64_t row_step;
    uint64_t column_step;
} fpg_draws;

typedef struct fpg_cast_job {
    fpg_shape shape;
    fpg_view source;
    fpg_view destination;
    fpg_draws draws;
    const float *through_scale; // or null
    float *amax;                // or null
} fpg_cast_job;

// A number that the host knew at launch, or that the device reads when it gets there.
typedef struct fpg_scalar {
    const float *address;
    float value;
} fpg_scalar;

// D = activation(alpha x A x B + beta x C + bias). A term that is absent has no data.
typedef struct fpg_gemm_job {
    fpg_shape shape; // of D
    int64_t depth;   // K
    fpg_view a, b, c, bias, d;
    fpg_scalar alpha, beta;
    fpg_draws draws;
    float *amax;    // or null
    double unscale; // undoes the powers of two that A and B took on in their carriers
    int32_t activation;
    // Where K is split, f32 sums wait here for the epilogue kernel: a set of batches for each part.
    int32_t splits;
    fpg_view sums;
} fpg_gemm_job;

FPG_INLINE int64_t fpg_ceil_div(int64_t count, int64_t size) {
    return (count + size - 1) / size;
}

FPG_INLINE int64_t fpg_smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

FPG_INLINE int64_t fpg_elements(fpg_shape shape) {
    return shape.rows * shape.columns * shape.batches;
}

FPG_INLINE int64_t fpg_packed_bytes(int64_t elements, int64_t bits) {
    return (elements * bits + 7) >> 3;
}

FPG_INLINE uint8_t *fpg_line(const fpg_view *view, int64_t batch, int64_t line) {
    return view->data + (batch * view->batch_stride + line * view->line_stride);
}

FPG_INLINE uint64_t fpg_position(const fpg_draws *draws, int64_t batch, int64_t row,
                                 int64_t column) {
    return draws->offset + (draws->counter ? *draws->counter : 0) +
           (uint64_t)batch * draws->batch_step + (uint64_t)row * draws->row_step +
           (uint64_t)column * draws->column_step;
}

FPG_INLINE float fpg_scalar_value(const fpg_scalar *scalar) {
    return scalar->address ? *scalar->address : scalar->value;
}
