#include "gptq/grid.h"

#include <string.h>

#include "cpu/cast/row_chunks.h"

// The compiler splits this into whichever vectors it may use.
typedef float column_vector
    __attribute__((vector_size(sizeof(fpg_tile_column)), aligned(4), may_alias));

#define VECTOR(column) (*(column_vector *)(column))

fpg_cast_options fpg_search_options(const fpg_tensor *destination, const float *importance) {
    const bool has_tensor_scale = destination->format->rule.has_tensor_scale;
    return (fpg_cast_options){
        .size = sizeof(fpg_cast_options),
        .rounding = FPG_ROUND_NEAREST_EVEN,
        .given_scales = has_tensor_scale ? FPG_GIVEN_TENSOR_SCALE : FPG_GIVEN_NONE,
        .scale_rule = FPG_SCALE_SEARCH,
        .importance = importance,
    };
}

static uint8_t *entry_of(const fpg_tensor *t, int64_t row, int64_t block) {
    const int64_t height = t->format->rule.block_rows;
    return (uint8_t *)t->scales.data + (height ? row / height : 0) * t->scales.row_stride +
           block * t->scales.column_stride;
}

// The search is far faster on one long row than on many short ones, so the blocks are laid end to
// end. A ragged block is filled up with its last value, which then has no importance.
fpg_status fpg_search_block(const fpg_tile_rows *rows, int64_t block, const fpg_tile_column *values,
                            const float *importance, size_t count) {
    const fpg_tensor *whole = rows->destination;
    const size_t length = whole->format->rule.block_columns;
    float floats[FPG_TILE_ROWS * FPG_MAX_RECHOSEN_BLOCK];
    float repeated[FPG_TILE_ROWS * FPG_MAX_RECHOSEN_BLOCK];
    for (size_t row = 0; row < FPG_TILE_ROWS; row++) {
        for (size_t j = 0; j < length; j++) {
            floats[row * length + j] = values[j < count ? j : count - 1].rows[row];
            repeated[row * length + j] = j < count ? importance[j] : 0;
        }
    }
    const int64_t columns = rows->count * (int64_t)length;
    const fpg_tensor source = fpg_matrix(FPG_CPU, floats, fpg_f32(), 1, columns);
    fpg_tensor blocks = fpg_scaled_matrix(FPG_CPU, NULL, entry_of(whole, rows->first_row, block),
                                          whole->format, 1, columns);
    blocks.scales.column_stride = whole->scales.row_stride;
    blocks.scale = whole->scale;
    const fpg_cast_options options = fpg_search_options(whole, repeated);
    return fpg_choose_scales(&source, &blocks, &options);
}

// Decodes the entries of a run of rows. Those of a tall block are one entry, with a stride of 0.
static int64_t decode_entries(const fpg_tile_rows *rows, int64_t block, int64_t lane,
                              fpg_tile_grid *grid) {
    const fpg_tensor *t = rows->destination;
    const fpg_rule *rule = &t->format->rule;
    const int64_t row = rows->first_row + lane;
    const int64_t height = rule->block_rows;
    const int64_t count =
        fpg_smaller(rows->count - lane, height > 1 ? height - row % height : FPG_TILE_ROWS);
    uint32_t factors[2 * FPG_STEP];
    uint32_t offsets[2 * FPG_STEP];
    fpg_decode_entries(rows->kernels, t->format, entry_of(t, row, block),
                       height == 1 ? t->scales.row_stride : 0, t->scale, (size_t)count, factors,
                       offsets);
    rows->kernels->find_divisors(factors, false, factors, (size_t)count);
    memcpy(grid->factors.rows + lane, factors, (size_t)count * sizeof(float));
    if (rule->has_offset) {
        fpg_tile_column *to = rule->is_zero_point ? &grid->zero_points : &grid->offsets;
        memcpy(to->rows + lane, offsets, (size_t)count * sizeof(float));
    }
    return count;
}

void fpg_load_grid(const fpg_tile_rows *rows, int64_t block, fpg_tile_grid *grid) {
    memset(grid, 0, sizeof *grid);
    VECTOR(&grid->factors) += 1;
    for (int64_t lane = 0; fpg_is_scaled(rows->destination->format) && lane < rows->count;) {
        lane += decode_entries(rows, block, lane, grid);
    }
}

void fpg_round_to_grid(const fpg_tile_rows *rows, const fpg_tile_grid *grid,
                       fpg_tile_column *values, fpg_tile_column *elements) {
    const fpg_cpu_ops rounding = {
        .kernels = rows->kernels, .from = fpg_f32(), .through = rows->element, .to = fpg_f32()};
    VECTOR(values) = (VECTOR(values) - VECTOR(&grid->offsets)) / VECTOR(&grid->factors) +
                     VECTOR(&grid->zero_points);
    fpg_convert_elements(&rounding, (const uint8_t *)values, (uint8_t *)elements, FPG_TILE_ROWS,
                         (fpg_chunk_rng){0});
    VECTOR(values) = (VECTOR(elements) - VECTOR(&grid->zero_points)) * VECTOR(&grid->factors) +
                     VECTOR(&grid->offsets);
}
