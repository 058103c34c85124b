// The values that one block's elements can take, in each row of a tile.
#pragma once

#include "cpu/cast/fused_ops.h"

enum {
    FPG_MAX_RECHOSEN_BLOCK = 64
};

// A value is (element - zero point) x factor + offset.
typedef struct fpg_tile_grid {
    fpg_tile_column zero_points, factors, offsets;
} fpg_tile_grid;

// Some rows of the destination, from `first_row` on. The tile's other lanes are padding.
typedef struct fpg_tile_rows {
    const fpg_kernels *kernels;
    const fpg_tensor *destination;
    const fpg_format *element; // the variant that saturates, and rounds to nearest
    int64_t first_row, count;
} fpg_tile_rows;

// The options of a search for block scales, under the destination's tensor scale.
fpg_cast_options fpg_search_options(const fpg_tensor *destination, const float *importance);

// Searches the scales of one block in each row, for the `count` columns of `values`.
fpg_status fpg_search_block(const fpg_tile_rows *rows, int64_t block, const fpg_tile_column *values,
                            const float *importance, size_t count);

// Decodes the destination's scales. A format with none has one block, whose factor is 1.
void fpg_load_grid(const fpg_tile_rows *rows, int64_t block, fpg_tile_grid *grid);

// Finds the elements whose values are nearest to `values`, and replaces `values` by theirs.
void fpg_round_to_grid(const fpg_tile_rows *rows, const fpg_tile_grid *grid,
                       fpg_tile_column *values, fpg_tile_column *elements);
