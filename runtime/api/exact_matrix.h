// The inputs of the exact GEMM: pseudo-random, periodic matrices of a few small values, in any
// format.
#pragma once

#include "call/gemm.h"

// The few values that a format's elements, scales or offsets take.
typedef struct fpg_palette {
    float values[5];
    int count;
    double max;  // the largest magnitude
    double step; // the largest power of two that divides every value
} fpg_palette;

// A hash of (mn % period, k) picks the element at (mn, k) from its palette. Scales and offsets are
// picked in the same way from their block's coordinates, with a period of 3.
typedef struct fpg_exact_matrix {
    const fpg_format *format;
    int64_t mn, k; // the matrix's dimensions
    bool is_k_major;
    int64_t period;
    fpg_palette elements, scales, offsets; // a format without offsets has only 0
} fpg_exact_matrix;

// A power of two that the format holds as a normal number, as near to 1 as can be.
double fpg_unit_of(const fpg_format *element);

fpg_status fpg_choose_palettes(fpg_exact_matrix *matrix);

// The largest magnitude of a value, and the largest power of two that divides every value.
double fpg_max_exact_value(const fpg_exact_matrix *matrix);
double fpg_exact_step(const fpg_exact_matrix *matrix);

// The MN indices fall into a few classes. Two indices of one class have equal values along all of
// K.
int64_t fpg_class_count(const fpg_exact_matrix *matrix);
int64_t fpg_class_of(const fpg_exact_matrix *matrix, int64_t mn);

// A value includes its block's scale and offset, but not the tensor scale. Its magnitude is what
// the error bound counts, in which an element and an offset do not cancel.
typedef struct fpg_exact_value {
    double value, magnitude;
} fpg_exact_value;

fpg_exact_value fpg_class_value(const fpg_exact_matrix *matrix, int64_t class_index, int64_t k);

// Allocates the matrix and its block scales on the GPU, as they lie in memory. The caller frees
// both, even after a failure.
fpg_status fpg_upload_exact_matrix(const fpg_exact_matrix *matrix, fpg_stream stream,
                                   fpg_tensor *tensor);
