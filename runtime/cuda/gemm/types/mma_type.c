#include "cuda/gemm/types/mma_type.h"

#include <math.h>

#include "cuda/gemm/types/differences.h"

enum {
    // The weight-only kernels cut a sum and an offset to 21 bits each, and add four products.
    OFFSET_TRUNCATIONS = 16
};

#define FLOAT_TYPE(type_name, exponent, mantissa, storage, nan_codes)                          \
    {                                                                                          \
        .name = (type_name), .exponent_bits = (exponent), .mantissa_bits = (mantissa),         \
        .bias = (1 << ((exponent)-1)) - 1, .storage_bits = (storage), .nan = (nan_codes),      \
        .saturation = FPG_SATURATE_OFF, .rounding = FPG_ROUND_NEAREST_EVEN, .is_signed = true, \
        .infinity = (nan_codes) == FPG_NAN_IEEE,                                               \
        .align_high = (storage) > 1 + (exponent) + (mantissa)                                  \
    }

// NOLINTBEGIN(bugprone-macro-parentheses,misc-redundant-expression)
static const fpg_description hardware[] = {
    [FPG_MMA_E4M3] = FLOAT_TYPE("e4m3", 4, 3, 8, FPG_NAN_ALL_ONES),
    [FPG_MMA_E5M2] = FLOAT_TYPE("e5m2", 5, 2, 8, FPG_NAN_IEEE),
    [FPG_MMA_FP16] = FLOAT_TYPE("fp16", 5, 10, 16, FPG_NAN_IEEE),
    [FPG_MMA_BF16] = FLOAT_TYPE("bf16", 8, 7, 16, FPG_NAN_IEEE),
    [FPG_MMA_TF32] = FLOAT_TYPE("tf32", 8, 10, 32, FPG_NAN_IEEE),
    [FPG_MMA_F32] = FLOAT_TYPE("f32", 8, 23, 32, FPG_NAN_IEEE),
    [FPG_MMA_E2M1] = FLOAT_TYPE("e2m1", 2, 1, 4, FPG_NAN_NONE),
    [FPG_MMA_INT8] = {.name = "int8",
                      .kind = FPG_FORMAT_INT,
                      .mantissa_bits = 7,
                      .bias = -6,
                      .storage_bits = 8,
                      .nan = FPG_NAN_NONE,
                      .saturation = FPG_SATURATE_ON,
                      .rounding = FPG_ROUND_NEAREST_EVEN,
                      .is_signed = true},
};
// NOLINTEND(bugprone-macro-parentheses,misc-redundant-expression)

const fpg_description *fpg_mma_type_description(fpg_mma_type type) {
    return &hardware[type];
}

const char *fpg_place_name(fpg_scale_place place) {
    static const char *const names[] = {"FPG_UNSCALED", "FPG_AT_EPILOGUE", "FPG_AT_PROMOTION",
                                        "FPG_AT_DECODING"};
    return names[place];
}

bool fpg_has_moderate_values(const fpg_format *format) {
    const fpg_span span = fpg_span_of(&fpg_element_of(format)->description);
    return span.lowest_exponent >= -48 && span.max <= 0x1p48;
}

// The largest magnitude, in units of the smallest step between two values.
static double steps_of(const fpg_format *format) {
    const fpg_span span = fpg_span_of(&format->description);
    return ldexp(span.max, -span.lowest_exponent);
}

static bool int8_holds(const fpg_format *format, int *exponent) {
    const fpg_description *d = &format->description;
    *exponent = -fpg_span_of(d).lowest_exponent;
    return d->nan == FPG_NAN_NONE && !d->infinity &&
           steps_of(format) <= INT8_MAX + format->codec.is_twos_complement;
}

// What a type needs to hold each term of each value. Even the smallest value must be divisible.
static fpg_span span_of_terms(const fpg_description *d, int terms) {
    fpg_span span = fpg_span_of(d);
    span.precision = (int)fpg_ceil_div(span.precision, terms);
    span.lowest_exponent -= terms - 1;
    span.normal_exponent -= terms > 1;
    return span;
}

// Whether some power of two, 2^exponent, brings every value of the format into the type. It chooses
// the one nearest to 1 that keeps normal values normal, because tensor cores align a subnormal as
// if it were larger than it is. A type with binary32's range takes no such factor, since the
// accumulators could then overflow.
static bool holds(fpg_mma_type type, const fpg_format *format, int terms, int *exponent) {
    if (type == FPG_MMA_INT8) {
        return int8_holds(format, exponent);
    }
    const fpg_description *mma_format = &hardware[type];
    const fpg_description *d = &format->description;
    const fpg_span range = fpg_span_of(mma_format);
    const fpg_span span = span_of_terms(d, terms);
    const int min = range.lowest_exponent - span.lowest_exponent;
    const int keeps_normal = range.normal_exponent - span.normal_exponent;
    int max = ilogb(range.max) - ilogb(span.max);
    max -= ldexp(span.max, max) > range.max;
    *exponent =
        mma_format->exponent_bits < 8 ? (int)fmin(max, fmax(0, fmax(min, keeps_normal))) : 0;
    return span.precision <= range.precision && min <= *exponent && *exponent <= max &&
           (mma_format->infinity || !d->infinity) &&
           (mma_format->nan != FPG_NAN_NONE || d->nan == FPG_NAN_NONE);
}

// What a type needs to hold every value of a scaled format as a normal number.
static fpg_span product_span(const fpg_format *scaled) {
    const fpg_rule *rule = &scaled->rule;
    if (fpg_joins_scales(scaled) || (rule->has_offset && !rule->is_zero_point)) {
        return fpg_span_of(&hardware[FPG_MMA_F32]);
    }
    const fpg_span element = rule->is_zero_point
                                 ? fpg_difference_span(scaled)
                                 : fpg_span_of(&fpg_element_of(scaled)->description);
    const fpg_span scale = fpg_span_of(&fpg_scale_of(scaled)->description);
    const int lowest = element.lowest_exponent + scale.lowest_exponent;
    const bool only_shifts = element.precision == 1 || scale.precision == 1;
    return (fpg_span){element.precision + scale.precision - only_shifts, lowest, lowest,
                      element.max * scale.max};
}

static bool has_range_for(fpg_mma_type type, fpg_span span) {
    const fpg_span range = fpg_span_of(&hardware[type]);
    return span.lowest_exponent >= range.normal_exponent && span.max <= range.max;
}

// A type with binary32's range need not hold every element times every scale, since the range check
// finds the rare exceptions.
static bool holds_operand(fpg_mma_type type, fpg_gemm_input operand, int *exponent) {
    if (operand.place != FPG_AT_DECODING) {
        return holds(type, fpg_element_of(operand.format), 1, exponent);
    }
    const fpg_span span = product_span(operand.format);
    *exponent = 0;
    return type == FPG_MMA_F32 ||
           (hardware[type].storage_bits > 8 && span.precision <= hardware[type].mantissa_bits + 1 &&
            (hardware[type].exponent_bits == 8 || has_range_for(type, span)));
}

// The fewest terms in which the type holds the operand, or 0 if it does not.
static int count_terms(fpg_mma_type type, fpg_gemm_input operand, int *exponent) {
    const fpg_format *element = fpg_element_of(operand.format);
    if (holds_operand(type, operand, exponent)) {
        return 1;
    }
    const bool can_split = element->codec.is_table && operand.place != FPG_AT_DECODING;
    for (int terms = 2; can_split && terms <= FPG_MAX_TERMS; terms++) {
        if (holds(type, element, terms, exponent)) {
            return terms;
        }
    }
    return 0;
}

// The 16-bit type whose terms take the fewest MMAs, or else f32. bf16 wins a tie.
static fpg_mma_type type_for_terms(fpg_gemm_input a, fpg_gemm_input b, unsigned types) {
    fpg_mma_type best = FPG_MMA_F32;
    int fewest = FPG_MAX_TERMS * FPG_MAX_TERMS;
    int exponent = 0;
    for (fpg_mma_type type = FPG_MMA_FP16; type <= FPG_MMA_BF16; type++) {
        const int mmas = count_terms(type, a, &exponent) * count_terms(type, b, &exponent);
        if (types & FPG_TYPE_BIT(type) && mmas > 0 && mmas <= fewest) {
            best = type;
            fewest = mmas;
        }
    }
    return best;
}

static fpg_status describe_input(fpg_mma_type type, fpg_gemm_input operand, bool splits,
                                 fpg_mma_input *input) {
    *input = (fpg_mma_input){
        .type = type, .scaled = fpg_if_scaled(operand.format), .place = operand.place};
    input->is_rounded = !holds_operand(type, operand, &input->exponent) && !splits;
    input->terms = splits ? count_terms(type, operand, &input->exponent) : 1;
    input->needs_range_check = operand.place == FPG_AT_DECODING && type != FPG_MMA_F32 &&
                               !has_range_for(type, product_span(operand.format));
    fpg_description mma_format = hardware[type];
    mma_format.saturation = input->is_rounded ? FPG_SATURATE_KEEP_INF : mma_format.saturation;
    FPG_TRY(fpg_intern(&mma_format, &input->mma_format));
    FPG_TRY(fpg_format_shifted(fpg_element_of(operand.format), input->exponent, &input->shifted));
    input->is_mma_type = !fpg_needs_staging_cast(input) &&
                         fpg_same_encoding(&input->shifted->description, &mma_format);
    return FPG_OK;
}

fpg_status fpg_choose_exact_mma_types(const fpg_format *a, const fpg_format *b, unsigned types,
                                      fpg_mma_inputs *mma) {
    return fpg_choose_mma_types((fpg_gemm_input){a, FPG_UNSCALED},
                                (fpg_gemm_input){b, FPG_UNSCALED}, types, FPG_OPERANDS_EXACT, mma);
}

fpg_status fpg_choose_mma_types(fpg_gemm_input a, fpg_gemm_input b, unsigned types,
                                fpg_operands permission, fpg_mma_inputs *mma) {
    // Fastest first. int8 precedes FP8, as its accumulators are exact and need no promotion.
    static const struct {
        fpg_mma_type a, b;
        unsigned also_needs;
    } pairs[] = {
        {FPG_MMA_E2M1, FPG_MMA_E2M1, 0}, {FPG_MMA_INT8, FPG_MMA_INT8, 0},
        {FPG_MMA_E4M3, FPG_MMA_E4M3, 0}, {FPG_MMA_E4M3, FPG_MMA_E5M2, 0},
        {FPG_MMA_E5M2, FPG_MMA_E4M3, 0}, {FPG_MMA_E5M2, FPG_MMA_E5M2, FPG_TWO_E5M2},
        {FPG_MMA_FP16, FPG_MMA_FP16, 0}, {FPG_MMA_BF16, FPG_MMA_BF16, 0},
        {FPG_MMA_TF32, FPG_MMA_TF32, 0}, {FPG_MMA_F32, FPG_MMA_F32, 0},
    };
    size_t i = 0;
    int exponent = 0;
    while (i + 1 < FPG_COUNT(pairs) &&
           ((FPG_TYPE_BIT(pairs[i].a) | pairs[i].also_needs) & ~types ||
            !holds_operand(pairs[i].a, a, &exponent) || !holds_operand(pairs[i].b, b, &exponent))) {
        i++;
    }
    const bool rounds = permission == FPG_OPERANDS_MAY_ROUND &&
                        types & FPG_TYPE_BIT(FPG_MMA_BF16) &&
                        hardware[pairs[i].a].storage_bits == 32;
    const bool may_split = !rounds && pairs[i].a == FPG_MMA_F32 && types & FPG_SPLIT_TABLES;
    const fpg_mma_type both = may_split ? type_for_terms(a, b, types) : FPG_MMA_BF16;
    const bool splits = may_split && both != FPG_MMA_F32;
    mma->promotion_k = mma->promotion_exponent = 0;
    FPG_TRY(describe_input(rounds || splits ? both : pairs[i].a, a, splits, &mma->a));
    return describe_input(rounds || splits ? both : pairs[i].b, b, splits, &mma->b);
}

bool fpg_is_hardware_result(const fpg_format *format, fpg_mma_type *type) {
    static const fpg_mma_type results[] = {FPG_MMA_FP16, FPG_MMA_BF16, FPG_MMA_F32};
    const fpg_description *d = &format->description;
    for (size_t i = 0; i < FPG_COUNT(results); i++) {
        if (fpg_same_encoding(d, &hardware[results[i]])) {
            *type = results[i];
            return d->rounding == FPG_ROUND_NEAREST_EVEN && d->saturation == FPG_SATURATE_OFF;
        }
    }
    return false;
}

// The tensor cores' rate is inversely proportional to the type's width. f32 does not use them.
double fpg_mma_rate(const fpg_mma_inputs *mma) {
    const int64_t bits = fpg_storage_bits(mma->a.mma_format) * fpg_mmas_per_product(mma);
    return mma->a.type == FPG_MMA_F32 ? 1.0 / 16 : 16 / (double)bits;
}

fpg_span fpg_decoded_span(const fpg_mma_input *operand) {
    if (operand->subtracts_zero_points) {
        return fpg_difference_span(operand->scaled);
    }
    const fpg_span span = fpg_span_of(&operand->shifted->description);
    const int shift = operand->exponent;
    return (fpg_span){span.precision, span.lowest_exponent - shift, span.normal_exponent - shift,
                      ldexp(span.max, -shift)};
}

int64_t fpg_max_k_per_accumulator(const fpg_mma_inputs *mma) {
    if (mma->a.type != FPG_MMA_INT8 || fpg_scales_at_promotion(mma)) {
        return INT64_MAX;
    }
    return INT32_MAX / (int64_t)(ldexp(fpg_decoded_span(&mma->a).max, mma->a.exponent) *
                                 ldexp(fpg_decoded_span(&mma->b).max, mma->b.exponent));
}

double fpg_mma_error_bound(const fpg_mma_inputs *mma, int64_t k, fpg_accumulation accumulation) {
    if (mma->a.type == FPG_MMA_F32 || mma->a.type == FPG_MMA_INT8) {
        return fpg_f32_error_bound(k);
    }
    // Tensor cores truncate each term as they align it, and then each partial sum. An FP8
    // accumulator keeps only 13 bits, so it loses a fixed share of the terms' magnitudes at each
    // step. The tensor cores that apply MXFP8's scales have full accumulators.
    const int64_t unpromoted = accumulation == FPG_ACCUMULATE_FAST ? k : fpg_smaller(k, 128);
    const bool has_13_bits = fpg_are_fp8(mma) && accumulation != FPG_ACCUMULATE_EXACT &&
                             !fpg_is_microscaling(mma->a.scale_mode);
    // Further terms lengthen only the sums between promotions.
    const int64_t in_one_sum = mma->promotion_k ? fpg_smaller(k, mma->promotion_k) : k;
    const int64_t steps = k + in_one_sum * (fpg_mmas_per_product(mma) - 1) +
                          (fpg_adds_offsets(mma) ? OFFSET_TRUNCATIONS : 0);
    const double bound = (has_13_bits ? (double)unpromoted * 0x1p-12 : 0) +
                         fpg_error_bound(steps + FPG_EPILOGUE_ROUNDINGS, 0x1p-22);
    return fpg_compound_error(bound,
                              fpg_error_bound(mma->a.is_rounded + mma->b.is_rounded, 0x1p-8));
}
