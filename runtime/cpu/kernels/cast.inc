// The cast kernels of cast.h. This file has the general conversions, which take any format and any
// value, and it collects all the cast kernels into one table. As in SLEEF, the algorithm is written
// once, in templates/numeric, and each instruction set compiles it over its own helpers.
//
//     floats   | f32 | f32 | f32 | f32 |     FPG_LANES at a time
//                 |     |     |     |        fpg_encode goes down, and fpg_decode up
//     lanes    |   a |   b |   c |   d |     one word in each 32-bit lane
//                  \    |    /    /          store_words goes down, and load_words up
//     words       | a | b | c | d |          8, 16 or 32 bits each
//
// The includer defines FPG_KERNELS as the table's name, and first includes one of simd_avx2.h,
// simd_avx512.h and simd_neon.h. cast_scalar.c shows the few helpers that one lane needs instead.
#pragma once

#include "cpu/kernels/cast.h"
#include "cpu/kernels/cast_arithmetic.inc"
#include "cpu/kernels/cast_blocks.inc"
#include "cpu/kernels/cast_packing.inc"
#include "cpu/kernels/cast_ranges.inc"
#include "fpgen/kernels/numeric/encode.h"
#include "fpgen/kernels/numeric/random.h"
#include "fpgen/kernels/numeric/table_search.h"

FPG_INLINE fpg_lanes load_words(const uint8_t *words, size_t index, size_t bits) {
    const uint8_t *from = words + index * (bits / 8);
    if (bits < 32) {
        return bits == 8 ? load_8(from) : load_16(from);
    }
    return load_32(from);
}

FPG_INLINE void store_words(uint8_t *words, size_t index, size_t bits, fpg_lanes lanes) {
    uint8_t *to = words + index * (bits / 8);
    if (bits == 8) {
        store_8(to, lanes);
    } else if (bits == 16) {
        store_16(to, lanes);
    } else {
        store_32(to, lanes);
    }
}

// Splits FPG_LANES 64-bit numbers into a vector of low halves and a vector of high halves.
// Compilers turn the loops here and in join_wide into shuffles.
FPG_INLINE void split_wide(const void *numbers, fpg_wide *wide) {
    uint32_t pairs[FPG_LANES][2];
    uint32_t low[FPG_LANES];
    uint32_t high[FPG_LANES];
    memcpy(pairs, numbers, sizeof pairs);
    for (size_t lane = 0; lane < FPG_LANES; lane++) {
        low[lane] = pairs[lane][0];
        high[lane] = pairs[lane][1];
    }
    memcpy(&wide->low, low, sizeof low);
    memcpy(&wide->high, high, sizeof high);
}

FPG_INLINE void join_wide(const fpg_wide *wide, void *numbers) {
    uint32_t pairs[FPG_LANES][2];
    uint32_t low[FPG_LANES];
    uint32_t high[FPG_LANES];
    memcpy(low, &wide->low, sizeof low);
    memcpy(high, &wide->high, sizeof high);
    for (size_t lane = 0; lane < FPG_LANES; lane++) {
        pairs[lane][0] = low[lane];
        pairs[lane][1] = high[lane];
    }
    memcpy(numbers, pairs, sizeof pairs);
}

// The RNG's counters for the first vector of elements.
FPG_INLINE void first_positions(const fpg_chunk_rng *rng, fpg_wide *positions) {
    uint64_t numbers[FPG_LANES];
    for (size_t lane = 0; lane < FPG_LANES; lane++) {
        numbers[lane] = rng->first + lane * rng->step;
    }
    split_wide(numbers, positions);
}

// A 64-bit addition in 32-bit lanes. The low half carried if it ended up below the addend.
FPG_INLINE void advance(fpg_wide *positions, uint64_t distance) {
    positions->low += (uint32_t)distance;
    positions->high += (uint32_t)(distance >> 32);
    positions->high += fpg_select(positions->low < (uint32_t)distance, 1u, 0u);
}

FPG_INLINE void encode_loop(const fpg_codec *f, const uint8_t *values, size_t value_bits,
                            uint8_t *words, size_t word_bits, size_t count,
                            const fpg_chunk_rng *rng) {
    const fpg_chunk_rng state = rng ? *rng : (fpg_chunk_rng){0};
    fpg_wide positions;
    first_positions(&state, &positions);
    for (size_t i = 0; i < count; i += FPG_LANES) {
        __builtin_prefetch(prefetch_target(values + i * (value_bits / 8)));
        fpg_number x;
        if (value_bits == 64) {
            fpg_wide wide;
            split_wide(values + 8 * i, &wide);
            fpg_read_f64(f, &wide, &x);
        } else {
            fpg_read_f32(f, load_words(values, i, 32), &x);
        }
        const fpg_lanes random = fpg_random_bits(state.key, positions.high, positions.low);
        store_words(words, i, word_bits, fpg_encode(f, &x, rng ? &random : NULL));
        advance(&positions, FPG_LANES * state.step);
    }
}

FPG_INLINE void encode_to_width(const fpg_codec *f, const uint8_t *floats, uint8_t *words,
                                size_t count) {
    if (f->storage_bits <= 8) {
        encode_loop(f, floats, 32, words, 8, count, NULL);
    } else if (f->storage_bits <= 16) {
        encode_loop(f, floats, 32, words, 16, count, NULL);
    } else {
        encode_loop(f, floats, 32, words, 32, count, NULL);
    }
}

FPG_INLINE void decode_loop(const fpg_codec *f, const uint8_t *words, size_t word_bits,
                            uint8_t *floats, size_t count) {
    for (size_t i = 0; i < count; i += FPG_LANES) {
        __builtin_prefetch(prefetch_target(floats + 4 * i));
        store_words(floats, i, 32, fpg_decode(f, load_words(words, i, word_bits)));
    }
}

FPG_INLINE void decode_from_width(const fpg_codec *f, const uint8_t *words, uint8_t *floats,
                                  size_t count) {
    if (f->storage_bits <= 8) {
        decode_loop(f, words, 8, floats, count);
    } else if (f->storage_bits <= 16) {
        decode_loop(f, words, 16, floats, count);
    } else {
        decode_loop(f, words, 32, floats, count);
    }
}

// Encodes to a codebook, by binary search.
static void search_loop(const fpg_codec *codec, const uint8_t *values, size_t value_bits,
                        uint8_t *words, size_t count, const fpg_chunk_rng *rng) {
    const fpg_codec f = *codec;
    const size_t word_bits = fpg_word_bits(f.storage_bits);
    const fpg_chunk_rng state = rng ? *rng : (fpg_chunk_rng){0};
    fpg_wide positions;
    first_positions(&state, &positions);
    for (size_t i = 0; i < count; i += FPG_LANES) {
        const fpg_lanes bits =
            rng ? fpg_random_bits(state.key, positions.high, positions.low) : fpg_splat(0u);
        const fpg_lanes *random = rng ? &bits : NULL;
        if (value_bits == 64) {
            fpg_wide wide;
            split_wide(values + 8 * i, &wide);
            store_words(words, i, word_bits, fpg_search_f64(&f, f.lookup, &wide, random));
        } else {
            store_words(words, i, word_bits,
                        fpg_search_f32(&f, f.lookup, load_words(values, i, 32), random));
        }
        advance(&positions, FPG_LANES * state.step);
    }
}

static void look_up_loop(const fpg_codec *codec, const uint8_t *words, uint8_t *floats,
                         size_t count) {
    const fpg_codec f = *codec;
    const size_t word_bits = fpg_word_bits(f.storage_bits);
    for (size_t i = 0; i < count; i += FPG_LANES) {
        store_words(floats, i, 32, fpg_look_up(&f, f.lookup, load_words(words, i, word_bits)));
    }
}

// Defines a copy of `loop` for the formats that satisfy `is_member`, from which the compiler drops
// the cases that those formats lack. It is never inlined, since a loop behind many tests is
// compiled as if it seldom ran. Every loop works on a local copy of the codec: a store through a
// byte pointer might alias the original, which would then be reloaded in each iteration.
#define SPECIALISED_LOOP(name, loop, is_member)                                             \
    __attribute__((noinline)) static void name(const fpg_codec *codec, const uint8_t *from, \
                                               uint8_t *to, size_t count) {                 \
        const fpg_codec f = *codec;                                                         \
        if (!(is_member)) {                                                                 \
            __builtin_unreachable();                                                        \
        }                                                                                   \
        loop(&f, from, to, count);                                                          \
    }

FPG_INLINE bool rounds_like_ieee(const fpg_codec *f) {
    return f->rounds_to_even && !f->is_aligned_high && !f->flushes_subnormals &&
           !f->has_gap_above_zero && !f->rounding_limits_overflow && !f->is_twos_complement;
}

FPG_INLINE bool has_common_encoding(const fpg_codec *f) {
    return rounds_like_ieee(f) && f->is_signed && f->has_zero && !f->has_normals_below_f32;
}

// Unsigned powers of two, such as e8m0.
FPG_INLINE bool has_scale_encoding(const fpg_codec *f) {
    return rounds_like_ieee(f) && f->mantissa_bits == 0 && f->storage_bits <= 8 && !f->is_signed &&
           !f->has_zero && !f->has_negative_zero_nan && !f->infinity_passes_limit;
}

FPG_INLINE bool has_common_decoding(const fpg_codec *f) {
    return f->is_signed && !f->is_aligned_high && f->decode_normalises && f->decode_clears_zero &&
           !f->decode_denormalises && !f->is_twos_complement;
}

SPECIALISED_LOOP(encode_common, encode_to_width, has_common_encoding(&f))
SPECIALISED_LOOP(encode_scales, encode_to_width, has_scale_encoding(&f))
SPECIALISED_LOOP(encode_any, encode_to_width, true)
SPECIALISED_LOOP(decode_common, decode_from_width, has_common_decoding(&f))
SPECIALISED_LOOP(decode_any, decode_from_width, true)

static void encode_f32(const fpg_codec *codec, const uint8_t *floats, uint8_t *words, size_t count,
                       const fpg_chunk_rng *rng) {
    if (codec->is_table) {
        search_loop(codec, floats, 32, words, count, rng);
    } else if (rng) {
        const fpg_codec f = *codec;
        encode_loop(&f, floats, 32, words, fpg_word_bits(f.storage_bits), count, rng);
    } else if (has_common_encoding(codec)) {
        encode_common(codec, floats, words, count);
    } else if (has_scale_encoding(codec)) {
        encode_scales(codec, floats, words, count);
    } else {
        encode_any(codec, floats, words, count);
    }
}

static void encode_f64(const fpg_codec *codec, const uint8_t *doubles, uint8_t *words, size_t count,
                       const fpg_chunk_rng *rng) {
    const fpg_codec f = *codec;
    if (f.is_table) {
        search_loop(codec, doubles, 64, words, count, rng);
    } else if (rng) {
        encode_loop(&f, doubles, 64, words, fpg_word_bits(f.storage_bits), count, rng);
    } else {
        encode_loop(&f, doubles, 64, words, fpg_word_bits(f.storage_bits), count, NULL);
    }
}

static void decode(const fpg_codec *codec, const uint8_t *words, uint8_t *floats, size_t count) {
    if (codec->is_table) {
        look_up_loop(codec, words, floats, count);
    } else {
        (has_common_decoding(codec) ? decode_common : decode_any)(codec, words, floats, count);
    }
}

static void widen(const uint8_t *floats, uint8_t *doubles, size_t count) {
    for (size_t i = 0; i < count; i += FPG_LANES) {
        fpg_wide wide;
        fpg_widen(load_words(floats, i, 32), &wide);
        join_wide(&wide, doubles + 8 * i);
    }
}

#if FPG_LANES > 1
#include "cpu/kernels/cast_fast_decode.inc"
#include "cpu/kernels/cast_fast_encode.inc"

#include "cpu/kernels/cast_quantise.inc"
#endif

const fpg_kernels FPG_KERNELS = {
    .encode_f32 = encode_f32,
    .encode_f64 = encode_f64,
    .decode = decode,
    .widen = widen,
    .pack = pack,
    .unpack = unpack,
    .multiply = multiply,
    .divide = divide,
    .find_amax = find_amax,
    .find_block_amax = find_block_amax,
    .scale_blocks = scale_blocks,
    .count_magnitudes = count_magnitudes,
    .apply_rule = apply_rule,
    .find_divisors = find_divisors,
    .tensor_scale_for = tensor_scale_for,
    .to_element_units = to_element_units,
    .from_element_units = from_element_units,
    .ranges = &range_kernels,
#if FPG_LANES > 1
    .encode_fast = encode_fast,
    .decode_fast = decode_fast,
    .quantise_blocks = quantise_blocks,
#endif
};
