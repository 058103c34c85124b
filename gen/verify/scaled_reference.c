// The reference for a cast with scaled formats. It decodes the whole source to doubles, and then
// for each block chooses the scale, rounds the elements and updates any amax history.
#include "verify/scaled.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fpgen/kernels/params/kernel_params.h"
#include "verify/reference.h"

// If the destination is transposed, both tensors are transposed here, so that rows are contiguous.
typedef struct {
    fpg_tensor from, to;
    bool is_transposed;
    const fpg_cast_options *options;
    const fpg_format *rounded;  // what is quantised to: `through`, or else the destination's format
    const fpg_scaling *scaling; // NULL if `rounded` is unscaled
    float *tensor_scale;        // the per-tensor scale of `rounded`, or NULL
    fpg_reference element;
    fpg_reference_history *history;
    double *values; // a decoded copy of the source, since the cast may be in place
} cast;

typedef struct {
    int64_t batch, row, column, rows, columns;
} block;

static uint8_t *scale_address(const fpg_tensor *t, int64_t batch, int64_t row, int64_t column) {
    const fpg_scaling *s = &t->format->description.scaling;
    const int64_t down =
        s->block_rows == FPG_WHOLE ? 0 : (t->transposed ? column : row) / s->block_rows;
    const int64_t across =
        s->block_columns == FPG_WHOLE ? 0 : (t->transposed ? row : column) / s->block_columns;
    return (uint8_t *)t->scales.data +
           ((t->batches > 1 ? batch * t->scales.batch_stride : 0) + down * t->scales.row_stride +
            across * t->scales.column_stride);
}

static double scale_at(const fpg_format *scale, const uint8_t *address) {
    return fpg_reference_value(scale, fpg_reference_load(address, 0, fpg_storage_bits(scale)));
}

double fpg_reference_block_scale(const fpg_tensor *t, int64_t batch, int64_t row, int64_t column) {
    return fpg_is_scaled(t->format)
               ? scale_at(fpg_scale_of(t->format), scale_address(t, batch, row, column))
               : 1;
}

double fpg_reference_block_offset(const fpg_tensor *t, int64_t batch, int64_t row, int64_t column) {
    const fpg_format *offset = fpg_offset_of(t->format);
    return offset ? scale_at(offset,
                             scale_address(t, batch, row, column) + fpg_storage_bits(offset) / 8)
                  : 0;
}

static double bounded(double x) {
    return isnan(x) ? NAN : (double)(float)fmax(-FLT_MAX, fmin(x, FLT_MAX));
}

static double *value_at(const cast *c, int64_t batch, int64_t row, int64_t column) {
    return &c->values[(batch * c->to.rows + row) * c->to.columns + column];
}

static void read_source(const cast *c) {
    const fpg_tensor *t = &c->from;
    for (int64_t i = 0; i < t->batches * t->rows * t->columns; i++) {
        const int64_t batch = i / t->columns / t->rows;
        const int64_t row = i / t->columns % t->rows;
        const float factor = (float)fpg_reference_times(
            fpg_reference_block_scale(t, batch, row, i % t->columns), t->scale);
        c->values[i] = fpg_reference_times(
            fpg_reference_value(fpg_element_of(t->format),
                                fpg_reference_word(t, batch, row, i % t->columns)),
            &factor);
        if (c->options->amax) {
            fpg_reference_update_amax(c->options->amax, c->values[i]);
        }
    }
}

// What a value contributes to its block's amax. In a table from -1 to 2, for example, -0.75 counts
// as 1.5, because the negative side reaches only half as far. Otherwise it is the magnitude.
static double amax_share(const cast *c, double x) {
    const fpg_reference *r = &c->element;
    if (!r->spec.lookup) {
        return fabs(x);
    }
    const double low = fpg_reference_magnitude(r, 0);
    const double high = fpg_reference_magnitude(r, r->max_code);
    const double end = x < 0 ? -low : high;
    const double max = fpg_reference_max(r);
    const bool is_short = low < 0 && high > 0 && end < max;
    return fmax(fabs(x), is_short ? bounded((float)(fabs(x) / end) * max) : 0);
}

// A block's amax. Unless `finite_only` is set, a NaN or an Inf makes it Inf.
static double largest_in(const cast *c, const block *b, bool finite_only) {
    double largest = 0;
    for (int64_t i = 0; i < b->rows * b->columns; i++) {
        const double x =
            *value_at(c, b->batch, b->row + i / b->columns, b->column + i % b->columns);
        largest = fmax(largest, isfinite(x) ? amax_share(c, x) : finite_only ? 0 : INFINITY);
    }
    return largest;
}

// The scale under the rules that give a power of two.
static double power_rule(const cast *c, double amax) {
    const double max = fpg_reference_max(&c->element);
    const int emax = ilogb(max);
    const double f = amax > 0 ? ldexp(amax, -ilogb(amax)) : 0;
    const fpg_scale_rule rule = c->scaling->rule;
    const bool doubles = rule == FPG_SCALE_ROUND_UP ? f > ldexp(max, -emax)
                         : rule == FPG_SCALE_EVEN
                             ? f >= 2 - ldexp(1, -c->element.spec.mantissa_bits - 1)
                             : false;
    if (rule == FPG_SCALE_AUTOFLEX && amax > 0) { // 2^(ceil(log2 p) - N + 1) steps, for p = 2 amax
        const int ceiling = ilogb(2 * amax) + (f > 1);
        return ldexp(1, ceiling - c->element.spec.mantissa_bits) /
               fpg_reference_magnitude(&c->element, 1);
    }
    return amax > 0 ? ldexp(1, ilogb(amax) - emax + doubles) : 0;
}

static uint32_t scale_word(const cast *c, double amax) {
    const fpg_scaling *s = c->scaling;
    const fpg_reference scale = fpg_reference_for(s->scale);
    const bool divides = s->rule == FPG_SCALE_AMAX || s->rule == FPG_SCALE_DELAYED;
    if (isinf(amax)) {
        return fpg_reference_encode(&scale, NAN, 0);
    }
    double wanted = divides ? (float)(amax / fpg_reference_max(&c->element)) : amax;
    wanted = c->tensor_scale ? bounded(fabs(wanted / *c->tensor_scale)) : wanted;
    wanted = isnan(wanted) ? FLT_MAX : wanted;
    wanted = divides ? (float)ldexp(wanted, s->margin) : power_rule(c, wanted);
    uint32_t least = 0;
    while (!(fpg_reference_decode(&scale, least << s->scale->codec.padding_below) > 0)) {
        least = scale.spec.lowest_binade == FPG_LOWEST_FLUSH ? 1u << scale.spec.mantissa_bits
                                                             : least + 1;
    }
    const double lowest =
        fpg_is_binary32(s->scale) ? FLT_MIN : fpg_reference_magnitude(&scale, least);
    return fpg_reference_encode(
        &scale, fmin(fmax(wanted, lowest), fpg_reference_magnitude(&scale, scale.max_code)), 0);
}

// Chooses and writes the block's scale, unless the caller gave it. Returns the factor that
// dequantises the block: its scale times the per-tensor scale.
static float choose_scale(const cast *c, const block *b) {
    const fpg_scaling *s = c->scaling;
    uint8_t unstored[4];
    uint8_t *address = unstored;
    if (!c->options->through) {
        address = scale_address(&c->to, b->batch, b->row, b->column);
    } else if (s->block_rows == FPG_WHOLE) {
        address = (uint8_t *)(c->options->through_scale + b->batch);
    }
    if (c->options->given_scales != FPG_GIVEN_ALL) {
        const bool is_stateful = s->rule == FPG_SCALE_DELAYED || s->rule == FPG_SCALE_AUTOFLEX;
        const double amax =
            c->history && c->history->expected > 0
                ? c->history->expected
                : largest_in(c, b, is_stateful || s->scale->description.nan == FPG_NAN_NONE);
        fpg_reference_replace(address, 0, fpg_storage_bits(s->scale), scale_word(c, amax));
    }
    return (float)fpg_reference_times(scale_at(s->scale, address), c->tensor_scale);
}

static uint64_t word_for(const cast *c, double value, float factor, uint32_t random) {
    const fpg_format *to = fpg_element_of(c->to.format);
    if (c->scaling) {
        const double quotient = value / (factor == 0 ? FLT_TRUE_MIN : factor);
        value = isfinite(value) && isfinite(factor) ? bounded(quotient) : (float)quotient;
    } else if (c->tensor_scale) {
        value = (float)(value / *c->tensor_scale);
    }
    if (!c->options->through && !fpg_is_f64(to)) {
        return fpg_reference_encode(&c->element, value, random);
    }
    if (c->options->through) {
        value = fpg_reference_decode(&c->element, fpg_reference_encode(&c->element, value, random));
        value = fpg_reference_times(value, c->scaling ? &factor : c->tensor_scale);
        value = c->to.scale ? (float)(value / *c->to.scale) : value;
    }
    uint64_t bits = 0;
    value = isnan(value) ? NAN : value;
    memcpy(&bits, &value, sizeof bits);
    if (fpg_is_f64(to)) {
        return bits;
    }
    fpg_reference last = fpg_reference_for(to);
    last.spec.rounding = fpg_is_stochastic(to) ? FPG_ROUND_NEAREST_EVEN : last.spec.rounding;
    return fpg_reference_encode(&last, value, 0);
}

static void write_block(const cast *c, const block *b, float factor) {
    const fpg_tensor *t = &c->to;
    const int64_t bits = fpg_storage_bits(t->format);
    for (int64_t i = 0; i < b->rows * b->columns; i++) {
        const int64_t row = b->row + i / b->columns;
        const int64_t column = b->column + i % b->columns;
        const int64_t index =
            b->batch * t->rows * t->columns +
            (c->is_transposed ? column * t->rows + row : row * t->columns + column);
        const uint32_t random =
            fpg_reference_random(c->options->seed, c->options->offset + (uint64_t)index);
        uint8_t *row_start =
            (uint8_t *)t->data + (b->batch * t->batch_stride + row * t->row_stride);
        if (column == t->columns - 1 && t->columns * bits % 8) {
            row_start[t->columns * bits / 8] &= (uint8_t)((1 << t->columns * bits % 8) - 1);
        }
        fpg_reference_replace(row_start, column, bits,
                              word_for(c, *value_at(c, b->batch, row, column), factor, random));
    }
}

// Predicts the next amax from the history. `unit` is the step between autoflex's values.
static double predict(const cast *c, double unit) {
    const fpg_reference_history *h = c->history;
    double largest = 0;
    double mean = 0;
    double variance = 0;
    for (int i = 0; i < h->count; i++) {
        largest = fmax(largest, h->entries[i]);
        mean += h->entries[i] / h->count;
    }
    for (int i = 0; i < h->count; i++) {
        variance += pow(h->entries[i] - mean, 2) / h->count;
    }
    return c->scaling->rule == FPG_SCALE_DELAYED
               ? largest
               : fmin(largest + 3 * sqrt(variance) + 100 * unit, FLT_MAX);
}

// Appends the block's amax to the history.
static fpg_status record(const cast *c, const block *b, double factor) {
    fpg_reference_history *h = c->history;
    const bool is_delayed = c->scaling->rule == FPG_SCALE_DELAYED;
    const int length = is_delayed ? c->scaling->history : 16;
    const double unit = fmax(factor, FLT_TRUE_MIN) * fpg_reference_magnitude(&c->element, 1);
    double entry = largest_in(c, b, true);
    h->entries = h->entries ? h->entries : calloc((size_t)length, sizeof *h->entries);
    if (!h->entries) {
        return FPG_NO_MEMORY();
    }
    if (!is_delayed) {
        const double integer = fmin(rint(entry / unit), c->element.max_code);
        h->count = integer == c->element.max_code ? 0 : h->count;
        entry = bounded((integer == c->element.max_code ? 2 : 1) * integer * unit);
    }
    if (h->count == length) {
        memmove(h->entries, h->entries + 1, (size_t)--h->count * sizeof *h->entries);
    }
    h->entries[h->count++] = entry;
    h->expected = predict(c, unit);
    return FPG_OK;
}

static void find_tensor_scale(const cast *c) {
    const fpg_reference scale = fpg_reference_for(c->scaling->scale);
    const block all = {0, 0, 0, c->to.batches * c->to.rows, c->to.columns};
    const double reach =
        fpg_reference_max(&c->element) * fpg_reference_magnitude(&scale, scale.max_code);
    const double quotient = largest_in(c, &all, true) / fmax(bounded(reach), FLT_TRUE_MIN);
    *c->tensor_scale = (float)fmax(bounded(quotient), FLT_MIN);
}

static fpg_status write_blocks(const cast *c) {
    const fpg_tensor *t = &c->to;
    const fpg_scaling *s = c->scaling;
    const int64_t height = s && s->block_rows != FPG_WHOLE ? s->block_rows : t->rows;
    const int64_t width = s && s->block_columns != FPG_WHOLE ? s->block_columns : t->columns;
    if (s && s->has_tensor_scale && c->options->given_scales == FPG_GIVEN_NONE) {
        find_tensor_scale(c);
    }
    for (int64_t batch = 0; batch < t->batches; batch++) {
        for (int64_t row = 0; row < t->rows; row += height) {
            for (int64_t column = 0; column < t->columns; column += width) {
                const block b = {batch, row, column, fpg_smaller(height, t->rows - row),
                                 fpg_smaller(width, t->columns - column)};
                const float factor = s ? choose_scale(c, &b) : 1;
                write_block(c, &b, factor);
                FPG_TRY(s && c->history ? record(c, &b, factor) : FPG_OK);
            }
        }
    }
    return FPG_OK;
}

// In a scaled format, finite values always saturate, but Inf follows the element's own rule.
static fpg_reference element_of(const fpg_format *format, const fpg_cast_options *options) {
    fpg_reference r = fpg_reference_for(fpg_is_f64(format) ? fpg_f32() : fpg_element_of(format));
    if (fpg_is_scaled(format) && r.spec.saturation == FPG_SATURATE_OFF) {
        r.spec.saturation = FPG_SATURATE_KEEP_INF;
    }
    r.spec.rounding = options->rounding ? options->rounding : r.spec.rounding;
    r.spec.saturation = options->saturation ? options->saturation : r.spec.saturation;
    return r;
}

fpg_status fpg_reference_scaled_cast(const fpg_tensor *source, const fpg_tensor *destination,
                                     const fpg_cast_options *options,
                                     fpg_reference_history *history) {
    const int64_t count = source->batches * source->rows * source->columns;
    if (count == 0) {
        return FPG_OK;
    }
    cast c = {.from = destination->transposed ? fpg_transpose(*source) : *source,
              .to = destination->transposed ? fpg_transpose(*destination) : *destination,
              .is_transposed = destination->transposed,
              .options = options,
              .rounded = options->through ? options->through : destination->format,
              .tensor_scale = options->through ? options->through_scale : destination->scale,
              .history = history,
              .values = calloc((size_t)count, sizeof *c.values)};
    if (!c.values) {
        return FPG_NO_MEMORY();
    }
    c.scaling = fpg_is_scaled(c.rounded) ? &c.rounded->description.scaling : NULL;
    c.element = element_of(c.rounded, options);
    if (options->through && c.scaling && c.scaling->block_rows == FPG_WHOLE) {
        c.tensor_scale = NULL;
    }
    read_source(&c);
    const fpg_status status = write_blocks(&c);
    free(c.values);
    return status;
}
