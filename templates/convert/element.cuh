// The slow path of the GPU's conversions: one element from any format to any other, right for every
// input. It instantiates the algorithms of numeric/, which the CPU and NAME.h use too.
//
// Device code takes a format as a template parameter. That is a struct in the format's NAME.cu,
// which instance/device_format.cuh.in writes:
//
//     codec()               the format's constants (numeric/codec.h)
//     fast_paths()          the fast conversions that apply to it (params/fast_path.h)
//     words()               a table format's codebook and thresholds (numeric/table_search.h)
//     is_stochastic         it rounds stochastically
//     is_binary32           a word is already the bits of a float
//     takes_decoded_bits    the bits of a decoded float are already a word, with no rounding
#pragma once

#include "fpgen/kernels/numeric/lanes.h"
#include "fpgen/kernels/ptx/common.cuh"

#include "fpgen/kernels/numeric/encode.h"
#include "fpgen/kernels/numeric/random.h"
#include "fpgen/kernels/numeric/table_search.h"
#include "fpgen/kernels/params/fast_path.h"

// The format of C's float, for accumulators and for the kernels in a NAME.cu. Its codec has only
// the fields that decoding needs.
struct fpg_float {
    static constexpr bool is_stochastic = false;
    static constexpr bool is_binary32 = true;
    static constexpr bool takes_decoded_bits = true;

    static constexpr FPG_INLINE fpg_codec codec() {
        fpg_codec f = {};
        f.storage_bits = 32;
        f.mantissa_bits = 23;
        f.magnitude_bits = 31;
        f.magnitude_mask = 0x7FFFFFFFu;
        f.last_number_code = 0x7F800000u;
        f.is_signed = true;
        f.has_top_nan = true;
        return f;
    }

    static constexpr FPG_INLINE fpg_gpu_fast_paths fast_paths() {
        return {};
    }
};

// The bits that one word of the format takes in memory.
template <class Format>
constexpr int fpg_bits = (int)Format::codec().storage_bits;

// The bits of a word's value as a float. Every NaN becomes the canonical NaN.
template <class Format>
FPG_DEVICE uint32_t fpg_decoded(uint32_t word) {
    constexpr fpg_codec f = Format::codec();
    if constexpr (f.is_table) {
        return fpg_look_up(&f, Format::words(), word);
    } else {
        return fpg_decode(&f, word);
    }
}

// As fpg_decoded, but a NaN may keep its payload, which makes it free for f32.
template <class Format>
FPG_DEVICE uint32_t fpg_exact_bits(uint32_t word) {
    return Format::is_binary32 ? word : fpg_decoded<Format>(word);
}

// Rounds a float, given as its bits, to a word. `random` is null unless the rounding is stochastic.
template <class Format>
FPG_DEVICE uint32_t fpg_round_f32(uint32_t bits, const uint32_t *random) {
    constexpr fpg_codec f = Format::codec();
    if constexpr (f.is_table) {
        return fpg_search_f32(&f, Format::words(), bits, random);
    } else {
        fpg_number x;
        fpg_read_f32(&f, bits, &x);
        return fpg_encode(&f, &x, random);
    }
}

template <class Format>
FPG_DEVICE uint32_t fpg_round_f64(uint64_t bits, const uint32_t *random) {
    constexpr fpg_codec f = Format::codec();
    const fpg_wide wide = {(uint32_t)(bits >> 32), (uint32_t)bits};
    if constexpr (f.is_table) {
        return fpg_search_f64(&f, Format::words(), &wide, random);
    } else {
        fpg_number x;
        fpg_read_f64(&f, &wide, &x);
        return fpg_encode(&f, &x, random);
    }
}

// The bits of a float as the bits of a double.
FPG_DEVICE uint64_t fpg_widened(uint32_t bits) {
    fpg_wide wide;
    fpg_widen(bits, &wide);
    return (uint64_t)wide.high << 32 | wide.low;
}

// The random bits of the element that lies `index` columns after the position `first`.
FPG_DEVICE uint32_t fpg_random_at(const fpg_rng &rng, uint64_t first, int index) {
    const uint64_t position = first + (uint64_t)index * rng.column_step;
    return fpg_random_bits(rng.key, (uint32_t)(position >> 32), (uint32_t)position);
}

// Random bits for a user's kernel that passes none. All threads share one counter for each format.
template <class Format>
FPG_DEVICE uint32_t fpg_unseeded_random() {
    static uint32_t calls;
    return fpg_random_bits(0, 0, fpg_atomic_add(&calls, 1) + 1);
}

// Converts one word. `random` is ignored unless `To` is stochastic.
template <class From, class To>
FPG_DEVICE uint64_t fpg_convert(uint64_t word, uint32_t random) {
    const uint32_t *bits_or_null = To::is_stochastic ? &random : nullptr;
    if constexpr (fpg_bits<From> == 64) {
        return fpg_bits<To> == 64 ? word : fpg_round_f64<To>(word, bits_or_null);
    } else if constexpr (fpg_bits<To> == 64) {
        return fpg_widened(fpg_decoded<From>((uint32_t)word));
    } else if constexpr (To::takes_decoded_bits) {
        return fpg_decoded<From>((uint32_t)word);
    } else {
        return fpg_round_f32<To>(fpg_exact_bits<From>((uint32_t)word), bits_or_null);
    }
}
