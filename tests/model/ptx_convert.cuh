// templates/ptx_convert.cuh once more, for the host, after the PTX manual.
#pragma once

#include "ptx.cuh"
#include "shortcuts.h"

#define FPG_HAS_FP4 (FPG_ARCHITECTURE >= 100)

inline float fpg_absolute(float a) {
    return __builtin_fabsf(a);
}

inline float fpg_negated(float a) {
    return -a;
}

// -0 counts as less than +0.
inline float fpg_lesser(float a, float b) {
    return __builtin_isnan(b) || a < b || (a == b && __builtin_signbit(a)) ? a : b;
}

inline float fpg_multiply_add(float a, float b, float c) {
    return __builtin_fmaf(a, b, c);
}

// A double holds the product exactly.
inline float fpg_multiply_down(float a, float b) {
    const float nearest = a * b;
    return nearest > (double)a * b ? __builtin_nextafterf(nearest, -__builtin_inff()) : nearest;
}

inline float fpg_multiply_up(float a, float b) {
    return -fpg_multiply_down(-a, b);
}

inline float fpg_widen_fp16(uint32_t half) {
    return (float)model_decode(half & 0xFFFF, 5, 10);
}

inline uint32_t fpg_widen_e4m3_pair(uint32_t pair) {
    if (FPG_ARCHITECTURE < 89) {
        __builtin_trap();
    }
    return fpg_pack_fp16(fpg_bits_of((float)model_decode(pair & 0xFF, 4, 3)),
                         fpg_bits_of((float)model_decode(pair >> 8 & 0xFF, 4, 3)));
}

struct model_cvt {
    int architecture, exponent_bits, mantissa_bits;
    uint32_t last_code; // Inf, or MAX_NORM under .satfinite
    bool truncates;
};

// NaN becomes the canonical NaN, or positive MAX_NORM in FP6 and FP4: all ones but the sign.
inline uint32_t model_narrow(const model_cvt &cvt, float value) {
    const uint32_t sign = 1u << (cvt.exponent_bits + cvt.mantissa_bits);
    if (__builtin_isnan(value)) {
        return sign - 1;
    }
    uint32_t code = cvt.last_code;
    if (!__builtin_isinf(value)) {
        const int lowest = 2 - (1 << (cvt.exponent_bits - 1));
        const double magnitude = __builtin_fabs(value);
        const int binade = __builtin_ilogb(__builtin_fmax(magnitude, __builtin_ldexp(1, lowest)));
        const double steps = __builtin_ldexp(magnitude, cvt.mantissa_bits - binade);
        const uint32_t unbounded = ((uint32_t)(binade - lowest) << cvt.mantissa_bits) +
                                   (uint32_t)(cvt.truncates ? steps : __builtin_rint(steps));
        code -= cvt.truncates; // rounding toward zero never reaches Inf
        code = unbounded < code ? unbounded : code;
    }
    return (__builtin_signbit(value) ? sign : 0) | code;
}

template <fpg_cvt CVT>
uint32_t fpg_narrow_pair(float low, float high) {
    constexpr model_cvt all[] = {
        {},
        {80, 5, 10, 0x7C00, false},
        {80, 5, 10, 0x7C00, true},
        {80, 8, 7, 0x7F80, false},
        {80, 8, 7, 0x7F80, true},
        {89, 4, 3, 0x7E, false},
        {89, 5, 2, 0x7B, false},
        {100, 3, 2, 0x1F, false},
        {100, 2, 3, 0x1F, false},
        {100, 2, 1, 0x7, false},
    };
    constexpr model_cvt cvt = all[CVT];
    static_assert(CVT != FPG_CVT_NONE && FPG_ARCHITECTURE >= cvt.architecture);
    return model_narrow(cvt, low) | model_narrow(cvt, high) << FPG_CVT_BITS(CVT);
}
