// Helpers for tests that quantise one row of floats on a path.
#pragma once

#include "support/testing.h"
#include "verify/scaled.h"

#define FOR_EACH_PATH(path)                                                                \
    for (fpg_path paths[FPG_MAX_PATHS], *(path) = paths, *end = paths + test_paths(paths); \
         (path) < end; (path)++)

static inline fpg_test_tensor row_of(float *values, int64_t count) {
    return (fpg_test_tensor){fpg_matrix(FPG_CPU, values, fpg_f32(), 1, count), (uint8_t *)values,
                             (size_t)count * sizeof *values};
}

// The caller frees the result's block. `options` may be NULL.
static inline fpg_test_tensor quantised(const fpg_path *path, const fpg_format *format,
                                        fpg_test_tensor values, const fpg_cast_options *options) {
    fpg_test_tensor result;
    MUST(fpg_alloc_test_tensor(format, 1, values.tensor.columns, &result));
    MUST(fpg_cast_on(path, &values, &result, options));
    return result;
}

static inline uint64_t code_at(const fpg_test_tensor *held, int64_t index) {
    return fpg_reference_word(&held->tensor, 0, 0, index);
}

static inline double scale_at(const fpg_test_tensor *held, int64_t index) {
    return fpg_reference_block_scale(&held->tensor, 0, 0, index);
}

static inline uint8_t scale_byte(const fpg_test_tensor *held, int64_t block) {
    return ((const uint8_t *)held->tensor.scales.data)[block];
}

static inline double offset_at(const fpg_test_tensor *held, int64_t index) {
    return fpg_reference_block_offset(&held->tensor, 0, 0, index);
}

// Quantises `count` values and dequantises them again, into `results`.
static inline void round_trip(const fpg_path *path, const fpg_format *format, float *values,
                              int64_t count, const fpg_cast_options *options, float *results) {
    const fpg_test_tensor q = quantised(path, format, row_of(values, count), options);
    const fpg_test_tensor decoded = row_of(results, count);
    MUST(fpg_cast_on(path, &q, &decoded, NULL));
    free(q.block);
}
