// The reference for a cast with scaled formats. It decodes the whole source to doubles, and then
// for each block chooses the scale, rounds the elements and updates any amax history.
#include "verify/scaled.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fpgen/kernels/params/kernel_params.h"
#include "verify/search_reference.h"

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

static double *value_at(const cast *c, int64_t batch, int64_t row, int64_t column) {
    return &c->values[(batch * c->to.rows + row) * c->to.columns + column];
}

static void read_source(const cast *c) {
    const fpg_tensor *t = &c->from;
    for (int64_t i = 0; i < t->batches * t->rows * t->columns; i++) {
        const int64_t batch = i / t->columns / t->rows;
        const int64_t row = i / t->columns % t->rows;
        const int64_t column = i % t->columns;
        const fpg_reference_qparams q = fpg_reference_qparams_of(
            &t->format->description.scaling, fpg_reference_block_scale(t, batch, row, column),
            fpg_reference_block_offset(t, batch, row, column), t->scale);
        c->values[i] = fpg_reference_dequantised(
            &q, fpg_reference_value(fpg_element_of(t->format),
                                    fpg_reference_word(t, batch, row, column)));
        if (c->options->amax) {
            fpg_reference_update_amax(c->options->amax, c->values[i]);
        }
    }
}

static fpg_reference_block for_rules(const cast *c, const block *b) {
    const float *importance = c->options->importance;
    return (fpg_reference_block){.scaling = c->scaling,
                                 .element = &c->element,
                                 .tensor_scale = c->tensor_scale,
                                 .importance = importance ? importance + b->column : NULL,
                                 .values = value_at(c, b->batch, b->row, b->column),
                                 .rows = b->rows,
                                 .columns = b->columns,
                                 .row_stride = c->to.columns};
}

// Chooses and writes the block's scale and any offset, unless the caller gave them.
static fpg_reference_qparams choose_qparams(const cast *c, const block *b) {
    const fpg_scaling *s = c->scaling;
    const int64_t bits = fpg_storage_bits(s->scale);
    uint8_t unstored[8] = {0};
    uint8_t *address = unstored;
    if (!c->options->through) {
        address = scale_address(&c->to, b->batch, b->row, b->column);
    } else if (s->block_rows == FPG_WHOLE) {
        address = (uint8_t *)(c->options->through_scale + b->batch);
    }
    if (c->options->given_scales != FPG_GIVEN_ALL) {
        const fpg_reference_block values = for_rules(c, b);
        const fpg_reference_entry entry =
            s->rule == FPG_SCALE_SEARCH
                ? fpg_reference_searched_entry(&values)
                : fpg_reference_plain_entry(&values, c->history ? c->history->expected : 0);
        fpg_reference_replace(address, 0, bits, entry.scale);
        if (s->offset) {
            fpg_reference_replace(address, 1, bits, entry.offset);
        }
    }
    return fpg_reference_qparams_of(s, scale_at(s->scale, address),
                                    s->offset ? scale_at(s->offset, address + bits / 8) : 0,
                                    c->tensor_scale);
}

static uint64_t word_for(const cast *c, double value, const fpg_reference_qparams *q,
                         uint32_t random) {
    const fpg_format *to = fpg_element_of(c->to.format);
    if (c->scaling) {
        value = fpg_reference_unrounded(q, value);
    } else if (c->tensor_scale) {
        value = (float)(value / *c->tensor_scale);
    }
    if (!c->options->through && !fpg_is_f64(to)) {
        return fpg_reference_encode(&c->element, value, random);
    }
    if (c->options->through) {
        value = fpg_reference_decode(&c->element, fpg_reference_encode(&c->element, value, random));
        value = c->scaling ? fpg_reference_dequantised(q, value)
                           : fpg_reference_times(value, c->tensor_scale);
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

static void write_block(const cast *c, const block *b, const fpg_reference_qparams *q) {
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
                              word_for(c, *value_at(c, b->batch, row, column), q, random));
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
    const fpg_reference_block values = for_rules(c, b);
    double entry = fpg_reference_amax(&values);
    h->entries = h->entries ? h->entries : calloc((size_t)length, sizeof *h->entries);
    if (!h->entries) {
        return FPG_NO_MEMORY();
    }
    if (!is_delayed) {
        const double integer = fmin(rint(entry / unit), c->element.max_code);
        h->count = integer == c->element.max_code ? 0 : h->count;
        entry = fpg_reference_bounded((integer == c->element.max_code ? 2 : 1) * integer * unit);
    }
    if (h->count == length) {
        memmove(h->entries, h->entries + 1, (size_t)--h->count * sizeof *h->entries);
    }
    h->entries[h->count++] = entry;
    h->expected = predict(c, unit);
    return FPG_OK;
}

static fpg_status write_blocks(const cast *c) {
    const fpg_tensor *t = &c->to;
    const fpg_scaling *s = c->scaling;
    const int64_t height = s && s->block_rows != FPG_WHOLE ? s->block_rows : t->rows;
    const int64_t width = s && s->block_columns != FPG_WHOLE ? s->block_columns : t->columns;
    if (s && s->has_tensor_scale && c->options->given_scales == FPG_GIVEN_NONE) {
        const fpg_reference_block whole =
            for_rules(c, &(block){0, 0, 0, t->batches * t->rows, t->columns});
        *c->tensor_scale = fpg_reference_tensor_scale(&whole);
    }
    for (int64_t batch = 0; batch < t->batches; batch++) {
        for (int64_t row = 0; row < t->rows; row += height) {
            for (int64_t column = 0; column < t->columns; column += width) {
                const block b = {batch, row, column, fpg_smaller(height, t->rows - row),
                                 fpg_smaller(width, t->columns - column)};
                const fpg_reference_qparams q =
                    s ? choose_qparams(c, &b) : (fpg_reference_qparams){0};
                write_block(c, &b, &q);
                FPG_TRY(s && c->history ? record(c, &b, q.factor) : FPG_OK);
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
    fpg_scaling scaling = c.rounded->description.scaling;
    if (options->scale_rule && options->scale_rule != scaling.rule) {
        scaling.rule = options->scale_rule;
        scaling.margin = 0;
    }
    c.scaling = fpg_is_scaled(c.rounded) ? &scaling : NULL;
    c.element = element_of(c.rounded, options);
    if (options->through && c.scaling && c.scaling->block_rows == FPG_WHOLE) {
        c.tensor_scale = NULL;
    }
    read_source(&c);
    const fpg_status status = write_blocks(&c);
    free(c.values);
    return status;
}
