// The steps of templates/numeric/block_range.h and scale_search.h, for many blocks at a time. Each
// step that reads values is a pass over the blocks' region:
//
//     keys --> [magnitudes, for `mean`] --> scales --> offsets --> [errors, for each candidate]
//
// A region of small blocks is one chunk, which stays in the cache for all its passes. A whole
// matrix is shared among threads in each pass.
#include "cpu/cast/range_rules.h"

#include <string.h>

#include "cpu/kernels/cast_ranges.h"

typedef enum {
    FIND_KEYS,
    SUM_MAGNITUDES,
    SUM_ERRORS
} pass_kind;

typedef struct {
    const fpg_cpu_source *source;
    const fpg_range_kernels *kernels;
    const fpg_format *format;
    fpg_region region;
    fpg_chunk_reader *reader; // or NULL, if threads share the region
    int threads;
    size_t across, count; // of blocks
    fpg_block_ranges blocks;
} chooser;

// Where a pass gathers its results, starting at the first block that a chunk touches.
typedef struct {
    uint32_t *low_keys, *high_keys, *max_importance;
    uint64_t *totals;
} results;

static void encode(const fpg_kernels *k, const fpg_format *format, const uint32_t *floats,
                   uint8_t *words, size_t count) {
    if (k->encode_fast) {
        k->encode_fast(format, (const uint8_t *)floats, words, count, (fpg_access){0});
    } else {
        k->encode_f32(&format->codec, (const uint8_t *)floats, words, count, NULL);
    }
}

// Rounds floats to a format in place, and never stochastically. `count` is a multiple of FPG_STEP.
static void round_to(const fpg_kernels *k, const fpg_format *format, uint32_t *floats,
                     size_t count) {
    alignas(64) uint8_t words[4 * FPG_ROW_CHUNK];
    encode(k, format, floats, words, count);
    if (k->decode_fast) {
        k->decode_fast(format, words, (uint8_t *)floats, count, (fpg_access){0});
    } else {
        k->decode(&format->codec, words, (uint8_t *)floats, count);
    }
}

static void sum_errors(const chooser *c, fpg_trial trial, uint64_t *totals) {
    const fpg_kernels *k = c->source->kernels;
    const size_t count = trial.blocks.count;
    const size_t padded = (size_t)fpg_round_up((int64_t)count, FPG_STEP);
    alignas(64) uint32_t elements[FPG_ROW_CHUNK];
    memset(elements + padded - FPG_STEP, 0, FPG_STEP * sizeof *elements);
    k->to_element_units(&c->format->rule, trial.values, trial.blocks,
                        c->blocks.factors + trial.first_block,
                        c->blocks.applied + trial.first_block, (uint8_t *)elements);
    round_to(k, fpg_rounded_by(c->source->call), elements, padded);
    trial.elements = (const uint8_t *)elements;
    c->kernels->sum_errors(&c->format->rule, &trial, &c->blocks, totals);
}

static void read_chunk(const chooser *c, pass_kind kind, const fpg_chunk_reader *r, size_t block,
                       results out) {
    const fpg_rule *rule = &c->format->rule;
    const fpg_blocks blocks =
        fpg_blocks_in_chunk(rule->block_columns, r->chunk.column, r->chunk.count);
    const float *all = c->source->call->params.importance;
    const uint8_t *importance = all ? (const uint8_t *)(all + r->chunk.column) : NULL;
    if (kind == SUM_ERRORS) {
        sum_errors(c, (fpg_trial){r->floats, NULL, importance, blocks, block}, out.totals);
    } else if (kind == SUM_MAGNITUDES) {
        c->kernels->sum_magnitudes(r->floats, blocks, c->blocks.normalisers + block, out.totals);
    } else {
        c->kernels->find_keys(rule, r->floats, blocks, out.low_keys, out.high_keys);
        if (importance) {
            c->source->kernels->find_block_amax(importance, blocks, false, out.max_importance);
        }
    }
}

typedef struct {
    chooser *chooser;
    pass_kind kind;
} shared_pass;

static void raise_atomically(uint32_t *max, uint32_t value) {
    uint32_t known = __atomic_load_n(max, __ATOMIC_RELAXED);
    while (known < value && !__atomic_compare_exchange_n(max, &known, value, true, __ATOMIC_RELAXED,
                                                         __ATOMIC_RELAXED)) {
    }
}

static uint32_t matrix_task(const void *context, const fpg_region *task) {
    const shared_pass *pass = context;
    chooser *c = pass->chooser;
    fpg_region region = *task;
    region.batch = c->region.batch;
    uint32_t maxima[3][FPG_STEP] = {{0}};
    uint64_t total = 0;
    fpg_chunk_reader reader;
    for (fpg_start_chunks(&reader, c->source, &region); fpg_next_chunk(&reader);) {
        read_chunk(c, pass->kind, &reader, 0, (results){maxima[0], maxima[1], maxima[2], &total});
    }
    raise_atomically(c->blocks.low_keys, maxima[0][0]);
    raise_atomically(c->blocks.high_keys, maxima[1][0]);
    raise_atomically(c->blocks.max_importance, maxima[2][0]);
    __atomic_fetch_add(c->blocks.totals, total, __ATOMIC_RELAXED);
    return 0;
}

static void run_pass(chooser *c, pass_kind kind) {
    fpg_block_ranges *b = &c->blocks;
    if (kind != FIND_KEYS) {
        memset(b->totals, 0, b->count * sizeof *b->totals);
    }
    if (!c->reader) {
        fpg_run_tasks(&(fpg_tasks){.run = matrix_task,
                                   .context = &(shared_pass){c, kind},
                                   .shape = {1, c->region.rows, c->region.columns},
                                   .size = fpg_task_size(&c->source->call->params, c->threads),
                                   .threads = c->threads});
        return;
    }
    while (fpg_next_chunk(c->reader)) {
        const size_t i = fpg_block_in_region(&c->format->rule, c->reader, c->across);
        read_chunk(
            c, kind, c->reader, i,
            (results){b->low_keys + i, b->high_keys + i, b->max_importance + i, b->totals + i});
    }
    fpg_rewind_chunks(c->reader);
}

// The part of a block's side that is inside the region.
static int64_t side_of(uint32_t side, size_t index, int64_t length) {
    return side ? fpg_smaller(side, length - (int64_t)index * side) : length;
}

static void propose_mean_scales(chooser *c) {
    const fpg_rule *rule = &c->format->rule;
    float totals[FPG_RANGES_PADDED] = {0};
    float counts[FPG_RANGES_PADDED] = {0};
    c->kernels->find_normalisers(&c->blocks);
    run_pass(c, SUM_MAGNITUDES);
    for (size_t i = 0; i < c->count; i++) {
        totals[i] = (float)c->blocks.totals[i];
        counts[i] = (float)(side_of(rule->block_rows, i / c->across, c->region.rows) *
                            side_of(rule->block_columns, i % c->across, c->region.columns));
    }
    c->kernels->propose_usual_scales(rule, (const uint32_t *)totals, (const uint32_t *)counts,
                                     &c->blocks);
}

static void keep_better(chooser *c) {
    fpg_block_ranges *b = &c->blocks;
    for (size_t i = 0; i < c->count; i++) {
        const uint32_t taken = 0u - (b->totals[i] < b->best_totals[i]); // a branch would mispredict
        b->best_scales[i] ^= (b->best_scales[i] ^ b->scales[i]) & taken;
        b->best_offsets[i] ^= (b->best_offsets[i] ^ b->offsets[i]) & taken;
        b->best_totals[i] = b->totals[i] < b->best_totals[i] ? b->totals[i] : b->best_totals[i];
    }
}

// Starts from the usual rule's `scales`, and leaves the best candidates in `scales` and `offsets`.
static void search(chooser *c) {
    const fpg_rule *rule = &c->format->rule;
    fpg_block_ranges *b = &c->blocks;
    const size_t bytes = b->count * sizeof *b->scales;
    memcpy(b->usual, b->scales, bytes);
    memcpy(b->best_scales, b->scales, bytes);
    memset(b->offsets, 0, bytes);
    memset(b->best_offsets, 0, bytes);
    memset(b->best_totals, 0xFF, b->count * sizeof *b->best_totals);
    c->kernels->find_normalisers(b);
    for (uint32_t candidate = 0; candidate < rule->candidates; candidate++) {
        c->kernels->propose_scales(rule, candidate, b);
        round_to(c->source->kernels, fpg_scale_of(c->format), b->scales, b->count);
        if (rule->has_offset) {
            c->kernels->propose_offsets(rule, candidate, b);
            round_to(c->source->kernels, fpg_offset_of(c->format), b->offsets, b->count);
        }
        c->kernels->apply_tensor_scale(rule, b);
        run_pass(c, SUM_ERRORS);
        keep_better(c);
    }
    memcpy(b->scales, b->best_scales, bytes);
    memcpy(b->offsets, b->best_offsets, bytes);
}

static void write_entries(const chooser *c, uint8_t *entries) {
    const int64_t word = fpg_scale_word_bytes(c->format);
    const int64_t entry = fpg_scale_entry_bytes(c->format);
    alignas(64) uint8_t words[4 * FPG_RANGES_PADDED];
    encode(c->source->kernels, fpg_scale_of(c->format), c->blocks.scales, words, c->blocks.count);
    fpg_copy_words(entries, entry, words, word, word, c->count);
    if (c->format->rule.has_offset) {
        encode(c->source->kernels, fpg_offset_of(c->format), c->blocks.offsets, words,
               c->blocks.count);
        fpg_copy_words(entries + word, entry, words, word, word, c->count);
    }
}

static void choose(chooser *c, uint8_t *entries) {
    const fpg_rule *rule = &c->format->rule;
    fpg_block_ranges *b = &c->blocks;
    const size_t bytes = (b->count + FPG_STEP) * sizeof *b->low_keys;
    memset(b->low_keys, 0, bytes);
    memset(b->high_keys, 0, bytes);
    memset(b->max_importance, 0, bytes);
    b->totals[0] = 0;
    run_pass(c, FIND_KEYS);
    if (rule->mean_multiple) {
        propose_mean_scales(c);
    } else {
        c->kernels->propose_usual_scales(rule, NULL, NULL, b);
    }
    if (rule->candidates || rule->has_offset) { // both go on from the scales as they are stored
        round_to(c->source->kernels, fpg_scale_of(c->format), b->scales, b->count);
    }
    if (rule->candidates) {
        search(c);
    } else if (rule->has_offset) {
        c->kernels->propose_usual_offsets(rule, b);
    }
    write_entries(c, entries);
}

// The members are set one by one, since an initialiser would clear all the blocks' arrays.
static void choose_in(const fpg_cpu_source *source, const fpg_region *region,
                      fpg_chunk_reader *reader, int threads, uint8_t *entries) {
    const fpg_rule *rule = &source->call->scaled->rule;
    const float *stored = fpg_rounding_quant(source->call)->tensor_scale;
    uint32_t tensor_scale = 0;
    chooser c;
    c.source = source;
    c.kernels = source->kernels->ranges;
    c.format = source->call->scaled;
    c.region = *region;
    c.reader = reader;
    c.threads = threads;
    c.across = (size_t)fpg_blocks_in(region->columns, rule->block_columns);
    c.count = c.across * (size_t)fpg_blocks_in(region->rows, rule->block_rows);
    c.blocks.count = (size_t)fpg_round_up((int64_t)c.count, FPG_STEP);
    c.blocks.tensor_scale = stored ? memcpy(&tensor_scale, stored, sizeof tensor_scale) : NULL;
    choose(&c, entries);
}

void fpg_choose_region_by_range(fpg_chunk_reader *reader, uint8_t *entries) {
    const fpg_region region = reader->region;
    choose_in(reader->source, &region, reader, 1, entries);
}

void fpg_choose_matrix_by_range(const fpg_cpu_source *source, int threads, int64_t batch,
                                uint8_t *entry) {
    const fpg_shape shape = source->call->params.shape;
    choose_in(source, &(fpg_region){batch, 0, 0, shape.rows, shape.columns}, NULL, threads, entry);
}
