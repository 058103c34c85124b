// The fast path of the GPU's conversions, for one element or one pair at a time.
//
// These functions take few instructions because they need only be right for ordinary values. Each
// one checks its input with an fpg_guard. If a value such as NaN, Inf or an overflow fails the
// guard, the caller discards the results and converts again by the slow path, convert/element.cuh.
//
// params/fast_path.h says which functions apply to a format. convert/float_ops.cuh explains
// rebiased numbers and rounding by addition.
#pragma once

#include "fpgen/kernels/convert/float_ops.cuh"
#include "fpgen/kernels/convert/vector.cuh"

// Collects the fast path's conditions without branching, so that the caller tests them only once.
struct fpg_guard {
    bool failed = false;

    FPG_DEVICE void require(bool holds) {
        failed |= !holds;
    }

    // Requires |value| <= bound. NaN fails.
    FPG_DEVICE void require_at_most(float bound, float value) {
        require(fpg_fabs(value) <= bound);
    }

    // Requires of each float that |value| >= bound, or a zero. Doubling the bits drops the sign,
    // and subtracting 1 wraps zero around to the largest integer.
    template <int COUNT>
    FPG_DEVICE void require_not_tiny(float bound, const fpg_vec<32, COUNT> &values) {
        uint32_t smallest = ~0u;
        FPG_UNROLL
        for (int i = 0; i < COUNT; i++) {
            smallest = fpg_min(smallest, 2 * values.regs[i] - 1);
        }
        require(smallest >= 2 * fpg_bits_of(bound) - 1);
    }
};

// Moves a word's sign, exponent and mantissa into the fields of a wider type, without changing the
// exponent's bias.
template <class Format, int EXPONENT_BITS, int MANTISSA_BITS>
FPG_DEVICE uint32_t fpg_spread_fields(uint32_t word) {
    constexpr fpg_codec f = Format::codec();
    constexpr uint32_t sign_bit = EXPONENT_BITS + MANTISSA_BITS;
    constexpr uint32_t shift = MANTISSA_BITS - f.mantissa_bits;
    const uint32_t code = word >> f.padding_below;
    if constexpr (!f.is_signed || f.magnitude_bits + shift == sign_bit) {
        return (code & f.code_mask) << shift;
    } else {
        // An arithmetic shift places the magnitude and smears the sign over the bits above it. The
        // mask then keeps one copy of the sign.
        const int32_t leading = (int32_t)(code << (31 - f.magnitude_bits));
        return (uint32_t)(leading >> (31 - f.magnitude_bits - shift)) &
               (1u << sign_bit | f.magnitude_mask << shift);
    }
}

// Whether cvt.f16x2.e4m3x2 decodes the format.
template <class Format>
constexpr bool fpg_decodes_in_pairs = FPG_ARCHITECTURE >= 89 && Format::fast_paths().is_e4m3_prefix;

// Decodes elements `index` and `index` + 1 to a pair of fp16.
template <class Format, int COUNT>
FPG_DEVICE uint32_t fpg_e4m3_to_half2(const fpg_vec<fpg_bits<Format>, COUNT> &words, int index) {
    if (fpg_bits<Format> == 8 && Format::codec().is_signed) {
        return fpg_widen_e4m3_pair(words.regs[index / 4] >> index % 4 * 8);
    }
    return fpg_widen_e4m3_pair(fpg_spread_fields<Format, 4, 3>((uint32_t)words.get(index)) |
                               fpg_spread_fields<Format, 4, 3>((uint32_t)words.get(index + 1))
                                   << 8);
}

// If this holds, every decoded value that passes the guard is finite.
template <class Format>
constexpr bool fpg_decodes_by_multiply = Format::fast_paths().decodes_by_multiply &&
                                         !fpg_decodes_in_pairs<Format>;

// Decodes one word. A NaN may come out with any payload.
template <class Format>
FPG_DEVICE float fpg_fast_decode(uint32_t word, fpg_guard &guard) {
    constexpr fpg_codec f = Format::codec();
    constexpr fpg_gpu_fast_paths s = Format::fast_paths();
    if constexpr (s.is_f32_prefix) {
        return fpg_float_of(fpg_spread_fields<Format, 8, 23>(word));
    } else if constexpr (s.is_fp16_prefix) {
        return fpg_widen_fp16(fpg_spread_fields<Format, 5, 10>(word));
    } else if constexpr (s.step > 0 && f.is_table) {
        const uint32_t code = fpg_min(word & f.code_mask, f.max_code);
        return fpg_fma(fpg_float_of(code | 0x4B000000u), s.step, -(0x1p23f + s.zero_code) * s.step);
    } else if constexpr (s.step > 0) {
        // Flipping an integer's sign bit adds `sign` to it. Placed in the mantissa of 2^23
        // (0x4B000000), it is then the float 2^23 + sign + integer.
        constexpr uint32_t sign = f.is_signed ? f.magnitude_mask + 1 : 0;
        const float with_magic = fpg_float_of((word & f.code_mask) ^ (0x4B000000u | sign));
        return fpg_fma(with_magic, s.step, -(0x1p23f + sign) * s.step);
    } else if constexpr (s.decodes_by_multiply) {
        const uint32_t fields = fpg_spread_fields<Format, 8, 23>(word);
        const float value = fpg_float_of(fpg_f32_ops::value_of<Format>(fields));
        if (f.has_infinity || f.has_top_nan || f.magnitude_bits - f.mantissa_bits == 8) {
            guard.require_at_most(s.max, value);
        }
        if (f.has_negative_zero_nan) {
            guard.require(fields != 0x80000000u);
        }
        return value;
    } else {
        return fpg_float_of(fpg_exact_bits<Format>(word));
    }
}

template <class Format>
constexpr fpg_cvt fpg_cvt_of = Format::fast_paths().cvt;

// Whether this GPU has a cvt instruction that rounds two floats to the format.
template <class Format>
constexpr bool fpg_rounds_in_pairs =
    fpg_cvt_of<Format> != FPG_CVT_NONE && !Format::is_stochastic &&
    (fpg_cvt_of<Format> > FPG_CVT_E5M2
         ? FPG_HAS_FP4
         : FPG_ARCHITECTURE >= (fpg_cvt_of<Format> < FPG_CVT_E4M3 ? 80 : 89));

// Whether fpg_fast_encode or fpg_fast_encode_integer applies.
template <class Format>
constexpr bool fpg_has_fast_encode = (Format::fast_paths().rebiases_by_multiply ||
                                      Format::fast_paths().rebiases_by_offset ||
                                      (Format::fast_paths().rounds_to_integer &&
                                       !Format::is_stochastic));

// Whether every NaN and Inf fails the guard when it is encoded, so that callers need not check.
template <class Format>
constexpr bool fpg_encode_rejects_specials =
    fpg_rounds_in_pairs<Format> ? !Format::fast_paths().cvt_handles_specials
                                : fpg_has_fast_encode<Format>;

// Rounds two floats with one cvt instruction. The codes come out FPG_CVT_BITS apart.
template <class Format>
FPG_DEVICE uint32_t fpg_fast_encode_pair(float low, float high, fpg_guard &guard) {
    constexpr fpg_gpu_fast_paths s = Format::fast_paths();
    if (!s.cvt_handles_specials) {
        guard.require_at_most(s.max, low);
        guard.require_at_most(s.max, high);
    }
    return fpg_cvt_pair<s.cvt>(low, high);
}

// Puts such a pair of codes in a vector, as elements `index` and `index` + 1.
template <class Format, int COUNT>
FPG_DEVICE void fpg_put_pair(fpg_vec<fpg_bits<Format>, COUNT> &words, int index, uint32_t pair) {
    constexpr uint32_t padding = Format::codec().padding_below;
    constexpr int apart = FPG_CVT_BITS(fpg_cvt_of<Format>);
    if constexpr (fpg_bits<Format> == apart) {
        words.put(index, pair << padding, 2);
    } else {
        words.put(index, pair % (1u << apart) << padding);
        words.put(index + 1, pair >> apart << padding);
    }
}

// What to add to a rebiased magnitude so that truncating it rounds in the format's mode. Just under
// half a step rounds to nearest, and the last kept bit then breaks a tie toward even. Just under a
// whole step rounds away from zero. `Ops` is a type of convert/float_ops.cuh, and `values` gives
// the signs.
template <class Ops, class Format>
FPG_DEVICE uint32_t fpg_increment(uint32_t rebiased, uint32_t values) {
    constexpr fpg_codec f = Format::codec();
    constexpr uint32_t step = 1u << (Ops::mantissa_bits - f.mantissa_bits);
    const uint32_t is_odd = rebiased / step & Ops::splat;
    if (f.rounds_to_even || f.rounds_ties_away) {
        return (step / 2 - 1) * Ops::splat + (f.rounds_ties_away ? Ops::splat : is_odd);
    }
    const uint32_t is_negative = values / Ops::sign & Ops::splat;
    const uint32_t leaves_zero = f.rounds_down     ? is_negative
                                 : f.rounds_up     ? is_negative ^ Ops::splat
                                 : f.rounds_to_odd ? is_odd ^ Ops::splat
                                                   : 0;
    return leaves_zero * (step - 1);
}

// What a format without subnormals subtracts from a float's bits to rebias them.
template <class Format>
constexpr uint32_t fpg_exponent_offset = (uint32_t)(127 - Format::fast_paths().bias) << 23;

// That subtraction is wrong for the tiniest values. fpg_fast_encode and fpg_round_in_place leave
// this check to their callers, because it is cheaper for a whole vector.
template <class Format, int COUNT>
FPG_DEVICE void fpg_guard_exponent_offset(const fpg_vec<32, COUNT> &values, fpg_guard &guard) {
    if constexpr (Format::fast_paths().min_for_offset > 0) {
        fpg_vec<32, COUNT> magnitudes; // the rounding needs them anyway
        FPG_UNROLL
        for (int i = 0; i < COUNT; i++) {
            magnitudes.regs[i] = fpg_bits_of(fpg_fabs(fpg_float_of(values.regs[i])));
        }
        guard.require_not_tiny(Format::fast_paths().min_for_offset, magnitudes);
    }
}

// Rounds a magnitude to its code in any rounding mode: rebias it, add an increment, and truncate.
// `bits` gives the sign.
//
// Rebiasing can lose low bits, where the result is a subnormal float. So it is done twice, rounding
// down and up. If the two differ, one of them is odd, and that serves as a sticky bit. Stochastic
// rounding needs the lost bits themselves, so it fails the guard if they could change the code.
template <class Format>
FPG_DEVICE uint32_t fpg_round_by_increment(float magnitude, uint32_t bits, uint32_t random,
                                           fpg_guard &guard) {
    constexpr fpg_gpu_fast_paths s = Format::fast_paths();
    constexpr uint32_t discarded = 23 - Format::codec().mantissa_bits;
    uint32_t below = fpg_bits_of(magnitude);
    uint32_t above = below;
    if constexpr (s.rebiases_by_offset) {
        below = above = fpg_max(below, fpg_exponent_offset<Format>) - fpg_exponent_offset<Format>;
    } else if constexpr (s.bias != 127) {
        const float factor = fpg_float_of(fpg_f32_ops::power_of_two(s.bias - 127));
        below = fpg_bits_of(fpg_multiply_down(magnitude, factor));
        above = fpg_bits_of(fpg_multiply_up(magnitude, factor));
    }
    if constexpr (Format::is_stochastic) {
        const uint32_t increment = random >> (32 - discarded);
        guard.require(((below + increment) ^ (above + increment)) >> discarded == 0);
        return (below + increment) >> discarded;
    } else {
        const uint32_t rebiased = below | (above & 1u);
        return (rebiased + fpg_increment<fpg_f32_ops, Format>(rebiased, bits)) >> discarded;
    }
}

// Whether the format is unsigned, and gives every negative number its lowest code instead of NaN.
template <class Format>
constexpr bool fpg_clamps_negatives =
    !Format::codec().is_signed && Format::codec().negative_input_code == 0;

// Whether an unsigned format makes NaN of a float. `has_lowest_code` describes its magnitude.
template <class Format>
FPG_DEVICE bool fpg_becomes_nan(uint32_t bits, bool has_lowest_code) {
    return !fpg_clamps_negatives<Format> && bits > 0x80000000u &&
           !(Format::codec().has_zero && has_lowest_code);
}

// Returns the magnitude to round, which is then safe. A saturating format clamps it to the maximum,
// and for any other format a larger value fails the guard.
template <class Format>
FPG_DEVICE uint32_t fpg_bounded(uint32_t bits, fpg_guard &guard) {
    constexpr float max = Format::fast_paths().max;
    constexpr float limit = 0x1p100f; // keeps the rounding's own arithmetic from overflowing
    constexpr bool clamps =
        Format::codec().overflow_code == Format::codec().max_code && max < limit;
    guard.require_at_most(clamps || max > limit ? limit : max, fpg_float_of(bits));
    const float magnitude = fpg_clamps_negatives<Format>
                                ? fpg_float_of((int32_t)bits > 0 ? bits : 0)
                                : fpg_fabs(fpg_float_of(bits));
    return fpg_bits_of(clamps ? fpg_fmin(magnitude, max) : magnitude);
}

template <class Format>
constexpr bool fpg_rounds_by_addition = Format::fast_paths().rounds_by_addition &&
                                        !Format::is_stochastic;

// Whether every magnitude below 2^-40 rounds to zero.
template <class Format>
constexpr bool fpg_ignores_tiny = (fpg_rounds_by_addition<Format> &&
                                   Format::fast_paths().bias + (int)Format::codec().mantissa_bits <
                                       38) ||
                                  (Format::fast_paths().rounds_to_integer &&
                                   !Format::is_stochastic && Format::fast_paths().step > 0x1p-38f);

// Whether fake quantisation can round a float directly, without encoding and decoding it.
template <class Format>
constexpr bool fpg_rounds_in_place =
    !Format::is_stochastic && !Format::codec().flushes_subnormals &&
    (Format::fast_paths().rounds_by_addition || Format::fast_paths().rebiases_by_offset);

template <class Format>
FPG_DEVICE uint32_t fpg_round_in_place(uint32_t bits, fpg_guard &guard) {
    constexpr fpg_codec f = Format::codec();
    constexpr uint32_t lowest = // the value of code 0
        f.has_zero ? 0 : fpg_f32_ops::power_of_two(-Format::fast_paths().bias);
    uint32_t rounded = fpg_bounded<Format>(bits, guard);
    if constexpr (fpg_rounds_by_addition<Format>) {
        rounded = fpg_f32_ops::nearest<Format>(rounded);
    } else {
        rounded += fpg_increment<fpg_f32_ops, Format>(rounded - fpg_exponent_offset<Format>, bits);
        rounded = fpg_max(rounded & ~0u << (23 - f.mantissa_bits), lowest);
    }
    if (!f.is_signed) {
        return fpg_becomes_nan<Format>(bits, rounded == lowest) ? 0x7FC00000u : rounded;
    }
    const bool drops_sign = f.has_negative_zero_nan && rounded == lowest;
    return drops_sign ? lowest : rounded | (bits & fpg_f32_ops::sign);
}

// Clamps, scales and rounds to an integer format. Adding 1.5 x 2^23 rounds to a whole number, and
// leaves its two's complement in the lowest bits. The negation lets fmin clamp both ends.
template <class Format>
FPG_DEVICE uint32_t fpg_fast_encode_integer(float value, fpg_guard &guard) {
    constexpr fpg_gpu_fast_paths s = Format::fast_paths();
    guard.require_at_most(0x1.FFFFFEp127f, value);
    const float negated = fpg_fmin(fpg_negated(fpg_fmin(value, s.max)), -s.min);
    const float sum = fpg_fma(negated, -1 / s.step, 0x1.8p23f + s.zero_code);
    return fpg_bits_of(sum) & Format::codec().code_mask;
}

// Rounds one float, given as its bits, to a word of a floating-point format.
template <class Format>
FPG_DEVICE uint32_t fpg_fast_encode(uint32_t bits, uint32_t random, fpg_guard &guard) {
    constexpr fpg_codec f = Format::codec();
    const uint32_t magnitude = fpg_bounded<Format>(bits, guard);
    uint32_t code = 0;
    if constexpr (fpg_rounds_by_addition<Format>) {
        const uint32_t rounded = fpg_f32_ops::nearest<Format>(magnitude);
        code = fpg_f32_ops::rebiased<Format>(rounded) >> (23 - f.mantissa_bits);
    } else {
        code = fpg_round_by_increment<Format>(fpg_float_of(magnitude), bits, random, guard);
    }
    if constexpr (f.flushes_subnormals) {
        code = code < f.first_normal_code ? 0 : code;
    }
    if (f.is_signed) {
        code += (f.has_negative_zero_nan && code == 0 ? 0 : bits) >> 31 << f.magnitude_bits;
    } else if (fpg_becomes_nan<Format>(bits, code == 0)) {
        code = f.nan_code;
    }
    return code << f.padding_below;
}
