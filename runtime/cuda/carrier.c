#include "cuda/carrier.h"

#include <math.h>

#include "core/gemm.h"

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

// Finds a power of two that brings every value into the carrier: the one nearest to 1 that keeps
// normal values normal, since tensor cores align sums as if a subnormal were larger than it is.
// A carrier with binary32's range takes none, since its sums could then overflow. All have a NaN.
static bool holds(fpg_carrier_kind kind, const fpg_format *format, int *exponent) {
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
    FPG_TRY(fpg_intern(&hardware[kind], &carried->carrier));
    FPG_TRY(fpg_format_scaled(format, carried->exponent, &carried->scaled));
    carried->is_carrier = fpg_same_encoding(&carried->scaled->description, &hardware[kind]);
    return FPG_OK;
}

fpg_status fpg_choose_carriers(const fpg_format *a, const fpg_format *b, unsigned kinds,
                               fpg_carriers *carriers) {
    static const fpg_carrier_kind pairs[][2] = {
        {FPG_IN_E4M3, FPG_IN_E4M3}, {FPG_IN_E4M3, FPG_IN_E5M2}, {FPG_IN_E5M2, FPG_IN_E4M3},
        {FPG_IN_FP16, FPG_IN_FP16}, {FPG_IN_BF16, FPG_IN_BF16}, {FPG_IN_TF32, FPG_IN_TF32},
        {FPG_IN_F32, FPG_IN_F32},
    };
    size_t i = 0;
    int exponent = 0;
    while (i + 1 < FPG_COUNT(pairs) &&
           !(kinds & FPG_KIND(pairs[i][0]) && holds(pairs[i][0], a, &exponent) &&
             holds(pairs[i][1], b, &exponent))) {
        i++;
    }
    FPG_TRY(carry(pairs[i][0], a, &carriers->a));
    return carry(pairs[i][1], b, &carriers->b);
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

double fpg_carrier_error_bound(const fpg_carriers *carriers, int64_t depth) {
    // Tensor cores truncate: each term once as it is aligned, and each partial sum once. FP8 sums
    // keep only 13 bits, until cuBLASLt moves them into f32 after 128 terms.
    const fpg_carrier_kind kind = carriers->a.kind;
    const double narrow =
        FPG_KIND(kind) & FPG_FP8_KINDS ? fpg_error_bound(fpg_smaller(depth, 128), 0x1p-12) : 0;
    return kind == FPG_IN_F32 ? fpg_f32_error_bound(depth)
                              : narrow + fpg_error_bound(depth + 4, 0x1p-22);
}
