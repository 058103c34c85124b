// Offsets in weight_only/wgmma_gemm.cuh, by the method of weight_only/offsets.cuh.
//
// All eight consumer warps need the same sums of A. So a warp beside the producer's computes them
// once from each full stage, and leaves each lane's terms in shared memory, four sets of rows to a
// vector:
//
//     a stage's sums    [ rows 0 to 31: lane 0, lane 1, ... lane 31 ][ rows 32 to 63 ] ...
//
// A warp's share of wgmma's accumulators has the layout of mma.sync's. So a consumer adds the
// offsets with mma.sync, while its wgmmas write the partial results.
#pragma once

#include "fpgen/kernels/weight_only/offsets.cuh"

template <class Gemm>
class fpg_weight_only_wgmma_offsets {
    using offsets = fpg_weight_offsets<Gemm, false>;
    static constexpr int rounds = FPG_OFFSET_ROUNDS(Gemm::offset_groups);
    static constexpr int sets = 4; // in a vector
    using vector = fpg_vec<32, sets * rounds>;

    static FPG_DEVICE size_t offset_of(uint32_t first_row) {
        return (size_t)(first_row + fpg_thread_idx() % 32) * vector::bytes;
    }

public:
    static constexpr uint32_t shared_bytes =
        Gemm::offset_terms ? FPG_ACTIVATION_SUM_BYTES(Gemm::tile_m, Gemm::offset_groups) : 0;

    // A wait tells only a phase's parity, so the stage must have been empty before it is taken to
    // be full. The XOR undoes TMA's swizzle.
    template <class Pipeline>
    static FPG_DEVICE void sum_activations(const Pipeline &state) {
        const uint32_t lane = fpg_thread_idx() % 32;
        state.producer_acquire();
        state.consumer_wait();
        FPG_NO_UNROLL
        for (uint32_t first_row = 0; first_row < Gemm::tile_m; first_row += 8 * sets) {
            vector all;
            FPG_UNROLL
            for (uint32_t set = 0; set < sets; set++) {
                const uint32_t row = first_row + 8 * set + lane % 8;
                uint32_t rows[2][4];
                FPG_UNROLL
                for (uint32_t half = 0; half < 2; half++) {
                    const uint32_t chunk = (4 * half + lane / 8) ^ lane % 8;
                    fpg_ldmatrix<false>(
                        rows[half], state.stage() + (size_t)(row * FPG_K_BLOCK_BYTES + 16 * chunk));
                }
                const auto sums = offsets::sums_of(rows);
                FPG_UNROLL
                for (int round = 0; round < rounds; round++) {
                    all.regs[set * rounds + round] = sums.regs[round];
                }
            }
            all.store_aligned(state.scales() + offset_of(first_row));
        }
    }

    // Adds the offsets of one fragment of the stage's weight block.
    template <int COUNT, class Pipeline>
    static FPG_DEVICE void add(float (&acc)[COUNT], const uint8_t *block, uint32_t fragment,
                               const Pipeline &state) {
        offsets loaded;
        loaded.load(block, fragment);
        state.wait_for_derived_scales();
        FPG_UNROLL
        for (int set = 0; set < COUNT / 4; set++) {
            vector all;
            all.load_aligned(state.scales() + offset_of(set / sets * sets * 8));
            typename offsets::sums sums;
            FPG_UNROLL
            for (int round = 0; round < rounds; round++) {
                sums.regs[round] = all.regs[set % sets * rounds + round];
            }
            loaded.add(*reinterpret_cast<float(*)[4]>(acc + 4 * (ptrdiff_t)set), sums);
        }
    }
};
