// Most rules see only a block's extremes, which one pass over its tiles finds. `search` and `mean`
// add up all its values in an order of their own, so they get the whole block in memory.
#include "checkpoint/quantise/large_blocks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fpgen/kernels/params/kernel_params.h"

static bool reads_every_value(const fpg_format *format) {
    const fpg_scale_rule rule = format->description.scaling.rule;
    return rule == FPG_SCALE_SEARCH || rule == FPG_SCALE_MEAN;
}

// `tensor_scale` is found too, unless it is given.
static fpg_status choose_scales(const fpg_tensor *values, fpg_cast_target target,
                                fpg_given_scales given, float *tensor_scale, void *entries) {
    fpg_tensor to =
        fpg_scaled_matrix(FPG_CPU, NULL, entries, target.format, values->rows, values->columns);
    to.scale = target.format->rule.has_tensor_scale ? tensor_scale : NULL;
    const fpg_cast_options options = {.size = sizeof options,
                                      .rounding = target.rounding,
                                      .saturation = target.saturation,
                                      .given_scales = to.scale ? given : FPG_GIVEN_NONE};
    return fpg_choose_scales(values, &to, &options);
}

// ---- From the extremes ----

// Three values with the same extremes and finiteness stand in for the real ones.
static fpg_status choose_for_stats(const fpg_amax_stats *stats, fpg_cast_target target,
                                   fpg_given_scales given, float *tensor_scale, void *entry) {
    const float high = stats->has_extremes ? stats->highest : stats->largest;
    const float low = stats->has_extremes ? stats->lowest : stats->largest;
    const float values[] = {high, low, stats->has_nonfinite ? NAN : high};
    uint64_t entries[FPG_COUNT(values)] = {0};
    const fpg_tensor from = fpg_matrix(FPG_CPU, values, fpg_f32(), 1, FPG_COUNT(values));
    FPG_TRY(choose_scales(&from, target, given, tensor_scale, entries));
    memcpy(entry, entries, (size_t)fpg_scale_entry_bytes(target.format));
    return FPG_OK;
}

// A tensor scale is positive, so a block's freedom to choose a sign does not change it.
static fpg_status find_stats(const fpg_thread_pool *pool, const fpg_weight *weight, fpg_rect rows,
                             const fpg_rule *rule, fpg_amax_stats *stats) {
    const bool needs_extremes =
        rule->short_end || rule->has_offset || (rule->has_signed_scale && !rule->has_tensor_scale);
    return stats->is_known && (stats->has_extremes || !needs_extremes)
               ? FPG_OK
               : fpg_find_amax_of_rows(pool, weight, rows.row, rows.rows, needs_extremes, stats);
}

// ---- From every value ----

static fpg_status load_tiles(const fpg_loader *loader, fpg_rect size, fpg_rect rows,
                             const fpg_tensor *into) {
    for (int64_t row = 0; row < rows.rows; row += size.rows) {
        for (int64_t column = 0; column < rows.columns; column += size.columns) {
            const fpg_rect tile = {rows.row + row, column, fpg_smaller(size.rows, rows.rows - row),
                                   fpg_smaller(size.columns, rows.columns - column)};
            fpg_tensor values;
            fpg_tensor to = fpg_matrix(FPG_CPU, (float *)into->data + row * rows.columns + column,
                                       fpg_f32(), tile.rows, tile.columns);
            to.row_stride = into->row_stride;
            FPG_TRY(fpg_load_values(loader, tile, &values));
            FPG_TRY(fpg_narrow_values(loader, &values));
            FPG_TRY(fpg_cast(&values, &to, NULL));
        }
    }
    return FPG_OK;
}

static fpg_status choose_for_values(const fpg_loader *loader, fpg_rect tile_size, fpg_rect rows,
                                    fpg_cast_target target, float tensor_scale, void *entries) {
    const size_t bytes = (size_t)(rows.rows * rows.columns) * sizeof(float);
    float *floats = malloc(bytes);
    if (!floats) {
        return FPG_FAIL(FPG_OUT_OF_MEMORY,
                        "the scale rule needs a whole block of `%.200s` in memory, which takes %zu "
                        "bytes; choose smaller blocks, or the rule amax",
                        loader->weight->entry.name, bytes);
    }
    const fpg_tensor values = fpg_matrix(FPG_CPU, floats, fpg_f32(), rows.rows, rows.columns);
    fpg_status status = load_tiles(loader, tile_size, rows, &values);
    if (status == FPG_OK) {
        status = choose_scales(&values, target, FPG_GIVEN_TENSOR_SCALE, &tensor_scale, entries);
    }
    free(floats);
    return status;
}

// ---- The three kinds of scale ----

fpg_status fpg_choose_tensor_scale(const fpg_thread_pool *pool, const fpg_weight *weight,
                                   fpg_cast_target target, fpg_amax_stats *stats, float *scale) {
    uint64_t unused = 0;
    FPG_TRY(
        find_stats(pool, weight, (fpg_rect){.rows = weight->rows}, &target.format->rule, stats));
    return choose_for_stats(stats, target, FPG_GIVEN_NONE, scale, &unused);
}

fpg_status fpg_choose_matrix_scale(const fpg_thread_pool *pool, const fpg_weight *weight,
                                   fpg_rect matrix, fpg_cast_target target, fpg_amax_stats *stats,
                                   void *entry) {
    if (!reads_every_value(target.format)) {
        FPG_TRY(find_stats(pool, weight, matrix, &target.format->rule, stats));
        return choose_for_stats(stats, target, FPG_GIVEN_NONE, NULL, entry);
    }
    const fpg_rect size = fpg_rect_size(&weight->elements, matrix.rows, 1, 1);
    fpg_arena arena = {pool->memory, 0}; // no pass is using it
    const fpg_loader loader = fpg_loader_for(weight, size, &arena);
    return choose_for_values(&loader, size, matrix, target, 1, entry);
}

fpg_row_scanner fpg_row_scanner_for(fpg_rect tile_size, fpg_arena *arena) {
    fpg_row_scanner s = {.tile_size = tile_size};
    s.floats = fpg_arena_take(arena, tile_size.rows * tile_size.columns * 4);
    s.stats = fpg_arena_take(arena, tile_size.rows * (int64_t)sizeof *s.stats);
    return s;
}

static fpg_status scan_rows(const fpg_row_scanner *s, const fpg_loader *loader, fpg_rect rows) {
    memset(s->stats, 0, (size_t)rows.rows * sizeof *s->stats);
    for (int64_t column = 0; column < rows.columns; column += s->tile_size.columns) {
        const fpg_rect tile = {rows.row, column, rows.rows,
                               fpg_smaller(s->tile_size.columns, rows.columns - column)};
        FPG_TRY(fpg_load_floats(loader, tile, s->floats, NULL));
        for (int64_t row = 0; row < tile.rows; row++) {
            fpg_update_amax(&s->stats[row], s->floats + row * tile.columns, tile.columns);
        }
    }
    return FPG_OK;
}

fpg_status fpg_choose_row_scales(const fpg_row_scanner *s, const fpg_loader *loader, fpg_rect rows,
                                 fpg_cast_target target, float tensor_scale, uint8_t *entries) {
    const int64_t entry_bytes = fpg_scale_entry_bytes(target.format);
    if (!reads_every_value(target.format)) {
        FPG_TRY(scan_rows(s, loader, rows));
        for (int64_t row = 0; row < rows.rows; row++) {
            FPG_TRY(choose_for_stats(&s->stats[row], target, FPG_GIVEN_TENSOR_SCALE, &tensor_scale,
                                     entries + row * entry_bytes));
        }
        return FPG_OK;
    }
    // About a tile's values are in memory at a time. A file may pack eight rows into one word.
    const int64_t unit = loader->weight->scale ? 8 : 1;
    const int64_t step =
        fpg_round_up(fpg_ceil_div(s->tile_size.rows * s->tile_size.columns, rows.columns), unit);
    for (int64_t row = 0; row < rows.rows; row += step) {
        const fpg_rect some = {rows.row + row, 0, fpg_smaller(step, rows.rows - row), rows.columns};
        FPG_TRY(choose_for_values(loader, s->tile_size, some, target, tensor_scale,
                                  entries + row * entry_bytes));
    }
    return FPG_OK;
}
