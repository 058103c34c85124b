#include "gptq/grid.h"

#include <float.h>
#include <string.h>

#include "gptq/gptq.h"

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

fpg_status fpg_search_block(const fpg_tile_rows *rows, int64_t block, const fpg_tile_column *values,
                            const float *importance, size_t count) {
    float floats[FPG_TILE_ROWS * FPG_MAX_RECHOSEN_BLOCK];
    for (size_t row = 0; row < FPG_TILE_ROWS; row++) {
        for (size_t j = 0; j < count; j++) {
            floats[row * count + j] = values[j].rows[row];
        }
    }
    const fpg_tensor *whole = rows->destination;
    const fpg_tensor source = fpg_matrix(FPG_CPU, floats, fpg_f32(), rows->count, (int64_t)count);
    fpg_tensor blocks = fpg_scaled_matrix(FPG_CPU, NULL, entry_of(whole, rows->first_row, block),
                                          whole->format, source.rows, source.columns);
    blocks.scales.row_stride = whole->scales.row_stride;
    blocks.scale = whole->scale;
    const fpg_cast_options options = fpg_search_options(whole, importance);
    return fpg_choose_scales(&source, &blocks, &options);
}

// Decodes word 0 or 1 of each row's entry. The padding repeats the last row.
static void load_words(const fpg_tile_rows *rows, int64_t block, const fpg_format *format,
                       size_t word, fpg_tile_column *values) {
    const size_t bytes = (size_t)fpg_scale_word_bytes(rows->destination->format);
    uint8_t words[sizeof(fpg_tile_column)];
    for (size_t lane = 0; lane < FPG_TILE_ROWS; lane++) {
        const int64_t row = rows->first_row + fpg_smaller((int64_t)lane, rows->count - 1);
        memcpy(words + lane * bytes, entry_of(rows->destination, row, block) + word * bytes, bytes);
    }
    const fpg_cpu_ops decoding = {.kernels = rows->kernels, .from = format, .to = fpg_f32()};
    fpg_convert_elements(&decoding, words, (uint8_t *)values, FPG_TILE_ROWS, (fpg_chunk_rng){0});
}

void fpg_load_grid(const fpg_tile_rows *rows, int64_t block, fpg_grid *grid) {
    const fpg_format *format = rows->destination->format;
    memset(grid, 0, sizeof *grid);
    if (!fpg_is_scaled(format)) {
        VECTOR(&grid->factors) += 1;
        return;
    }
    load_words(rows, block, fpg_scale_of(format), 0, &grid->factors);
    if (format->rule.has_offset) {
        load_words(rows, block, fpg_offset_of(format), 1,
                   format->rule.is_zero_point ? &grid->zero_points : &grid->offsets);
    }
    if (format->rule.has_tensor_scale) {
        VECTOR(&grid->factors) *= *rows->destination->scale;
        VECTOR(&grid->offsets) *= *rows->destination->scale;
    }
    for (size_t lane = 0; lane < FPG_TILE_ROWS; lane++) { // a cast avoids 0 / 0 in the same way
        float *factor = &grid->factors.rows[lane];
        *factor = *factor == 0 ? FLT_TRUE_MIN : *factor;
    }
}

void fpg_round_to_grid(const fpg_tile_rows *rows, const fpg_grid *grid, fpg_tile_column *values,
                       fpg_tile_column *elements) {
    const fpg_cpu_ops rounding = {
        .kernels = rows->kernels, .from = fpg_f32(), .through = rows->element, .to = fpg_f32()};
    VECTOR(values) = (VECTOR(values) - VECTOR(&grid->offsets)) / VECTOR(&grid->factors) +
                     VECTOR(&grid->zero_points);
    fpg_convert_elements(&rounding, (const uint8_t *)values, (uint8_t *)elements, FPG_TILE_ROWS,
                         (fpg_chunk_rng){0});
    VECTOR(values) = (VECTOR(elements) - VECTOR(&grid->zero_points)) * VECTOR(&grid->factors) +
                     VECTOR(&grid->offsets);
}
