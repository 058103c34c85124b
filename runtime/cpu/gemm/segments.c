// A segment ends where a k-block or a scale block of A or B ends, or after config->max_steps steps.
//
//     k-blocks     |-----------------------|-----------------------|
//     B's blocks   |--------|--------|--------|--------|--------|--|
//     segments     |--------|--------|-----|--|--------|--------|--|
#include "cpu/gemm/segments.h"

#include "fpgen/kernels/params/kernel_params.h"

fpg_segment_counts fpg_count_segments(const fpg_cpu_gemm_config *config, int64_t k_count) {
    const uint32_t blocks[] = {config->a_block, config->b_block};
    fpg_segment_counts counts = {.k_blocks = fpg_ceil_div(k_count, FPG_K_BLOCK),
                                 .steps = fpg_ceil_div(k_count, FPG_K_STEP)};
    counts.segments = counts.k_blocks;
    for (size_t i = 0; i < FPG_COUNT(blocks); i++) {
        const int64_t ends = blocks[i] ? k_count / blocks[i] : 0;
        counts.segments += ends;
        counts.steps += blocks[i] % FPG_K_STEP ? ends : 0;
    }
    counts.segments += counts.steps / config->max_steps;
    counts.scales = counts.k_blocks + (config->b_block ? k_count / config->b_block : 0);
    return counts;
}

void fpg_cut_segments(const fpg_cpu_gemm_config *config, int64_t k_count, fpg_k_block *k_blocks,
                      fpg_segment *segments) {
    int64_t a_end = config->a_block ? config->a_block : k_count;
    int64_t b_end = config->b_block ? config->b_block : k_count;
    int64_t block = 0;
    size_t steps = 0;
    size_t scales = 0;
    for (int64_t start = 0; start < k_count; start += FPG_K_BLOCK, k_blocks++) {
        const int64_t stop = fpg_smaller(start + FPG_K_BLOCK, k_count);
        *k_blocks = (fpg_k_block){.segments = segments,
                                  .steps_before = steps,
                                  .first_scale = block,
                                  .scales_before = scales};
        for (int64_t k = start; k < stop; segments++) {
            const int64_t step = (k - start) / FPG_K_STEP;
            const int64_t end =
                fpg_smaller(fpg_smaller(a_end, b_end),
                            fpg_smaller(stop, start + (step + config->max_steps) * FPG_K_STEP));
            *segments = (fpg_segment){
                .first = (uint16_t)(k - start),
                .count = (uint16_t)(end - k),
                .step = (uint8_t)step,
                .steps = (uint8_t)(fpg_ceil_div(end - start, FPG_K_STEP) - step),
                .block = (uint16_t)(block - k_blocks->first_scale),
            };
            steps += segments->steps;
            k_blocks->segment_count++;
            k_blocks->scales = segments->block + 1;
            a_end += end == a_end ? config->a_block : 0;
            block += end == b_end;
            b_end += end == b_end ? config->b_block : 0;
            k = end;
        }
        scales += (size_t)k_blocks->scales;
    }
}
