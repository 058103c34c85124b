// Stages A: copies its rows into the operands that the kernels broadcast, like BLIS's packing of A.
//
// A kernel accumulates a segment before it applies B's scale, and A is multiplied by the config's
// `unit`. Either could overflow or underflow where the true products would not. A row for which
// that cannot be ruled out is marked as unsafe, and takes the slow path in mainloop.c.
#pragma once

#include "call/gemm.h"
#include "cpu/gemm/segments.h"

typedef struct fpg_activations {
    const fpg_cpu_gemm_config *config;
    const fpg_k_block *k_blocks;
    uint32_t *words;           // the MAC's 32-bit operands
    fpg_segment_scale *scales; // for the integer MACs only
    float *row_sums;           // if B has offsets: for each scale block of B in each k-block
    bool *is_unsafe;           // for each row
    size_t stride;             // of `words`, from row to row
    size_t scale_stride;       // of `scales`, from segment to segment
    size_t row_sum_stride;     // from row to row, or 0 if B has no offsets
} fpg_activations;

// Sets the strides, for staging up to `rows` rows.
void fpg_size_activations(fpg_activations *to, fpg_segment_counts counts, int64_t rows);

// Stages `rows` rows of the call's A, from `origin` on, as rows `first` and up of `to`.
void fpg_stage_activations(const fpg_cpu *cpu, const fpg_gemm_call *call, fpg_origin origin,
                           int64_t rows, const fpg_activations *to, int64_t first);
