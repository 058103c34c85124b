// Multiplies or divides a vector of floats by one scale.
#pragma once

#include "fpgen/kernels/convert/block_scales.cuh"
#include "fpgen/kernels/convert/fast_path.cuh"

// A scale and its reciprocal. FAST selects the fast path, where a result that is not finite may be
// wrong, so the caller must reject such results with its guard.
class fpg_scale_factor {
    float scale_ = 1;
    float reciprocal_ = 1;

public:
    fpg_scale_factor() = default;

    FPG_DEVICE fpg_scale_factor(float scale, float reciprocal)
        : scale_(scale), reciprocal_(reciprocal) {}

    // A scale that is negative, or too large or small, gets NaN for its reciprocal. Fast quotients
    // are then NaN too, and fail the caller's guard.
    FPG_DEVICE explicit fpg_scale_factor(float scale) : scale_(scale) {
        const bool is_ordinary = scale >= 0x1p-126f && scale <= 0x1p125f;
        reciprocal_ = is_ordinary ? fpg_divide(1, scale) : fpg_float_of(0x7FC00000u);
    }

    FPG_DEVICE uint32_t bits() const {
        return fpg_bits_of(scale_);
    }

    FPG_DEVICE float reciprocal() const {
        return reciprocal_;
    }

    template <bool FAST, int COUNT>
    FPG_DEVICE void multiply(fpg_vec<32, COUNT> &values) const {
        FPG_UNROLL
        for (uint32_t &value : values.regs) {
            value = FAST ? fpg_lane_product(value, bits()) : fpg_finite_product(value, bits());
        }
    }

    // The fast division multiplies by the correctly rounded reciprocal, and corrects the estimate
    // once by its remainder (Markstein's method). That gives the correctly rounded quotient. The
    // signs are arranged so that -0 stays -0.
    //
    // For a tiny dividend the remainder or the quotient could underflow, so it fails the guard.
    // IGNORES_TINY skips that check, by promising that every quotient below 2^-40 rounds to zero.
    template <bool FAST, bool IGNORES_TINY = false, int COUNT>
    FPG_DEVICE void divide(fpg_vec<32, COUNT> &values, fpg_guard &guard) const {
        if (FAST && !(IGNORES_TINY && scale_ >= 0x1p-60f)) {
            const float min = scale_ > 0x1p24f ? fpg_multiply(scale_, 0x1p-124f) : 0x1p-100f;
            guard.require_not_tiny(min, values);
        }
        FPG_UNROLL
        for (uint32_t &bits : values.regs) {
            const float value = fpg_float_of(bits);
            if constexpr (FAST) {
                const float estimate = fpg_multiply(value, reciprocal_);
                const float excess = fpg_fma(estimate, scale_, fpg_negated(value));
                bits = fpg_bits_of(fpg_fma(fpg_negated(excess), reciprocal_, estimate));
            } else {
                bits = fpg_bits_of(fpg_divide(value, scale_));
            }
        }
    }
};

// Calls step(vector, scale) once if all the elements share a scale (ARE_ALIKE), and otherwise once
// for each element. scale_of(i) gives the scale of element i.
template <bool ARE_ALIKE, int COUNT, class Lookup, class Step>
FPG_DEVICE void fpg_for_each_scale(fpg_vec<32, COUNT> &values, Lookup scale_of, Step step) {
    if constexpr (ARE_ALIKE) {
        step(values, scale_of(0));
    } else {
        FPG_UNROLL
        for (int i = 0; i < COUNT; i++) {
            fpg_vec<32, 1> one = {{values.regs[i]}};
            step(one, scale_of(i));
            values.regs[i] = one.regs[0];
        }
    }
}
