// Per-tensor f32 arithmetic for casts: multiplying, dividing and finding the amax. It also has the
// small helpers that the other cast kernels share. Everything here needs the mode of fp_mode.h.
#pragma once

#include "cpu/kernels/cast.h"
#include "cpu/kernels/simd_load_store.h"

#define LOWEST_NORMAL_BITS 0x00800000u
#define ONE_BITS 0x3F800000u
#define LARGEST_FLOAT_BITS 0x7F7FFFFFu
#define INFINITY_BITS 0x7F800000u
#define NAN_BITS 0x7FC00000u
#define MAGNITUDE_MASK 0x7FFFFFFFu

// Long loops prefetch in software, because the hardware prefetcher stops at the end of every page.
enum {
    PREFETCH_BYTES = 4 * FPG_ROW_CHUNK // a scaled cast then finds its next row chunk in the cache
};

FPG_INLINE const void *prefetch_target(const uint8_t *address) {
    return (const void *)((uintptr_t)address + PREFETCH_BYTES); // NOLINT(performance-no-int-to-ptr)
}

FPG_INLINE fpg_lanes lanes_at(const uint32_t *array, size_t index) {
    return load_32((const uint8_t *)(array + index));
}

FPG_INLINE void set_lanes(uint32_t *array, size_t index, fpg_lanes lanes) {
    store_32((uint8_t *)(array + index), lanes);
}

FPG_INLINE fpg_floats as_floats(fpg_lanes bits) {
    fpg_floats floats;
    memcpy(&floats, &bits, sizeof floats);
    return floats;
}

FPG_INLINE fpg_lanes as_lanes(fpg_floats floats) {
    fpg_lanes bits;
    memcpy(&bits, &floats, sizeof bits);
    return bits;
}

FPG_INLINE fpg_lanes fpg_lane_product(fpg_lanes a, fpg_lanes b) {
    return as_lanes(as_floats(a) * as_floats(b));
}

FPG_INLINE fpg_lanes fpg_lane_quotient(fpg_lanes a, fpg_lanes b) {
    return as_lanes(as_floats(a) / as_floats(b));
}

// ISO C fuses operations only within one expression, so these two never take in a product.
FPG_INLINE fpg_lanes fpg_lane_sum(fpg_lanes a, fpg_lanes b) {
    return as_lanes(as_floats(a) + as_floats(b));
}

FPG_INLINE fpg_lanes fpg_lane_difference(fpg_lanes a, fpg_lanes b) {
    return as_lanes(as_floats(a) - as_floats(b));
}

FPG_INLINE fpg_lanes fpg_lane_truncated(fpg_lanes bits) {
#if FPG_LANES == 1
    return (uint32_t)(int32_t)as_floats(bits);
#else
    return (fpg_lanes) __builtin_convertvector(as_floats(bits), fpg_mask);
#endif
}

#include "fpgen/kernels/numeric/scale_search.h"

// Replaces every NaN by the one that decoding gives, since a computed NaN's bits depend on the CPU.
FPG_INLINE fpg_lanes result_bits(fpg_floats floats) {
    const fpg_lanes bits = as_lanes(floats);
    return fpg_select((bits & MAGNITUDE_MASK) > INFINITY_BITS, NAN_BITS, bits);
}

static void multiply(const uint8_t *floats, float factor, uint8_t *products, size_t count) {
    uint32_t bits = 0;
    memcpy(&bits, &factor, sizeof bits);
    for (size_t at = 0; at < 4 * count; at += sizeof(fpg_lanes)) {
        const fpg_lanes x = load_32(floats + at);
        store_32(products + at,
                 fpg_kept_finite(result_bits(as_floats(x) * factor), x, fpg_splat(bits)));
    }
}

// Division is the slowest fused operation, so this loop prefetches for the others.
static void divide(const uint8_t *floats, float divisor, uint8_t *quotients, size_t count) {
    for (size_t at = 0; at < 4 * count; at += sizeof(fpg_lanes)) {
        __builtin_prefetch(prefetch_target(floats + at));
        store_32(quotients + at, result_bits(as_floats(load_32(floats + at)) / divisor));
    }
}

// Without their signs, floats order as their bits do, and NaN is above Inf. An integer maximum
// therefore finds the amax and propagates NaN. Every amax in this folder is found that way.
static uint32_t find_amax(const uint8_t *floats, size_t count) {
    fpg_lanes running = fpg_splat(0u);
    size_t i = 0;
    for (; i + FPG_LANES <= count; i += FPG_LANES) {
        running = fpg_max(running, load_32(floats + 4 * i) & MAGNITUDE_MASK);
    }
    uint32_t lanes[FPG_LANES] = {0};
    if (i < count) {
        memcpy(lanes, floats + 4 * i, 4 * (count - i));
        running = fpg_max(running, load_32((const uint8_t *)lanes) & MAGNITUDE_MASK);
    }
    memcpy(lanes, &running, sizeof lanes);
    uint32_t max = 0;
    for (size_t lane = 0; lane < FPG_LANES; lane++) {
        max = lanes[lane] > max ? lanes[lane] : max;
    }
    return max > INFINITY_BITS ? NAN_BITS : max;
}
