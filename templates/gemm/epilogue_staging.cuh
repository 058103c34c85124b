// The epilogue of the wgmma kernels, which takes one consumer warp's accumulators to D through that
// warp's own shared memory. Like CUTLASS's sm_90 epilogue it works in subtiles, but no warp waits
// for another.
//
//     the warp's accumulators    [ subtile 0 | subtile 1 | ... ]    16 rows by 32 columns each
//
//     store_by_tma       registers -> epilogue -> D's words in a swizzled box -> TMA store
//     store_by_vectors   registers -> f32 in shared memory -> 16 for each lane -> epilogue -> D
//
// A lane has COUNT accumulators of type Acc (float or int32_t), laid out as gemm/mma_types.cuh
// shows. The loop over subtiles is not unrolled, so that the kernel has one copy of its code.
#pragma once

#include "fpgen/kernels/gemm/epilogue.cuh"
#include "fpgen/kernels/gemm/mma_types.cuh"
#include "fpgen/kernels/gemm/split_k.cuh"
#include "fpgen/kernels/ptx/wgmma.cuh"

template <class Gemm, class Acc, int COUNT>
class fpg_epilogue_staging {
    using D = typename Gemm::d;
    static constexpr uint32_t subtile_columns = 32;
    static constexpr uint32_t subtiles = 2 * COUNT / subtile_columns;
    static constexpr uint32_t pairs = 8; // that one lane holds of a subtile
    static constexpr bool is_integer = (Acc)0.5f == 0;
    using subtile = float[pairs][2];

    const Acc (&acc_)[COUNT];
    uint8_t *shared_;

    // Copies subtile `index` out of the accumulators. Registers cannot be indexed by a variable, so
    // this is a binary search over the constant indices FIRST to FIRST + AMONG - 1. The fences keep
    // it a few branches, where the compiler would otherwise emit a select for every accumulator.
    template <uint32_t FIRST, uint32_t AMONG>
    FPG_DEVICE void choose(Acc (&chosen)[2 * pairs], uint32_t index) const {
        if constexpr (AMONG == 1) {
            FPG_UNROLL
            for (uint32_t j = 0; j < 2 * pairs; j++) {
                chosen[j] = acc_[2 * pairs * FIRST + j];
                fpg_fence_operand(chosen[j]);
            }
        } else if (index < FIRST + AMONG / 2) {
            choose<FIRST, AMONG / 2>(chosen, index);
        } else {
            choose<FIRST + AMONG / 2, AMONG / 2>(chosen, index);
        }
    }

    // With `keeps_bits`, int32 accumulators stay integers, so that split-K can add them exactly.
    FPG_DEVICE void read_subtile(subtile &taken, uint32_t index, bool keeps_bits) const {
        Acc chosen[2 * pairs];
        choose<0, subtiles>(chosen, index);
        FPG_UNROLL
        for (uint32_t j = 0; j < 2 * pairs; j++) {
            taken[j / 2][j % 2] = keeps_bits ? fpg_float_of((uint32_t)chosen[j]) : (float)chosen[j];
        }
    }

    template <bool TRANSPOSED>
    static constexpr uint32_t pitch = TRANSPOSED ? 20 : 40; // floats, padded against bank conflicts

    // Writes a subtile's accumulators to shared memory, in D's order.
    template <bool TRANSPOSED>
    FPG_DEVICE void stage_subtile(uint32_t index, bool keeps_bits) const {
        auto *floats = reinterpret_cast<fpg_aligned_array<uint32_t, 1> *>(shared_);
        subtile values;
        read_subtile(values, index, keeps_bits);
        FPG_UNROLL
        for (uint32_t i = 0; i < 2 * pairs; i++) {
            const uint32_t row = fpg_pair_row(i / 2);
            const uint32_t column = fpg_pair_column(i / 2) + i % 2;
            floats[TRANSPOSED ? column * pitch<true> + row : row * pitch<false> + column] = {
                {fpg_bits_of(values[i / 2][i % 2])}};
        }
    }

    // Runs the epilogue on a subtile, and writes D's words into a box with TMA's 128-byte swizzle.
    static FPG_DEVICE void fill_box(fpg_epilogue<Gemm> &epilogue, uint8_t *box, uint32_t first_byte,
                                    subtile &values, const fpg_shape &shape,
                                    const fpg_coord &origin) {
        const auto coord = [&](uint32_t pair) {
            return fpg_coord_in<2>(shape, origin.batch, origin.row + fpg_pair_row(pair),
                                   origin.column + fpg_pair_column(pair));
        };
        epilogue.template scale<2, pairs>(
            origin.batch, [&](int i) { return (uint32_t)origin.row + fpg_pair_row(i); },
            [&](int j) { return (uint32_t)origin.column + fpg_pair_column(j & ~1) + j % 2; },
            [&](int i, int j) -> float & { return values[(j & ~1) + i][j % 2]; });
        FPG_UNROLL
        for (uint32_t pair = 0; pair < pairs; pair++) {
            epilogue.add_terms(values[pair], coord(pair));
        }
        epilogue.activate_and_scale([&](auto visit) {
            FPG_UNROLL
            for (uint32_t i = 0; i < 2 * pairs; i++) {
                visit(values[i / 2][i % 2], coord(i / 2).count > 0); // N is even here
            }
        });
        FPG_UNROLL
        for (uint32_t pair = 0; pair < pairs; pair++) {
            fpg_coord both = coord(pair);
            both.count = 2;
            const uint32_t byte = first_byte + fpg_pair_column(pair) * (fpg_bits<D> / 8);
            const uint32_t swizzled = byte ^ fpg_pair_row(pair) % 8 * 16;
            epilogue.rounded(values[pair], both)
                .store_aligned(box + (size_t)(fpg_pair_row(pair) * FPG_K_BLOCK_BYTES + swizzled));
        }
    }

public:
    FPG_DEVICE fpg_epilogue_staging(const Acc (&acc)[COUNT], uint8_t *shared)
        : acc_(acc), shared_(shared) {}

    // Each lane rounds its own pairs, and TMA stores them while the next tile's mainloop begins.
    // The staging memory holds two boxes of 16 rows by 128 bytes, which are filled in turn. If a
    // tile fills only one box, the previous tile's store of that box must finish first.
    FPG_DEVICE void store_by_tma(const fpg_scheduled_params &params, fpg_coord origin) {
        constexpr uint32_t subtile_bytes = subtile_columns * fpg_bits<D> / 8;
        constexpr uint32_t per_box = FPG_K_BLOCK_BYTES / subtile_bytes;
        fpg_epilogue<Gemm> epilogue(params.gemm, origin.batch);
        FPG_NO_UNROLL
        for (uint32_t index = 0; index < subtiles; index++, origin.column += subtile_columns) {
            uint8_t *box =
                shared_ + (size_t)(index / per_box % 2) * (FPG_EPILOGUE_STAGING_BYTES / 2);
            if (index % per_box == 0) {
                fpg_tma_store_wait<(subtiles > per_box ? 1 : 0)>();
                fpg_sync_warp();
            }
            subtile values;
            read_subtile(values, index, false);
            fill_box(epilogue, box, index % per_box * subtile_bytes, values, params.gemm.shape,
                     origin);
            if (index % per_box == per_box - 1) {
                fpg_fence_proxy_async();
                fpg_sync_warp();
                if (fpg_thread_idx() % 32 == 0) {
                    const uint32_t column =
                        (uint32_t)origin.column - (per_box - 1) * subtile_columns;
                    fpg_tma_store(params.d_map,
                                  {column, (uint32_t)origin.row, (uint32_t)origin.batch}, box);
                }
            }
        }
        epilogue.publish_amax();
    }

    // Works for any format and alignment of D, and for split-K. TRANSPOSED says that the rows of
    // the accumulators are columns of D, as in weight_only/wgmma_gemm.cuh. A lane takes two
    // vectors of each subtile together, since little else hides the latency of their steps.
    template <bool TRANSPOSED, class SplitK>
    FPG_DEVICE void store_by_vectors(const fpg_scheduled_params &params, const fpg_work_tile &work,
                                     const fpg_coord &origin, const SplitK &split_k) {
        constexpr uint32_t per_row =
            (TRANSPOSED ? (uint32_t)FPG_CONSUMER_WARP_ROWS : subtile_columns) / FPG_VECTOR_LENGTH;
        constexpr uint32_t down = 32 / per_row; // from a lane's first vector to its second
        const uint32_t row = fpg_thread_idx() % 32 / per_row;
        const uint32_t column = fpg_thread_idx() % per_row * FPG_VECTOR_LENGTH;
        const uint8_t *staged = shared_ + 4 * (size_t)(row * pitch<TRANSPOSED> + column);
        const auto width = (uint32_t)params.gemm.shape.columns;
        split_k.template finish<is_integer>([&](bool needs_acc, auto visit) {
            auto top = (uint32_t)origin.row;
            auto left = (uint32_t)origin.column;
            FPG_NO_UNROLL
            for (uint32_t index = 0; index < subtiles && top < work.end_row && left < width;
                 index++, (TRANSPOSED ? top : left) += subtile_columns) {
                if (needs_acc) {
                    stage_subtile<TRANSPOSED>(index, is_integer && work.splits > 1);
                }
                fpg_sync_warp();
                if (top + row < work.end_row && left + column < width) {
                    const int count =
                        (int)fpg_min(width - left - column, (uint32_t)FPG_VECTOR_LENGTH);
                    const fpg_coord at[] = {{origin.batch, top + row, left + column, count},
                                            {origin.batch, top + row + down, left + column,
                                             top + row + down < work.end_row ? count : 0}};
                    fpg_acc_vector acc[2];
                    acc[0].load_aligned(staged);
                    acc[1].load_aligned(staged + 4 * (size_t)(down * pitch<TRANSPOSED>));
                    visit(at, acc);
                }
                fpg_sync_warp();
            }
        });
    }
};
