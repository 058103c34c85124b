// Loops over templates/numeric/offsets.h: from values to unrounded elements and back.
//
// The fast path leaves out the saturation. An overflow at any step then makes the result Inf or
// NaN, so a vector of finite results is right, and any other takes the general source.
#pragma once

#include "cpu/kernels/cast_blocks.inc"

// The only flags of a rule that offsets.h reads. As a constant, it leaves a loop no branches.
#define OFFSET_KIND(has_offset_, is_zero_point_) \
    (&(const fpg_rule){.has_offset = (has_offset_), .is_zero_point = (is_zero_point_)})

// Calls function(kind, ...) with the constant kind of `rule`.
#define FOR_OFFSET_KIND(rule, function, ...)                                 \
    ((rule)->is_zero_point ? function(OFFSET_KIND(true, true), __VA_ARGS__)  \
     : (rule)->has_offset  ? function(OFFSET_KIND(true, false), __VA_ARGS__) \
                           : function(OFFSET_KIND(false, false), __VA_ARGS__))

FPG_INLINE bool all_finite(fpg_lanes bits) {
    return !any_bit(((bits & INFINITY_BITS) + LOWEST_NORMAL_BITS) & ~MAGNITUDE_MASK);
}

FPG_INLINE fpg_lanes unrounded(const fpg_rule *kind, fpg_lanes x, fpg_lanes factor,
                               fpg_lanes offset) {
    const bool subtracts = kind->has_offset && !kind->is_zero_point;
    const fpg_lanes quotient =
        fpg_lane_quotient(subtracts ? fpg_lane_difference(x, offset) : x, factor);
    const fpg_lanes fast = kind->is_zero_point ? fpg_lane_sum(quotient, offset) : quotient;
    return __builtin_expect(all_finite(fast), true)
               ? fast
               : result_bits(as_floats(fpg_unrounded_element(kind, x, factor, offset)));
}

FPG_INLINE fpg_lanes dequantised(const fpg_rule *kind, fpg_lanes element, fpg_lanes factor,
                                 fpg_lanes offset) {
    const bool adds = kind->has_offset && !kind->is_zero_point;
    const fpg_lanes product = fpg_lane_product(
        kind->is_zero_point ? fpg_lane_difference(element, offset) : element, factor);
    const fpg_lanes fast = adds ? fpg_lane_sum(product, offset) : product;
    return __builtin_expect(all_finite(fast), true)
               ? fast
               : result_bits(as_floats(fpg_dequantised(kind, element, factor, offset)));
}

// Loads up to FPG_LANES floats, with zeros after them.
FPG_INLINE fpg_lanes load_some(const uint8_t *floats, size_t count) {
    uint8_t tail[sizeof(fpg_lanes)] = {0};
    memcpy(tail, floats, 4 * count);
    return load_32(tail);
}

FPG_INLINE void map_block(const fpg_rule *kind, bool dequantises, const uint8_t *from,
                          fpg_lanes factor, fpg_lanes offset, uint8_t *to, size_t count) {
    // The last vector may overlap the one before. It is loaded first, since `to` may be `from`.
    const size_t last = count < FPG_LANES ? 0 : 4 * (count - FPG_LANES);
    const fpg_lanes x = count < FPG_LANES ? load_some(from, count) : load_32(from + last);
    const fpg_lanes end =
        dequantises ? dequantised(kind, x, factor, offset) : unrounded(kind, x, factor, offset);
    for (size_t at = 0; at < last; at += sizeof(fpg_lanes)) {
        const fpg_lanes y = load_32(from + at);
        store_32(to + at, dequantises ? dequantised(kind, y, factor, offset)
                                      : unrounded(kind, y, factor, offset));
    }
    if (count < FPG_LANES) {
        uint8_t tail[sizeof(fpg_lanes)];
        store_32(tail, end);
        memcpy(to, tail, 4 * count);
    } else {
        store_32(to + last, end);
    }
}

// Returns the length of the next block, and takes it off `blocks`.
FPG_INLINE size_t take_block(fpg_blocks *blocks) {
    const size_t taken = blocks->count < blocks->first ? blocks->count : blocks->first;
    blocks->count -= taken;
    blocks->first = blocks->length;
    return taken;
}

FPG_INLINE void map_blocks(const fpg_rule *kind, bool dequantises, const uint8_t *from,
                           fpg_blocks blocks, const uint32_t *factors, const uint32_t *offsets,
                           uint8_t *to) {
    for (size_t block = 0, at = 0; blocks.count > 0; block++) {
        const size_t count = take_block(&blocks);
        map_block(kind, dequantises, from + at, fpg_splat(factors[block]),
                  fpg_splat(kind->has_offset ? offsets[block] : 0u), to + at, count);
        at += 4 * count;
    }
}

static void to_element_units(const fpg_rule *rule, const uint8_t *from, fpg_blocks blocks,
                             const uint32_t *factors, const uint32_t *offsets, uint8_t *to) {
    FOR_OFFSET_KIND(rule, map_blocks, false, from, blocks, factors, offsets, to);
}

static void from_element_units(const fpg_rule *rule, const uint8_t *from, fpg_blocks blocks,
                               const uint32_t *factors, const uint32_t *offsets, uint8_t *to) {
    FOR_OFFSET_KIND(rule, map_blocks, true, from, blocks, factors, offsets, to);
}
