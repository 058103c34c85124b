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

FPG_DEVICE uint32_t fpg_lane_truncated(uint32_t a) {
    return (uint32_t)(int32_t)fpg_float_of(a);
}

#include "fpgen/kernels/numeric/offsets.h"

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

// Rounds a float, given as its bits, to a word, and never stochastically.
template <class Format>
FPG_DEVICE uint32_t fpg_encoded(uint32_t bits) {
    return Format::takes_decoded_bits ? bits : fpg_round_f32<Format>(bits, nullptr);
}

// The words that a block has in the matrix of scales. `offset` is its zero point or offset, if any.
struct fpg_scale_entry {
    uint32_t scale, offset = 0;
};

template <class Scaled>
struct fpg_scale_ops {
    using Scale = typename Scaled::scale;
    using word = fpg_vec<fpg_bits<Scale>, 1>;
    static constexpr bool has_offset = Scaled::rule().has_offset;
    static constexpr int entry_bytes = word::bytes * (has_offset ? 2 : 1);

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

    // An entry is aligned only to one word, so each word is an access of its own.
    static FPG_DEVICE fpg_scale_entry entry_at(const uint8_t *address) {
        return {word_at(address), has_offset ? word_at(address + word::bytes) : 0};
    }

    static FPG_DEVICE void store(const fpg_scale_entry &entry, uint8_t *address) {
        word{{entry.scale}}.store_aligned(address);
        if constexpr (has_offset) {
            word{{entry.offset}}.store_aligned(address + word::bytes);
        }
    }

    // These two decode an entry's words to the bits of floats. An absent offset is 0.
    static FPG_DEVICE uint32_t scale_of(const fpg_scale_entry &entry) {
        return fpg_exact_bits<Scale>(entry.scale);
    }

    static FPG_DEVICE uint32_t offset_of(const fpg_scale_entry &entry) {
        if constexpr (has_offset) {
            return fpg_exact_bits<typename Scaled::offset>(entry.offset);
        } else {
            return 0;
        }
    }

    // Loads a scale, and returns the bits of its value as a float.
    static FPG_DEVICE uint32_t load(const uint8_t *address) {
        return fpg_exact_bits<Scale>(word_at(address));
    }

    // The same for the zero point or offset that follows the scale at `address`, or 0 if none does.
    static FPG_DEVICE uint32_t load_offset(const uint8_t *address) {
        return offset_of(entry_at(address));
    }

    // The magnitude that a value contributes to its block's amax, as bits.
    static FPG_DEVICE uint32_t magnitude(uint32_t bits) {
        constexpr fpg_rule r = Scaled::rule();
        return fpg_counted_magnitude(&r, bits);
    }

    // Chooses and encodes a block's scale, from the bits of its amax. `tensor_scale` may be null.
    static FPG_DEVICE word choose(uint32_t amax, const uint32_t *tensor_scale) {
        constexpr fpg_rule r = Scaled::rule();
        return {{fpg_encoded<Scale>(fpg_block_scale(&r, amax, tensor_scale))}};
    }

    // Rounds a scale, and then any offset, which offset_for() finds from the rounded scale.
    template <class Choose>
    static FPG_DEVICE fpg_scale_entry encode(uint32_t scale, Choose offset_for) {
        fpg_scale_entry entry = {fpg_encoded<Scale>(scale)};
        if constexpr (has_offset) {
            entry.offset = fpg_encoded<typename Scaled::offset>(offset_for(scale_of(entry)));
        }
        return entry;
    }
};
