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

    fpg_scale_factor scale;
    uint32_t offset = 0;

    // Takes a block's own two values, as the bits of floats. `tensor_scale` may be null. The result
    // has no reciprocal, so it can only dequantise.
    static FPG_DEVICE fpg_qparams of(uint32_t scale, uint32_t offset,
                                     const uint32_t *tensor_scale) {
        if (tensor_scale) {
            scale = fpg_finite_product(scale, *tensor_scale);
            offset = is_zero_point ? offset : fpg_finite_product(offset, *tensor_scale);
        }
        return {{fpg_float_of(scale), 0}, offset};
    }

    // The same, from a block's entry in the matrix of scales.
    static FPG_DEVICE fpg_qparams load(const uint8_t *entry, const uint32_t *tensor_scale) {
        using blocks = fpg_scale_ops<Scaled>;
        return of(blocks::load(entry), blocks::load_offset(entry), tensor_scale);
    }

    // The value of one decoded element. It is right for any input.
    FPG_DEVICE uint32_t dequantised(uint32_t element) const {
        if constexpr (is_zero_point) {
            element = fpg_kept_finite(fpg_lane_difference(element, offset), element, offset);
        }
        const uint32_t product = fpg_finite_product(element, scale.bits());
        return has_offset && !is_zero_point
                   ? fpg_kept_finite(fpg_lane_sum(product, offset), product, offset)
                   : product;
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
};
