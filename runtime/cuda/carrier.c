#include "cuda/carrier.h"

#include <math.h>

#define CARRIER(carrier_name, exponent, mantissa, storage, nan_codes)                          \
    {                                                                                          \
        .name = (carrier_name), .exponent_bits = (exponent), .mantissa_bits = (mantissa),      \
        .bias = (1 << ((exponent)-1)) - 1, .storage_bits = (storage), .nan = (nan_codes),      \
        .saturation = FPG_SATURATE_OFF, .rounding = FPG_ROUND_NEAREST_EVEN, .is_signed = true, \
        .infinity = (nan_codes) == FPG_NAN_IEEE,                                               \
        .align_high = (storage) > 1 + (exponent) + (mantissa)                                  \
    }

// NOLINTBEGIN(bugprone-macro-parentheses,misc-redundant-expression)
static const fpg_description hardware[] = {
    [FPG_IN_E4M3] = CARRIER("e4m3", 4, 3, 8, FPG_NAN_ALL_ONES),
    [FPG_IN_E5M2] = CARRIER("e5m2", 5, 2, 8, FPG_NAN_IEEE),
    [FPG_IN_FP16] = CARRIER("fp16", 5, 10, 16, FPG_NAN_IEEE),
    [FPG_IN_BF16] = CARRIER("bf16", 8, 7, 16, FPG_NAN_IEEE),
    [FPG_IN_TF32] = CARRIER("tf32", 8, 10, 32, FPG_NAN_IEEE),
    [FPG_IN_F32] = CARRIER("f32", 8, 23, 32, FPG_NAN_IEEE),
};
// NOLINTEND(bugprone-macro-parentheses,misc-redundant-expression)

const fpg_format *fpg_int8_carrier(void) {
    static const fpg_format int8 = {.description = {.name = "int8", .storage_bits = 8},
                                    .codec = {.storage_bits = 8}};
    return &int8;
}

static int min_normal_exponent(const fpg_description *d) {
    return ilogb(fpg_code_value(d, fpg_first_normal_code(d)));
}

// The largest value, counted in the smallest step between two values.
static double steps_of(const fpg_format *format) {
    const fpg_span span = fpg_span_of(&format->description);
    return ldexp(span.max, -span.lowest_exponent);
}

static bool int8_holds(const fpg_format *format, int *exponent) {
    const fpg_description *d = &format->description;
    *exponent = -fpg_span_of(d).lowest_exponent;
    return d->nan == FPG_NAN_NONE && !d->infinity && steps_of(format) <= INT8_MAX;
}

// Finds a power of two that brings every value into the carrier: the one nearest to 1 that keeps
// normal values normal, since tensor cores align sums as if a subnormal were larger than it is.
// A carrier with binary32's range takes none, since its sums could then overflow. All have a NaN.
static bool holds(fpg_carrier_kind kind, const fpg_format *format, int *exponent) {
    if (kind == FPG_IN_INT8) {
        return int8_holds(format, exponent);
    }
    const fpg_description *carrier = &hardware[kind];
    const fpg_description *d = &format->description;
    const fpg_span room = fpg_span_of(carrier);
    const fpg_span span = fpg_span_of(d);
    const int least = room.lowest_exponent - span.lowest_exponent;
    const int lifting = min_normal_exponent(carrier) - min_normal_exponent(d);
    int most = ilogb(room.max) - ilogb(span.max);
    most -= ldexp(span.max, most) > room.max;
    *exponent = carrier->exponent_bits < 8 ? (int)fmin(most, fmax(0, fmax(least, lifting))) : 0;
    return span.precision <= room.precision && least <= *exponent && *exponent <= most &&
           (carrier->infinity || !d->infinity);
}

static fpg_status carry(fpg_carrier_kind kind, const fpg_format *format, fpg_carried *carried) {
    carried->kind = kind;
    holds(kind, format, &carried->exponent);
    carried->carrier = fpg_int8_carrier();
    if (kind != FPG_IN_INT8) {
        FPG_TRY(fpg_intern(&hardware[kind], &carried->carrier));
    }
    FPG_TRY(fpg_format_scaled(format, carried->exponent, &carried->scaled));
    carried->is_carrier =
        fpg_same_encoding(&carried->scaled->description, &carried->carrier->description);
    return FPG_OK;
}

fpg_status fpg_choose_carriers(const fpg_format *a, const fpg_format *b, unsigned kinds,
                               fpg_carriers *carriers) {
    // Fastest first. Integer sums are exact, and need no moving into f32 on the way.
    static const struct {
        fpg_carrier_kind a, b;
        unsigned also_needs;
    } pairs[] = {
        {FPG_IN_INT8, FPG_IN_INT8, 0},
        {FPG_IN_E4M3, FPG_IN_E4M3, 0},
        {FPG_IN_E4M3, FPG_IN_E5M2, 0},
        {FPG_IN_E5M2, FPG_IN_E4M3, 0},
        {FPG_IN_E5M2, FPG_IN_E5M2, FPG_TWO_E5M2},
        {FPG_IN_FP16, FPG_IN_FP16, 0},
        {FPG_IN_BF16, FPG_IN_BF16, 0},
        {FPG_IN_TF32, FPG_IN_TF32, 0},
        {FPG_IN_F32, FPG_IN_F32, 0},
    };
    size_t i = 0;
    int exponent = 0;
    while (i + 1 < FPG_COUNT(pairs) &&
           ((FPG_KIND(pairs[i].a) | pairs[i].also_needs) & ~kinds ||
            !holds(pairs[i].a, a, &exponent) || !holds(pairs[i].b, b, &exponent))) {
        i++;
    }
    FPG_TRY(carry(pairs[i].a, a, &carriers->a));
    return carry(pairs[i].b, b, &carriers->b);
}

bool fpg_is_hardware_result(const fpg_format *format, fpg_carrier_kind *kind) {
    static const fpg_carrier_kind results[] = {FPG_IN_FP16, FPG_IN_BF16, FPG_IN_F32};
    const fpg_description *d = &format->description;
    for (size_t i = 0; i < FPG_COUNT(results); i++) {
        if (fpg_same_encoding(d, &hardware[results[i]])) {
            *kind = results[i];
            return d->rounding == FPG_ROUND_NEAREST_EVEN && d->saturation == FPG_SATURATE_OFF;
        }
    }
    return false;
}

int64_t fpg_longest_sum(const fpg_carriers *carriers) {
    if (carriers->a.kind != FPG_IN_INT8) {
        return INT64_MAX;
    }
    return INT32_MAX / (int64_t)(steps_of(carriers->a.scaled) * steps_of(carriers->b.scaled));
}

double fpg_carrier_error_bound(const fpg_carriers *carriers, int64_t depth,
                               fpg_accumulation accumulation) {
    if (carriers->a.kind == FPG_IN_F32 || carriers->a.kind == FPG_IN_INT8) {
        return fpg_f32_error_bound(depth);
    }
    // Tensor cores truncate: each term once as it is aligned, and each partial sum once. So an FP8
    // sum, which keeps only 13 bits, loses a fixed share of the terms' sizes at each step.
    const int64_t unpromoted =
        accumulation == FPG_ACCUMULATE_FAST ? depth : fpg_smaller(depth, 128);
    return (fpg_are_fp8(carriers) ? (double)unpromoted * 0x1p-12 : 0) +
           fpg_error_bound(depth + FPG_EPILOGUE_ROUNDINGS, 0x1p-22);
}
