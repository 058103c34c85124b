// Conversions that need only be right for ordinary values, and so take few instructions.
//
// Each raises a doubt at a value that it might get wrong, such as NaN, Inf or an overflow. Its
// result is then dropped, and convert.cuh's shared text does the work again.
#pragma once

#include "convert.cuh"
#include "ptx_convert.cuh"

struct fpg_doubt {
    bool is_raised = false;

    FPG_DEVICE void unless(bool holds) {
        is_raised |= !holds;
    }

    // NaN is beyond every bound.
    FPG_DEVICE void beyond(float bound, float value) {
        unless(fpg_absolute(value) <= bound);
    }

    // Zero is not: doubling drops the sign, and zero then wraps around.
    FPG_DEVICE void below(float bound, float value) {
        unless(2 * fpg_bits_of(value) - 1 >= 2 * fpg_bits_of(bound) - 1);
    }
};

// 2^exponent, from -149 to 127.
FPG_DEVICE float fpg_power_of_two(int exponent) {
    return fpg_float_of(exponent < -126 ? 1u << (exponent + 149) : (exponent + 127u) << 23);
}

// A word's sign, exponent and mantissa, moved into the fields of a wider type.
template <class Format, int EXPONENT_BITS, int MANTISSA_BITS>
FPG_DEVICE uint32_t fpg_spread(uint32_t word) {
    constexpr fpg_codec f = Format::codec();
    constexpr uint32_t sign_bit = EXPONENT_BITS + MANTISSA_BITS;
    constexpr uint32_t shift = MANTISSA_BITS - f.mantissa_bits;
    const uint32_t code = word >> f.padding_below;
    if constexpr (!f.is_signed || f.magnitude_bits + shift == sign_bit) {
        return (code & f.code_mask) << shift;
    } else {
        // A signed shift copies the sign across the exponent's spare bits.
        const int32_t leading = (int32_t)(code << (31 - f.magnitude_bits));
        return (uint32_t)(leading >> (31 - f.magnitude_bits - shift)) &
               (1u << sign_bit | f.magnitude_mask << shift);
    }
}

template <class Format>
constexpr bool fpg_decodes_in_pairs = Format::shortcuts().leads_e4m3 &&FPG_ARCHITECTURE >= 89;

// Whether each value that raises no doubt is finite.
template <class Format>
constexpr bool fpg_decodes_by_product = Format::shortcuts().decodes_by_product &&
                                        !fpg_decodes_in_pairs<Format>;

// Any NaN may stand for NaN.
template <class Format>
FPG_DEVICE float fpg_quick_value(uint32_t word, fpg_doubt &doubt) {
    constexpr fpg_codec f = Format::codec();
    constexpr fpg_shortcuts s = Format::shortcuts();
    if constexpr (s.leads_f32) {
        return fpg_float_of(fpg_spread<Format, 8, 23>(word));
    } else if constexpr (s.leads_fp16) {
        return fpg_widen_fp16(fpg_spread<Format, 5, 10>(word));
    } else if constexpr (s.decodes_by_product) {
        // In f32's fields a code is its value times a power of two, even if it is subnormal.
        const uint32_t fields = fpg_spread<Format, 8, 23>(word);
        const float value = fpg_multiply(fpg_float_of(fields), fpg_power_of_two(127 - (int)s.bias));
        if (f.has_infinity || f.has_top_nan || f.magnitude_bits - f.mantissa_bits == 8) {
            doubt.beyond(s.max, value);
        }
        if (f.has_negative_zero_nan) {
            doubt.unless(fields != 0x80000000u);
        }
        return value;
    } else {
        return fpg_float_of(fpg_exact_bits<Format>(word));
    }
}

template <class Format>
constexpr fpg_cvt fpg_cvt_of = Format::shortcuts().cvt;

template <class Format>
constexpr bool fpg_rounds_in_pairs =
    fpg_cvt_of<Format> != FPG_CVT_NONE && !Format::is_stochastic &&
    (fpg_cvt_of<Format> > FPG_CVT_E5M2
         ? FPG_HAS_FP4
         : FPG_ARCHITECTURE >= (fpg_cvt_of<Format> < FPG_CVT_E4M3 ? 80 : 89));

template <class Format>
constexpr bool fpg_rounds_quickly = Format::shortcuts().aligns_by_product
                                    || Format::shortcuts().aligns_by_offset;

// Whether rounding raises a doubt at every NaN and Inf.
template <class Format>
constexpr bool fpg_rounding_doubts =
    fpg_rounds_in_pairs<Format> ? !Format::shortcuts().cvt_is_sure : fpg_rounds_quickly<Format>;

// Two codes, FPG_CVT_BITS apart.
template <class Format>
FPG_DEVICE uint32_t fpg_quick_pair(float low, float high, fpg_doubt &doubt) {
    constexpr fpg_shortcuts s = Format::shortcuts();
    if (!s.cvt_is_sure) {
        doubt.beyond(s.max, low);
        doubt.beyond(s.max, high);
    }
    return fpg_narrow_pair<s.cvt>(low, high);
}

// The nearest value of the format, as if its exponent went on upward, and never -0. A sum whose
// last bit is worth one step of the format leaves the rounding to the adder.
template <class Format>
FPG_DEVICE float fpg_round_by_addition(float value) {
    constexpr fpg_codec f = Format::codec();
    constexpr float lift = 3u << (22 - f.mantissa_bits); // mid-binade, to suit either sign
    const float binade =
        fpg_float_of(fpg_max(fpg_bits_of(value) & 0x7F800000u, f.f32_min_exponent << 23));
    return fpg_multiply_add(binade, -lift, fpg_multiply_add(binade, lift, value));
}

// What a rounding mode adds to the discarded bits of an aligned magnitude.
template <class Format>
FPG_DEVICE uint32_t fpg_increment(uint32_t aligned, bool is_negative) {
    constexpr fpg_codec f = Format::codec();
    constexpr uint32_t step = 1u << (23 - f.mantissa_bits);
    const uint32_t is_odd = aligned / step % 2;
    if (f.rounds_to_even || f.rounds_ties_away) {
        return step / 2 - 1 + (f.rounds_ties_away ? 1 : is_odd);
    }
    const bool leaves_zero = is_negative ? f.rounds_down : f.rounds_up;
    return leaves_zero || (f.rounds_to_odd && !is_odd) ? step - 1 : 0;
}

// A magnitude's code, in any rounding mode. Aligned, it has the format's exponent in f32's field.
template <class Format>
FPG_DEVICE uint32_t fpg_round_by_increment(float magnitude, bool is_negative, uint32_t random,
                                           fpg_doubt &doubt) {
    constexpr fpg_shortcuts s = Format::shortcuts();
    constexpr uint32_t discarded = 23 - Format::codec().mantissa_bits;
    uint32_t below = fpg_bits_of(magnitude); // the two differ if aligning drops a bit
    uint32_t above = below;
    if constexpr (s.aligns_by_offset) {
        constexpr uint32_t offset = (127 - s.bias) << 23;
        below = above = fpg_max(below, offset) - offset;
        if (s.least_for_offset > 0) {
            doubt.below(s.least_for_offset, magnitude);
        }
    } else if constexpr (s.bias != 127) {
        const float factor = fpg_power_of_two((int)s.bias - 127);
        below = fpg_bits_of(fpg_multiply_down(magnitude, factor));
        above = fpg_bits_of(fpg_multiply_up(magnitude, factor));
    }
    if constexpr (Format::is_stochastic) {
        const uint32_t increment = random >> (32 - discarded);
        doubt.unless(((below + increment) ^ (above + increment)) >> discarded == 0);
        return (below + increment) >> discarded;
    } else {
        const uint32_t aligned = below | (above & 1u); // the last bit stands for any dropped ones
        return (aligned + fpg_increment<Format>(aligned, is_negative)) >> discarded;
    }
}

template <class Format>
FPG_DEVICE uint32_t fpg_quick_word(float value, uint32_t random, fpg_doubt &doubt) {
    constexpr fpg_codec f = Format::codec();
    constexpr fpg_shortcuts s = Format::shortcuts();
    constexpr float reach = 0x1p100f; // leaves the sums and products room
    constexpr bool clamps = f.overflow_code == f.max_code && s.max < reach;
    constexpr bool adds = s.rounds_by_addition && !Format::is_stochastic;
    constexpr bool zero_drops_sign = f.has_negative_zero_nan || (!f.is_signed && f.has_zero);
    doubt.beyond(clamps || s.max > reach ? reach : s.max, value);

    const float rounded = adds ? fpg_round_by_addition<Format>(value) : value;
    const float magnitude =
        clamps ? fpg_lesser(fpg_absolute(rounded), s.max) : fpg_absolute(rounded);
    uint32_t code =
        adds ? fpg_bits_of(fpg_multiply(magnitude, fpg_power_of_two((int)s.bias - 127))) >>
                   (23 - f.mantissa_bits)
             : fpg_round_by_increment<Format>(magnitude, fpg_bits_of(value) >> 31, random, doubt);
    if (f.flushes_subnormals) {
        code = code < f.first_normal_code ? 0 : code;
    }

    uint32_t signed_bits = fpg_bits_of(zero_drops_sign ? rounded : value);
    if (zero_drops_sign && (!adds || f.flushes_subnormals)) {
        signed_bits = code == 0 ? 0 : signed_bits;
    }
    if (f.is_signed) {
        code += signed_bits >> 31 << f.magnitude_bits;
    } else {
        code = signed_bits > 0x80000000u ? f.negative_input_code : code;
    }
    return code << f.padding_below;
}
