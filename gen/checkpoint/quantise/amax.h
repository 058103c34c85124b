// Passes that read a whole weight to find its amax (largest magnitude) or other statistics.
#pragma once

#include "checkpoint/quantise/loader.h"
#include "checkpoint/quantise/range.h"

// What a scale rule needs to know of some values.
typedef struct fpg_amax_stats {
    bool is_known;
    bool has_nonfinite;
    bool has_extremes;     // a signed search has met a finite value
    float largest;         // the amax of the finite values
    float lowest, highest; // of the finite values; valid only if `has_extremes`
} fpg_amax_stats;

// Widens the stats by more values, as a signed search does.
void fpg_update_amax(fpg_amax_stats *stats, const float *values, int64_t count);

// Reads the weight, unless `stats->is_known` already.
fpg_status fpg_find_amax(const fpg_thread_pool *pool, const fpg_weight *weight,
                         fpg_amax_stats *stats);

// Gives the stats of `rows` rows from `first_row` on. A signed search finds the lowest and highest
// values too, which takes longer. Asymmetric codebooks, offsets and signed scales need them.
fpg_status fpg_find_amax_of_rows(const fpg_thread_pool *pool, const fpg_weight *weight,
                                 int64_t first_row, int64_t rows, bool is_signed,
                                 fpg_amax_stats *stats);

// Finds what fpg_check_range needs to know of a weight.
fpg_status fpg_find_value_range(const fpg_thread_pool *pool, const fpg_weight *weight,
                                fpg_value_range *range);

// The worst range that a weight with this amax could have. If a format holds that range, there is
// no need to read the weight again for its real one.
fpg_value_range fpg_worst_range(const fpg_weight *weight, float amax);

// A rectangle of the weight, in memory.
typedef struct fpg_loaded_rect {
    const float *floats;
    const double *doubles; // the exact values of an f64 weight, and otherwise NULL
    int64_t count;
    float amax; // not finite if any value is not
    int partition;
} fpg_loaded_rect;

// Calls `scan` with each rectangle of the weight. `work` is as in fpg_pass.
typedef void fpg_scanner(void *context, const fpg_loaded_rect *rect);
fpg_status fpg_scan_floats(const fpg_thread_pool *pool, const fpg_weight *weight, fpg_scanner *scan,
                           void *context, double work);
