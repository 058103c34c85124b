// Which hardware type holds a format's every value, up to one power of two.
#pragma once

#include "core/gemm.h"

// The int8 carrier's handle, which only a cast's destination may be: two's complement, for values
// that are whole and within 127 of zero.
static inline bool fpg_is_integer(const fpg_format *format) {
    return format->description.exponent_bits == 0;
}

const fpg_format *fpg_int8_carrier(void);

typedef enum fpg_carrier_kind {
    FPG_IN_E4M3,
    FPG_IN_E5M2,
    FPG_IN_FP16,
    FPG_IN_BF16,
    FPG_IN_TF32,
    FPG_IN_F32,
    FPG_IN_INT8
} fpg_carrier_kind;

// An operand in its carrier.
typedef struct fpg_carried {
    fpg_carrier_kind kind;
    const fpg_format *carrier;
    const fpg_format *scaled; // the operand's codes, each worth 2^exponent times as much
    int exponent;
    bool is_carrier; // the codes are the carrier's own, and need no decoding
} fpg_carried;

typedef struct fpg_carriers {
    fpg_carried a, b;
} fpg_carriers;

// A set of kinds. f32, which holds every format, is always allowed.
#define FPG_KIND(kind) (1u << (kind))
#define FPG_FP8_KINDS (FPG_KIND(FPG_IN_E4M3) | FPG_KIND(FPG_IN_E5M2))
#define FPG_MMA_KINDS (FPG_KIND(FPG_IN_FP16) | FPG_KIND(FPG_IN_BF16) | FPG_KIND(FPG_IN_TF32))
#define FPG_16_BIT_KINDS (FPG_KIND(FPG_IN_FP16) | FPG_KIND(FPG_IN_BF16))
#define FPG_TWO_E5M2 FPG_KIND(FPG_IN_INT8 + 1) // without this, e5m2 pairs only with e4m3

// The fastest carriers among `kinds`. Both are one kind, or both are FP8.
fpg_status fpg_choose_carriers(const fpg_format *a, const fpg_format *b, unsigned kinds,
                               fpg_carriers *carriers);

// Whether the hardware's own rounding to a carrier gives this format's bits, and to which.
bool fpg_is_hardware_result(const fpg_format *format, fpg_carrier_kind *kind);

static inline bool fpg_are_fp8(const fpg_carriers *carriers) {
    return FPG_KIND(carriers->a.kind) & FPG_FP8_KINDS;
}

// The most steps of K that one sum may take. Only integer sums have a limit.
int64_t fpg_longest_sum(const fpg_carriers *carriers);

// The c(K) of a product in these carriers.
double fpg_carrier_error_bound(const fpg_carriers *carriers, int64_t depth,
                               fpg_accumulation accumulation);
