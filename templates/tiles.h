// How the GEMM kernels divide a product, for the kernels and for the code that launches them.
#pragma once

#include "geometry.h"

enum {
    FPG_TILE_ROWS = 128,    // of D, for a block
    FPG_TILE_DEPTH = 32,    // of K, for a stage of the pipeline
    FPG_WARP_SIDE = 64,     // of D, for a warp
    FPG_SLAB_ROWS = 16,     // of its sums, that a warp regroups at a time
    FPG_SLAB_PITCH = 64 + 8 // floats; the padding keeps a slab's rows in different banks
};

FPG_INLINE int64_t fpg_tile_count(fpg_shape shape, int64_t tile_columns) {
    return shape.batches * fpg_ceil_div(shape.rows, FPG_TILE_ROWS) *
           fpg_ceil_div(shape.columns, tile_columns);
}

FPG_INLINE fpg_grid fpg_gemm_grid(fpg_shape shape, int64_t tile_columns) {
    const fpg_grid grid = {(uint32_t)fpg_smaller(fpg_tile_count(shape, tile_columns), 0x7FFFFFFF),
                           1, 1};
    return grid;
}
