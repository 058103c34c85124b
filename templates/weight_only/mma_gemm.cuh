// The weight-only GEMM on mma.sync, for sm_80 and later: D = epilogue(A x B), where A is
// activations in the MMA type and B is prepacked weights. With few rows it is a GEMV, which reading
// B bounds.
//
// Like Marlin, it streams reordered weights with cp.async, decodes them in registers, and divides a
// thread block's warps along both N and K. A warp computes tile_m rows by one N panel of 64
// columns, over every warps_k-th k-block. The warps' results are added at the end, in a fixed
// order.
//
//                      k-block 0   k-block 1   ...            tile_m    tile_n    warps_k
//     panel 0          warp 0      warp 2                     8, 16     64        8
//     panel 1          warp 1      warp 3                     32        128       4
//                                                             64        256       2
//
// Taller tiles are wider too, or A would take more of L2's bandwidth than B. With one panel, each
// warp has a pipeline of its own, and the mainloop has no __syncthreads.
//
// weight_only/mma_pipeline.cuh loads, and weight_only/mma_warp.cuh multiplies. `Gemm` is a struct
// that instance/gemm.cu.in writes. It is a `Layout` (weight_only/decoder.cuh), has what
// gemm/epilogue.cuh needs, and also has:
//
//     a_scale_groups       a row's scales in one k-block (1, 2 or 4), or 0 if none change along K
//     promotion_unscale    a power of two that undoes the operands' shifts before an extreme scale
//     tile_m, tile_n, cluster (1), threads, stages, shared_bytes
#pragma once

#include "fpgen/kernels/gemm/split_k.cuh"
#include "fpgen/kernels/weight_only/mma_warp.cuh"

// Computes one work tile, with a whole thread block.
template <class Gemm, bool FIXUPS>
class fpg_weight_only_mma_tile {
    using stage = fpg_weight_stage<Gemm>;
    // The warps exchange their results through shared memory, so many rows at a time.
    static constexpr uint32_t subtile_rows = Gemm::tile_m < 16 ? Gemm::tile_m : 16;
    static constexpr uint32_t subtile_bytes = subtile_rows * FPG_PARTIAL_PITCH * 4;
    static constexpr uint32_t row_vectors = Gemm::tile_n / FPG_VECTOR_LENGTH;

    static_assert(Gemm::shared_bytes >= Gemm::threads / 32 * subtile_bytes);

    const fpg_scheduled_params &params_;
    const fpg_work_tile &work_;
    fpg_split_k<Gemm, fpg_prepacked_values<Gemm, FIXUPS>> split_k_;
    fpg_weight_only_warp<Gemm, FIXUPS> warp_;

    // Adds one vector of the results of the warps along K.
    static FPG_DEVICE fpg_acc_vector add_warps(uint32_t row, uint32_t column) {
        const uint8_t *first = fpg_shared_memory() +
                               (size_t)(column / FPG_WEIGHT_BLOCK * subtile_bytes +
                                        4 * (row * FPG_PARTIAL_PITCH + column % FPG_WEIGHT_BLOCK));
        fpg_acc_vector total;
        FPG_UNROLL
        for (size_t warp_k = 0; warp_k < stage::warps_k; warp_k++) {
            fpg_acc_vector partial;
            partial.load_aligned(first + warp_k * stage::warps_n * subtile_bytes);
            fpg_accumulate(total, partial);
        }
        return total;
    }

    // A GEMV is so short that a cache miss in its epilogue would show.
    FPG_DEVICE void prefetch_for_epilogue() const {
        const fpg_gemm_params &gemm = params_.gemm;
        fpg_epilogue<Gemm>::prefetch_scales(gemm, {work_.batch, work_.row, work_.column, 0});
        if (gemm.b_scale) {
            fpg_prefetch(reinterpret_cast<const uint8_t *>(
                fpg_group_scale(&gemm.groups, gemm.b_scale, work_.batch)));
        }
        if constexpr (Gemm::has_bias) {
            const int64_t column =
                work_.column + fpg_thread_idx() % row_vectors * FPG_VECTOR_LENGTH;
            if (!Gemm::bias_transposed && column < gemm.shape.columns) {
                fpg_prefetch(fpg_address<typename Gemm::bias>(gemm.bias,
                                                              {work_.batch, work_.row, column, 0}));
            }
        }
    }

    template <class Visit>
    FPG_DEVICE void for_each_vector(uint32_t first_row, bool needs_acc, Visit visit) const {
        FPG_NO_UNROLL
        for (uint32_t i = fpg_thread_idx(); i < subtile_rows * row_vectors; i += Gemm::threads) {
            const uint32_t row = i / row_vectors;
            const uint32_t column = i % row_vectors * FPG_VECTOR_LENGTH;
            const fpg_coord at =
                fpg_coord_in<FPG_VECTOR_LENGTH>(work_.bounds(params_.gemm), work_.batch,
                                                work_.row + first_row + row, work_.column + column);
            if (at.count > 0) {
                visit(at, needs_acc ? add_warps(row, column) : fpg_acc_vector());
            }
        }
    }

public:
    FPG_DEVICE fpg_weight_only_mma_tile(const fpg_scheduled_params &params,
                                        const fpg_work_tile &work)
        : params_(params), work_(work), split_k_(params, work, fpg_thread_idx() / 32),
          warp_(params.scale_exponent) {}

    // Brings the tile's first weights into L2 while the previous kernel still runs. Copies to
    // shared memory would not do as well: cp.async groups end in order, so the first k-block's
    // activations would have to wait for all of them.
    FPG_DEVICE void prefetch_weights() const {
        constexpr uint32_t share = FPG_PREFETCH_BYTES / (Gemm::threads / 32) / Gemm::block_bytes;
        const uint32_t first = stage::warp_k() * share;
        if (fpg_thread_idx() % 32 == 0 && first < work_.k_blocks) {
            fpg_prefetch_to_l2(stage::first_block(params_.gemm, work_) +
                                   (size_t)first * Gemm::block_bytes,
                               fpg_min(share, work_.k_blocks - first) * Gemm::block_bytes);
        }
    }

    FPG_DEVICE void accumulate() {
        fpg_weight_pipeline<Gemm>(params_.gemm, work_)
            .run(
                [&] {
                    prefetch_for_epilogue();
                    split_k_.begin();
                },
                [&](uint32_t from) { warp_.multiply(from, (int)(work_.end_row - work_.row)); });
    }

    // Adds up the warps' results and runs the epilogue.
    FPG_DEVICE void finish() const {
        split_k_.template finish<false>([&](bool needs_acc, auto visit) {
            FPG_NO_UNROLL
            for (uint32_t row = 0; row < Gemm::tile_m && work_.row + row < work_.end_row;
                 row += subtile_rows) {
                if (needs_acc) {
                    fpg_sync_block(); // this overwrites the stages, or the previous rows
                    warp_.template store<subtile_rows>(
                        fpg_shared_memory() + (size_t)(fpg_thread_idx() / 32) * subtile_bytes, row);
                    fpg_sync_block();
                }
                for_each_vector(row, needs_acc, visit);
            }
        });
        fpg_sync_block();
    }
};

// A grouped GEMM cannot tell which weights it needs until the previous kernel has written the
// offsets. In any other, every block has a tile, and waiting again for a later one costs nothing.
template <class Gemm, bool FIXUPS = false>
FPG_DEVICE void fpg_weight_only_mma_kernel(const fpg_scheduled_params &params) {
    if constexpr (Gemm::is_grouped) {
        fpg_wait_for_previous_kernel();
    }
    fpg_for_each_work_tile<Gemm>(params, [&](const fpg_work_tile &work) {
        fpg_weight_only_mma_tile<Gemm, FIXUPS> tile(params, work);
        if constexpr (!Gemm::is_grouped) {
            tile.prefetch_weights();
            fpg_wait_for_previous_kernel();
        }
        tile.accumulate();
        tile.finish();
    });
}

// The same kernel for weights with a code or a scale that the fast decoding would get wrong.
template <class Gemm>
FPG_DEVICE void fpg_weight_only_fixup_kernel(const fpg_scheduled_params &params) {
    fpg_weight_only_mma_kernel<Gemm, true>(params);
}
