// The zero points or offsets of prepacked weights. They follow the scales of each weight block, in
// the same order, with `Layout::offset_groups` groups in a k-block.
//
// If the layout `subtracts_zero_points`, each takes 16 bits, and is ready for the decoding of
// integers. It is a count of the weights' steps in a 16-bit MMA type, or twice the byte that
// weight_only/byte_decoder.cuh adds. Any other keeps its own word, for weight_only/offsets.cuh.
#pragma once

#include "fpgen/kernels/weight_only/byte_decoder.cuh"
#include "fpgen/kernels/weight_only/fragment_scales.cuh"

template <class Layout>
constexpr uint32_t fpg_first_offset_byte =
    FPG_WEIGHT_BYTES(Layout::width, Layout::block_k) +
    Layout::scale_groups *FPG_WEIGHT_BLOCK *Layout::b_scales::blocks::word::bytes;

// A lane's zero points of one fragment, if decoding subtracts them.
template <class Layout>
class fpg_fragment_zero_points {
    static constexpr int groups = Layout::subtracts_zero_points ? Layout::offset_groups : 1;
    static constexpr bool has_bytes = Layout::mma_type::bits == 8;
    static constexpr uint32_t byte_addend = fpg_byte_decoder<Layout>::addend;

    fpg_vec<32, groups> words_;

public:
    static FPG_DEVICE uint32_t word_for(float zero_point) {
        const float steps = fpg_shifted<-Layout::step_exponent>(zero_point);
        if constexpr (has_bytes) {
            return (byte_addend - (uint32_t)(int)steps) * 0x101;
        } else {
            return Layout::mma_type::pack(fpg_bits_of(steps), 0);
        }
    }

    // Undoes word_for, from the low 16 bits.
    static FPG_DEVICE float value_of(uint32_t word) {
        if constexpr (has_bytes) {
            return fpg_shifted<Layout::step_exponent>((float)(int)(byte_addend - (word & 0xFF)));
        } else {
            return fpg_shifted<Layout::step_exponent>(Layout::mma_type::widen(word));
        }
    }

    FPG_DEVICE void load(const uint8_t *block, uint32_t fragment) {
        if constexpr (Layout::subtracts_zero_points) {
            words_ = {};
            words_.load_aligned(block + fpg_first_offset_byte<Layout> +
                                (size_t)(8 * fragment + fpg_thread_idx() % 32 / 4) * words_.bytes);
        }
    }

    // The words of both halves of a register's group.
    FPG_DEVICE uint32_t halves(int reg) const {
        return words_.regs[reg * groups / FPG_FRAGMENT_REGISTERS];
    }

    FPG_DEVICE uint32_t byte_addends(int reg) const {
        return Layout::subtracts_zero_points
                   ? fpg_byte_perm(halves(reg), 0, reg % 2 ? 0x3232 : 0x1010)
                   : byte_addend * 0x01010101u;
    }
};

// Writes and reads single ones. `column` is below 64.
template <class Layout>
class fpg_stored_offsets {
    using Scales = typename Layout::b_scales;
    using Scale = typename Scales::blocks::Scale;
    using Offset = typename Scales::format::offset;
    using scales = fpg_fragment_scales<Layout>;
    using zero_points = fpg_fragment_zero_points<Layout>;
    static constexpr int bits = Layout::subtracts_zero_points ? 16 : fpg_bits<Offset>;

    static FPG_DEVICE uint32_t offset_of(uint32_t column, uint32_t group) {
        return fpg_first_offset_byte<Layout> +
               fpg_group_index(Layout::offset_groups, column, group) * (bits / 8);
    }

    // What multiplies the sum of A.
    template <bool EXACT>
    static FPG_DEVICE float decode(uint32_t word, uint32_t scale_word) {
        fpg_guard ignored;
        const float offset = EXACT ? fpg_float_of(fpg_exact_bits<Offset>(word))
                                   : fpg_fast_decode<Offset>(word, ignored);
        const float scale = EXACT ? fpg_float_of(fpg_exact_bits<Scale>(scale_word))
                                  : scales::fast_decode(scale_word);
        return Scales::qparams::is_zero_point ? fpg_multiply(-offset, scale) : offset;
    }

public:
    // Two terms of tf32 would lose bits of such an offset.
    static FPG_DEVICE bool is_tiny(float offset) {
        return offset != 0 && fpg_fabs(offset) < 0x1p-100f;
    }

    // These two take an entry of the plain matrix of scales.
    static FPG_DEVICE bool needs_fixups(const uint8_t *entry) {
        const uint32_t scale = Scales::blocks::word_at(entry);
        const uint32_t word = Scales::blocks::word_at(entry + Scales::blocks::word::bytes);
        const float exact = decode<true>(word, scale);
        return !Layout::subtracts_zero_points &&
               (is_tiny(exact) || decode<false>(word, scale) != exact);
    }

    static FPG_DEVICE void store(const uint8_t *entry, uint8_t *block, uint32_t column,
                                 uint32_t group) {
        const uint32_t word =
            Layout::subtracts_zero_points
                ? zero_points::word_for(fpg_float_of(Scales::blocks::load_offset(entry)))
                : Scales::blocks::word_at(entry + Scales::blocks::word::bytes);
        fpg_vec<bits, 1>{{word}}.store_aligned(block + offset_of(column, group));
    }

    // The zero point or offset itself, as the bits of a float.
    static FPG_DEVICE uint32_t value(const uint8_t *block, uint32_t column, uint32_t group) {
        fpg_vec<bits, 1> word;
        word.load_aligned(block + offset_of(column, group));
        return Layout::subtracts_zero_points ? fpg_bits_of(zero_points::value_of(word.regs[0]))
                                             : fpg_exact_bits<Offset>(word.regs[0]);
    }

    // What multiplies the sum of A, for one half of the columns `column` and 8 further. Both halves
    // share their loads.
    template <bool EXACT>
    static FPG_DEVICE float load(const uint8_t *block, uint32_t column, uint32_t group, int half) {
        fpg_vec<bits, 2> words, scale_words;
        words.load_aligned(block + offset_of(column, group));
        scale_words.load_aligned(block + scales::offset_of(column, group));
        return decode<EXACT>((uint32_t)words.get(half), (uint32_t)scale_words.get(half));
    }
};

// All that a weight block stores for the weights of a column in register `reg` of its lanes. A
// scale that is left to the epilogue counts as 1.
template <class Layout>
FPG_DEVICE auto fpg_prepacked_qparams(const uint8_t *block, uint32_t column, uint32_t reg) {
    using Scales = typename Layout::b_scales;
    uint32_t scale = fpg_f32_ops::power_of_two(0), offset = 0;
    if constexpr (Layout::scale_groups > 0) {
        const uint32_t group = reg * Layout::scale_groups / FPG_FRAGMENT_REGISTERS;
        scale = Scales::blocks::load(block + fpg_fragment_scales<Layout>::offset_of(column, group));
    }
    if constexpr (Layout::offset_groups > 0) {
        const uint32_t group = reg * Layout::offset_groups / FPG_FRAGMENT_REGISTERS;
        offset = fpg_stored_offsets<Layout>::value(block, column, group);
    }
    return Scales::qparams::of(scale, offset, nullptr);
}
