// Chooses each matrix's one scale under `block: tensor`, for the rules of quantise_range.cuh. An
// elementwise kernel then converts the elements. The work is a sequence of steps:
//
//     step 0      step 1      step 2                       last step
//     prepare ->  sweep 0 ->  prepare ->  sweep 1 -> ... -> choose and store
//     one thread  all threads
//
// For a large matrix each step is a launch, and many thread blocks share a sweep. Each gathers into
// its own slot in shared memory, and then merges that into the matrix's slot in global memory. A
// cast has no workspace, so that slot borrows the start of the destination, which the elements
// overwrite afterwards. If there is nothing to borrow, one thread block takes all the steps.
#pragma once

#include "fpgen/kernels/cast/quantise_range.cuh"

template <class Cast>
class fpg_matrix_range {
    using Quantiser = fpg_range_quantiser<Cast>;
    using blocks = fpg_scale_ops<typename Cast::scaled>;
    using slot = typename Quantiser::slot;
    static_assert(sizeof(slot) + alignof(slot) <= FPG_BORROWED_BYTES, "the slot must fit");

    const fpg_quantising_params &params_;
    fpg_block_tile<Cast> &tile_;
    Quantiser quantiser_;

    FPG_DEVICE slot &global_slot(int64_t batch) const {
        uint8_t *start = fpg_row_address(&params_.cast.destination, batch, 0);
        return *reinterpret_cast<slot *>(start + (0 - (uint64_t)start) % alignof(slot));
    }

    // One thread prepares a sweep, or after the last one stores the scale.
    FPG_DEVICE void prepare(int64_t batch, uint32_t sweep) const {
        slot &own = quantiser_.slot_of(0);
        if (params_.is_split) {
            own = sweep == 0 ? slot{} : global_slot(batch);
        }
        if (sweep == Quantiser::sweeps) {
            const fpg_block_scales &scales = fpg_rounding_quant_of<Cast>(params_.cast).blocks;
            return blocks::store(quantiser_.choose(0), blocks::address(scales, batch, 0, 0));
        }
        quantiser_.prepare(0, sweep);
        if (params_.is_split) {
            global_slot(batch) = own;
        }
    }

    // Other thread blocks may have merged already. That cannot harm a maximum, but a sum restarts.
    static FPG_DEVICE void start_from(const slot &total, slot &own) {
        own = total;
        if constexpr (Quantiser::sweeps > 1) {
            own.sum = {};
        }
    }

    static FPG_DEVICE void merge(const slot &own, slot &total, uint32_t sweep) {
        if (sweep == 0) {
            fpg_atomic_max(&total.low_key, own.low_key);
            fpg_atomic_max(&total.high_key, own.high_key);
            if constexpr (Cast::has_importance) {
                fpg_atomic_max(&total.largest_importance, own.largest_importance);
            }
        } else if constexpr (Quantiser::sweeps > 1) {
            total.sum.add(own.sum.value());
        }
    }

    FPG_DEVICE void gather(int64_t batch, uint32_t sweep) {
        const bool merges = params_.is_split && fpg_thread_idx() == 0;
        if (merges) {
            start_from(global_slot(batch), quantiser_.slot_of(0));
        }
        fpg_sync_block();
        FPG_NO_UNROLL
        for (int64_t pass = fpg_block_idx().x; pass < params_.passes; pass += fpg_grid_dim().x) {
            tile_.load({batch, 0, 0, 0}, pass);
            if (sweep == 0) {
                quantiser_.gather_range();
            } else {
                quantiser_.gather_sum(true);
            }
        }
        fpg_sync_block();
        if (merges) {
            merge(quantiser_.slot_of(0), global_slot(batch), sweep);
        }
    }

public:
    FPG_DEVICE fpg_matrix_range(fpg_block_tile<Cast> &tile, const fpg_quantising_params &params)
        : params_(params), tile_(tile), quantiser_(tile, params.cast) {}

    FPG_DEVICE void choose_scales() {
        const uint32_t last_step = params_.is_split ? params_.step : 2 * Quantiser::sweeps;
        FPG_NO_UNROLL
        for (int64_t batch = fpg_block_idx().z; batch < params_.cast.shape.batches;
             batch += fpg_grid_dim().z) {
            FPG_NO_UNROLL
            for (uint32_t step = params_.step; step <= last_step; step++) {
                if (step % 2 == 1) {
                    gather(batch, step / 2);
                } else if (fpg_thread_idx() == 0) {
                    prepare(batch, step / 2);
                }
            }
        }
    }
};
