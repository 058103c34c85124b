#include "cuda/gemm/types/differences.h"

#include <math.h>

#include "fpgen/kernels/params/kernel_params.h"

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
