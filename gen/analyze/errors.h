// Quantises one tensor to one format, dequantises it, and measures the error.
#pragma once

#include "checkpoint/quantise/amax.h"

typedef struct fpg_errors {
    int64_t elements, bytes;
    int64_t nonfinite;    // inputs that are NaN or Inf; the members below ignore them
    int64_t clipped;      // inputs beyond the format's range, under their own scale and offset
    int64_t flushed;      // nonzero inputs that became zero
    double signal, noise; // the sums of the squared inputs and of the squared errors
    double largest;       // the largest error; Inf if a finite input did not stay finite
    double nonzero, log_scales; // the count of nonzero inputs, and the sum of log2 of their scales
} fpg_errors;

// `is_stacked` means that the weight is a stack of matrices, such as experts, and that no block may
// span two of them. `stats` caches the weight's amax from one format to the next.
fpg_status fpg_measure_errors(const fpg_thread_pool *pool, const fpg_weight *weight,
                              bool is_stacked, const fpg_format *format,
                              const fpg_cast_options *modes, fpg_amax_stats *stats,
                              fpg_errors *errors);

void fpg_add_errors(fpg_errors *sum, const fpg_errors *more);

// The signal-to-noise ratio in dB. It is Inf if there is no noise.
double fpg_decibels(double signal, double noise);
