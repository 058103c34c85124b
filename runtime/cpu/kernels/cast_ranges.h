// The kernels for rules that need more than a block's amax (fpg_rule.needs_range). They are loops
// over templates/numeric/block_range.h and scale_search.h, and cast_ranges.inc is their one source.
#pragma once

#include <stdalign.h>

#include "cpu/kernels/cast.h"

enum {
    FPG_MAX_RANGES = 512, // the blocks whose scales are chosen together
    FPG_RANGES_PADDED = FPG_MAX_RANGES + FPG_STEP
};

// What is known of each block while its scale is chosen. Floats are held as their bits.
typedef struct fpg_block_ranges {
    size_t count;                 // of blocks, rounded up to a multiple of FPG_STEP
    const uint32_t *tensor_scale; // or NULL
    alignas(64) uint32_t low_keys[FPG_RANGES_PADDED];
    uint32_t high_keys[FPG_RANGES_PADDED];
    uint32_t max_importance[FPG_RANGES_PADDED];
    uint32_t normalisers[FPG_RANGES_PADDED]; // of amax, for the terms of the block's sums
    // The candidate. `factors` and `applied` are the same two under the tensor scale.
    uint32_t scales[FPG_RANGES_PADDED], offsets[FPG_RANGES_PADDED];
    uint32_t factors[FPG_RANGES_PADDED], applied[FPG_RANGES_PADDED];
    // The members of fpg_search.
    uint32_t usual[FPG_RANGES_PADDED];
    uint32_t best_scales[FPG_RANGES_PADDED], best_offsets[FPG_RANGES_PADDED];
    uint64_t totals[FPG_RANGES_PADDED], best_totals[FPG_RANGES_PADDED];
} fpg_block_ranges;

// Part of a row, as the current candidates would quantise it.
typedef struct fpg_trial {
    const uint8_t *values;
    const uint8_t *elements;   // rounded, as floats
    const uint8_t *importance; // or NULL
    fpg_blocks blocks;
    size_t first_block; // its index in the fpg_block_ranges
} fpg_trial;

typedef struct fpg_range_kernels {
    // These three take any count of values. They raise the keys or add to the totals, which have an
    // entry for each block that the values touch. The keys have room for FPG_STEP more.
    void (*find_keys)(const fpg_rule *rule, const uint8_t *floats, fpg_blocks blocks,
                      uint32_t *low_keys, uint32_t *high_keys);
    void (*sum_magnitudes)(const uint8_t *floats, fpg_blocks blocks, const uint32_t *normalisers,
                           uint64_t *totals);
    void (*sum_errors)(const fpg_rule *rule, const fpg_trial *trial, const fpg_block_ranges *b,
                       uint64_t *totals);

    void (*find_normalisers)(fpg_block_ranges *b);
    // The rest write `scales` or `offsets`, which the caller then rounds. `totals` and `counts` are
    // floats, and only the rule `mean` reads them.
    void (*propose_usual_scales)(const fpg_rule *rule, const uint32_t *totals,
                                 const uint32_t *counts, fpg_block_ranges *b);
    void (*propose_usual_offsets)(const fpg_rule *rule, fpg_block_ranges *b);
    void (*propose_scales)(const fpg_rule *rule, uint32_t candidate, fpg_block_ranges *b);
    void (*propose_offsets)(const fpg_rule *rule, uint32_t candidate, fpg_block_ranges *b);
    // Writes `factors` and `applied`.
    void (*apply_tensor_scale)(const fpg_rule *rule, fpg_block_ranges *b);
} fpg_range_kernels;
