// The pipeline of the warp-specialised kernels, like CUTLASS's PipelineTmaAsync. Every stage holds
// one k-block, and has a full and an empty mbarrier. It may also have a few scales, which lie with
// the barriers because TMA's swizzle needs the stages to be multiples of 1024 bytes.
//
//     shared memory:  [ stages ][ each consumer warp's epilogue staging ][ barriers and scales ]
//
// If the scales are DERIVED from the stage's own data, as the sums of A are, they have a third
// mbarrier, which SCALE_BYTES includes.
//
// `Gemm` gives cluster, stages and shared_bytes.
#pragma once

#include "fpgen/kernels/gemm/wgmma_operands.cuh"

// A thread's position in the pipeline, with the operations on the barriers there. `phase_` flips
// each time that the stage index wraps around.
template <class Gemm, uint32_t STAGE_BYTES, uint32_t SCALE_BYTES = 0, bool DERIVED = false>
class fpg_pipeline_state {
    static constexpr uint32_t stages = Gemm::stages;
    static constexpr uint32_t staging_offset = stages * STAGE_BYTES;
    static constexpr uint32_t barriers_offset =
        staging_offset + FPG_CONSUMER_WARPS * FPG_EPILOGUE_STAGING_BYTES;
    static constexpr uint32_t barrier_pitch = FPG_BARRIER_BYTES + SCALE_BYTES;

    static_assert(STAGE_BYTES % 1024 == 0 && SCALE_BYTES % 16 == 0);
    static_assert(Gemm::shared_bytes >= barriers_offset + stages * barrier_pitch);

    uint32_t stage_index_ = 0;
    uint32_t phase_ = 0;

    FPG_DEVICE uint8_t *empty_barrier() const {
        return full_barrier() + 8;
    }

    FPG_DEVICE uint8_t *scales_barrier() const {
        return full_barrier() + (DERIVED ? FPG_BARRIER_BYTES : 0);
    }

public:
    static constexpr bool has_scales = SCALE_BYTES > 0;

    // Initialises the barriers. Every thread of the cluster must call it. A stage is full once its
    // loads have been started and have finished, and any scales but derived ones have been written.
    static FPG_DEVICE void start() {
        if (fpg_thread_idx() == 0) {
            fpg_pipeline_state each;
            for (; each.stage_index_ < stages; each.stage_index_++) {
                fpg_mbarrier_init(each.full_barrier(), has_scales && !DERIVED ? 2 : 1);
                if constexpr (DERIVED) {
                    fpg_mbarrier_init(each.scales_barrier(), 1);
                }
                fpg_mbarrier_init(each.empty_barrier(), FPG_CONSUMER_WARPS * Gemm::cluster);
            }
            fpg_fence_mbarrier_init();
            fpg_fence_proxy_async();
        }
        fpg_sync_cluster();
    }

    static FPG_DEVICE uint8_t *staging(uint32_t warp) {
        return fpg_shared_memory() + (size_t)(staging_offset + warp * FPG_EPILOGUE_STAGING_BYTES);
    }

    FPG_DEVICE uint8_t *stage() const {
        return fpg_shared_memory() + (size_t)(stage_index_ * STAGE_BYTES);
    }

    // Of the operand that starts `offset` bytes into the stage.
    FPG_DEVICE fpg_smem_descriptor descriptor(uint32_t offset) const {
        return fpg_smem_descriptor().advanced(stage_index_ * (STAGE_BYTES / 16) + offset / 16);
    }

    FPG_DEVICE uint8_t *scales() const {
        return scales_barrier() + FPG_BARRIER_BYTES;
    }

    FPG_DEVICE uint8_t *full_barrier() const {
        return fpg_shared_memory() + (size_t)(barriers_offset + stage_index_ * barrier_pitch);
    }

    FPG_DEVICE void advance() {
        const bool wraps = stage_index_ + 1 == stages;
        stage_index_ = wraps ? 0 : stage_index_ + 1;
        phase_ ^= wraps;
    }

    // Waits until the consumers of every block in the cluster have released the stage, since a
    // multicast load writes to them all. The first pass through the stages does not wait.
    FPG_DEVICE void producer_acquire() const {
        fpg_mbarrier_wait(empty_barrier(), phase_ ^ 1);
    }

    FPG_DEVICE void producer_expect(uint32_t bytes) const {
        fpg_mbarrier_arrive_expect_tx(full_barrier(), bytes);
    }

    // A whole warp calls it once it has written the stage's scales.
    FPG_DEVICE void producer_commit_scales() const {
        fpg_sync_warp();
        if (fpg_thread_idx() % 32 == 0) {
            fpg_mbarrier_arrive(scales_barrier());
        }
    }

    // A whole warp calls it. Its lanes could leave the wait apart, and unless they meet again at
    // once, ptxas keeps the mainloop's state and descriptors out of the uniform registers.
    FPG_DEVICE void consumer_wait() const {
        fpg_mbarrier_wait(full_barrier(), phase_);
        fpg_sync_warp();
    }

    FPG_DEVICE void wait_for_derived_scales() const {
        fpg_mbarrier_wait(scales_barrier(), phase_);
        fpg_sync_warp();
    }

    // A whole warp calls it once it and its wgmmas have read the stage. Lane r signals block r of
    // the cluster.
    FPG_DEVICE void consumer_release() const {
        const uint32_t lane = fpg_thread_idx() % 32;
        if (lane < Gemm::cluster) {
            Gemm::cluster == 1 ? fpg_mbarrier_arrive(empty_barrier())
                               : fpg_mbarrier_arrive_remote(empty_barrier(), lane);
        }
    }

    // The stage before this one, which is good only for consumer_release.
    FPG_DEVICE fpg_pipeline_state previous() const {
        fpg_pipeline_state before;
        before.stage_index_ = (stage_index_ == 0 ? stages : stage_index_) - 1;
        return before;
    }
};
