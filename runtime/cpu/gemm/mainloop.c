// The mainloop takes one k-block after another, in one of these ways:
//
//   run_kernels        1 or 2 rows    panel --gemv--> accumulators
//                      more rows      panel --decode--> tile --microkernel--> accumulators
//   run_on_floats      no kernel      B --casts--> f32 tile --microkernel--> accumulators
//   run_dot_products   few rows       B --casts--> f32 columns --dot products--> accumulators
//
// run_slow_path then redoes, by way of casts, whatever run_kernels could get wrong: the unsafe rows
// of A, rows to which offsets have given NaN or Inf, or all rows if the panel holds NaN, Inf or a
// huge scale.
#include "cpu/gemm/mainloop.h"

#include <string.h>

#include "cpu/cast/row_chunks.h"
#include "cpu/gemm/groups.h"
#include "cpu/gemm/operands.h"

enum {
    MAX_GEMV_ROWS = 2 // for more, it pays to decode once into a tile
};

#define EIGHT_TIMES(x) x, x, x, x, x, x, x, x
static const float no_scales[FPG_PANEL] = {EIGHT_TIMES(EIGHT_TIMES(1))};

typedef struct {
    const fpg_mainloop *loop;
    const fpg_panel_acc *acc_tile;
    fpg_mainloop_buffers *buffers;
} task;

static fpg_b_block block_at(const task *t, int64_t k) {
    const fpg_gemm_params *params = &t->loop->call->params;
    const fpg_k_block *k_block = &t->loop->a.k_blocks[k / FPG_K_BLOCK];
    return (fpg_b_block){.batch = t->acc_tile->batch,
                         .column = t->acc_tile->column,
                         .columns =
                             fpg_smaller(FPG_PANEL, params->shape.columns - t->acc_tile->column),
                         .k = k,
                         .k_count = fpg_smaller(FPG_K_BLOCK, params->k - k),
                         .first_scale = k_block->first_scale,
                         .scales = k_block->scales};
}

// A plain B, from element `k` of the task's first column on.
static fpg_view b_from(const task *t, int64_t k) {
    const fpg_b_source *b = &t->loop->b;
    const fpg_origin origin = {t->acc_tile->batch, k, t->acc_tile->column};
    return fpg_with_group_scale(fpg_view_from(b->view, b->format, origin),
                                &t->loop->call->params.groups, origin.batch);
}

// The kernel parameters for the task's first row.
static fpg_k_block_params params_for(const task *t, const fpg_b_block *block) {
    const fpg_activations *a = &t->loop->a;
    const fpg_k_block *k_block = &a->k_blocks[block->k / FPG_K_BLOCK];
    const size_t row = (size_t)t->acc_tile->row;
    const size_t segments_before = (size_t)(k_block->segments - a->k_blocks->segments);
    return (fpg_k_block_params){
        .decoding = &a->config->decoding,
        .tile = t->buffers->tile,
        .steps = (size_t)fpg_ceil_div(block->k_count, FPG_K_STEP),
        .b_scales = no_scales,
        .segments = k_block->segments,
        .segment_count = k_block->segment_count,
        .a = a->words + row * a->stride +
             k_block->steps_before * (size_t)fpg_macs_per_step(a->config->mac),
        .a_scales = a->scales + (a->scale_stride ? segments_before * a->scale_stride + row : 0),
        .row_sums = (const uint32_t *)a->row_sums +
                    (a->row_sum_stride ? row * a->row_sum_stride + k_block->scales_before : 0),
        .blocks = (size_t)k_block->scales,
        .row_sum_stride = a->row_sum_stride,
        .acc_tile = t->acc_tile->floats,
        .a_stride = a->stride,
        .a_scale_stride = a->scale_stride,
        .prefetch = (uintptr_t)t->buffers->tile,
    };
}

static void skip_rows(fpg_k_block_params *g, size_t rows) {
    g->a += rows * g->a_stride;
    g->a_scales += g->a_scale_stride ? rows : 0;
    g->row_sums += rows * g->row_sum_stride;
    g->acc_tile += rows * FPG_PANEL;
}

static void add_offsets(const task *t, const fpg_k_block_params *g, size_t rows) {
    if (g->b_offsets) {
        t->loop->b.cpu->isa->panels->add_offsets(g, rows);
    }
}

// Divides the rows evenly among microkernel calls, since a call with few rows is bound by the MAC's
// latency. The first calls also prefetch `bytes` of B between them.
static void run_microkernels(const task *t, fpg_microkernel *microkernel, fpg_k_block_params g,
                             size_t rows, size_t bytes) {
    const uintptr_t end = g.prefetch + bytes;
    for (size_t tiles = (rows + FPG_MR - 1) / FPG_MR; tiles > 0; tiles--) {
        const size_t count = (rows + tiles - 1) / tiles;
        microkernel(&g, count);
        add_offsets(t, &g, count);
        rows -= count;
        skip_rows(&g, tiles > 1 ? count : 0);
        g.prefetch +=
            g.prefetch + g.steps * FPG_TILE_PREFETCH < end ? g.steps * FPG_TILE_PREFETCH : 0;
    }
}

// Decodes `count` scales or offsets, into `floats` unless they are f32 already.
static const float *decode_words(const fpg_b_source *b, const fpg_format *format,
                                 const fpg_scale_constants *how, const uint8_t *words, size_t count,
                                 float *floats) {
    if (how->decoder == FPG_SCALES_F32) {
        for (size_t byte = 0; b->panels && byte < count * sizeof *floats; byte += FPG_PANEL) {
            fpg_prefetch((uintptr_t)words + byte + FPG_SCALE_PREFETCH);
        }
        return (const void *)words;
    }
    if (how->decoder == FPG_SCALES_CAST) {
        fpg_decode_words(b->cpu, format, words, count, floats);
    } else {
        b->cpu->isa->panels->decode_scales(how, words, floats, count);
    }
    return floats;
}

static const float *decode_offsets(const task *t, const uint8_t *words,
                                   const fpg_k_block_params *g) {
    const fpg_b_source *b = &t->loop->b;
    const size_t count = g->blocks * FPG_PANEL;
    float *buffer = t->buffers->b_offsets;
    const float *stored = decode_words(b, fpg_offset_of(b->format), &t->loop->a.config->offsets,
                                       words, count, buffer);
    if (!b->format->rule.is_zero_point) {
        return stored;
    }
    b->cpu->isa->panels->fold_zero_points(stored, g->b_scales, buffer, count);
    return buffer;
}

static void run_gemvs(const task *t, fpg_k_block_params *g, const uint8_t *offset_words) {
    const fpg_cpu_gemm_config *config = t->loop->a.config;
    const fpg_b_source *b = &t->loop->b;
    for (int64_t row = 0; row < t->acc_tile->rows; row++) {
        skip_rows(g, row > 0);
        config->kernel->gemv(g);
        if (config->has_offsets && !g->b_offsets) {
            b->cpu->isa->panels->gemv_offsets(&config->offsets, offset_words,
                                              b->format->rule.is_zero_point, g);
        } else {
            add_offsets(t, g, 1);
        }
    }
}

// Returns false as soon as it meets a k-block that needs the slow path.
static bool run_kernels(const task *t) {
    const fpg_cpu_gemm_config *config = t->loop->a.config;
    const fpg_b_source *b = &t->loop->b;
    const size_t rows = (size_t)t->acc_tile->rows;
    for (int64_t k = 0; k < t->loop->call->params.k; k += FPG_K_BLOCK) {
        const fpg_b_block block = block_at(t, k);
        const fpg_panel_block panel = fpg_read_block(b, &block, &t->buffers->prepack);
        if (panel.needs_slow_path) {
            return false;
        }
        fpg_k_block_params g = params_for(t, &block);
        g.codes = panel.byte_rows;
        g.prefetch = panel.ahead;
        if (config->has_scales) {
            g.b_scales =
                decode_words(b, fpg_scale_of(b->format), &config->scales, panel.scales.scale_words,
                             g.blocks * FPG_PANEL, t->buffers->b_scales);
        }
        if (config->has_offsets &&
            (rows > MAX_GEMV_ROWS || config->offsets.decoder == FPG_SCALES_CAST)) {
            g.b_offsets = decode_offsets(t, panel.scales.offset_words, &g);
        }
        if (rows > MAX_GEMV_ROWS) {
            const size_t bytes = g.steps * (size_t)fpg_storage_bits(b->format) * FPG_PANEL;
            config->kernel->decode(&g);
            g.prefetch = b->panels ? (uintptr_t)panel.byte_rows + bytes : panel.ahead;
            run_microkernels(t, config->kernel->microkernel, g, rows, bytes);
        } else {
            run_gemvs(t, &g, panel.scales.offset_words);
        }
    }
    return true;
}

// Decodes a k-block into the tile as f32, padded with zeros to whole steps.
static void decode_by_casts(const task *t, const fpg_b_block *block) {
    const fpg_b_source *b = &t->loop->b;
    const fpg_format *format = fpg_as_decoded(b->format, b->view.transposed);
    const bool is_k_major = b->panels || b->view.transposed;
    const int64_t padded = fpg_round_up(block->k_count, FPG_K_STEP);
    float *floats = t->buffers->decoded_b;
    if (block->columns < FPG_PANEL || block->k_count < padded) {
        for (int64_t i = 0; i < (is_k_major ? FPG_PANEL : 1); i++) {
            memset(floats + i * FPG_K_BLOCK, 0,
                   (size_t)(is_k_major ? padded : padded * FPG_PANEL) * sizeof *floats);
        }
    }
    const fpg_view view = b_from(t, block->k);
    if (b->panels) {
        fpg_decode_block(b->cpu, b->panels, block, &t->buffers->prepack, floats, FPG_K_BLOCK);
    } else if (is_k_major) {
        fpg_decode_matrix(b->cpu, fpg_transposed_view(view), format, block->columns, block->k_count,
                          floats, FPG_K_BLOCK);
    } else {
        fpg_decode_matrix(b->cpu, view, format, block->k_count, block->columns, floats, FPG_PANEL);
    }
    b->cpu->isa->panels->fill_tile(floats, is_k_major, (size_t)padded, t->buffers->tile);
}

// For a format that has no kernel, or a B that is not K-major.
static void run_on_floats(const task *t) {
    const fpg_b_source *b = &t->loop->b;
    for (int64_t k = 0; k < t->loop->call->params.k; k += FPG_K_BLOCK) {
        fpg_b_block block = block_at(t, k);
        fpg_find_block_scales(&block, b->panels ? b->panels->block : 0);
        decode_by_casts(t, &block);
        run_microkernels(t, b->cpu->isa->panels->microkernel_f32, params_for(t, &block),
                         (size_t)t->acc_tile->rows, 0);
    }
}

// For a few rows, transposing a wide format would cost more than multiplying it, so this reads B
// along K, as it is stored.
static void run_dot_products(const task *t) {
    const fpg_b_source *b = &t->loop->b;
    const fpg_activations *a = &t->loop->a;
    const fpg_gemm_params *params = &t->loop->call->params;
    const fpg_format *format = fpg_as_decoded(b->format, true);
    const fpg_cast_call decoding = {.from = fpg_element_of(format),
                                    .to = fpg_f32(),
                                    .from_scaled = fpg_if_scaled(format),
                                    .params.source = b_from(t, 0)};
    const fpg_cpu_source source = {b->cpu->isa->kernels, &decoding, {.prefetches = true}};
    const int64_t columns = fpg_smaller(FPG_PANEL, params->shape.columns - t->acc_tile->column);
    for (int64_t column = 0; column < columns; column += FPG_DOT_COLUMNS) {
        for (int64_t k = 0; k < params->k; k += FPG_DOT_K) {
            const int64_t k_count = fpg_smaller(FPG_DOT_K, params->k - k);
            const int64_t padded = fpg_round_up(k_count, FPG_DOT_STEP);
            for (int64_t j = 0; j < FPG_DOT_COLUMNS; j++) {
                float *decoded = t->buffers->decoded_b + j * FPG_DOT_K;
                const fpg_row_chunk chunk = {0, fpg_smaller(column + j, columns - 1), k, k_count};
                fpg_decode_chunk(&source, &chunk, (uint8_t *)decoded, false);
                memset(decoded + k_count, 0, (size_t)(padded - k_count) * sizeof *decoded);
            }
            b->cpu->isa->panels->add_dot_products(
                a->words + (size_t)t->acc_tile->row * a->stride + k, a->stride,
                (size_t)t->acc_tile->rows, t->buffers->decoded_b, (size_t)padded,
                t->acc_tile->floats + column);
        }
    }
}

// `rows` is a bit mask of the rows from `first` on. They are decoded from A again, since their
// staged copies are in the kernel's form.
static void add_slow_rows(const task *t, const fpg_b_block *block, int64_t first, uint32_t rows) {
    const fpg_mainloop *loop = t->loop;
    const fpg_gemm_call *call = loop->call;
    const fpg_origin origin = {block->batch, loop->first_row + t->acc_tile->row + first, block->k};
    float *floats = t->buffers->decoded_a;
    memset(floats, 0, sizeof t->buffers->decoded_a);
    fpg_decode_matrix(loop->b.cpu, fpg_view_from(call->params.a, call->formats.a, origin),
                      fpg_as_decoded(call->formats.a, !call->params.a.transposed),
                      32 - __builtin_clz(rows), block->k_count, floats, FPG_K_BLOCK);
    fpg_k_block_params g = params_for(t, block);
    const fpg_segment one_segment = {.count = (uint16_t)block->k_count, .steps = (uint8_t)g.steps};
    g.segments = &one_segment, g.segment_count = 1;
    for (; rows; rows &= rows - 1) {
        const size_t row = (size_t)__builtin_ctz(rows);
        g.a = (const uint32_t *)floats + row * FPG_K_BLOCK;
        g.acc_tile = t->acc_tile->floats + ((size_t)first + row) * FPG_PANEL;
        loop->b.cpu->isa->panels->microkernel_f32(&g, 1);
    }
}

static void clear_row(const fpg_panel_acc *acc_tile, int64_t row) {
    memset(acc_tile->floats + (size_t)row * FPG_PANEL, 0, FPG_PANEL * sizeof(float));
}

// A weight's two parts are multiplied apart. Either may overflow where their sum would not, and Inf
// in A gives Inf - Inf. Both leave NaN or Inf in the accumulators.
static bool are_spoilt_by_offsets(const task *t, int64_t first, int64_t rows) {
    const uint8_t *floats = (const uint8_t *)(t->acc_tile->floats + first * FPG_PANEL);
    return t->loop->a.config->has_offsets &&
           t->loop->b.cpu->isa->kernels->find_amax(floats, (size_t)rows * FPG_PANEL) >= 0x7F800000u;
}

// Decodes each weight before the GEMM, as a cast would.
static void run_slow_path(const task *t, const bool *is_slow) {
    const int64_t rows = t->acc_tile->rows;
    for (int64_t row = 0; row < rows; row++) {
        if (is_slow[row]) {
            clear_row(t->acc_tile, row);
        }
    }
    for (int64_t k = 0; k < t->loop->call->params.k; k += FPG_K_BLOCK) {
        const fpg_b_block block = block_at(t, k);
        decode_by_casts(t, &block);
        for (int64_t first = 0; first < rows; first += FPG_ROW_GROUP) {
            uint32_t chosen = 0;
            for (int64_t i = 0; i < fpg_smaller(FPG_ROW_GROUP, rows - first); i++) {
                chosen |= (uint32_t)is_slow[first + i] << i;
            }
            if (chosen) {
                add_slow_rows(t, &block, first, chosen);
            }
        }
    }
}

void fpg_run_mainloop(const fpg_mainloop *loop, const fpg_panel_acc *acc_tile,
                      fpg_mainloop_buffers *buffers) {
    const task t = {loop, acc_tile, buffers};
    for (int64_t row = 0; row < acc_tile->rows; row++) {
        clear_row(acc_tile, row);
    }
    if (!loop->a.config->kernel) {
        (loop->takes_dot_products ? run_dot_products : run_on_floats)(&t);
        return;
    }
    const bool needs_slow_path = !run_kernels(&t);
    const bool has_spoilt_row = are_spoilt_by_offsets(&t, 0, acc_tile->rows);
    bool is_slow[FPG_MAX_TILE_ROWS];
    bool has_slow_row = false;
    for (int64_t row = 0; row < acc_tile->rows; row++) {
        is_slow[row] = needs_slow_path || loop->a.is_unsafe[acc_tile->row + row] ||
                       (has_spoilt_row && are_spoilt_by_offsets(&t, row, 1));
        has_slow_row |= is_slow[row];
    }
    if (has_slow_row) {
        run_slow_path(&t, is_slow);
    }
}
