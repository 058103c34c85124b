// Connects the quantiser to the output file, and checks that the values fit the format.
#include "checkpoint/convert/transfer.h"

#include <math.h>
#include <string.h>

#include "checkpoint/convert/config.h"
#include "checkpoint/quantise/quantiser.h"
#include "fpgen/kernels/params/kernel_params.h"

enum {
    SPLIT_ENTRY_BYTES = 5 // at most, for an f32 scale and an 8-bit zero point
};

typedef struct {
    fpg_word_matrix from, to;
} copy;

static fpg_status copy_rect(const void *context, fpg_arena arena, fpg_rect rect, int partition) {
    const copy *c = context;
    (void)partition;
    FPG_TRY(fpg_read_rect(&c->from, rect, arena.base));
    return fpg_write_rect(&c->to, rect, arena.base);
}

fpg_status fpg_copy_array(const fpg_thread_pool *pool, const fpg_array *from, const fpg_array *to,
                          double work) {
    if (from->entry.bytes == 0) {
        return FPG_OK;
    }
    // An array that needs no reordering is copied as one long row of bytes.
    const bool is_as_wanted = !from->is_fortran && !from->is_big_endian;
    const int64_t rows = is_as_wanted ? 1 : fpg_rows_of(&from->entry);
    const int64_t columns = is_as_wanted ? from->entry.bytes : fpg_columns_of(&from->entry);
    const int64_t bits = is_as_wanted ? 8 : from->entry.dtype->bits;
    const copy c = {fpg_words_in(from, columns, bits), fpg_words_in(to, columns, bits)};
    const fpg_rect size = fpg_rect_size(&c.from, rows, 1, 1);
    fpg_arena arena = {0};
    fpg_arena_take(&arena, size.rows * size.columns * bits / 8);
    return fpg_run_pass(pool, &(fpg_pass){rows, columns, size, arena.used, copy_rect, &c, work});
}

// Splits each entry into its scale and its zero point, for a layout that stores them apart.
static fpg_status write_split_entries(const fpg_weight *out, const fpg_quantised_rect *rect) {
    const fpg_rect under = fpg_scales_under(out, rect->place);
    const size_t bytes = (size_t)out->scales.bits / 8;
    const int64_t bits = out->zero_points.bits;
    const int64_t row_bytes = fpg_packed_bytes(under.columns, bits);
    fpg_arena arena = rect->arena;
    uint8_t *zeros = fpg_arena_take(&arena, under.rows * under.columns * SPLIT_ENTRY_BYTES);
    uint8_t *scales = zeros + under.rows * row_bytes;
    const uint8_t *entry = rect->result.scales.data;
    memset(zeros, 0, (size_t)(under.rows * row_bytes));
    for (int64_t row = 0; row < under.rows; row++) {
        for (int64_t i = 0; i < under.columns; i++, entry += 2 * bytes) {
            memcpy(scales + (size_t)(row * under.columns + i) * bytes, entry, bytes);
            fpg_pack_code(zeros + row * row_bytes, i, bits,
                          fpg_packed_code(entry + bytes, 0, bits));
        }
    }
    FPG_TRY(fpg_write_rect(&out->scales, under, scales));
    return fpg_write_rect(&out->zero_points, under, zeros);
}

// When one scale covers several rectangles, each of them writes it, with the same value.
static fpg_status write_rect(void *context, const fpg_quantised_rect *rect) {
    const fpg_weight *out = context;
    FPG_TRY(fpg_write_rect(&out->elements, rect->place, rect->result.data));
    if (out->zero_points.array) {
        return write_split_entries(out, rect);
    }
    return out->scale ? fpg_write_rect(&out->scales, fpg_scales_under(out, rect->place),
                                       rect->result.scales.data)
                      : FPG_OK;
}

// An inference server runs a fused group as one GEMM, which has one tensor scale. So each member is
// quantised with the amax of the whole group.
static fpg_status share_tensor_scale(const fpg_thread_pool *pool, const fpg_conversion *c,
                                     size_t index, fpg_weight_quantiser *q) {
    for (size_t i = index; !q->stats->is_known;) {
        i = c->outcomes[i].next_fused;
        fpg_amax_stats *member = &c->outcomes[i].stats;
        FPG_TRY(fpg_find_amax(pool, &c->model->weights[i], member));
        *q->stats = (fpg_amax_stats){.is_known = i == index,
                                     .has_nonfinite = member->has_nonfinite,
                                     .largest = fmaxf(q->stats->largest, member->largest)};
    }
    return FPG_OK;
}

// Refuses values that the format cannot hold. The cast has already given the amax, which nearly
// always proves that they fit without a second reading.
static fpg_status check_values(const fpg_thread_pool *pool, const fpg_conversion *c,
                               const fpg_weight *w, float amax) {
    char cause[256];
    fpg_value_range range = fpg_worst_range(w, amax);
    if (fpg_check_range(c->format, &range, cause, sizeof cause) == FPG_RANGE_FITS) {
        return FPG_OK;
    }
    FPG_TRY(fpg_find_value_range(pool, w, &range));
    const fpg_range_fault fault = fpg_check_range(c->format, &range, cause, sizeof cause);
    const bool lacks_scale =
        fault != FPG_RANGE_NONFINITE && !fpg_is_scaled(c->format) && c->container != FPG_NPY_FILE;
    return fault == FPG_RANGE_FITS
               ? FPG_OK
               : FPG_INVALID("cannot convert `%.200s`: %s. Choose another format%s, or pass "
                             "`--saturation on` or `off` to round it all the same",
                             w->entry.name, cause, lacks_scale ? " or a `--scale`" : "");
}

// A transcoded reciprocal is copied, since taking the reciprocal twice could change its last bit.
static fpg_status write_tensor_scale(const fpg_weight_quantiser *q,
                                     const fpg_weight_arrays *planned, const fpg_array *array) {
    float scale = planned->divides ? 1 / q->tensor_scale : q->tensor_scale;
    if (planned->divides && q->is_transcoded && q->weight->divides) {
        FPG_TRY(fpg_load_tensor_scale(q->weight, &scale));
    }
    return fpg_write_at(array->file, array->entry.offset, sizeof scale, &scale);
}

// A transposition is done on the side that has whole bytes and no scales. That is the input when
// quantising, and the output when restoring.
static fpg_status convert(const fpg_thread_pool *pool, const fpg_conversion *c, size_t index,
                          const fpg_weight_arrays *planned, const fpg_array *arrays) {
    const fpg_weight *w = &c->model->weights[index];
    fpg_stored_weight stored = fpg_planned_weight(c, index);
    const bool was_transposed = fpg_is_read_transposed(c, index);
    fpg_array input;
    fpg_array output = arrays[0];
    const fpg_weight source =
        stored.is_transposed && !was_transposed ? fpg_transposed_weight(w, &input) : *w;
    const int64_t matrix_rows = w->entry.rank < 2 ? 1 : source.entry.shape[w->entry.rank - 2];
    output.transposed_rows = was_transposed && !stored.is_transposed ? matrix_rows : 0;
    stored.entry = source.entry;
    if (c->container == FPG_NPY_FILE) {
        FPG_TRY(fpg_format_in_words(c->format, arrays->entry.dtype->bits, &stored.format));
    }
    const fpg_array *parts[FPG_MAX_PARTS] = {&output, planned->count > 1 ? &arrays[1] : NULL,
                                             planned->count > 2 ? &arrays[2] : NULL};
    fpg_weight out = fpg_weight_in(&stored, parts);
    if (planned->is_foreign && c->layout->prepare_weight) {
        FPG_TRY(c->layout->prepare_weight(&out, arrays));
    }
    // Packed zero points need the tiles' heights, which are whole I32.
    fpg_weight_quantiser q = {.weight = &source,
                              .format = stored.format,
                              .modes = c->modes,
                              .must_round = !c->outcomes[index].is_transcoded,
                              .stats = &(fpg_amax_stats){0},
                              .matrix_rows = stored.is_stacked ? matrix_rows : 0,
                              .wants_tiles = output.transposed_rows > 0 || out.zero_points.array,
                              .arena_bytes_per_scale =
                                  out.zero_points.array ? SPLIT_ENTRY_BYTES : 0,
                              .visit = write_rect,
                              .context = &out,
                              .work = (double)w->entry.bytes};
    FPG_TRY(c->outcomes[index].next_fused != index ? share_tensor_scale(pool, c, index, &q)
                                                   : FPG_OK);
    FPG_TRY(fpg_quantise_weight(pool, &q));
    c->outcomes[index].amax = q.amax;
    if (!c->takes_any_value && !q.is_transcoded && w->rows * w->columns > 0) {
        FPG_TRY(check_values(pool, c, w, q.amax));
    }
    return out.tensor_scale ? write_tensor_scale(&q, planned, out.tensor_scale) : FPG_OK;
}

fpg_status fpg_transfer_weight(const fpg_thread_pool *pool, const fpg_conversion *conversion,
                               size_t index, const fpg_weight_arrays *planned,
                               const fpg_array *arrays) {
    if (conversion->choices[index] == FPG_SELECTED) {
        return convert(pool, conversion, index, planned, arrays);
    }
    const fpg_weight *w = &conversion->model->weights[index];
    if (fpg_may_overflow_on_loading(conversion, index)) {
        FPG_TRY(fpg_find_amax(pool, w, &conversion->outcomes[index].stats));
    }
    const fpg_array *parts[FPG_MAX_FOREIGN_PARTS];
    fpg_parts_of(w, parts);
    for (size_t i = 0; i < planned->count; i++) {
        FPG_TRY(fpg_copy_array(pool, parts[i], &arrays[i], (double)parts[i]->entry.bytes));
    }
    return FPG_OK;
}
