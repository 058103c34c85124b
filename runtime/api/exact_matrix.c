#include "api/exact_matrix.h"

#include <math.h>
#include <stdlib.h>

enum {
    SCALE_PERIOD = 3
};

typedef float value_function(const fpg_exact_matrix *matrix, int64_t mn, int64_t k);

double fpg_unit_of(const fpg_format *element) {
    const fpg_description *d = &element->description;
    const fpg_span span = fpg_span_of(d);
    const int highest = ilogb(span.max) - 1;
    if (d->kind == FPG_FORMAT_FLOAT) {
        return ldexp(1, (int)fmin(highest, fmax(0, span.normal_exponent)));
    }
    return ldexp(1, d->lookup ? highest : span.lowest_exponent);
}

static void add_value(fpg_palette *palette, float value) {
    palette->values[palette->count++] = value;
    palette->max = fmax(palette->max, fabsf(value));
    while (fmod(value, palette->step) != 0) {
        palette->step /= 2;
    }
}

// Takes those multiples of the unit that the format holds exactly. If there are fewer than two, it
// takes the nearest value to each multiple instead.
static fpg_status choose_palette(const fpg_format *format, double unit, const float *multiples,
                                 int count, fpg_palette *palette) {
    float wanted[FPG_COUNT(palette->values)];
    float nearest[FPG_COUNT(palette->values)];
    for (int i = 0; i < count; i++) {
        wanted[i] = (float)(multiples[i] * unit);
    }
    const fpg_tensor from = fpg_matrix(FPG_CPU, wanted, fpg_f32(), 1, count);
    const fpg_tensor to = fpg_matrix(FPG_CPU, nearest, fpg_f32(), 1, count);
    FPG_TRY(fpg_cast(&from, &to,
                     &(fpg_cast_options){.size = sizeof(fpg_cast_options),
                                         .rounding = FPG_ROUND_NEAREST_EVEN,
                                         .saturation = FPG_SATURATE_ON,
                                         .through = format}));
    int held = 0;
    for (int i = 0; i < count; i++) {
        held += nearest[i] == wanted[i];
    }
    *palette = (fpg_palette){.step = unit};
    for (int i = 0; i < count; i++) {
        if (held < 2 ? isfinite(nearest[i]) : nearest[i] == wanted[i]) {
            add_value(palette, nearest[i]);
        }
    }
    return palette->max > 0 ? FPG_OK
                            : FPG_FAIL(FPG_UNSUPPORTED, "%s has no values for an exact GEMM",
                                       format->description.name);
}

static const float element_multiples[] = {1, 2, 0, -1, -2};

// Offsets are about as large as what they are added to, if their format has such values.
static fpg_status choose_offsets(fpg_exact_matrix *matrix) {
    const fpg_format *format = matrix->format;
    const fpg_format *offset = fpg_offset_of(format);
    const int count = FPG_COUNT(element_multiples);
    const double unit = fpg_unit_of(fpg_element_of(format)) *
                        (format->rule.is_zero_point ? 1 : fpg_unit_of(fpg_scale_of(format)));
    const bool has_unit = unit >= fpg_min_positive(&offset->description) &&
                          2 * unit <= fpg_max_value(&offset->description);
    return choose_palette(offset, has_unit ? unit : fpg_unit_of(offset), element_multiples, count,
                          &matrix->offsets);
}

fpg_status fpg_choose_palettes(fpg_exact_matrix *matrix) {
    static const float scale_multiples[] = {1, 2, -1, -2};
    const fpg_format *format = matrix->format;
    const fpg_format *element = fpg_element_of(format);
    matrix->scales = (fpg_palette){.values = {1}, .count = 1, .max = 1, .step = 1};
    matrix->offsets = (fpg_palette){.count = 1, .step = INFINITY};
    if (fpg_is_scaled(format)) {
        const fpg_format *scale = fpg_scale_of(format);
        FPG_TRY(choose_palette(scale, fpg_unit_of(scale), scale_multiples,
                               format->rule.has_signed_scale ? 4 : 2, &matrix->scales));
    }
    FPG_TRY(format->rule.has_offset ? choose_offsets(matrix) : FPG_OK);
    return choose_palette(element, fpg_unit_of(element), element_multiples,
                          FPG_COUNT(element_multiples), &matrix->elements);
}

double fpg_max_exact_value(const fpg_exact_matrix *matrix) {
    const double scale = matrix->scales.max;
    return matrix->elements.max * scale +
           matrix->offsets.max * (matrix->format->rule.is_zero_point ? scale : 1);
}

double fpg_exact_step(const fpg_exact_matrix *matrix) {
    const double scale = matrix->scales.step;
    return fmin(matrix->elements.step * scale,
                matrix->offsets.step * (matrix->format->rule.is_zero_point ? scale : 1));
}

static float pick(const fpg_palette *palette, int64_t period, int64_t mn, int64_t k) {
    uint64_t x =
        ((uint64_t)k << 16 | (uint64_t)(period << 8 | mn % period)) * UINT64_C(0x9E3779B97F4A7C15);
    x = (x ^ x >> 32) * UINT64_C(0xD6E8FEB86659FD93);
    return palette->values[(x >> 32) * (uint64_t)palette->count >> 32];
}

static float element_at(const fpg_exact_matrix *matrix, int64_t mn, int64_t k) {
    return pick(&matrix->elements, matrix->period, mn, k);
}

// Adding the period gives A and B different scales.
static float scale_at(const fpg_exact_matrix *matrix, int64_t mn_block, int64_t k_block) {
    return pick(&matrix->scales, SCALE_PERIOD, mn_block, k_block + matrix->period);
}

static float offset_at(const fpg_exact_matrix *matrix, int64_t mn_block, int64_t k_block) {
    return pick(&matrix->offsets, SCALE_PERIOD, mn_block, k_block + 2 * matrix->period);
}

// A block's side is 0 if it spans the whole dimension.
static int64_t block_of(int64_t index, uint32_t side) {
    return side ? index / side : 0;
}

int64_t fpg_class_count(const fpg_exact_matrix *matrix) {
    return matrix->period * (fpg_is_scaled(matrix->format) ? SCALE_PERIOD : 1);
}

int64_t fpg_class_of(const fpg_exact_matrix *matrix, int64_t mn) {
    const int64_t block = block_of(mn, fpg_scale_block_k(matrix->format, !matrix->is_k_major));
    return block % SCALE_PERIOD * matrix->period + mn % matrix->period;
}

fpg_exact_value fpg_class_value(const fpg_exact_matrix *matrix, int64_t class_index, int64_t k) {
    const int64_t k_block = block_of(k, fpg_scale_block_k(matrix->format, matrix->is_k_major));
    const double scale = scale_at(matrix, class_index / matrix->period, k_block);
    const double offset = offset_at(matrix, class_index / matrix->period, k_block);
    const double product = element_at(matrix, class_index, k) * scale;
    const double added = matrix->format->rule.is_zero_point ? -offset * scale : offset;
    return (fpg_exact_value){product + added, fabs(product) + fabs(added)};
}

// Encodes the first `rows` rows in memory, of `columns` values each, into `codes` on the host.
static fpg_status encode(const fpg_exact_matrix *matrix, value_function *value, int64_t rows,
                         int64_t columns, fpg_tensor codes) {
    float *values = malloc((size_t)(rows * columns) * sizeof *values);
    if (!values) {
        return FPG_NO_MEMORY();
    }
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t i = 0; i < columns; i++) {
            values[row * columns + i] =
                matrix->is_k_major ? value(matrix, row, i) : value(matrix, i, row);
        }
    }
    const fpg_tensor floats = fpg_matrix(FPG_CPU, values, fpg_f32(), codes.rows, codes.columns);
    const fpg_status status = fpg_cast(
        &floats, &codes,
        &(fpg_cast_options){.size = sizeof(fpg_cast_options), .offset_counter = FPG_ZERO_COUNTER});
    free(values);
    return status;
}

typedef fpg_status row_encoder(const fpg_exact_matrix *matrix, int64_t rows, int64_t columns,
                               uint8_t *to);

static fpg_status encode_elements(const fpg_exact_matrix *matrix, int64_t rows, int64_t columns,
                                  uint8_t *to) {
    return encode(matrix, element_at, rows, columns,
                  fpg_matrix(FPG_CPU, to, fpg_element_of(matrix->format), rows, columns));
}

// To the casts, each entry is a row of its own.
static fpg_status encode_entries(const fpg_exact_matrix *matrix, int64_t rows, int64_t columns,
                                 uint8_t *to) {
    const fpg_format *format = matrix->format;
    fpg_tensor words = fpg_matrix(FPG_CPU, to, fpg_scale_of(format), rows * columns, 1);
    words.row_stride = fpg_scale_entry_bytes(format);
    FPG_TRY(encode(matrix, scale_at, rows, columns, words));
    words.format = fpg_offset_of(format);
    words.data = to + fpg_scale_word_bytes(format);
    return words.format ? encode(matrix, offset_at, rows, columns, words) : FPG_OK;
}

// Encodes the first rows on the host, and repeats them down a new matrix on the GPU.
static fpg_status upload(const fpg_exact_matrix *matrix, row_encoder *encoder, int64_t period,
                         fpg_shape shape, int64_t row_bytes, fpg_stream stream, void **memory) {
    FPG_TRY(fpg_alloc(FPG_CUDA, (size_t)(shape.rows * row_bytes), memory));
    const int64_t rows = matrix->is_k_major ? fpg_smaller(shape.rows, 8 * period) : shape.rows;
    uint8_t *codes = malloc((size_t)(rows * row_bytes));
    fpg_status status = codes ? encoder(matrix, rows, shape.columns, codes) : FPG_NO_MEMORY();
    for (int64_t row = 0; status == FPG_OK && row < shape.rows; row += rows) {
        status = fpg_copy(FPG_CPU, codes, FPG_CUDA, (uint8_t *)*memory + row * row_bytes,
                          (size_t)(fpg_smaller(rows, shape.rows - row) * row_bytes), stream);
    }
    free(codes);
    return status;
}

fpg_status fpg_upload_exact_matrix(const fpg_exact_matrix *matrix, fpg_stream stream,
                                   fpg_tensor *tensor) {
    const fpg_format *format = matrix->format;
    const int64_t rows = matrix->is_k_major ? matrix->mn : matrix->k;
    const int64_t length = matrix->is_k_major ? matrix->k : matrix->mn;
    *tensor = fpg_scaled_matrix(FPG_CUDA, NULL, NULL, format, rows, length);
    FPG_TRY(upload(matrix, encode_elements, matrix->period, fpg_shape_of(tensor),
                   tensor->row_stride, stream, &tensor->data));
    if (!fpg_is_scaled(format)) {
        return FPG_OK;
    }
    fpg_scales *scales = &tensor->scales;
    return upload(matrix, encode_entries, SCALE_PERIOD,
                  (fpg_shape){1, scales->rows, scales->columns}, scales->row_stride, stream,
                  &scales->data);
}
