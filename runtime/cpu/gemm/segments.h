// Cuts K into k-blocks, and those into the segments of cpu/kernels/gemm.h.
#pragma once

#include "cpu/gemm/config.h"

typedef struct fpg_k_block {
    const fpg_segment *segments;
    size_t segment_count;
    size_t steps_before;         // the steps in all segments of earlier k-blocks
    int64_t first_scale, scales; // the scale blocks of B that it touches
    size_t scales_before;        // the sum of `scales` over earlier k-blocks
} fpg_k_block;

// Upper bounds, for sizing the workspace without cutting K.
typedef struct fpg_segment_counts {
    int64_t k_blocks, segments, steps, scales;
} fpg_segment_counts;

fpg_segment_counts fpg_count_segments(const fpg_cpu_gemm_config *config, int64_t k_count);

void fpg_cut_segments(const fpg_cpu_gemm_config *config, int64_t k_count, fpg_k_block *k_blocks,
                      fpg_segment *segments);
