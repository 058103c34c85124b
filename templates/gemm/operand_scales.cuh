// How a GEMM kernel finds and reads the block scales of an operand.
#pragma once

#include "fpgen/kernels/convert/float_ops.cuh"
#include "fpgen/kernels/convert/qparams.cuh"

// `Scaled` is the operand's scaled format (convert/block_scales.cuh), and PLACE says where the
// kernel applies the scales. K_MAJOR describes the operand as the caller stored it, before any
// staging copy. `mn` is a row of A or a column of B. A block side of 0 spans the whole dimension.
template <class Scaled, bool K_MAJOR, fpg_scale_place PLACE>
struct fpg_operand_scales {
    using blocks = fpg_scale_ops<Scaled>;
    using format = Scaled;
    using qparams = fpg_qparams<Scaled>;
    static constexpr fpg_scale_place place = PLACE;
    static constexpr uint32_t block_mn =
        K_MAJOR ? Scaled::rule().block_rows : Scaled::rule().block_columns;
    static constexpr uint32_t block_k =
        K_MAJOR ? Scaled::rule().block_columns : Scaled::rule().block_rows;

    static FPG_DEVICE const uint8_t *address(const fpg_view &view, int64_t batch, int64_t mn,
                                             int64_t k) {
        return blocks::address(view.quant.blocks, batch, K_MAJOR ? mn : k, K_MAJOR ? k : mn);
    }

    // The bytes from a scale at K = 0 to the scale at `k`. The view must start at K = 0.
    static FPG_DEVICE int64_t offset_at(const fpg_view &view, uint32_t k) {
        return (block_k ? k / (block_k ? block_k : 1) : 0) *
               (K_MAJOR ? view.quant.blocks.column_stride : view.quant.blocks.row_stride);
    }

    // The scale of `mn`, or 1 if this operand's scales are not applied at WHERE. `mn` is clamped to
    // the `count` rows or columns that exist, and `offset` comes from offset_at.
    template <fpg_scale_place WHERE>
    static FPG_DEVICE float at(const fpg_view &view, int64_t batch, uint32_t mn, int64_t count,
                               int64_t offset = 0) {
        if constexpr (PLACE == WHERE) {
            return fpg_float_of(
                blocks::load(address(view, batch, fpg_min(mn, (uint32_t)count - 1), 0) + offset));
        } else {
            return 1;
        }
    }
};

using fpg_no_scales = fpg_operand_scales<fpg_unscaled, true, FPG_UNSCALED>;

// value x 2^EXPONENT.
template <int EXPONENT>
FPG_DEVICE float fpg_shifted(float value) {
    return EXPONENT ? fpg_multiply(value, fpg_float_of(fpg_f32_ops::power_of_two(EXPONENT)))
                    : value;
}

// Whether a float is normal. Doubling the bits drops the sign, and the subtraction wraps exponent
// field 0 around to the top, so that one comparison rejects fields 0 and 255.
FPG_DEVICE bool fpg_is_normal(float value) {
    return 2 * fpg_bits_of(value) - 0x01000000u < 0xFE000000u;
}
