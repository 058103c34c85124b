#include "cuda/gemm/types/offsets.h"

#include <math.h>

#include "cuda/gemm/types/differences.h"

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
