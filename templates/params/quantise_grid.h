// The parameters and tiles of the kernels that choose scales (cast/quantise.cuh and
// cast/per_tensor.cuh), shared by the kernels and the code that launches them.
#pragma once

#include "fpgen/kernels/params/cast_grid.h"

// The elements in one vector, and the elements that a thread holds in one pass.
#define FPG_QUANTISING_VECTOR_LENGTH(from_bits, block_columns) \
    ((from_bits) <= 16 && (block_columns) % 16 == 0 ? 16 : 8)
#define FPG_QUANTISING_ELEMENTS 32

// A unit of up to this many columns is never cut to the tensor's width, so that its `vector_bits`
// is a compile-time constant.
#define FPG_SHORT_UNIT 256

// The most blocks in a tile of cast/quantise_range.cuh, whose slots in shared memory are large.
#define FPG_MAX_RANGE_BLOCKS 512

// How many times that kernel goes over a block, under an fpg_rule.
#define FPG_SWEEPS(rule) (1 + (rule).candidates + ((rule).mean_multiple != 0))

// cast/matrix_range.cuh borrows this much of a destination. It splits a matrix among thread blocks
// only if the passes would take longer than the extra launches.
#define FPG_BORROWED_BYTES 80
#define FPG_MIN_SPLIT_PASSES 8

#ifdef __cplusplus
#define FPG_CONSTEXPR constexpr
#else
#define FPG_CONSTEXPR
#endif

// A unit is the fewest blocks, side by side, that fill whole bytes: one block of 32 columns, or two
// blocks of 12. A tile is a rectangle of units. Each count is rounded up to a power of two, so that
// a vector's index within its tile splits into these bit fields:
//
//     [ unit, down | row in the unit | unit, across | vector in the unit's row ]
//       down_bits    row_bits          across_bits    vector_bits
typedef struct fpg_quantising_params {
    fpg_cast_params cast;
    uint32_t down_bits, row_bits, across_bits, vector_bits;
    uint32_t row_pass_bits; // under `block: tensor`, the log2 of the passes along one row
    int64_t passes;         // that a thread block makes over one tile
    int64_t tile_rows, tile_columns;
    bool is_split; // under `block: tensor`, a launch takes only `step`, and not all the steps
    uint32_t step;
} fpg_quantising_params;

FPG_CONSTEXPR FPG_INLINE uint32_t fpg_ceil_log2(int64_t count) {
    uint32_t bits = 0;
    while (((int64_t)1 << bits) < count) {
        bits++;
    }
    return bits;
}

// Fills in the tiles of `params`, and returns the grid. The last three arguments are those of the
// fpg_rule. A transposed source gets narrow and tall tiles, so that its loads follow its stored
// rows.
FPG_INLINE fpg_grid fpg_divide_into_tiles(fpg_quantising_params *params, int64_t from_bits,
                                          int64_t block_rows, int64_t block_columns,
                                          bool needs_range) {
    const fpg_shape shape = params->cast.shape;
    const int64_t vector_length = FPG_QUANTISING_VECTOR_LENGTH(from_bits, block_columns);
    const int64_t unit = block_columns ? FPG_BYTE_UNIT(block_columns) : shape.columns;
    const int64_t pass_bits =
        fpg_ceil_log2((int64_t)FPG_BLOCK_THREADS * FPG_QUANTISING_ELEMENTS / vector_length);
    params->vector_bits = fpg_ceil_log2(fpg_ceil_div(
        unit <= FPG_SHORT_UNIT ? unit : fpg_smaller(unit, shape.columns), vector_length));
    params->row_bits = fpg_ceil_log2(fpg_smaller(block_rows, shape.rows));
    const int64_t unit_bits = params->vector_bits + params->row_bits;
    const int64_t max_units = FPG_MAX_RANGE_BLOCKS / (block_columns ? unit / block_columns : 1);
    const int64_t spare = fpg_smaller(pass_bits - fpg_smaller(unit_bits, pass_bits),
                                      needs_range ? fpg_ceil_log2(max_units) : pass_bits);
    const int64_t widest =
        params->cast.source.transposed ? 1 - fpg_smaller(params->vector_bits, 1) : spare;
    params->across_bits = (uint32_t)fpg_smaller(fpg_smaller(spare, widest),
                                                fpg_ceil_log2(fpg_ceil_div(shape.columns, unit)));
    params->down_bits = (uint32_t)spare - params->across_bits;
    params->row_pass_bits = (uint32_t)fpg_larger(unit_bits - pass_bits, 0);
    params->passes = (int64_t)1 << params->row_pass_bits;
    params->tile_rows = fpg_larger(block_rows, 1) << params->down_bits;
    params->tile_columns = unit << params->across_bits;
    if (!block_rows) {
        params->passes *= fpg_ceil_div(shape.rows, params->tile_rows);
        params->tile_rows = shape.rows;
    }
    return fpg_clamped_grid(fpg_ceil_div(shape.columns, params->tile_columns),
                            fpg_ceil_div(shape.rows, params->tile_rows), shape.batches);
}

// Under `block: tensor`, decides whether thread blocks share each matrix, once it has its tiles.
// `to_bits` is 0 if the cast writes no elements. Returns the number of launches.
FPG_INLINE uint32_t fpg_split_matrices(fpg_quantising_params *params, int64_t to_bits,
                                       uint32_t sweeps) {
    const fpg_cast_params *cast = &params->cast;
    params->is_split = params->passes >= FPG_MIN_SPLIT_PASSES &&
                       cast->destination.data != cast->source.data &&
                       cast->shape.columns * to_bits / 8 >= FPG_BORROWED_BYTES;
    return params->is_split ? 2 * sweeps + 1 : 1;
}

// The odd steps are sweeps. A thread block takes a few passes, which share the cost of its merge.
FPG_INLINE fpg_grid fpg_grid_for_step(const fpg_quantising_params *params) {
    return fpg_clamped_grid(params->step % 2 ? fpg_ceil_div(params->passes, 4) : 1, 1,
                            params->cast.shape.batches);
}

// The launches around a cast whose scale depends on a whole matrix or tensor.
typedef enum fpg_per_tensor_phase {
    FPG_INIT_SCALES,    // one thread block sets them to zero, or to the history's prediction
    FPG_MEASURE_SCALES, // a grid-stride loop over the source raises them
    FPG_RECORD_HISTORY  // one thread block updates the history, after the cast
} fpg_per_tensor_phase;

// The source here is never transposed, since the order of elements does not matter to a maximum.
typedef struct fpg_per_tensor_params {
    fpg_cast_params cast;
    fpg_per_tensor_phase phase;
} fpg_per_tensor_params;

FPG_INLINE fpg_per_tensor_params fpg_per_tensor_params_for(const fpg_cast_params *cast) {
    fpg_per_tensor_params params = {*cast, FPG_INIT_SCALES};
    if (cast->source.transposed) {
        params.cast.shape.rows = cast->shape.columns;
        params.cast.shape.columns = cast->shape.rows;
        params.cast.source.transposed = false;
    }
    return params;
}
