// Reads a rectangle's elements and scales, and puts the scales in a form that fpg_cast understands.
#include "checkpoint/quantise/loader.h"

#include <string.h>

#include "fpgen/kernels/params/kernel_params.h"

enum {
    CHUNK = 1024,
    MAX_SPAN = 1 << 16 // the widest block that a format may have
};

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

static int64_t span_within(const fpg_weight *w, fpg_rect size) {
    if (w->is_permuted || w->block_columns >= w->columns) {
        return w->is_permuted;
    }
    const int64_t span = size.columns < w->columns ? common_divisor(w->block_columns, size.columns)
                                                   : w->block_columns;
    return span > MAX_SPAN ? common_divisor(span, MAX_SPAN) : span;
}

fpg_loader fpg_loader_for(const fpg_weight *weight, fpg_rect size, fpg_arena *arena) {
    fpg_loader l = {.weight = weight};
    l.words =
        fpg_arena_take(arena, size.rows * fpg_packed_bytes(size.columns, weight->elements.bits));
    if (fpg_is_f64(weight->element)) {
        l.floats = fpg_arena_take(arena, size.rows * size.columns * 4);
    }
    if (weight->scale) {
        l.span = span_within(weight, size);
        const int64_t spans = size.rows * fpg_blocks_in(size.columns, (uint32_t)l.span);
        const int64_t blocks = weight->is_permuted ? size.rows * weight->scales.columns : spans;
        l.blocks.words = fpg_arena_take(arena, blocks * 8);
        l.blocks.scales = fpg_arena_take(arena, blocks * 4);
        l.blocks.offsets = fpg_arena_take(arena, weight->offset ? blocks * 4 : 0);
        l.span_scales = fpg_arena_take(arena, spans * (weight->offset ? 8 : 4));
        l.group_index = fpg_arena_take(arena, weight->is_permuted ? size.columns * 4 : 0);
        l.tensor_scale = fpg_arena_take(arena, 4);
    }
    return l;
}

static int64_t scale_row(const fpg_weight *w, int64_t row) {
    return row / w->matrix_rows * fpg_ceil_div(w->matrix_rows, w->block_rows) +
           row % w->matrix_rows / w->block_rows;
}

fpg_rect fpg_scales_under(const fpg_weight *weight, fpg_rect rect) {
    const int64_t row = scale_row(weight, rect.row);
    if (weight->is_permuted) { // any block of a row may have columns here
        return (fpg_rect){row, 0, rect.rows, weight->scales.columns};
    }
    const int64_t column = rect.column / weight->block_columns;
    return (fpg_rect){row, column, scale_row(weight, rect.row + rect.rows - 1) + 1 - row,
                      fpg_ceil_div(rect.column + rect.columns, weight->block_columns) - column};
}

// Decodes one of the two words of each entry.
static fpg_status decode_half(const uint8_t *entries, int64_t word_bytes, const fpg_format *format,
                              int64_t count, float *values) {
    uint32_t words[CHUNK];
    for (int64_t first = 0; first < count; first += CHUNK) {
        const int64_t length = fpg_smaller(CHUNK, count - first);
        for (int64_t i = 0; i < length; i++) {
            memcpy((uint8_t *)words + i * word_bytes, entries + (first + i) * 2 * word_bytes,
                   (size_t)word_bytes);
        }
        const fpg_tensor from = fpg_matrix(FPG_CPU, words, format, 1, length);
        const fpg_tensor to = fpg_matrix(FPG_CPU, values + first, fpg_f32(), 1, length);
        FPG_TRY(fpg_cast(&from, &to, NULL));
    }
    return FPG_OK;
}

static fpg_status decode_rect(const fpg_word_matrix *stored, const fpg_format *format,
                              fpg_rect rect, uint8_t *words, float *values) {
    const fpg_tensor from = fpg_matrix(FPG_CPU, words, format, rect.rows, rect.columns);
    const fpg_tensor to = fpg_matrix(FPG_CPU, values, fpg_f32(), rect.rows, rect.columns);
    FPG_TRY(fpg_read_rect(stored, rect, words));
    return fpg_cast(&from, &to, NULL);
}

fpg_status fpg_load_scales(const fpg_weight *w, fpg_rect under, const fpg_scale_buffers *into) {
    if (w->offset && !w->zero_points.array) {
        const int64_t bytes = w->scales.bits / 16;
        const int64_t count = under.rows * under.columns;
        FPG_TRY(fpg_read_rect(&w->scales, under, into->words));
        FPG_TRY(decode_half(into->words, bytes, w->scale, count, into->scales));
        return decode_half(into->words + bytes, bytes, w->offset, count, into->offsets);
    }
    FPG_TRY(decode_rect(&w->scales, w->scale, under, into->words, into->scales));
    return w->offset ? decode_rect(&w->zero_points, w->offset, under, into->words, into->offsets)
                     : FPG_OK;
}

fpg_status fpg_load_tensor_scale(const fpg_weight *weight, float *scale) {
    *scale = 1;
    const fpg_word_matrix stored = fpg_words_in(weight->tensor_scale, 1, 32);
    return stored.array ? fpg_read_rect(&stored, (fpg_rect){0, 0, 1, 1}, scale) : FPG_OK;
}

// The index was checked when the model was opened, but its file may have changed since.
static fpg_status load_group_index(const fpg_loader *l, fpg_rect rect) {
    const fpg_weight *w = l->weight;
    const fpg_word_matrix index = fpg_words_in(w->group_index, w->columns, 32);
    FPG_TRY(fpg_read_rect(&index, (fpg_rect){0, rect.column, 1, rect.columns}, l->group_index));
    for (int64_t i = 0; i < rect.columns; i++) {
        if (l->group_index[i] < 0 || l->group_index[i] >= w->scales.columns) {
            return fpg_refuse_file(w->group_index->file->path, "it changed while it was read");
        }
    }
    return FPG_OK;
}

// Gives each span of each row its own copy of the scale and offset that cover it.
static void spread_scales(const fpg_loader *l, fpg_rect rect, fpg_rect under) {
    const fpg_weight *w = l->weight;
    const int64_t spans = fpg_blocks_in(rect.columns, (uint32_t)l->span);
    const bool are_blocks = spans == under.columns && rect.column % w->block_columns == 0 &&
                            l->span == w->block_columns;
    float *entry = l->span_scales;
    for (int64_t row = 0; row < rect.rows; row++) {
        const int64_t first = (scale_row(w, rect.row + row) - under.row) * under.columns;
        for (int64_t i = 0; i < spans; i++) {
            const int64_t block =
                w->is_permuted ? l->group_index[i]
                : are_blocks   ? i
                               : (rect.column + i * l->span) / w->block_columns - under.column;
            *entry++ = l->blocks.scales[first + block];
            if (w->offset) {
                *entry++ = l->blocks.offsets[first + block];
            }
        }
    }
}

// A tensor scale that divides is folded into the block scales. One that multiplies is passed on to
// fpg_cast, so that the result follows the cast's own rules for two levels of scale.
static fpg_status apply_scales(const fpg_loader *l, fpg_rect rect, fpg_tensor *values) {
    const fpg_weight *w = l->weight;
    const fpg_rect under = fpg_scales_under(w, rect);
    FPG_TRY(fpg_load_scales(w, under, &l->blocks));
    FPG_TRY(fpg_load_tensor_scale(w, l->tensor_scale));
    FPG_TRY(w->is_permuted ? load_group_index(l, rect) : FPG_OK);
    for (int64_t i = 0; w->divides && i < under.rows * under.columns; i++) {
        l->blocks.scales[i] /= *l->tensor_scale;
    }
    spread_scales(l, rect, under);
    const fpg_format *offset = w->offset ? fpg_f32() : NULL;
    const fpg_scaled_spec spec = {.size = sizeof spec,
                                  .name = "stored",
                                  .element = w->element,
                                  .scale = fpg_f32(),
                                  .block_rows = 1,
                                  .block_columns = l->span ? (int32_t)l->span : FPG_WHOLE,
                                  .tensor_scale = w->tensor_scale && !w->divides,
                                  .zero_point = w->is_zero_point ? offset : NULL,
                                  .offset = w->is_zero_point ? NULL : offset};
    const fpg_format *format = NULL;
    FPG_TRY(fpg_scaled_format(&spec, &format));
    *values = fpg_scaled_matrix(FPG_CPU, l->words, l->span_scales, format, rect.rows, rect.columns);
    values->scale = spec.tensor_scale ? l->tensor_scale : NULL;
    return FPG_OK;
}

fpg_status fpg_load_values(const fpg_loader *loader, fpg_rect rect, fpg_tensor *values) {
    const fpg_weight *w = loader->weight;
    *values = fpg_matrix(FPG_CPU, loader->words, w->element, rect.rows, rect.columns);
    FPG_TRY(fpg_read_rect(&w->elements, rect, loader->words));
    return w->scale ? apply_scales(loader, rect, values) : FPG_OK;
}

fpg_status fpg_narrow_values(const fpg_loader *loader, fpg_tensor *values) {
    const fpg_tensor wide = *values;
    if (!fpg_is_f64(wide.format)) {
        return FPG_OK;
    }
    *values = fpg_matrix(FPG_CPU, loader->floats, fpg_f32(), wide.rows, wide.columns);
    return fpg_cast(
        &wide, values,
        &(fpg_cast_options){.size = sizeof(fpg_cast_options), .saturation = FPG_SATURATE_KEEP_INF});
}

fpg_status fpg_load_floats(const fpg_loader *loader, fpg_rect rect, float *floats, float *amax) {
    fpg_tensor values;
    const fpg_tensor to = fpg_matrix(FPG_CPU, floats, fpg_f32(), rect.rows, rect.columns);
    FPG_TRY(fpg_load_values(loader, rect, &values));
    FPG_TRY(fpg_narrow_values(loader, &values));
    return fpg_cast(&values, &to,
                    &(fpg_cast_options){.size = sizeof(fpg_cast_options), .amax = amax});
}
