// Decodes a fragment of prepacked weights into the registers that an MMA instruction reads.
//
// The description of the weights chooses one of four ways. None has a branch or rounds.
//
//     floats, 16-bit type      The pieces are the MMA type's own fields. The biases differ by a
//                              power of two, which an FMA or the epilogue corrects.
//     integers, 16-bit type    The code is the mantissa of a magic number, which an FMA subtracts,
//                              with any zero point. An evenly spaced table counts as integers.
//     tables, 16-bit type      The code indexes a codebook. If the type cannot hold the values,
//                              each is the sum of two or three `terms`, and each term takes an MMA.
//     4 bits, 8-bit type       weight_only/byte_decoder.cuh decodes four codes at a time.
//
// If the MMA type holds every weight times every block scale, the scales are "folded": they
// multiply the registers, and take the place of a float's bias correction. Otherwise the kernel
// applies them to partial sums in f32. Marlin always folds, which rounds to 16 bits.
//
// The fast decoding is wrong for a few codes and scales, such as a NaN that is a number in the MMA
// type. Weights in which prepacking found one need FIXUPS, which is slow. It folds only the
// scales' exponents (gemm/scale_exponent.cuh), and only if the layout `folds_exponents`.
//
// `Layout` is as in weight_only/fragment.cuh, and also has:
//
//     fill                      constant exponent bits that every decoded pair gets
//     terms, codebook()         the terms of each code, two to a word; or a byte each, twice
//     headroom                  the fast decoding and the codebook give weights x 2^-headroom
//     integer_factors, _addends that FMA; a zero point adds `negated_steps` to it for each step
//     folds_scales, for_each_bias_correction
#pragma once

#include "fpgen/kernels/gemm/scale_exponent.cuh"
#include "fpgen/kernels/weight_only/byte_mma.cuh"
#include "fpgen/kernels/weight_only/fragment.cuh"

template <class Layout, bool FIXUPS = false>
class fpg_weight_decoder {
    using B = typename Layout::b;
    using fragment = fpg_weight_fragment<Layout>;
    using all_terms = fpg_weight_registers[Layout::terms];
    static constexpr bool is_8_bit = Layout::mma_type::bits == 8;
    static constexpr bool is_table = B::codec().is_table && !Layout::is_integer;
    static constexpr bool folds = Layout::folds_scales && !FIXUPS;
    static constexpr bool folds_exponents = Layout::folds_exponents && FIXUPS;
    static constexpr uint32_t code_mask = B::codec().code_mask;
    static constexpr int entry_words = (Layout::terms + 1) / 2;
    // A codebook of up to 32 values needs no memory. Lane l holds entry l for a shuffle to read.
    static constexpr bool shuffles = is_table && !is_8_bit && Layout::width <= 5;

    int scale_exponent_;
    fpg_byte_decoder<Layout> bytes_;
    uint32_t entry_[entry_words] = {};

    // One word of the entry for a code, which is in the lowest bits.
    FPG_DEVICE uint32_t entry(uint32_t bits, int word) const {
        if constexpr (shuffles) {
            return fpg_shuffle(entry_[word], bits);
        } else {
            return Layout::codebook()[(bits & code_mask) * entry_words + word];
        }
    }

    FPG_DEVICE void look_up_terms(const fragment &stored, all_terms &terms) const {
        fpg_weight_registers codes;
        stored.template gather<0, ~(code_mask * 0x10001u)>(codes);
        FPG_UNROLL
        for (int i = 0; i < FPG_FRAGMENT_REGISTERS * entry_words; i++) {
            const int pair = i / entry_words;
            const int word = i % entry_words;
            const uint32_t low = entry(codes[pair], word);
            const uint32_t high = entry(codes[pair] >> 16, word);
            FPG_UNROLL
            for (int term = 2 * word; term < 2 * word + 2 && term < Layout::terms; term++) {
                terms[term][pair] = fpg_byte_perm(low, high, term % 2 ? 0x7632 : 0x5410);
            }
        }
    }

    static FPG_DEVICE uint32_t exact_value(uint32_t fields) {
        return fpg_decoded<B>(fragment::code_of(fields) << B::codec().padding_below);
    }

    // The addends of a pair's FMA.
    static FPG_DEVICE uint32_t addends_of(const fragment &stored, int pair) {
        if constexpr (Layout::subtracts_zero_points) {
            const uint32_t halves = Layout::mma_type::half2_ops::multiply_add(
                stored.zero_points.halves(pair), Layout::negated_steps, Layout::integer_addends);
            return pair % 2 ? fpg_splat_half<1>(halves) : fpg_splat_half<0>(halves);
        } else {
            return Layout::integer_addends;
        }
    }

    static FPG_DEVICE uint32_t exact_pair(const fragment &stored, int pair, uint32_t fields) {
        uint32_t values[] = {exact_value(fields), exact_value(fields >> 16)};
        if constexpr (Layout::subtracts_zero_points) {
            const uint32_t zero = fpg_bits_of(fpg_shifted<Layout::b_exponent>(
                stored.zero_points.value_of(stored.zero_points.halves(pair) >> pair % 2 * 16)));
            values[0] = fpg_lane_difference(values[0], zero);
            values[1] = fpg_lane_difference(values[1], zero);
        }
        return Layout::mma_type::pack(values[0], values[1]);
    }

    static FPG_DEVICE void decode_fields(const fragment &stored, fpg_weight_registers &pairs) {
        using ops = typename Layout::mma_type::half2_ops;
        stored.template gather<Layout::fill, 0>(pairs);
        FPG_UNROLL
        for (int pair = 0; pair < FPG_FRAGMENT_REGISTERS; pair++) {
            uint32_t &both = pairs[pair];
            if constexpr (FIXUPS) {
                both = exact_pair(stored, pair, both);
            } else {
                Layout::for_each_bias_correction(
                    [&](uint32_t factors) { both = ops::multiply(both, factors); });
                if constexpr (Layout::is_integer) {
                    both =
                        ops::multiply_add(both, Layout::integer_factors, addends_of(stored, pair));
                }
            }
        }
    }

    FPG_DEVICE void fold_scales(const fragment &stored, fpg_weight_registers &pairs) const {
        constexpr int per_group = FPG_FRAGMENT_REGISTERS / Layout::scale_groups;
        FPG_UNROLL
        for (int group = 0; group < Layout::scale_groups; group++) {
            const uint32_t halves = stored.scales.folded(group, scale_exponent_);
            FPG_UNROLL
            for (int pair = group * per_group; pair < (group + 1) * per_group; pair++) {
                pairs[pair] = Layout::mma_type::half2_ops::multiply(
                    pairs[pair], pair % 2 ? fpg_splat_half<1>(halves) : fpg_splat_half<0>(halves));
            }
        }
    }

    static FPG_DEVICE void fold_exponents(const fragment &stored, all_terms &terms) {
        constexpr int per_group = FPG_FRAGMENT_REGISTERS / Layout::scale_groups;
        constexpr int headroom = is_table ? Layout::headroom : 0;
        FPG_UNROLL
        for (int pair = 0; pair < FPG_FRAGMENT_REGISTERS; pair++) {
            const fpg_split_scale split(stored.scales.exact(pair / per_group, pair % 2));
            FPG_UNROLL
            for (int term = 0; term < Layout::terms; term++) {
                terms[term][pair] =
                    fpg_bf16x2_ops::multiply(fpg_bf16x2_ops::scaled<headroom>(terms[term][pair]),
                                             fpg_splat_half<1>(split.power));
            }
        }
    }

public:
    // The groups of a k-block whose partial sums the kernel must multiply by `scale`, or 0.
    static constexpr int scale_groups = folds ? 0 : Layout::scale_groups;

    // Folded scales are multiplied by 2^scale_exponent, which is among the kernel's parameters.
    FPG_DEVICE explicit fpg_weight_decoder(int scale_exponent) : scale_exponent_(scale_exponent) {
        if constexpr (shuffles) {
            FPG_UNROLL
            for (int word = 0; word < entry_words; word++) {
                entry_[word] =
                    Layout::codebook()[(fpg_thread_idx() & code_mask) * entry_words + word];
            }
        }
    }

    // The whole warp must call this.
    FPG_DEVICE void decode(const fragment &stored, all_terms &terms) const {
        if constexpr (is_8_bit) {
            FPG_UNROLL
            for (int i = 0; i < FPG_FRAGMENT_REGISTERS; i++) {
                terms[0][i] =
                    bytes_.decode(stored.words[i / 2], i % 2, stored.zero_points.byte_addends(i));
            }
        } else if constexpr (is_table) {
            look_up_terms(stored, terms);
        } else {
            decode_fields(stored, terms[0]);
        }
        if constexpr (folds) {
            fold_scales(stored, terms[0]);
        } else if constexpr (folds_exponents) {
            fold_exponents(stored, terms);
        }
    }

    // Half 0 is the lane's column lane / 4 of the fragment, and half 1 is 8 further. Without FIXUPS
    // the stored scale is below 2^61, and at least 2^-60 unless its products are zero.
    static FPG_DEVICE float scale(const fragment &stored, int group, int half) {
        if constexpr (FIXUPS) {
            const float exact = stored.scales.exact(group, half);
            return folds_exponents ? fpg_split_scale(exact).rest : exact;
        } else {
            return stored.scales.fast(group, half) *
                   fpg_float_of(fpg_f32_ops::power_of_two(Layout::headroom));
        }
    }
};
