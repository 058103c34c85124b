#include "checkpoint/quantise/amax.h"

#include <math.h>

typedef struct {
    const fpg_weight *weight;
    int64_t first_row, rows;
    fpg_scanner *reduce;
    void *context;
    fpg_rect size;
} scan_pass;

static fpg_status scan_rect(const void *context, fpg_arena arena, fpg_rect rect, int partition) {
    const scan_pass *pass = context;
    const fpg_loader loader = fpg_loader_for(pass->weight, pass->size, &arena);
    float *floats = fpg_arena_take(&arena, rect.rows * rect.columns * 4);
    const void *doubles = fpg_is_f64(pass->weight->element) ? loader.words : NULL;
    fpg_loaded_rect values = {floats, doubles, rect.rows * rect.columns, 0, partition};
    rect.row += pass->first_row;
    FPG_TRY(fpg_load_floats(&loader, rect, floats, &values.amax));
    pass->reduce(pass->context, &values);
    return FPG_OK;
}

static fpg_status run_scan(const fpg_thread_pool *pool, scan_pass pass, double work) {
    if (pass.rows * pass.weight->columns == 0) {
        return FPG_OK;
    }
    pass.size = fpg_rect_size(&pass.weight->elements, pass.rows, 1, 1);
    fpg_arena arena = {0};
    fpg_loader_for(pass.weight, pass.size, &arena);
    fpg_arena_take(&arena, pass.size.rows * pass.size.columns * 4);
    return fpg_run_pass(pool, &(fpg_pass){pass.rows, pass.weight->columns, pass.size, arena.used,
                                          scan_rect, &pass, work});
}

fpg_status fpg_scan_floats(const fpg_thread_pool *pool, const fpg_weight *weight, fpg_scanner *scan,
                           void *context, double work) {
    return run_scan(pool, (scan_pass){weight, 0, weight->rows, scan, context, {0}}, work);
}

// ---- The amax ----

void fpg_update_amax(fpg_amax_stats *stats, const float *values, int64_t count) {
    float lowest = stats->has_extremes ? stats->lowest : INFINITY;
    float highest = stats->has_extremes ? stats->highest : -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        const bool is_finite = isfinite(values[i]);
        stats->has_nonfinite |= !is_finite;
        lowest = is_finite && values[i] < lowest ? values[i] : lowest;
        highest = is_finite && values[i] > highest ? values[i] : highest;
    }
    stats->has_extremes = lowest <= highest;
    stats->lowest = lowest;
    stats->highest = highest;
    stats->largest = fmaxf(stats->largest, fmaxf(-lowest, highest));
}

static void reduce_signed(void *partitions, const fpg_loaded_rect *r) {
    fpg_update_amax((fpg_amax_stats *)partitions + r->partition, r->floats, r->count);
}

// The cast that decoded the values has already found their amax, unless it met a NaN or an Inf.
static void reduce_unsigned(void *partitions, const fpg_loaded_rect *r) {
    const fpg_loaded_rect amax_alone = {.floats = &r->amax, .count = 1, .partition = r->partition};
    reduce_signed(partitions, isfinite(r->amax) ? &amax_alone : r);
}

fpg_status fpg_find_amax_of_rows(const fpg_thread_pool *pool, const fpg_weight *weight,
                                 int64_t first_row, int64_t rows, bool is_signed,
                                 fpg_amax_stats *stats) {
    fpg_amax_stats partitions[FPG_PARTITIONS] = {{0}};
    const scan_pass pass = {
        weight, first_row, rows, is_signed ? reduce_signed : reduce_unsigned, partitions, {0}};
    FPG_TRY(run_scan(pool, pass, 0));
    *stats = (fpg_amax_stats){.is_known = true};
    for (const fpg_amax_stats *p = partitions; p < partitions + FPG_PARTITIONS; p++) {
        fpg_update_amax(stats, (const float[]){p->lowest, p->highest}, p->has_extremes ? 2 : 0);
        stats->has_nonfinite |= p->has_nonfinite;
    }
    stats->has_extremes &= is_signed;
    return FPG_OK;
}

fpg_status fpg_find_amax(const fpg_thread_pool *pool, const fpg_weight *weight,
                         fpg_amax_stats *stats) {
    return stats->is_known ? FPG_OK
                           : fpg_find_amax_of_rows(pool, weight, 0, weight->rows, false, stats);
}

// ---- The range ----

typedef struct {
    fpg_value_range range;
    double squares, nonzeros;
} range_sums;

// An f64 weight is measured in f64, since f32 would hide the very values that are out of range.
static void reduce_range(void *partitions, const fpg_loaded_rect *r) {
    range_sums *all = partitions;
    range_sums sums = all[r->partition];
    for (int64_t i = 0; i < r->count; i++) {
        const double x = r->doubles ? r->doubles[i] : r->floats[i];
        sums.range.has_nan |= isnan(x) != 0;
        sums.range.has_inf |= isinf(x) != 0;
        if (isfinite(x) && x != 0) {
            sums.range.lowest = fmin(sums.range.lowest, x);
            sums.range.highest = fmax(sums.range.highest, x);
            sums.squares += x * x;
            sums.nonzeros++;
        }
    }
    all[r->partition] = sums;
}

fpg_status fpg_find_value_range(const fpg_thread_pool *pool, const fpg_weight *weight,
                                fpg_value_range *range) {
    range_sums partitions[FPG_PARTITIONS] = {0};
    FPG_TRY(run_scan(pool, (scan_pass){weight, 0, weight->rows, reduce_range, partitions, {0}}, 0));
    double squares = 0;
    double nonzeros = 0;
    *range = (fpg_value_range){0};
    for (const range_sums *sums = partitions; sums < partitions + FPG_PARTITIONS; sums++) {
        range->lowest = fmin(range->lowest, sums->range.lowest);
        range->highest = fmax(range->highest, sums->range.highest);
        range->has_nan |= sums->range.has_nan;
        range->has_inf |= sums->range.has_inf;
        squares += sums->squares;
        nonzeros += sums->nonzeros;
    }
    // The squares of tiny doubles may all underflow. The amax then stands in for the RMS.
    range->rms = squares > 0 ? sqrt(squares / nonzeros) : fmax(range->highest, -range->lowest);
    return FPG_OK;
}

// The RMS is least when one value is the amax and all the others are tiny.
fpg_value_range fpg_worst_range(const fpg_weight *weight, float amax) {
    if (fpg_is_f64(weight->element) || !isfinite(amax)) {
        return (fpg_value_range){-INFINITY, INFINITY, 0, true, true};
    }
    return (fpg_value_range){-amax, amax, amax / sqrt((double)(weight->rows * weight->columns)),
                             false, false};
}
