#include "cuda/gemm/types/offsets.h"

#include <math.h>

// A symmetric int's most negative code decodes, though nothing rounds to it.
static double lowest_value(const fpg_description *d) {
    return d->is_signed && !d->lookup ? -fpg_span_of(d).max : fpg_lowest_value(d);
}

// All are multiples of the finer format's step.
fpg_span fpg_difference_span(const fpg_format *scaled) {
    const fpg_description *element = &fpg_element_of(scaled)->description;
    const fpg_description *zero = &fpg_offset_of(scaled)->description;
    const int lowest =
        (int)fpg_smaller(fpg_span_of(element).lowest_exponent, fpg_span_of(zero).lowest_exponent);
    const double max = fmax(fmax(fpg_span_of(element).max, fpg_span_of(zero).max),
                            fmax(fpg_highest_value(element) - lowest_value(zero),
                                 fpg_highest_value(zero) - lowest_value(element)));
    const bool is_power_of_two = max == ldexp(1, ilogb(max));
    const int precision = ilogb(max) - lowest + !is_power_of_two;
    return (fpg_span){(int)fpg_larger(precision, 1), lowest, lowest, max};
}

bool fpg_can_subtract_zero_points(const fpg_mma_input *operand) {
    const fpg_format *scaled = operand->scaled;
    if (!scaled || !scaled->rule.is_zero_point || operand->terms > 1 || operand->is_mma_type ||
        !fpg_has_moderate_values(fpg_offset_of(scaled))) {
        return false;
    }
    const fpg_description *zero = &fpg_offset_of(scaled)->description;
    const fpg_span span = fpg_difference_span(scaled);
    const fpg_span range = fpg_span_of(&operand->mma_format->description);
    const int lowest = span.lowest_exponent + operand->exponent;
    const double max = ldexp(span.max, operand->exponent);
    if (operand->type == FPG_MMA_INT8) {
        return lowest >= 0 && max <= INT8_MAX && zero->nan == FPG_NAN_NONE && !zero->infinity;
    }
    return FPG_TYPE_BIT(operand->type) & FPG_16_BIT_TYPES && span.precision <= range.precision &&
           lowest >= range.normal_exponent && max <= range.max;
}

fpg_status fpg_shift_zero_points(const fpg_mma_input *operand, const fpg_format **scaled) {
    fpg_description changed = operand->scaled->description;
    FPG_TRY(fpg_format_shifted(changed.scaling.offset, operand->exponent, &changed.scaling.offset));
    return fpg_intern(&changed, scaled);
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
