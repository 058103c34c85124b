// Finds, decodes and chooses the block scales of a scaled format on the GPU.
//
// `Scaled` is a struct in that format's NAME.cu. It has the formats `scale` and, if the rule has
// one, `offset` (convert/element.cuh), and rule(), which returns the constants of
// numeric/scale_rule.h.
#pragma once

#include "fpgen/kernels/convert/vector.cuh"
#include "fpgen/kernels/ptx/cvt.cuh"

// The f32 arithmetic that numeric/scales.h expects from the file that includes it.
FPG_DEVICE uint32_t fpg_lane_product(uint32_t a, uint32_t b) {
    return fpg_bits_of(fpg_multiply(fpg_float_of(a), fpg_float_of(b)));
}

FPG_DEVICE uint32_t fpg_lane_quotient(uint32_t a, uint32_t b) {
    return fpg_bits_of(fpg_divide(fpg_float_of(a), fpg_float_of(b)));
}

// The compiler could fuse a plain addition with the product before it. An FMA by 1 stays as it is.
FPG_DEVICE uint32_t fpg_lane_sum(uint32_t a, uint32_t b) {
    return fpg_bits_of(fpg_fma(fpg_float_of(b), 1, fpg_float_of(a)));
}

FPG_DEVICE uint32_t fpg_lane_difference(uint32_t a, uint32_t b) {
    return fpg_bits_of(fpg_fma(fpg_float_of(b), -1, fpg_float_of(a)));
}

#include "fpgen/kernels/numeric/scales.h"

// a x b, which saturates instead of overflowing to Inf.
FPG_DEVICE uint32_t fpg_finite_product(uint32_t a, uint32_t b) {
    return fpg_kept_finite(fpg_lane_product(a, b), a, b);
}

// The `Scaled` of a format that has no scales.
struct fpg_unscaled {
    using scale = fpg_float;

    static constexpr FPG_INLINE fpg_rule rule() {
        return {};
    }
};

template <class Scaled>
constexpr bool fpg_is_scaled = Scaled::rule().element_max != 0;

template <class Scaled>
struct fpg_scale_ops {
    using Scale = typename Scaled::scale;
    using word = fpg_vec<fpg_bits<Scale>, 1>;
    static constexpr int entry_bytes = word::bytes * (Scaled::rule().has_offset ? 2 : 1);

    // The address of the scale of the block that holds an element.
    static FPG_DEVICE uint8_t *address(const fpg_block_scales &scales, int64_t batch, int64_t row,
                                       int64_t column) {
        constexpr fpg_rule r = Scaled::rule();
        return fpg_scale_address(&scales, r.block_rows, r.block_columns, batch, row, column);
    }

    static FPG_DEVICE uint32_t word_at(const uint8_t *address) {
        word loaded;
        loaded.load_aligned(address);
        return loaded.regs[0];
    }

    // Loads a scale, and returns the bits of its value as a float.
    static FPG_DEVICE uint32_t load(const uint8_t *address) {
        return fpg_exact_bits<Scale>(word_at(address));
    }

    // The same for the zero point or offset that follows the scale at `address`, or 0 if none does.
    static FPG_DEVICE uint32_t load_offset(const uint8_t *address) {
        if constexpr (Scaled::rule().has_offset) {
            return fpg_exact_bits<typename Scaled::offset>(word_at(address + word::bytes));
        } else {
            return 0;
        }
    }

    // The magnitude that a value contributes to its block's amax, as bits.
    static FPG_DEVICE uint32_t magnitude(uint32_t bits) {
        constexpr fpg_rule r = Scaled::rule();
        return fpg_counted_magnitude(&r, bits);
    }

    // Chooses and encodes a block's scale, from the bits of its amax. `tensor_scale` may be null.
    static FPG_DEVICE word choose(uint32_t amax, const uint32_t *tensor_scale) {
        constexpr fpg_rule r = Scaled::rule();
        const uint32_t scale = fpg_block_scale(&r, amax, tensor_scale);
        return {{Scale::takes_decoded_bits ? scale : fpg_round_f32<Scale>(scale, nullptr)}};
    }
};
