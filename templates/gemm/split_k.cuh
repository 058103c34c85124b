// The reduction of split-K inside a persistent kernel, which needs no second launch and no wait.
//
// Each split stores its partial accumulators in the workspace, and then counts itself as done. The
// one that comes last adds them all in the order of K, so the bits do not depend on the timing, and
// runs the epilogue. A warp holds the same elements in every split, so each warp counts on its own.
//
//     split 0   store --> count: 1 of 3
//     split 2     store --> count: 2 of 3
//     split 1       store --> count: 3 of 3 --> load 0, 1 and 2 --> add --> epilogue --> D
//
// The workspace may hold anything, and clearing the counters would take another launch. So a
// counter counts up from a 64-bit magic number. A warp first sets it to that number, unless it is
// already counting, and the last split clears it. The number thus stays in no workspace.
#pragma once

#include "fpgen/kernels/gemm/epilogue.cuh"
#include "fpgen/kernels/gemm/recompute.cuh"
#include "fpgen/kernels/gemm/tile_scheduler.cuh"

// One warp's part in the reduction of one work tile. The whole warp must call each function.
// `Values` is as in gemm/recompute.cuh.
template <class Gemm, class Values = fpg_never_recomputed>
class fpg_split_k {
    // Both halves are signalling NaNs, which no GPU arithmetic leaves in memory.
    static constexpr uint64_t magic = 0xFFA5C3967F9E6D00u;

    const fpg_scheduled_params &params_;
    const fpg_work_tile &work_;
    uint32_t warp_;

    // No two split tiles start in the same range.
    FPG_DEVICE uint64_t *counter() const {
        return params_.split_k.counters +
               ((size_t)work_.first_range * FPG_COUNTERS_PER_RANGE + warp_);
    }

    // Rows are padded to whole vectors.
    FPG_DEVICE uint8_t *address(uint32_t split, const fpg_coord &at) const {
        return fpg_address<fpg_float>(params_.gemm.accumulators, at) +
               split * params_.split_k.split_stride;
    }

    FPG_DEVICE bool is_last_split() const {
        fpg_sync_warp();
        bool is_last = false;
        if (fpg_thread_idx() % 32 == 0) {
            is_last = fpg_atomic_increment_acq_rel(counter()) == magic + work_.splits - 1;
            if (is_last) {
                *counter() = 0;
            }
        }
        fpg_sync_warp();
        return fpg_any_lane(is_last);
    }

    // int32 accumulators are added exactly, and rounded to f32 once.
    template <bool IS_INTEGER, int COUNT>
    FPG_DEVICE void reduce(const fpg_coord (&at)[COUNT], fpg_acc_vector (&totals)[COUNT]) const {
        int64_t integers[COUNT][FPG_VECTOR_LENGTH] = {};
        FPG_UNROLL
        for (int v = 0; v < COUNT; v++) {
            totals[v] = {};
        }
        FPG_UNROLL_BY((IS_INTEGER ? 1 : 2))
        for (uint32_t split = 0; split < work_.splits; split++) {
            FPG_UNROLL
            for (int v = 0; v < COUNT; v++) {
                fpg_acc_vector partial; // a vector outside D reads the first, and is never used
                partial.load_aligned(address(split, at[v].count > 0 ? at[v] : at[0]));
                fpg_accumulate(totals[v], partial);
                FPG_UNROLL
                for (int i = 0; i < FPG_VECTOR_LENGTH; i++) {
                    integers[v][i] += (int32_t)partial.regs[i];
                }
            }
        }
        FPG_UNROLL
        for (int i = 0; IS_INTEGER && i < COUNT * FPG_VECTOR_LENGTH; i++) {
            const int64_t total = integers[i % COUNT][i / COUNT];
            totals[i % COUNT].regs[i / COUNT] = fpg_bits_of((float)total);
        }
    }

    template <bool IS_INTEGER, int COUNT>
    FPG_DEVICE void store_or_finish(fpg_epilogue<Gemm> &epilogue, bool stores,
                                    const fpg_coord (&at)[COUNT],
                                    fpg_acc_vector (&acc)[COUNT]) const {
        if (stores) {
            FPG_UNROLL
            for (int v = 0; v < COUNT; v++) {
                if (v == 0 || at[v].count > 0) {
                    acc[v].store_aligned(address(work_.split, at[v]));
                }
            }
            return;
        }
        if (work_.splits > 1) {
            reduce<IS_INTEGER>(at, acc);
        }
        fpg_recompute_non_finite<Values>(params_.gemm, at, acc);
        epilogue.finish(at, acc);
    }

    template <bool IS_INTEGER>
    FPG_DEVICE void store_or_finish(fpg_epilogue<Gemm> &epilogue, bool stores, const fpg_coord &at,
                                    const fpg_acc_vector &acc) const {
        const fpg_coord one_at[] = {at};
        fpg_acc_vector one_acc[] = {acc};
        store_or_finish<IS_INTEGER>(epilogue, stores, one_at, one_acc);
    }

public:
    // `warp` numbers the warps of a cluster that share the tile, below FPG_COUNTERS_PER_RANGE.
    FPG_DEVICE fpg_split_k(const fpg_scheduled_params &params, const fpg_work_tile &work,
                           uint32_t warp)
        : params_(params), work_(work), warp_(warp) {}

    // Starts the counter. Call it after fpg_wait_for_previous_kernel and before `finish`, at best
    // while the mainloop's first loads are in flight.
    FPG_DEVICE void begin() const {
        if (work_.splits > 1 && fpg_thread_idx() % 32 == 0) {
            const uint64_t found = fpg_atomic_compare_and_swap(counter(), 0, magic);
            if (found != 0 && found - magic >= work_.splits) {
                fpg_atomic_compare_and_swap(counter(), found, magic);
            }
        }
    }

    // Takes the warp's accumulators to D. for_each_vector(needs_acc, visit) must call
    // visit(at, acc) for each of this lane's vectors that lies inside D. If `needs_acc` is false,
    // only some of a block's warps call it, and `acc` is not read. With IS_INTEGER, `acc` holds the
    // bits of int32s if the tile is split, and floats otherwise. `at` and `acc` may also be
    // arrays, as fpg_epilogue::finish takes them, whose loads are then in flight together.
    template <bool IS_INTEGER, class ForEachVector>
    FPG_DEVICE void finish(ForEachVector for_each_vector) const {
        fpg_epilogue<Gemm> epilogue(params_.gemm, work_.batch);
        const bool is_split = work_.splits > 1;
        FPG_NO_UNROLL
        for (bool stores = is_split;; stores = false) { // a loop keeps one copy of the code
            for_each_vector(stores || !is_split, [&](const auto &at, auto &&acc) {
                store_or_finish<IS_INTEGER>(epilogue, stores, at, acc);
            });
            if (!stores || !is_last_split()) {
                break;
            }
        }
        epilogue.publish_amax();
    }
};
