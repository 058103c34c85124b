// A block's scale and its zero point or offset, decoded and ready to apply to a vector:
//
//     neither       value = element x scale
//     zero point    value = (element - zero point) x scale
//     offset        value = element x scale + offset
//
// The scale and the offset include any tensor scale. Each operation rounds on its own.
#pragma once

#include "fpgen/kernels/convert/apply_scale.cuh"

template <class Scaled>
struct fpg_qparams {
    static constexpr bool has_offset = Scaled::rule().has_offset;
    static constexpr bool is_zero_point = Scaled::rule().is_zero_point;
    static constexpr bool is_signed = Scaled::rule().has_signed_scale;

    fpg_scale_factor scale;
    uint32_t offset = 0;

    // Takes a block's own two values, as the bits of floats. `tensor_scale` may be null. The result
    // has no reciprocal, so it can only dequantise.
    static FPG_DEVICE fpg_qparams of(uint32_t scale, uint32_t offset,
                                     const uint32_t *tensor_scale) {
        constexpr fpg_rule r = Scaled::rule();
        return {{fpg_float_of(fpg_times_tensor_scale(scale, tensor_scale)), 0},
                fpg_applied_offset(&r, offset, tensor_scale)};
    }

    // The same, from a block's entry in the matrix of scales.
    static FPG_DEVICE fpg_qparams load(const uint8_t *entry, const uint32_t *tensor_scale) {
        using blocks = fpg_scale_ops<Scaled>;
        return of(blocks::load(entry), blocks::load_offset(entry), tensor_scale);
    }

    // The value of one decoded element. It is right for any input.
    FPG_DEVICE uint32_t dequantised(uint32_t element) const {
        constexpr fpg_rule r = Scaled::rule();
        return fpg_dequantised(&r, element, scale.bits(), offset);
    }

    // The number that is rounded to give a value's element. It is right for any input too.
    FPG_DEVICE uint32_t unrounded(uint32_t value) const {
        constexpr fpg_rule r = Scaled::rule();
        return fpg_unrounded_element(&r, value, scale.bits(), offset);
    }

    // Adds the reciprocal that quantise() needs. IS_EXACT promises that multiplying by it gives the
    // quotient. Otherwise, a signed scale's reciprocal is that of its magnitude.
    template <bool IS_EXACT>
    FPG_DEVICE fpg_qparams with_reciprocal() const {
        const float value = fpg_float_of(scale.bits());
        const float reciprocal =
            IS_EXACT ? fpg_divide(1, value)
                     : fpg_scale_factor(is_signed ? fpg_fabs(value) : value).reciprocal();
        return {{value, reciprocal}, offset};
    }

    // Takes values to unrounded elements. A fast result that is not finite may be wrong, and the
    // caller must reject it. fpg_scale_factor::divide explains IGNORES_TINY, which a zero point
    // overrules, since it may move a tiny quotient to where its last bits matter.
    template <bool FAST, bool IS_EXACT, bool IGNORES_TINY, int COUNT>
    FPG_DEVICE void quantise(fpg_vec<32, COUNT> &values, fpg_guard &guard) const {
        if constexpr (!FAST || (COUNT == 1 && !IS_EXACT)) {
            for_each(values, [&](uint32_t bits) { return unrounded(bits); });
        } else {
            if constexpr (has_offset && !is_zero_point) {
                for_each(values, [&](uint32_t bits) { return fpg_lane_difference(bits, offset); });
            }
            divide<IS_EXACT, IGNORES_TINY && !is_zero_point>(values, guard);
            if constexpr (is_zero_point) {
                for_each(values, [&](uint32_t bits) { return fpg_lane_sum(bits, offset); });
            }
        }
    }

    // As with fpg_scale_factor::multiply, a fast product may be Inf in place of f32's largest
    // value. With an offset, an overflow could stand for any value, so it fails the guard.
    template <bool FAST, int COUNT>
    FPG_DEVICE void dequantise(fpg_vec<32, COUNT> &values, fpg_guard &guard) const {
        FPG_UNROLL
        for (uint32_t &bits : values.regs) {
            if constexpr (!FAST) {
                bits = dequantised(bits);
            } else if constexpr (!has_offset) {
                bits = fpg_lane_product(bits, scale.bits());
            } else {
                bits = is_zero_point
                           ? fpg_lane_product(fpg_lane_difference(bits, offset), scale.bits())
                           : fpg_lane_sum(fpg_lane_product(bits, scale.bits()), offset);
                guard.require_at_most(0x1.FFFFFEp127f, fpg_float_of(bits));
            }
        }
    }

private:
    template <int COUNT, class Step>
    static FPG_DEVICE void for_each(fpg_vec<32, COUNT> &values, Step step) {
        FPG_UNROLL
        for (int i = 0; i < COUNT; i++) {
            values.regs[i] = step(values.regs[i]);
        }
    }

    // The fast division needs a positive divisor, so a scale's sign goes to the dividends.
    template <bool IS_EXACT, bool IGNORES_TINY, int COUNT>
    FPG_DEVICE void divide(fpg_vec<32, COUNT> &values, fpg_guard &guard) const {
        if constexpr (IS_EXACT) {
            fpg_scale_factor(scale.reciprocal(), 0).multiply<true>(values);
        } else {
            const uint32_t sign = is_signed ? scale.bits() & 0x80000000u : 0;
            for_each(values, [&](uint32_t bits) { return bits ^ sign; });
            fpg_scale_factor(fpg_float_of(scale.bits() ^ sign), scale.reciprocal())
                .divide<true, IGNORES_TINY>(values, guard);
        }
    }
};
