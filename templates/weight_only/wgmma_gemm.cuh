// The weight-only GEMM for 32 rows and more, on sm_90: D = epilogue(A x B), where A is activations
// in an MMA type of 8 or 16 bits, and B is prepacked weights.
//
// It follows CUTLASS's mixed-input GEMM and vLLM's Machete, on the pipeline of
// gemm/warp_specialised.cuh. wgmma can take only its A operand from registers, so the kernel
// computes the transpose of D. Each consumer warp decodes one fragment of weights into registers,
// and wgmma reads the activations from shared memory. They are the larger operand, so the two
// thread blocks of a cluster lie side by side, and each multicasts half of the rows.
//
//     a stage    [ activations: tile_m rows of 128 bytes ][ weight block 0 ][ weight block 1 ]
//
//                                         <--- tile_m (32 to 256) rows of D --->
//                  +----------------+     +------------------------------------+
//     128 columns  | weight block 0 |     | consumer warpgroup 0               |
//     of D         | weight block 1 |     | consumer warpgroup 1               |
//                  +----------------+     +------------------------------------+
//
// A warp has two sets of registers for weights, and decodes into one while wgmma reads the other.
// While a warpgroup promotes (weight_only/wgmma_promotion.cuh), the other has the tensor cores.
// Any offsets are added before the wait (weight_only/wgmma_offsets.cuh).
//
//     a warp        | issue 0 | decode 1 | wait | promote | issue 1 | decode 2 | wait | promote |
//     its wgmmas              [ k-block 0       ]                   [ k-block 1       ]
//
// `Gemm` is a struct that instance/gemm.cu.in writes. It is a `Layout` (weight_only/fragment.cuh),
// has what gemm/epilogue.cuh needs, and also has:
//
//     a_type, b_type, element_bytes   the operands' fpg_wgmma_type, and its size
//     promotes                        an 8-bit type's results are added to f32 accumulators
//     promotion_unscale               a power of two that goes with the scales of activations
//     tile_m, tile_n (128), cluster (1 or 2 thread blocks), stages, shared_bytes
#pragma once

#include "fpgen/kernels/gemm/epilogue_staging.cuh"
#include "fpgen/kernels/gemm/warp_specialised.cuh"
#include "fpgen/kernels/weight_only/wgmma_offsets.cuh"
#include "fpgen/kernels/weight_only/wgmma_promotion.cuh"

// The producer's and the consumers' work, which fpg_warp_specialised calls. An object is one
// consumer warp's mainloop for one work tile.
template <class Gemm>
class fpg_weight_only_wgmma {
    using promotion = fpg_weight_only_promotion<Gemm>;
    using offsets = fpg_weight_only_wgmma_offsets<Gemm>;
    using partial_type = fpg_conditional_t<Gemm::a_type == fpg_wgmma_type::int8, int32_t, float>;
    using acc_type = fpg_conditional_t<promotion::is_needed, float, partial_type>;
    static constexpr bool adds_offsets = Gemm::offset_terms > 0;
    static constexpr int acc_count = Gemm::tile_m / 2; // for each thread
    static constexpr uint32_t activation_bytes = Gemm::tile_m * FPG_K_BLOCK_BYTES;
    static constexpr uint32_t loaded_bytes = activation_bytes + 2 * Gemm::block_bytes;

    static_assert(Gemm::tile_n == 2 * FPG_WEIGHT_BLOCK);

public:
    using pipeline =
        fpg_pipeline_state<Gemm, (loaded_bytes + 1023) / 1024 * 1024,
                           promotion::shared_bytes + offsets::shared_bytes, adds_offsets>;
    static constexpr bool prepacks_b = true;
    static constexpr bool shares_a = true;

private:
    struct decoded_k_block {
        fpg_weight_registers terms[Gemm::terms];
        promotion scales;
    };

    const fpg_weight_decoder<Gemm> decoder_;
    const fpg_work_tile &work_;
    const uint32_t warp_;
    pipeline &state_;
    acc_type acc_[acc_count];
    partial_type partial_[promotion::is_needed ? acc_count : 1];

    // What the wgmmas write.
    FPG_DEVICE auto &results() {
        if constexpr (promotion::is_needed) {
            return partial_;
        } else {
            return acc_;
        }
    }

    FPG_DEVICE const uint8_t *weight_block(const pipeline &state) const {
        return state.stage() + (size_t)(activation_bytes + warp_ / 4 * Gemm::block_bytes);
    }

    FPG_DEVICE void decode(decoded_k_block &weights, const pipeline &state) const {
        fpg_weight_fragment<Gemm> fragment;
        state.consumer_wait();
        fragment.load(weight_block(state), warp_ % 4);
        decoder_.decode(fragment, weights.terms);
        weights.scales.decode_scales(decoder_, fragment);
        FPG_UNROLL
        for (int i = 0; i < 4 * Gemm::terms; i++) {
            fpg_fence_operands(weights.terms[i / 4].steps[i % 4]);
        }
    }

    // Issues the wgmmas of one group of a k-block, for every term of the weights.
    FPG_DEVICE void multiply(const decoded_k_block &weights, uint32_t group, bool accumulates) {
        constexpr uint32_t steps = 4 / promotion::groups;
        const fpg_smem_descriptor activations = state_.descriptor(0);
        fpg_fence_operands(results());
        fpg_wgmma_fence();
        FPG_UNROLL
        for (uint32_t i = 0; i < steps * Gemm::terms; i++) {
            const uint32_t step = group * steps + i % steps;
            fpg_wgmma_rs<Gemm::b_type, Gemm::a_type>(
                results(), weights.terms[i / steps].steps[step], activations.for_step<false>(step),
                accumulates || i > 0);
        }
        fpg_wgmma_commit();
    }

    // Multiplies the work tile's k-block `index`, and meanwhile decodes the next one. ptxas moves a
    // wait as early as it can within a basic block, so the branch around the decoding is what keeps
    // the two in this order. No wgmma stays in flight into the next k-block, since ptxas would then
    // withhold its registers from the epilogue. The other warpgroup fills that gap.
    FPG_DEVICE void consume_k_block(const decoded_k_block &weights, decoded_k_block &next,
                                    uint32_t index) {
        const uint32_t in_group = (work_.first_k_block + index) % promotion::k_blocks;
        const bool is_last = index + 1 == work_.k_blocks;
        pipeline next_state = state_;
        next_state.advance();
        FPG_UNROLL
        for (uint32_t group = 0; group < promotion::groups; group++) {
            multiply(weights, group, !promotion::is_needed || (in_group > 0 && index > 0));
            if (group == 0 && !is_last) {
                decode(next, next_state);
            }
            if constexpr (adds_offsets) {
                if (group + 1 == promotion::groups) {
                    offsets::add(acc_, weight_block(state_), warp_ % 4, state_);
                }
            }
            fpg_wgmma_wait<0>();
            fpg_fence_operands(results());
            if constexpr (promotion::is_needed) {
                if (in_group + 1 == promotion::k_blocks || is_last) {
                    weights.scales.add(acc_, partial_, group, state_.scales());
                }
            }
        }
        // TMA may now overwrite the weights with no proxy fence, since the wgmmas used those loads.
        if constexpr (pipeline::has_scales) {
            fpg_sync_warp(); // every lane has read its scales or sums of A
        }
        state_.consumer_release();
        state_ = next_state;
    }

    FPG_DEVICE void accumulate() {
        decoded_k_block even;
        decoded_k_block odd;
        fpg_clear_all(acc_);
        fpg_clear_all(partial_);
        decode(even, state_);
        FPG_NO_UNROLL
        for (uint32_t i = 0; i < work_.k_blocks; i += 2) {
            consume_k_block(even, odd, i);
            if (i + 1 == work_.k_blocks) {
                break;
            }
            consume_k_block(odd, even, i + 1);
        }
    }

    FPG_DEVICE fpg_weight_only_wgmma(const fpg_scheduled_params &params, const fpg_work_tile &work,
                                     uint32_t warp, pipeline &state)
        : decoder_(params.scale_exponent), work_(work), warp_(warp), state_(state) {}

public:
    // A tile spans two N panels. In place of one that lies past N, the last is loaded again, so
    // that the barrier still gets its bytes. Those results are never stored.
    static FPG_DEVICE void load_b(const fpg_scheduled_params &params, const fpg_work_tile &work,
                                  uint32_t k_block, const pipeline &state) {
        const uint32_t last_panel = (uint32_t)(params.gemm.shape.columns - 1) / FPG_WEIGHT_BLOCK;
        state.producer_expect(loaded_bytes);
        FPG_UNROLL
        for (uint32_t i = 0; i < 2; i++) {
            const uint32_t panel = fpg_min(work.column / FPG_WEIGHT_BLOCK + i, last_panel);
            fpg_bulk_load(state.stage() + (size_t)(activation_bytes + i * Gemm::block_bytes),
                          fpg_row_address(&params.gemm.b, work.batch, panel) +
                              (size_t)k_block * Gemm::block_bytes,
                          Gemm::block_bytes, state.full_barrier());
        }
    }

    static FPG_DEVICE void load_a(const fpg_scheduled_params &params, const fpg_work_tile &work,
                                  uint32_t k_block, const pipeline &state) {
        const uint32_t first = fpg_block_idx().x % Gemm::cluster * (Gemm::tile_m / Gemm::cluster);
        fpg_tma_load_operand<1, Gemm::cluster, Gemm::element_bytes, false>(
            state.stage() + (size_t)first * FPG_K_BLOCK_BYTES, params.a_map, params.gemm.a,
            work.batch, work.row + first, k_block, state.full_barrier());
    }

    static FPG_DEVICE void load_scales(const fpg_scheduled_params &params,
                                       const fpg_work_tile &work, uint32_t k_block,
                                       const pipeline &state) {
        if constexpr (adds_offsets) {
            offsets::sum_activations(state);
        } else {
            promotion::load(params.gemm, work, k_block, state);
        }
    }

    static FPG_DEVICE void consume(const fpg_scheduled_params &params, const fpg_work_tile &work,
                                   uint32_t warp, pipeline &state) {
        fpg_epilogue<Gemm>::prefetch_scales(params.gemm, {work.batch, work.row, work.column, 0},
                                            Gemm::tile_m);
        const fpg_split_k<Gemm, fpg_prepacked_values<Gemm, false>> split_k(
            params, work, fpg_block_idx().x % Gemm::cluster * FPG_CONSUMER_WARPS + warp);
        split_k.begin();
        fpg_weight_only_wgmma mainloop(params, work, warp, state);
        mainloop.accumulate();
        const fpg_coord origin = {work.batch, work.row, work.column + warp * FPG_CONSUMER_WARP_ROWS,
                                  0};
        fpg_epilogue_staging<Gemm, acc_type, acc_count>(mainloop.acc_, state.staging(warp))
            .template store_by_vectors<true>(params, work, origin, split_k);
    }
};

template <class Gemm>
FPG_DEVICE void fpg_weight_only_wgmma_kernel(const fpg_scheduled_params &params) {
    fpg_warp_specialised<Gemm, fpg_weight_only_wgmma<Gemm>>::run(params);
}
