// Promotion in weight_only/wgmma_gemm.cuh. Where a scale is not folded into the decoded weights,
// the wgmmas of each group of K that shares its scales write a partial result, and then
//
//     acc[n][m] += partial[n][m] * weight_scale[n][group] * activation_scale[m][group]
//
// FP8 is promoted even without scales, since its tensor cores keep only 13 bits. A lane has two
// scales of weights, which come with its fragment. Those of activations are loaded beside the
// producer, as f32:
//
//     a stage's scales    [ group 0: tile_m rows ][ group 1 ] ...
#pragma once

#include "fpgen/kernels/gemm/operand_scales.cuh"
#include "fpgen/kernels/gemm/tile_scheduler.cuh"
#include "fpgen/kernels/weight_only/decoder.cuh"

constexpr FPG_INLINE uint32_t fpg_common_divisor(uint32_t a, uint32_t b) {
    return b == 0 ? a : fpg_common_divisor(b, a % b);
}

template <class Gemm>
class fpg_weight_only_promotion {
    using A = typename Gemm::a_scales;
    static constexpr uint32_t weight_groups = fpg_weight_decoder<Gemm>::scale_groups;
    static constexpr bool scales_a = A::place == FPG_AT_PROMOTION;
    static constexpr bool has_bytes = Gemm::element_bytes == 1;
    // A scale for all of K comes here only with an offset, and is applied in each k-block.
    static constexpr uint32_t weight_k =
        Gemm::b_scales::block_k ? Gemm::b_scales::block_k : Gemm::block_k;
    // The elements of K that always share both scales, or 0 if there are none.
    static constexpr uint32_t length =
        fpg_common_divisor(weight_groups ? weight_k : 0, scales_a ? A::block_k : 0);

public:
    static constexpr bool is_needed = length > 0 || (has_bytes && Gemm::promotes);
    // A k-block has so many groups, or else a group has so many k-blocks.
    static constexpr uint32_t groups = Gemm::block_k / fpg_common_divisor(length, Gemm::block_k);
    static constexpr uint32_t k_blocks =
        !has_bytes && length > 0 && groups == 1 ? length / Gemm::block_k : 1;
    static constexpr uint32_t shared_bytes = scales_a ? 4 * groups * Gemm::tile_m : 0;

    // One warp's loading of a k-block's scales of A. Past the end of K they are 0.
    template <class Pipeline>
    static FPG_DEVICE void load(const fpg_gemm_params &params, const fpg_work_tile &work,
                                uint32_t k_block, const Pipeline &state) {
        constexpr uint32_t per_lane = Gemm::tile_m / 32;
        const uint32_t first_row = fpg_thread_idx() % 32 * per_lane;
        FPG_NO_UNROLL
        for (uint32_t group = 0; group < groups; group++) {
            const uint32_t k = (k_block * groups + group) * (Gemm::block_k / groups);
            fpg_vec<32, per_lane> scales = {};
            FPG_UNROLL
            for (uint32_t i = 0; k < params.k && i < per_lane; i++) {
                scales.regs[i] = fpg_bits_of(
                    A::template at<FPG_AT_PROMOTION>(params.a, work.batch, work.row + first_row + i,
                                                     params.shape.rows, A::offset_at(params.a, k)));
            }
            state.producer_acquire();
            scales.store_aligned(state.scales() + 4 * (size_t)(group * Gemm::tile_m + first_row));
        }
    }

    FPG_DEVICE void decode_scales(const fpg_weight_decoder<Gemm> &decoder,
                                  const fpg_weight_fragment<Gemm> &fragment) {
        if constexpr (weight_groups > 0) {
            FPG_UNROLL
            for (uint32_t i = 0; i < 2 * weight_groups; i++) {
                weight_scales_[i / 2][i % 2] = decoder.scale(fragment, i / 2, i % 2);
            }
        }
    }

    // `shared` holds the stage's scales of A.
    template <class Partial, int COUNT>
    FPG_DEVICE void add(float (&acc)[COUNT], const Partial (&partial)[COUNT], uint32_t group,
                        const uint8_t *shared) const {
        FPG_UNROLL
        for (uint32_t j = 0; j < COUNT; j++) {
            const float b =
                weight_groups ? weight_scales_[group * weight_groups / groups][j / 2 % 2] : 1;
            if constexpr (scales_a) {
                fpg_vec<32, 2> a;
                a.load_aligned(shared +
                               4 * (size_t)(group * Gemm::tile_m + fpg_pair_column(j / 2)));
                acc[j] = fpg_fma((float)partial[j] * (b * Gemm::promotion_unscale),
                                 fpg_float_of(a.regs[j % 2]), acc[j]);
            } else {
                acc[j] = fpg_fma((float)partial[j], b, acc[j]);
            }
        }
    }

private:
    float weight_scales_[weight_groups ? weight_groups : 1][2] = {};
};
