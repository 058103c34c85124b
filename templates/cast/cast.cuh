// The elementwise cast kernel: destination = fused_ops(source), for a source that is not
// transposed. Any scales are already in memory.
//
// It is like PyTorch's vectorised elementwise kernel, but in a grid-stride loop. Each thread loads
// four vectors of up to 16 bytes before it converts any, and a warp's accesses are coalesced:
//
//     one row   | lane 0 1 .. 31 | lane 0 1 .. 31 | lane 0 1 .. 31 | lane 0 1 .. 31 | next warp
//                    vector 0         vector 1         vector 2         vector 3
//
// A thread first converts its vectors by the fast path. If a value such as NaN fails the guard, it
// converts them again by the slow path, which also takes the partial vector at the end of a row.
#pragma once

#include "fpgen/kernels/cast/fused_ops.cuh"
#include "fpgen/kernels/cast/grid_stride.cuh"

// A vector of 6 or 12 bytes needs several stores, which would write each memory sector in as many
// pieces. So the warp stages its vectors in shared memory, and each lane then stores 16 bytes.
template <class Vector>
FPG_DEVICE void fpg_store_through_shared(const Vector (&vectors)[FPG_VECTORS_PER_THREAD],
                                         uint8_t *warp_start) {
    constexpr uint32_t warp_bytes = 32 * FPG_VECTORS_PER_THREAD * Vector::bytes;
    const uint32_t lane = fpg_thread_idx() % 32;
    uint8_t *staged = fpg_static_shared_memory<FPG_BLOCK_THREADS / 32 * warp_bytes>() +
                      fpg_thread_idx() / 32 * warp_bytes;
    FPG_UNROLL
    for (int i = 0; i < FPG_VECTORS_PER_THREAD; i++) {
        vectors[i].store_staged(staged + (32 * i + lane) * Vector::bytes);
    }
    fpg_sync_warp();
    FPG_UNROLL
    for (uint32_t first = 0; first < warp_bytes; first += 32 * 16) {
        if (first + 16 * lane < warp_bytes) {
            fpg_vec<8, 16> chunk;
            chunk.load_aligned(staged + 16 * lane + first);
            chunk.store_aligned(warp_start + 16 * lane + first);
        }
    }
    fpg_sync_warp();
}

// Stores a full thread tile if `is_ready` is set. Every lane of the warp must call this.
template <class Vector, int COUNT>
FPG_DEVICE void fpg_store_thread_tile(const Vector (&vectors)[FPG_VECTORS_PER_THREAD],
                                      bool is_ready, const fpg_thread_tile<COUNT> &tile,
                                      uint8_t *to) {
    if constexpr (Vector::bytes != Vector::alignment && Vector::bytes <= 32) {
        const uint32_t offset = fpg_thread_idx() % 32 * Vector::bytes;
        const bool is_contiguous =
            is_ready && tile.pitch == 32 * COUNT && ((size_t)to - offset) % 16 == 0;
        if (!fpg_any_lane(!is_contiguous)) {
            return fpg_store_through_shared(vectors, to - offset);
        }
    }
    if (is_ready) {
        FPG_UNROLL
        for (int i = 0; i < FPG_VECTORS_PER_THREAD; i++) {
            vectors[i].store_aligned(to + tile.offset(i, Vector::bytes));
        }
    }
}

// Loads a thread tile. The first vector is loaded again in place of any that is not whole, since a
// repeat cannot change amax. Having the common case in its own branch also lets the compiler issue
// all the loads before it waits for one.
template <class Vector, int COUNT>
FPG_DEVICE void fpg_load_thread_tile(Vector (&vectors)[FPG_VECTORS_PER_THREAD],
                                     const fpg_thread_tile<COUNT> &tile, const uint8_t *from) {
    if (tile.is_full() && Vector::is_aligned(from)) {
        FPG_UNROLL
        for (int i = 0; i < FPG_VECTORS_PER_THREAD; i++) {
            vectors[i].load_aligned(from + tile.offset(i, Vector::bytes));
        }
        return;
    }
    FPG_NO_UNROLL
    for (int i = 0; i < FPG_VECTORS_PER_THREAD; i++) {
        Vector vector;
        vector.load(from + tile.offset(tile.is_whole(i) ? i : 0, Vector::bytes), COUNT);
        fpg_push(vectors, vector);
    }
}

// Converts the tile's whole vectors by the fast path. If the guard fails, it returns false and
// leaves `amax` as it was.
template <class Cast, class Result, int COUNT>
FPG_DEVICE bool
fpg_try_convert_thread_tile(Result (&results)[FPG_VECTORS_PER_THREAD],
                            const fpg_cast_params &params, const fpg_fused_ops<Cast> &ops,
                            const fpg_thread_tile<COUNT> &tile, fpg_cast_amax &amax) {
    using From = typename Cast::from;
    // One scale serves a whole row, or there are no block scales at all.
    constexpr bool has_row_scale = Cast::scaled::rule().block_columns == 0;
    fpg_vec<fpg_bits<From>, COUNT> sources[FPG_VECTORS_PER_THREAD];
    FPG_UNROLL
    for (int i = 0; i < FPG_VECTORS_PER_THREAD; i++) {
        ops.source.prefetch(tile.loaded_coord_of(i));
    }
    fpg_load_thread_tile(sources, tile, fpg_address<From>(params.source, tile.coord_of(0)));
    const auto first_scale = ops.stored_scale(tile.coord_of(0), 0);
    fpg_guard guard;
    fpg_cast_amax tentative = amax;
    FPG_UNROLL_BY(fpg_has_long_body<Cast> ? 1 : FPG_VECTORS_PER_THREAD)
    for (int i = 0; i < FPG_VECTORS_PER_THREAD; i++) {
        const fpg_coord at = tile.loaded_coord_of(i);
        const auto scale_of = [&](int index) {
            return has_row_scale ? first_scale : ops.stored_scale(at, index);
        };
        fpg_push(results, ops.template apply<true>(sources[0], at, scale_of, tentative, guard));
        fpg_push(sources, {});
    }
    amax = guard.failed ? amax : tentative;
    return !guard.failed;
}

template <class Cast>
FPG_DEVICE void fpg_cast_kernel(const fpg_cast_params &params) {
    using To = typename Cast::to;
    constexpr int count = FPG_CAST_VECTOR_LENGTH(fpg_bits<typename Cast::from>, fpg_bits<To>);
    using result = fpg_vec<fpg_bits<To>, count>;
    const fpg_fused_ops<Cast> ops(params);
    fpg_cast_amax amax;
    fpg_grid_stride_loop<count>(params.shape, [&](const fpg_thread_tile<count> &tile) {
        result results[FPG_VECTORS_PER_THREAD];
        const bool is_converted =
            tile.is_whole(0) && fpg_try_convert_thread_tile(results, params, ops, tile, amax);
        uint8_t *to = fpg_address<To>(params.destination, tile.coord_of(0));
        const bool is_ready = is_converted && tile.is_full() && result::is_aligned(to);
        fpg_store_thread_tile(results, is_ready, tile, to);
        if (is_ready) {
            return;
        }
        // The tile is partial or misaligned, or it needs the slow path.
        tile.for_each_coord([&](const fpg_coord &at) {
            if (!is_converted || at.count < count) {
                results[0] = ops.template apply_slow<count>(at, amax);
            }
            results[0].store(to, at.count);
            to += tile.offset(1, result::bytes);
            fpg_push(results, {});
        });
    });
    ops.publish(amax);
}
