// The tile sizes and parameters of the GPU's GEMM kernels, shared with the code that launches them.
#pragma once

#include "fpgen/kernels/params/cast_grid.h"

// gemm/mma_gemm.cuh and gemm/simt_gemm.cuh.
enum {
    FPG_TILE_M = 128,      // rows of D for a thread block; gemm/wgmma_gemm.cuh has the same
    FPG_TILE_K = 32,       // elements of K in one pipeline stage
    FPG_WARP_TILE = 64,    // a warp computes a square of D with this side
    FPG_SIMT_TILE = 64,    // and so does a thread block of the SIMT kernel
    FPG_SUBTILE_ROWS = 16, // the rows that a warp's epilogue passes through shared memory at once
    FPG_SUBTILE_PITCH = 64 + 8 // floats from row to row there, padded against bank conflicts
};

// gemm/warp_specialised.cuh. The weight-only mma.sync kernel has the same k-blocks.
enum {
    FPG_K_BLOCK_BYTES = 128, // of K in one pipeline stage, which is the width of TMA's swizzle
    FPG_BOX_ROWS = 64,       // one TMA load moves a box of this many 128-byte rows
    FPG_BOX_BYTES = FPG_BOX_ROWS * FPG_K_BLOCK_BYTES,
    FPG_WARP_SPECIALISED_THREADS = 3 * 128, // two consumer warpgroups and a producer warpgroup
    FPG_CONSUMER_WARPS = 8,
    FPG_EPILOGUE_STAGING_BYTES = 4096, // of shared memory for each consumer warp
    FPG_CONSUMER_WARP_ROWS = 16,       // of its warpgroup's 64 accumulator rows
    FPG_BARRIER_BYTES = 16             // for the two mbarriers of a stage
};

// The scales in one stage of gemm/promotion.cuh.
#define FPG_PROMOTION_BYTES(has_column_scales) (4 * FPG_TILE_M * ((has_column_scales) ? 2 : 1) + 16)

// Prepacked weights. weight_only/prepack.cuh draws their layout.
enum {
    FPG_WEIGHT_BLOCK = 64,         // a weight block spans this many elements of N, and one k-block
    FPG_BLOCK_FRAGMENTS = 4,       // fragments in a weight block, each 16 of N
    FPG_FRAGMENT_REGISTERS = 16,   // that one lane decodes of a fragment
    FPG_PREFETCH_BYTES = 64 << 10, // of weights, by each block, while the previous kernel runs
    FPG_MAX_PREPACKED_BITS = 12,   // a wider format is not prepacked
    FPG_PARTIAL_PITCH = 68,        // floats from row to row of a warp's partial results
    FPG_UNPACKED_PITCH = 144       // bytes from row to row of a decoded fragment
};

// How 4-bit weights become an 8-bit MMA type (weight_only/byte_decoder.cuh).
typedef enum fpg_byte_decoding {
    FPG_BYTES_LOOKUP,
    FPG_BYTES_SIGNED,
    FPG_BYTES_INTEGER
} fpg_byte_decoding;

// The size of a weight block without its scales, for weights of `width` bits.
#define FPG_WEIGHT_BYTES(width, block_k) (FPG_WEIGHT_BLOCK / 8 * (block_k) * (width))

// weight_only/offsets.cuh applies the offsets of two groups of a k-block in each round.
#define FPG_OFFSET_ROUNDS(groups) ((groups) > 2 ? 2 : 1)

// The sums of A in one stage of the weight-only wgmma kernel, with their barrier.
#define FPG_ACTIVATION_SUM_BYTES(rows, groups) (16 * FPG_OFFSET_ROUNDS(groups) * (rows) + 16)

// How a GEMM is divided among thread blocks. gemm/tile_scheduler.cuh follows it.
typedef struct fpg_tile_scheduler {
    uint32_t tiles;            // batches x tiles_m x tiles_n; a grouped GEMM may have fewer
    uint32_t tiles_m, tiles_n; // the tiles of one cluster count as one
    uint32_t k_blocks;         // of one tile
    uint32_t range_k_blocks;   // the length of a range, or 0 if K is not split
} fpg_tile_scheduler;

enum {
    FPG_COUNTERS_PER_RANGE = 16 // one for each warp that holds a part of a tile
};

// The workspace of gemm/split_k.cuh. The GEMM's `accumulators` are the partial ones of split 0.
typedef struct fpg_split_k_params {
    uint64_t *counters;
    int64_t split_stride; // bytes from one split's partial accumulators to the next one's
} fpg_split_k_params;

// A CUtensorMap, as cuTensorMapEncodeTiled writes it.
typedef struct __attribute__((aligned(64))) fpg_tensor_map {
    uint64_t opaque[16];
} fpg_tensor_map;

// The parameters of the kernels that use the tile scheduler: both wgmma kernels, and the
// weight-only mma.sync kernel.
typedef struct fpg_scheduled_params {
    fpg_tensor_map a_map, b_map, d_map; // set only for the tensors that the kernel moves by TMA
    fpg_gemm_params gemm;
    fpg_tile_scheduler scheduler;
    fpg_split_k_params split_k;
    bool has_d_map;
    int32_t scale_exponent; // for weight_only/decoder.cuh
} fpg_scheduled_params;

// What the kernel that prepacks weights reports. Both start at 0.
typedef struct fpg_prepack_findings {
    uint32_t needs_fixups; // some code or scale is beyond the fast decoding
    uint32_t max_scale;    // the bits of the largest block scale as a float, if they are folded
} fpg_prepack_findings;

// The parameters of the kernels that prepack and unpack weights. `shape` and `plain` have N rows
// and K columns. A row of `prepacked` is an N panel.
typedef struct fpg_prepack_params {
    fpg_shape shape;
    fpg_view plain, prepacked;
    bool needs_fixups;      // for unpacking
    int32_t scale_exponent; // likewise
    fpg_prepack_findings *findings;
    uint32_t
        fixup_codes[(1 << FPG_MAX_PREPACKED_BITS) / 32]; // a bit for each code that needs a fix-up
} fpg_prepack_params;

// The tile rows of one batch. For a grouped GEMM this is the most that any offsets can give, where
// each group that has rows ends with a tile of one row.
FPG_INLINE int64_t fpg_max_tile_rows(const fpg_gemm_params *params, int64_t tile_m) {
    const int64_t rows = params->shape.rows;
    const int64_t groups = fpg_smaller(fpg_larger(params->groups.count, 1), rows);
    return groups + (rows - groups) / tile_m;
}

FPG_INLINE int64_t fpg_tile_count(const fpg_gemm_params *params, int64_t tile_n) {
    return params->shape.batches * fpg_max_tile_rows(params, FPG_TILE_M) *
           fpg_ceil_div(params->shape.columns, tile_n);
}

FPG_INLINE fpg_grid fpg_mma_gemm_grid(const fpg_gemm_params *params, int64_t tile_n) {
    return fpg_clamped_grid(fpg_tile_count(params, tile_n), 1, 1);
}

FPG_INLINE fpg_grid fpg_simt_grid(fpg_shape shape, int64_t longest_side) {
    return fpg_clamped_grid(fpg_smaller(fpg_ceil_div(shape.columns, FPG_SIMT_TILE), longest_side),
                            fpg_smaller(fpg_ceil_div(shape.rows, FPG_SIMT_TILE), longest_side),
                            shape.batches);
}
