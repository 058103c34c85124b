#include "format/rule.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/fp_environment.h"
#include "fpgen/kernels/numeric/amax_history.h"

enum {
    MAX_OPERAND_EXPONENT = 46 // 2^32 terms of 2^46 x 2^46 still add up to a finite f32
};

static uint32_t bits_of(double value) {
    const float narrow = (float)value;
    uint32_t bits = 0;
    memcpy(&bits, &narrow, sizeof bits);
    return bits;
}

// A power-of-two rule adds this number to the bits of a block's amax, and takes the exponent of the
// sum. The number carries into the exponent for exactly those mantissas that must double the scale.
static uint32_t carry_for(fpg_scale_rule rule, const fpg_description *element) {
    const double max = fpg_max_value(element);
    switch (rule) {
    case FPG_SCALE_ROUND_UP:
        return 0x7FFFFFu - (bits_of(ldexp(max, -ilogb(max))) & 0x7FFFFFu);
    case FPG_SCALE_EVEN:
        return (1u << 22) >> element->mantissa_bits;
    case FPG_SCALE_AUTOFLEX:
        return 0x7FFFFFu;
    default:
        return 0;
    }
}

// A codebook from -1 to 0.75 has the short end 0.75: it reaches less far on that side of zero. This
// is 0 for a symmetric or one-sided codebook, and for floats and ints. An int's short end is its
// positive one, which `element_max` already gives.
static double short_end_of(const fpg_description *element) {
    if (!element->lookup) {
        return 0;
    }
    const double low = fpg_code_value(element, 0);
    const double high = fpg_code_value(element, element->lookup->count - 1);
    return low >= 0 || high <= 0 || high == -low ? 0 : high < -low ? high : low;
}

// A GEMM usually multiplies unscaled elements, and applies some of the scales to the accumulator.
// If the elements are so large or so small that the accumulator could leave f32's range, the GEMM
// must apply every scale to each element first.
static bool scales_each_element(const fpg_scaling *s, fpg_span element, fpg_span scale) {
    const int lowest = element.lowest_exponent + (s->has_tensor_scale ? scale.lowest_exponent : 0);
    const double max = element.max * (s->has_tensor_scale ? scale.max : 1);
    return fmin(lowest, element.lowest_exponent) < -MAX_OPERAND_EXPONENT ||
           ilogb(fmax(max, element.max)) > MAX_OPERAND_EXPONENT;
}

static fpg_rule derive_rule(const fpg_scaling *s, const fpg_description *element,
                            const fpg_description *scale) {
    static const fpg_description binary32 = FPG_C_TYPE(f32, 8, 23);
    const double max = fpg_max_value(element);
    const double min_scale =
        fpg_same_encoding(scale, &binary32) ? FLT_MIN : fpg_min_positive(scale);
    const double max_scale = fpg_code_value(scale, (uint32_t)fpg_max_code(scale));
    const bool is_autoflex = s->rule == FPG_SCALE_AUTOFLEX;
    const uint32_t history = is_autoflex ? FPG_AUTOFLEX_HISTORY : (uint32_t)s->history;
    return (fpg_rule){
        .block_rows = s->block_rows == FPG_WHOLE ? 0 : (uint32_t)s->block_rows,
        .block_columns = s->block_columns == FPG_WHOLE ? 0 : (uint32_t)s->block_columns,
        .has_tensor_scale = s->has_tensor_scale,
        .tensor_divisor = bits_of(fmin(fmax(max * max_scale, FLT_TRUE_MIN), FLT_MAX)),
        .has_offset = s->offset != NULL,
        .is_zero_point = s->is_zero_point,
        .has_signed_scale = s->has_signed_scale,
        .divides = s->rule == FPG_SCALE_AMAX || s->rule == FPG_SCALE_DELAYED,
        .element_max = bits_of(max),
        .short_end = bits_of(short_end_of(element)),
        .margin = bits_of(ldexp(1, s->margin)),
        .carry = carry_for(s->rule, element),
        .exponent_offset = (uint32_t)(FPG_EXPONENT_HEADROOM - ilogb(max)),
        .min_scale = bits_of(min_scale),
        .max_scale = bits_of(max_scale),
        .marks_nan = scale->nan != FPG_NAN_NONE && !history,
        .inverts_exactly = fpg_has_only_powers_of_two(scale) && min_scale >= 0x1p-127,
        .scales_each_element = scales_each_element(s, fpg_span_of(element), fpg_span_of(scale)),
        .history = history,
        .is_autoflex = is_autoflex,
        .element_step = is_autoflex ? bits_of(fpg_min_positive(element)) : 0,
    };
}

fpg_rule fpg_derive_rule(const fpg_scaling *scaling, const fpg_description *element,
                         const fpg_description *scale) {
    const fenv_t theirs = fpg_use_default_environment();
    const fpg_rule rule = derive_rule(scaling, element, scale);
    fesetenv(&theirs);
    return rule;
}
