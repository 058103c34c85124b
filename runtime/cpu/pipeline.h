// The stages of a cast, on a run of elements that follow each other in memory.
#pragma once

#include "core/cast.h"
#include "cpu/kernels.h"

typedef struct fpg_scale {
    bool is_present;
    float value;
} fpg_scale;

// The steps of core/cast.h, with the scales as they were when the cast began.
typedef struct fpg_pipeline {
    const fpg_kernels *kernels;
    const fpg_format *from, *through, *to;
    fpg_scale source_scale, through_scale, destination_scale;
    bool measures; // whether amax is wanted
    fpg_access access;
} fpg_pipeline;

static inline size_t fpg_bytes_of(const fpg_format *format, int64_t elements) {
    return (size_t)fpg_packed_bytes(elements, fpg_storage_bits(format));
}

static inline uint32_t fpg_higher(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

// Returns the bits of the run's amax, or 0 if the pipeline does not measure. It needs the
// environment of cpu/environment.h.
uint32_t fpg_convert_run(const fpg_pipeline *p, const uint8_t *source, uint8_t *destination,
                         int64_t count, fpg_run_draws draws);
