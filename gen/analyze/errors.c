#include "analyze/errors.h"

#include <math.h>

#include "analyze/explain.h"
#include "checkpoint/layouts/fpgen.h"
#include "checkpoint/quantise/quantiser.h"
#include "fpgen/kernels/params/kernel_params.h"

// A block's amax can exceed max x scale by this share, because the scale was rounded to f32. That
// does not count as clipping.
#define SCALE_SLACK 0x1p-22

// An element e of a block is worth (e - zero_point) x scale + offset.
typedef struct {
    double scale, zero_point, offset;
} block;

typedef struct {
    double lowest, highest; // the finite range of the element format
    fpg_errors partitions[FPG_PARTITIONS];
} meter;

double fpg_decibels(double signal, double noise) {
    return noise == 0 ? INFINITY : isinf(noise) ? -INFINITY : 10 * log10(signal / noise);
}

void fpg_add_errors(fpg_errors *sum, const fpg_errors *more) {
    sum->elements += more->elements;
    sum->bytes += more->bytes;
    sum->nonfinite += more->nonfinite;
    sum->clipped += more->clipped;
    sum->flushed += more->flushed;
    sum->signal += more->signal;
    sum->noise += more->noise;
    sum->largest = fmax(sum->largest, more->largest);
    sum->nonzero += more->nonzero;
    sum->log_scales += more->log_scales;
}

// What one end of the element's range is worth, with slack in the direction `outward`.
static double reach_of(double end, block b, double outward) {
    const double product = (end - b.zero_point) * b.scale;
    const double slack = b.scale == 1 ? 0 : (fabs(product) + fabs(b.offset)) * SCALE_SLACK;
    return product + b.offset + outward * slack;
}

// Adds the errors of `count` consecutive values of one block.
static void compare_span(const meter *m, const double *inputs, const float *results, int64_t count,
                         block b, fpg_errors *sum) {
    const double lowest = reach_of(b.scale < 0 ? m->highest : m->lowest, b, -1);
    const double highest = reach_of(b.scale < 0 ? m->lowest : m->highest, b, 1);
    fpg_errors span = {.elements = count};
    int64_t nonzero = 0;
    for (int64_t i = 0; i < count; i++) {
        const double x = inputs[i];
        if (!isfinite(x)) {
            span.nonfinite++;
            continue;
        }
        const double error = isnan(results[i]) ? INFINITY : fabs(x - results[i]);
        span.signal += x * x;
        span.noise += error * error;
        span.largest = error > span.largest ? error : span.largest;
        span.clipped += (x < lowest) + (x > highest);
        span.flushed += (x != 0) & (results[i] == 0);
        nonzero += x != 0;
    }
    if (isfinite(b.scale) && b.scale != 0) {
        span.nonzero = (double)nonzero;
        span.log_scales = span.nonzero * log2f(fabsf((float)b.scale));
    }
    fpg_add_errors(sum, &span);
}

static fpg_status decode(const fpg_tensor *from, void *values, const fpg_format *format) {
    const fpg_tensor to = fpg_matrix(FPG_CPU, values, format, from->rows, from->columns);
    return fpg_cast(from, &to, NULL);
}

static int64_t count_words(const fpg_tensor *t) {
    return t->scales.rows * t->scales.columns * (fpg_offset_of(t->format) ? 2 : 1);
}

// Decodes every word of the scales' matrix as `format`. With offsets, every other one is of use.
static fpg_status decode_words(const fpg_tensor *t, const fpg_format *format, bool is_scaled,
                               float *values) {
    fpg_tensor words = fpg_matrix(FPG_CPU, t->scales.data, format, 1, count_words(t));
    words.scale = is_scaled ? t->scale : NULL;
    return decode(&words, values, fpg_f32());
}

static block block_at(const fpg_rule *rule, const float *scales, const float *offsets,
                      int64_t index) {
    if (!rule->has_offset) {
        return (block){.scale = scales[index]};
    }
    return rule->is_zero_point
               ? (block){.scale = scales[2 * index], .zero_point = offsets[2 * index + 1]}
               : (block){.scale = scales[2 * index], .offset = offsets[2 * index + 1]};
}

static fpg_status compare_rect(void *context, const fpg_quantised_rect *rect) {
    meter *m = context;
    const fpg_tensor *result = &rect->result;
    const int64_t count = result->rows * result->columns;
    fpg_arena arena = rect->arena;
    double *inputs = fpg_arena_take(&arena, count * 8);
    float *results = fpg_arena_take(&arena, count * 4);
    FPG_TRY(decode(&rect->source, inputs, fpg_f64()));
    FPG_TRY(decode(result, results, fpg_f32()));
    if (!fpg_is_scaled(result->format)) {
        compare_span(m, inputs, results, count, (block){.scale = 1},
                     &m->partitions[rect->partition]);
        return FPG_OK;
    }
    const fpg_rule *rule = &result->format->rule;
    const fpg_format *offset = fpg_offset_of(result->format);
    float *scales = fpg_arena_take(&arena, count_words(result) * (offset ? 8 : 4));
    float *offsets = scales + count_words(result);
    FPG_TRY(decode_words(result, fpg_scale_of(result->format), true, scales));
    FPG_TRY(offset ? decode_words(result, offset, !rule->is_zero_point, offsets) : FPG_OK);
    const int64_t span = rule->block_columns ? rule->block_columns : result->columns;
    for (int64_t row = 0; row < result->rows; row++) {
        int64_t index = (rule->block_rows ? row / rule->block_rows : 0) * result->scales.columns;
        for (int64_t column = 0; column < result->columns; column += span) {
            const int64_t first = row * result->columns + column;
            compare_span(m, inputs + first, results + first,
                         fpg_smaller(span, result->columns - column),
                         block_at(rule, scales, offsets, index++), &m->partitions[rect->partition]);
        }
    }
    return FPG_OK;
}

fpg_status fpg_measure_errors(const fpg_thread_pool *pool, const fpg_weight *weight,
                              bool is_stacked, const fpg_format *format,
                              const fpg_cast_options *modes, fpg_amax_stats *stats,
                              fpg_errors *errors) {
    meter m = {.lowest = fpg_value_above(fpg_element_of(format), -INFINITY).value,
               .highest = fpg_value_below(fpg_element_of(format), INFINITY).value};
    fpg_weight_quantiser q = {.weight = weight,
                              .format = format,
                              .modes = *modes,
                              .stats = stats,
                              .matrix_rows =
                                  is_stacked ? weight->entry.shape[weight->entry.rank - 2] : 0,
                              .visit = compare_rect,
                              .context = &m,
                              .arena_bytes_per_element = 8 + 4,
                              .arena_bytes_per_scale = fpg_offset_of(format) ? 4 * 4 : 4,
                              .work = (double)weight->entry.bytes};
    FPG_TRY(fpg_quantise_weight(pool, &q));
    const fpg_stored_weight stored = {
        .entry = weight->entry, .format = format, .is_stacked = is_stacked};
    *errors = (fpg_errors){.bytes = fpg_own_layout_arrays(&stored).bytes};
    for (int i = 0; i < FPG_PARTITIONS; i++) {
        fpg_add_errors(errors, &m.partitions[i]);
    }
    return FPG_OK;
}
