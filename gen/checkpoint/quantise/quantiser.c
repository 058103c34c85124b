// The weight is cast in tiles. A tile holds whole blocks, so fpg_cast finds block scales by itself.
// A scale that spans several tiles is found first (large_blocks.h), and given to each cast:
//
//     per-tensor scale, or a second-level tensor scale    a pass over the weight
//     per-tensor scale in a stack of experts              a pass over each matrix
//     per-row scale, with rows longer than a tile         a pass over each stripe
//
// A stripe is one thread's unit of work. In the last case it is a full row of tiles, and otherwise
// it is one tile.
#include "checkpoint/quantise/quantiser.h"

#include <string.h>

#include <xxhash.h>

#include "checkpoint/quantise/large_blocks.h"
#include "checkpoint/quantise/transcode.h"
#include "fpgen/kernels/params/kernel_params.h"

typedef struct {
    fpg_weight_quantiser *q;
    fpg_rect size;
    int64_t first_row, rows; // of the current matrix
    fpg_transcoding transcoding;
    bool has_long_rows;    // each row has one scale, and spans several tiles
    uint64_t matrix_entry; // the encoded scale and any offset, for `block: tensor`
} plan;

typedef struct {
    fpg_loader loader;
    uint8_t *words, *scales;
    fpg_row_scanner scanner; // for long rows
} worker;

fpg_status fpg_check_streamable(const fpg_format *format) {
    return (int64_t)format->rule.block_rows * format->rule.block_columns > FPG_MAX_BLOCK_ELEMENTS
               ? FPG_INVALID("a block of %s has more than the %d elements that a file's may have",
                             format->description.name, FPG_MAX_BLOCK_ELEMENTS)
               : FPG_OK;
}

static fpg_cast_target target_of(const fpg_weight_quantiser *q) {
    return (fpg_cast_target){q->format, q->modes.rounding, q->modes.saturation};
}

static worker worker_in(const plan *p, fpg_arena *arena) {
    const fpg_format *format = p->q->format;
    worker w = {.loader = fpg_loader_for(p->q->weight, p->size, arena)};
    w.words = fpg_arena_take(arena, p->size.rows * fpg_row_bytes(format, p->size.columns));
    w.scales = fpg_arena_take(arena, fpg_scale_bytes(format, p->size.rows, p->size.columns));
    if (p->has_long_rows) {
        w.scanner = fpg_row_scanner_for(p->size, arena);
    }
    return w;
}

static fpg_rect tile_of(const plan *p, fpg_rect stripe, int64_t column) {
    return (fpg_rect){stripe.row, column, stripe.rows,
                      fpg_smaller(p->size.columns, stripe.column + stripe.columns - column)};
}

// Stochastic rounding takes an element's random bits from its index in the whole weight. In a tile
// narrower than the weight, one cast gets those indices right only for the first row. The other
// rows are then cast again one by one, under the scales just found.
static fpg_status cast_tile(const plan *p, fpg_rect tile, fpg_tensor from, fpg_tensor to,
                            fpg_cast_options options) {
    const int64_t columns = p->q->weight->columns;
    const fpg_rounding rounding =
        options.rounding ? options.rounding : fpg_element_of(to.format)->description.rounding;
    options.offset = (uint64_t)(tile.row * columns + tile.column);
    FPG_TRY(fpg_cast(&from, &to, &options));
    if (rounding != FPG_ROUND_STOCHASTIC || tile.columns == columns) {
        return FPG_OK;
    }
    const int64_t block_rows = to.format->rule.block_rows;
    options.given_scales = FPG_GIVEN_ALL;
    from.rows = to.rows = 1;
    from.scales.rows = from.scales.data != NULL;
    to.scales.rows = to.scales.data != NULL;
    for (int64_t row = 1; row < tile.rows; row++) {
        options.offset += (uint64_t)columns;
        from.data = (uint8_t *)from.data + from.row_stride;
        to.data = (uint8_t *)to.data + to.row_stride;
        if (from.scales.data) {
            from.scales.data = (uint8_t *)from.scales.data + from.scales.row_stride;
        }
        if (block_rows && row % block_rows == 0) {
            to.scales.data = (uint8_t *)to.scales.data + to.scales.row_stride;
        }
        FPG_TRY(fpg_cast(&from, &to, &options));
    }
    return FPG_OK;
}

static fpg_status round_tile(const plan *p, const worker *w, const fpg_quantised_rect *rect) {
    fpg_weight_quantiser *q = p->q;
    if (p->transcoding.element) {
        return fpg_transcode_rect(p->transcoding, &w->loader, rect->place, &rect->result);
    }
    fpg_cast_options options = q->modes;
    fpg_tensor narrow = rect->source;
    options.amax = &q->amax;
    FPG_TRY(fpg_narrow_values(&w->loader, &narrow));
    if (fpg_is_f64(rect->source.format) && !fpg_is_scaled(q->format)) {
        // Only the amax comes from the f32 copy. The elements are rounded once, from f64.
        FPG_TRY(fpg_cast(&narrow, &narrow,
                         &(fpg_cast_options){.size = sizeof options, .amax = &q->amax}));
        options.amax = NULL;
        narrow = rect->source;
    }
    if (fpg_is_scaled(q->format)) {
        options.given_scales = p->has_long_rows || !q->format->rule.block_rows
                                   ? FPG_GIVEN_ALL
                                   : FPG_GIVEN_TENSOR_SCALE;
    }
    return cast_tile(p, rect->place, narrow, rect->result, options);
}

static fpg_status round_stripe(const void *context, fpg_arena arena, fpg_rect stripe,
                               int partition) {
    const plan *p = context;
    fpg_weight_quantiser *q = p->q;
    const worker w = worker_in(p, &arena);
    stripe.row += p->first_row;
    FPG_TRY(p->has_long_rows ? fpg_choose_row_scales(&w.scanner, &w.loader, stripe, target_of(q),
                                                     q->tensor_scale, w.scales)
                             : FPG_OK);
    if (fpg_is_scaled(q->format) && !q->format->rule.block_rows) {
        memcpy(w.scales, &p->matrix_entry, sizeof p->matrix_entry);
    }
    for (int64_t column = stripe.column; column < stripe.column + stripe.columns;
         column += p->size.columns) {
        fpg_quantised_rect rect = {
            .place = tile_of(p, stripe, column), .partition = partition, .arena = arena};
        rect.result = fpg_scaled_matrix(FPG_CPU, w.words, w.scales, q->format, rect.place.rows,
                                        rect.place.columns);
        rect.result.scale = q->format->rule.has_tensor_scale ? &q->tensor_scale : NULL;
        // Zero the padding bits at the end of each row, which a cast does not write.
        for (int64_t row = 1; row <= rect.place.rows; row++) {
            w.words[row * rect.result.row_stride - 1] = 0;
        }
        FPG_TRY(fpg_load_values(&w.loader, rect.place, &rect.source));
        FPG_TRY(round_tile(p, &w, &rect));
        FPG_TRY(q->visit(q->context, &rect));
    }
    return FPG_OK;
}

static fpg_status find_tensor_scale(const fpg_thread_pool *pool, const plan *p) {
    fpg_weight_quantiser *q = p->q;
    q->tensor_scale = 1;
    if (p->transcoding.element) {
        FPG_TRY(fpg_load_tensor_scale(q->weight, &q->tensor_scale));
        q->tensor_scale = q->weight->divides ? 1 / q->tensor_scale : q->tensor_scale;
        return FPG_OK;
    }
    return q->format->rule.has_tensor_scale
               ? fpg_choose_tensor_scale(pool, q->weight, target_of(q), q->stats, &q->tensor_scale)
               : FPG_OK;
}

// Under `block: tensor`, each matrix of a stack has a scale of its own.
static fpg_status find_matrix_scale(const fpg_thread_pool *pool, plan *p) {
    const fpg_weight_quantiser *q = p->q;
    if (!fpg_is_scaled(q->format) || q->format->rule.block_rows || p->transcoding.element) {
        return FPG_OK;
    }
    fpg_amax_stats own = {0};
    const fpg_rect matrix = {p->first_row, 0, p->rows, q->weight->columns};
    return fpg_choose_matrix_scale(pool, q->weight, matrix, target_of(q),
                                   p->rows == q->weight->rows ? q->stats : &own, &p->matrix_entry);
}

static fpg_status round_matrices(const fpg_thread_pool *pool, plan *p) {
    const fpg_weight_quantiser *q = p->q;
    const fpg_weight *weight = q->weight;
    const fpg_rule *rule = &q->format->rule;
    fpg_word_matrix source = weight->elements;
    source.array = q->wants_tiles ? &(fpg_array){.transposed_rows = p->rows} : source.array;
    p->size = fpg_rect_size(&source, p->rows, rule->block_rows ? rule->block_rows : 1,
                            rule->block_columns ? rule->block_columns : 1);
    p->has_long_rows = rule->block_rows && !rule->block_columns &&
                       p->size.columns < weight->columns && !p->transcoding.element;
    fpg_arena arena = {0};
    worker_in(p, &arena);
    const fpg_scales scales = fpg_dense_scales(q->format, NULL, p->size.rows, p->size.columns);
    fpg_arena_take(&arena,
                   q->arena_bytes_per_element * fpg_round_up(p->size.rows * p->size.columns, 64));
    fpg_arena_take(&arena, q->arena_bytes_per_scale * scales.rows * scales.columns);
    const fpg_rect stripe = {.rows = p->size.rows,
                             .columns = p->has_long_rows ? weight->columns : p->size.columns};
    const double work = q->work * (double)p->rows / (double)weight->rows;
    for (; p->first_row < weight->rows; p->first_row += p->rows) {
        FPG_TRY(find_matrix_scale(pool, p));
        FPG_TRY(fpg_run_pass(pool, &(fpg_pass){p->rows, weight->columns, stripe, arena.used,
                                               round_stripe, p, work}));
    }
    return FPG_OK;
}

fpg_status fpg_quantise_weight(const fpg_thread_pool *pool, fpg_weight_quantiser *quantiser) {
    const fpg_weight *weight = quantiser->weight;
    plan p = {.q = quantiser,
              .rows = quantiser->matrix_rows ? quantiser->matrix_rows : weight->rows};
    if (!quantiser->must_round) {
        p.transcoding = fpg_plan_transcoding(weight, p.rows, quantiser->format);
    }
    quantiser->is_transcoded = p.transcoding.element;
    quantiser->modes.seed =
        XXH64(weight->entry.name, strlen(weight->entry.name), quantiser->modes.seed);
    FPG_TRY(fpg_check_streamable(quantiser->format));
    if (fpg_is_scaled(quantiser->format)) {
        FPG_TRY(fpg_format_with_rule(quantiser->format, quantiser->modes.scale_rule,
                                     &quantiser->format));
    }
    quantiser->modes.scale_rule = FPG_SCALE_DEFAULT;
    FPG_TRY(find_tensor_scale(pool, &p));
    return weight->rows * weight->columns > 0 ? round_matrices(pool, &p) : FPG_OK;
}
