// The block scales of prepacked weights, which are stored after the weights of each weight block.
//
// A k-block has `Layout::scale_groups` groups along K (0, 1, 2 or 4), and each group has a scale
// for each column of B. Lanes 4 q to 4 q + 3 hold columns q and q + 8 of a fragment, which are its
// two "halves". The order lets a lane load all of its scales for a fragment at once:
//
//     weight block    [ weights ][ fragment 0 ][ fragment 1 ][ fragment 2 ][ fragment 3 ]
//     fragment        [ q = 0 ][ q = 1 ] ... [ q = 7 ]
//     q               [ group 0: half 0, half 1 ][ group 1: half 0, half 1 ] ...
//
// `Layout` is as in weight_only/fragment.cuh. Its `b_scales` gives the scales' format, and
// a scale from `scale_limit` up needs fix-ups.
#pragma once

#include "fpgen/kernels/convert/fast_path.cuh"
#include "fpgen/kernels/gemm/operand_scales.cuh"
#include "fpgen/kernels/params/gemm_tiles.h"

// The place of a group's word among those of a weight block, in that order. `column` is below 64.
FPG_DEVICE uint32_t fpg_group_index(uint32_t groups, uint32_t column, uint32_t group) {
    return ((column / 16 * 8 + column % 8) * groups + group) * 2 + column / 8 % 2;
}

template <class Layout>
class fpg_fragment_scales {
    using Scale = typename Layout::b_scales::blocks::Scale;
    using vector = fpg_vec<fpg_bits<Scale>, 2 * (Layout::scale_groups ? Layout::scale_groups : 1)>;
    static constexpr bool has_only_normals =
        !Scale::codec().is_table && !Scale::codec().is_signed && !Scale::codec().has_zero;
    static constexpr bool is_signed = Layout::b_scales::format::rule().has_signed_scale;

    vector words_;

    static FPG_DEVICE size_t lane_offset(uint32_t fragment) {
        return FPG_WEIGHT_BYTES(Layout::width, Layout::block_k) +
               (size_t)(8 * fragment + fpg_thread_idx() % 32 / 4) * vector::bytes;
    }

public:
    // Decodes a scale without regard to special values. A format such as e8m0 needs only a shift
    // and a new exponent bias.
    static FPG_DEVICE float fast_decode(uint32_t word) {
        constexpr fpg_codec f = Scale::codec();
        if constexpr (has_only_normals) {
            return fpg_float_of(
                ((word >> f.padding_below & f.code_mask) << (23 - f.mantissa_bits)) +
                f.normal_rebias);
        } else {
            fpg_guard ignored;
            return fpg_fast_decode<Scale>(word, ignored);
        }
    }

    // Whether a scale is beyond `fast` and `folded`. Partial sums may still lack their
    // exponent-bias correction when a scale multiplies them, so a nonzero scale must be at least
    // 2^-60. One that multiplies only zeros may be smaller, or be decoded inexactly.
    static FPG_DEVICE bool needs_fixups(uint32_t word, bool weights_are_zero) {
        const float exact = fpg_float_of(fpg_exact_bits<Scale>(word));
        const float fast = fast_decode(word);
        const bool fits =
            fpg_fabs(exact) < Layout::scale_limit && fpg_fabs(fast) < 0x1p61f &&
            !(Layout::folds_scales && !is_signed && word > Scale::codec().magnitude_mask);
        const bool is_exact = fast == exact && (fpg_fabs(exact) >= 0x1p-60f || exact == 0);
        return !(fits && (is_exact || weights_are_zero));
    }

    // Where a scale lies in its weight block.
    static FPG_DEVICE uint32_t offset_of(uint32_t column, uint32_t group) {
        return FPG_WEIGHT_BYTES(Layout::width, Layout::block_k) +
               fpg_group_index(Layout::scale_groups, column, group) * (fpg_bits<Scale> / 8);
    }

    FPG_DEVICE void load(const uint8_t *block, uint32_t fragment) {
        if constexpr (Layout::scale_groups > 0) {
            words_ = {};
            words_.load_aligned(block + lane_offset(fragment));
        }
    }

    FPG_DEVICE float exact(int group, int half) const {
        return fpg_float_of(fpg_exact_bits<Scale>((uint32_t)words_.get(2 * group + half)));
    }

    FPG_DEVICE float fast(int group, int half) const {
        if constexpr (fpg_decodes_in_pairs<Scale>) {
            return fpg_widen_fp16(fpg_e4m3_to_half2<Scale>(words_, 2 * group) >> half * 16);
        } else {
            return fast_decode((uint32_t)words_.get(2 * group + half));
        }
    }

    // A group's two scales times 2^exponent, as a pair of the MMA type. Scales that are folded are
    // floats in one byte, so they are rebiased as convert/float_ops.cuh explains. Signs cost two
    // more instructions, so only a format whose rule chooses negative scales pays for them.
    FPG_DEVICE uint32_t folded(int group, int exponent) const {
        using ops = typename Layout::mma_type::half2_ops;
        constexpr int rebias = ops::bias - Layout::scale_bias;
        const uint32_t codes =
            fpg_byte_perm(words_.regs[group / 2], 0, group % 2 ? 0x4342 : 0x4140);
        constexpr fpg_codec f = Scale::codec();
        constexpr uint32_t signs = is_signed ? (f.magnitude_mask + 1) * ops::splat : 0;
        constexpr uint32_t magnitudes = is_signed ? f.magnitude_mask * ops::splat : ~0u;
        const uint32_t fields = (codes & magnitudes) << (ops::mantissa_bits - f.mantissa_bits) |
                                (codes & signs) << (15 - f.magnitude_bits);
        constexpr uint32_t binade = ops::splat << ops::mantissa_bits;
        if constexpr (has_only_normals) {
            return fields + (uint32_t)(rebias + exponent) * binade;
        } else {
            return ops::multiply(ops::template scaled<rebias>(fields),
                                 (uint32_t)(ops::bias + exponent) * binade);
        }
    }
};
