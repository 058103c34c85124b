// The kernels of cast_ranges.h. Those that read a block's values have one value in each lane, and
// those that propose scales have one block in each lane.
#pragma once

#include "cpu/kernels/cast_offsets.inc"
#include "cpu/kernels/cast_ranges.h"

// Reduces a block to a vector of each key. A maximum allows a value to be taken twice.
FPG_INLINE void lanewise_keys(const fpg_rule *r, const uint8_t *floats, size_t count,
                              fpg_lanes *low, fpg_lanes *high) {
    uint32_t repeated[FPG_LANES];
    for (size_t lane = 0; count < FPG_LANES && lane < FPG_LANES; lane++) {
        memcpy(&repeated[lane], floats + 4 * (lane < count ? lane : 0), sizeof *repeated);
    }
    const fpg_lanes last =
        count < FPG_LANES ? load_32(repeated) : load_32(floats + 4 * (count - FPG_LANES));
    *low = fpg_low_key(r, last);
    *high = fpg_high_key(r, last);
    for (size_t i = 0; i + FPG_LANES < count; i += FPG_LANES) {
        const fpg_lanes x = load_32(floats + 4 * i);
        *low = fpg_max(*low, fpg_low_key(r, x));
        *high = fpg_max(*high, fpg_high_key(r, x));
    }
}

static void find_range_keys(const fpg_rule *rule, const uint8_t *floats, fpg_blocks blocks,
                            uint32_t *low_keys, uint32_t *high_keys) {
    const fpg_rule r = {.marks_nan = rule->marks_nan};
    for (size_t block = 0; blocks.count > 0; block += FPG_LANES) {
        fpg_lanes lows[FPG_LANES];
        fpg_lanes highs[FPG_LANES];
        for (size_t i = 0; i < FPG_LANES; i++) {
            const size_t count = take_block(&blocks);
            fpg_lanes low = fpg_splat(0u);
            fpg_lanes high = low;
            if (count > 0) {
                lanewise_keys(&r, floats, count, &low, &high);
            }
            lows[i] = low;
            highs[i] = high;
            floats += 4 * count;
        }
        set_lanes(low_keys, block, fpg_max(lanes_at(low_keys, block), max_of_each(lows)));
        set_lanes(high_keys, block, fpg_max(lanes_at(high_keys, block), max_of_each(highs)));
    }
}

// Adds 32-bit terms into 64-bit lanes.
FPG_INLINE fpg_u64s plus_terms(fpg_u64s sums, fpg_lanes terms) {
#if FPG_LANES == 1
    return sums + terms;
#else
    return sums + ((fpg_u64s)terms & UINT32_MAX) + ((fpg_u64s)terms >> 32);
#endif
}

FPG_INLINE uint64_t total_of(fpg_u64s sums) {
    uint64_t lanes[(FPG_LANES + 1) / 2];
    memcpy(lanes, &sums, sizeof lanes);
    uint64_t total = 0;
    for (size_t lane = 0; lane < FPG_COUNT(lanes); lane++) {
        total += lanes[lane];
    }
    return total;
}

// Loads the next floats of a block that has `left` more. At its end, the lanes are not in order.
FPG_INLINE fpg_lanes load_next(const uint8_t *floats, size_t left, size_t length) {
    if (left >= FPG_LANES) {
        return load_32(floats);
    }
    return length < FPG_LANES ? load_some(floats, left) : load_32(floats - 4 * (FPG_LANES - left));
}

// Clears the lanes that load_next filled with zeros, or with values from the vector before.
FPG_INLINE fpg_lanes only_new(fpg_lanes terms, size_t left, size_t length) {
    static const uint32_t indices[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (left >= FPG_LANES) {
        return terms;
    }
    const uint32_t first = length < FPG_LANES ? 0 : (uint32_t)(FPG_LANES - left);
    return fpg_select(load_32(indices) - first < (uint32_t)left, terms, 0u);
}

static void sum_magnitudes(const uint8_t *floats, fpg_blocks blocks, const uint32_t *normalisers,
                           uint64_t *totals) {
    for (size_t block = 0; blocks.count > 0; block++) {
        const size_t length = take_block(&blocks);
        const fpg_lanes normaliser = fpg_splat(normalisers[block]);
        fpg_u64s sums = {0};
        for (size_t i = 0; i < length; i += FPG_LANES) {
            const fpg_lanes x = load_next(floats + 4 * i, length - i, length);
            sums = plus_terms(sums, only_new(fpg_mean_term(x, normaliser), length - i, length));
        }
        totals[block] += total_of(sums);
        floats += 4 * length;
    }
}

// What the error terms of one block share.
typedef struct {
    fpg_lanes factor, offset, normaliser, importance_normaliser;
    size_t length;
} judged_block;

FPG_INLINE fpg_lanes error_terms(const fpg_rule *kind, const fpg_trial *t, const judged_block *b,
                                 size_t at, size_t left) {
    const fpg_lanes element = load_next(t->elements + at, left, b->length);
    const fpg_lanes weight = t->importance
                                 ? fpg_error_weight(load_next(t->importance + at, left, b->length),
                                                    b->importance_normaliser)
                                 : fpg_splat(FPG_ERROR_GAIN);
    const fpg_lanes terms =
        fpg_error_term(load_next(t->values + at, left, b->length),
                       dequantised(kind, element, b->factor, b->offset), b->normaliser, weight);
    return only_new(terms, left, b->length);
}

FPG_INLINE void sum_block_errors(const fpg_rule *kind, fpg_trial t, const fpg_block_ranges *ranges,
                                 uint64_t *totals) {
    for (size_t i = t.first_block, at = 0; t.blocks.count > 0; i++) {
        const judged_block b = {fpg_splat(ranges->factors[i]), fpg_splat(ranges->applied[i]),
                                fpg_splat(ranges->normalisers[i]),
                                fpg_normaliser(fpg_splat(ranges->max_importance[i])),
                                take_block(&t.blocks)};
        fpg_u64s sums = {0};
        size_t left = b.length;
        for (; left >= FPG_LANES; left -= FPG_LANES, at += sizeof(fpg_lanes)) {
            sums = plus_terms(sums, error_terms(kind, &t, &b, at, FPG_LANES));
        }
        if (left > 0) {
            sums = plus_terms(sums, error_terms(kind, &t, &b, at, left));
            at += 4 * left;
        }
        *totals++ += total_of(sums);
    }
}

static void sum_errors(const fpg_rule *rule, const fpg_trial *trial, const fpg_block_ranges *b,
                       uint64_t *totals) {
    FOR_OFFSET_KIND(rule, sum_block_errors, *trial, b, totals);
}

FPG_INLINE void load_range(const fpg_block_ranges *b, size_t i, fpg_range *range) {
    fpg_range_of(lanes_at(b->low_keys, i), lanes_at(b->high_keys, i), range);
}

FPG_INLINE void load_search(const fpg_block_ranges *b, size_t i, fpg_search *search) {
    load_range(b, i, &search->range);
    search->usual = lanes_at(b->usual, i);
    search->scale = lanes_at(b->best_scales, i);
    search->offset = lanes_at(b->best_offsets, i);
}

static void find_normalisers(fpg_block_ranges *b) {
    for (size_t i = 0; i < b->count; i += FPG_LANES) {
        fpg_range range;
        load_range(b, i, &range);
        set_lanes(b->normalisers, i, fpg_normaliser(fpg_range_amax(&range)));
    }
}

static void propose_usual_scales(const fpg_rule *rule, const uint32_t *totals,
                                 const uint32_t *counts, fpg_block_ranges *b) {
    for (size_t i = 0; i < b->count; i += FPG_LANES) {
        fpg_range range;
        load_range(b, i, &range);
        set_lanes(b->scales, i,
                  rule->mean_multiple ? fpg_mean_scale(rule, &range, lanes_at(totals, i),
                                                       lanes_at(counts, i), b->tensor_scale)
                                      : fpg_range_scale(rule, &range, b->tensor_scale));
    }
}

static void propose_usual_offsets(const fpg_rule *rule, fpg_block_ranges *b) {
    for (size_t i = 0; i < b->count; i += FPG_LANES) {
        fpg_range range;
        load_range(b, i, &range);
        set_lanes(b->offsets, i,
                  fpg_range_offset(rule, &range, lanes_at(b->scales, i), b->tensor_scale));
    }
}

static void propose_scales(const fpg_rule *rule, uint32_t candidate, fpg_block_ranges *b) {
    const fpg_rule r = *rule;
    for (size_t i = 0; i < b->count; i += FPG_LANES) {
        fpg_search search;
        load_search(b, i, &search);
        set_lanes(b->scales, i, fpg_candidate_scale(&r, candidate, &search));
    }
}

static void propose_offsets(const fpg_rule *rule, uint32_t candidate, fpg_block_ranges *b) {
    const fpg_rule r = *rule;
    for (size_t i = 0; i < b->count; i += FPG_LANES) {
        fpg_search search;
        load_search(b, i, &search);
        set_lanes(
            b->offsets, i,
            fpg_candidate_offset(&r, candidate, &search, lanes_at(b->scales, i), b->tensor_scale));
    }
}

static void apply_tensor_scale(const fpg_rule *rule, fpg_block_ranges *b) {
    for (size_t i = 0; i < b->count; i += FPG_LANES) {
        set_lanes(b->factors, i, fpg_times_tensor_scale(lanes_at(b->scales, i), b->tensor_scale));
        set_lanes(b->applied, i,
                  fpg_applied_offset(rule, lanes_at(b->offsets, i), b->tensor_scale));
    }
}

static const fpg_range_kernels range_kernels = {
    .find_keys = find_range_keys,
    .sum_magnitudes = sum_magnitudes,
    .sum_errors = sum_errors,
    .find_normalisers = find_normalisers,
    .propose_usual_scales = propose_usual_scales,
    .propose_usual_offsets = propose_usual_offsets,
    .propose_scales = propose_scales,
    .propose_offsets = propose_offsets,
    .apply_tensor_scale = apply_tensor_scale,
};
