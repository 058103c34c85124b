// A cast on the CPU in which some format is scaled. The file follows the order of the work:
//
//     1. Per-tensor scales   One pass over the whole source finds amax, and from it the tensor
//                            scale or each matrix's scale.
//     2. Block scales        Threads take regions of whole blocks. A thread finds the amax of each
//                            block in its region, applies the scale rule and stores the scales.
//     3. Elements            The same thread reads the region again, now from the cache, divides
//                            each value by its scale and rounds it.
//     4. History             A delayed or autoflex rule records the amax that it saw.
//
//     +--------+--------+--------+ - - - -
//     | block  | block  | block  |             A region is read as row chunks of floats, so the
//     |========chunk=============|  next       stages need not know the source's format, scales
//     | block  | block  | block  |  region     or layout (cpu/cast/row_chunks.h).
//     +--------+--------+--------+ - - - -
//
// Rules that need more than a block's amax choose their scales in cpu/cast/range_rules.c.
//
// A stage is skipped if the format has no such scales, or if the caller gives them. Two common
// casts have fast paths: quantising rows does stages 2 and 3 in one fused loop, and dequantising to
// f32 decodes straight into the destination.
//
// A "word" is a scale as it is stored, and an "entry" is that word with any offset's. A block's
// "factor" is its scale in f32, times the tensor scale. Arrays have FPG_STEP spare entries, because
// the SIMD loops take that many at a time.
#include "cpu/cast/scaled.h"

#include <stdalign.h>
#include <string.h>

#include "base/fp_environment.h"
#include "cpu/cast/fast_path.h"
#include "cpu/cast/range_rules.h"
#include "cpu/kernels/cast_ranges.h"
#include "fpgen/kernels/numeric/amax_history.h"
#include "fpgen/kernels/params/cast_grid.h"

enum {
    MAX_REGION_BLOCKS = FPG_TILE * FPG_TILE,
    SEARCH_REGION_COLUMNS = 2048, // a search's passes then stay in the L1 cache
    TALL_REGION_COLUMNS = 1024    // the width of a region whose blocks span several rows
};

// What all threads of one cast share. Every amax in this file is the bits of a float.
typedef struct {
    const fpg_cast_call *call;
    const fpg_kernels *kernels;
    int threads;
    fpg_cpu_source source;
    const fpg_rule *rule;           // of call->scaled, or NULL
    const fpg_block_scales *scales; // where that format's block scales are stored
    float *tensor_scale;            // that format's tensor scale, or NULL
    bool finds_block_scales;
    fpg_block_operation division;         // how a value is divided by its block's factor
    fpg_cpu_ops last_ops;                 // from a scaled value to the destination's element
    const fpg_quantise_params *fast_path; // set only for quantise_task
} scaled_cast;

// The blocks of one region, in row-major order.
typedef struct {
    size_t down, across;
    // Each entry is first the block's amax, and then its factor.
    alignas(64) uint32_t factors[MAX_REGION_BLOCKS + FPG_STEP];
    uint32_t offsets[FPG_RANGES_PADDED];
} region_blocks;

// Raises the amax of each block that a chunk touches.
static void raise_block_amax(const scaled_cast *c, const uint8_t *floats, fpg_blocks blocks,
                             bool finite_only, uint32_t *amax) {
    alignas(64) uint8_t magnitudes[4 * FPG_ROW_CHUNK];
    if (c->rule->short_end) { // in a table such as -127 ... 113, 113 must count as 127
        c->kernels->count_magnitudes(c->rule, floats, magnitudes, blocks.count);
        floats = magnitudes;
    }
    c->kernels->find_block_amax(floats, blocks, finite_only, amax);
}

static uint32_t chunk_amax(const scaled_cast *c, const fpg_chunk_reader *r, bool finite_only) {
    uint32_t amax[FPG_STEP] = {0};
    raise_block_amax(c, r->floats, fpg_blocks_in_chunk(0, 0, r->chunk.count), finite_only, amax);
    return amax[0];
}

// Turns each amax into a scale, in place, and encodes the scales as `words`.
static void apply_scale_rule(const scaled_cast *c, uint32_t *amax, size_t count, uint8_t *words) {
    uint32_t tensor_scale = 0;
    if (c->tensor_scale) {
        memcpy(&tensor_scale, c->tensor_scale, sizeof tensor_scale);
    }
    c->kernels->apply_rule(c->rule, c->tensor_scale ? &tensor_scale : NULL, amax, amax, count);
    const fpg_cpu_ops encoding = {
        .kernels = c->kernels, .from = fpg_f32(), .to = fpg_scale_of(c->call->scaled)};
    fpg_convert_elements(&encoding, (const uint8_t *)amax, words, (int64_t)count,
                         (fpg_chunk_rng){0});
}

// ---- 1. Per-tensor scales ----

typedef struct {
    const scaled_cast *cast;
    int64_t first_batch;
    bool finite_only;
} amax_pass;

static uint32_t amax_task(const void *context, const fpg_region *task) {
    const amax_pass *pass = context;
    fpg_region region = *task;
    region.batch += pass->first_batch;
    fpg_chunk_reader reader;
    uint32_t amax = 0;
    for (fpg_start_chunks(&reader, &pass->cast->source, &region); fpg_next_chunk(&reader);) {
        amax = fpg_max_bits(amax, chunk_amax(pass->cast, &reader, pass->finite_only));
    }
    return amax;
}

static uint32_t amax_of_batches(const scaled_cast *c, int64_t first, int64_t count,
                                bool finite_only) {
    const fpg_cast_params *params = &c->call->params;
    return fpg_run_tasks(&(fpg_tasks){.run = amax_task,
                                      .context = &(amax_pass){c, first, finite_only},
                                      .shape = {count, params->shape.rows, params->shape.columns},
                                      .size = fpg_task_size(params, c->threads),
                                      .threads = c->threads});
}

// A history predicts the matrix's amax. The amax is measured if there is no prediction yet.
static void choose_matrix_scale(const scaled_cast *c, int64_t batch) {
    uint8_t *entry = fpg_scale_address(c->scales, 0, 0, batch, 0, 0);
    if (c->rule->needs_range) {
        fpg_choose_matrix_by_range(&c->source, c->threads, batch, entry);
        return;
    }
    const fpg_amax_history *history = c->call->params.history;
    uint32_t amax[FPG_STEP] = {0};
    if (history) {
        memcpy(amax, &history->expected, sizeof *amax);
    }
    if (amax[0] == 0) {
        amax[0] = amax_of_batches(c, batch, 1, !c->rule->marks_nan);
    }
    apply_scale_rule(c, amax, 1, entry);
}

static void choose_per_tensor_scales(const scaled_cast *c) {
    const int64_t batches = c->call->params.shape.batches;
    const fenv_t theirs = fpg_use_default_environment();
    if (fpg_finds_tensor_scale(c->call)) {
        const uint32_t scale =
            c->kernels->tensor_scale_for(c->rule, amax_of_batches(c, 0, batches, true));
        memcpy(c->tensor_scale, &scale, sizeof scale);
    }
    for (int64_t batch = 0; fpg_finds_matrix_scales(c->call) && batch < batches; batch++) {
        choose_matrix_scale(c, batch);
    }
    fesetenv(&theirs);
}

// ---- 2. Block scales ----

static void store_block_scales(const scaled_cast *c, const fpg_region *region,
                               const region_blocks *b, const uint8_t *words) {
    const fpg_block_scales *scales = c->scales;
    const size_t bytes = (size_t)fpg_scale_entry_bytes(c->call->scaled);
    const size_t together = scales->column_stride == (int64_t)bytes ? b->across : 1;
    uint8_t *corner = fpg_scale_address(scales, c->rule->block_rows, c->rule->block_columns,
                                        region->batch, region->row, region->column);
    for (size_t i = 0; i < b->down; i++) {
        for (size_t j = 0; j < b->across; j += together, words += together * bytes) {
            memcpy(corner + ((int64_t)i * scales->row_stride + (int64_t)j * scales->column_stride),
                   words, together * bytes);
        }
    }
}

static void choose_by_amax(const scaled_cast *c, fpg_chunk_reader *r, region_blocks *b,
                           uint8_t *words) {
    const fpg_rule *rule = c->rule;
    const size_t count = b->down * b->across;
    memset(b->factors, 0, (count + FPG_STEP) * sizeof *b->factors);
    while (fpg_next_chunk(r)) {
        raise_block_amax(c, r->floats,
                         fpg_blocks_in_chunk(rule->block_columns, r->chunk.column, r->chunk.count),
                         !rule->marks_nan, b->factors + fpg_block_in_region(rule, r, b->across));
    }
    apply_scale_rule(c, b->factors, count, words);
}

static void choose_block_scales(const scaled_cast *c, fpg_chunk_reader *r, region_blocks *b) {
    const fpg_format *format = c->call->scaled;
    b->down = (size_t)fpg_blocks_in(r->region.rows, c->rule->block_rows);
    b->across = (size_t)fpg_blocks_in(r->region.columns, c->rule->block_columns);
    alignas(64) uint8_t words[4 * MAX_REGION_BLOCKS];
    if (c->rule->needs_range) {
        fpg_choose_region_by_range(r, words);
    } else {
        choose_by_amax(c, r, b, words);
    }
    if (!c->call->through) { // fake quantisation stores no block scales
        store_block_scales(c, &r->region, b, words);
    }
    // Elements are divided by the scales as they were stored, after their own rounding.
    fpg_decode_entries(c->kernels, format, words, fpg_scale_entry_bytes(format), c->tensor_scale,
                       b->down * b->across, b->factors, b->offsets);
}

// ---- 3. Elements ----

static uint8_t *destination_of(const fpg_cast_call *call, const fpg_row_chunk *chunk) {
    return fpg_row_address(&call->params.destination, chunk->batch, chunk->row) +
           fpg_bytes_of(call->to, chunk->column);
}

static void convert_chunk(const scaled_cast *c, const fpg_cpu_ops *ops, const fpg_row_chunk *chunk,
                          const uint8_t *floats, uint8_t *to) {
    fpg_convert_elements(ops, floats, to, chunk->count,
                         fpg_rng_at(&c->call->params, chunk->batch, chunk->row, chunk->column));
}

// Fake quantisation rounds and decodes, in place.
static void round_trip(const scaled_cast *c, const fpg_row_chunk *chunk, uint8_t *values) {
    const fpg_cpu_ops ops = {
        .kernels = c->kernels, .from = fpg_f32(), .through = c->call->through, .to = fpg_f32()};
    convert_chunk(c, &ops, chunk, values, values);
}

static void quantise_with_offsets(const scaled_cast *c, const fpg_chunk_reader *r,
                                  fpg_blocks blocks, const uint32_t *factors,
                                  const uint32_t *offsets) {
    alignas(64) uint8_t values[4 * FPG_ROW_CHUNK];
    c->kernels->to_element_units(c->rule, r->floats, blocks, factors, offsets, values);
    if (c->call->through) {
        round_trip(c, &r->chunk, values);
        c->kernels->from_element_units(c->rule, values, blocks, factors, offsets, values);
    }
    convert_chunk(c, &c->last_ops, &r->chunk, values, destination_of(c->call, &r->chunk));
}

static void quantise_with_scales(const scaled_cast *c, const fpg_chunk_reader *r, fpg_blocks blocks,
                                 const uint32_t *factors) {
    const fpg_cast_call *call = c->call;
    const fpg_row_chunk *chunk = &r->chunk;
    alignas(64) uint32_t divisors[FPG_ROW_CHUNK_PADDED];
    alignas(64) uint8_t values[4 * FPG_ROW_CHUNK];
    c->kernels->find_divisors(factors, c->division == FPG_MULTIPLY_UNCHECKED, divisors,
                              fpg_count_blocks(blocks));
    uint8_t *destination = destination_of(call, chunk);
    if (!call->through &&
        fpg_convert_blocks(&c->last_ops, r->floats, destination, c->division, blocks, divisors)) {
        return; // one fused loop has divided and rounded
    }
    c->kernels->scale_blocks(c->division, r->floats, blocks, divisors, values);
    if (call->through) {
        round_trip(c, chunk, values);
        c->kernels->scale_blocks(FPG_MULTIPLY, values, blocks, factors, values);
    }
    convert_chunk(c, &c->last_ops, chunk, values, destination);
}

static void quantise_chunk(const scaled_cast *c, const fpg_chunk_reader *r, region_blocks *b) {
    const fpg_rule *rule = c->rule;
    alignas(64) uint32_t loaded[2][FPG_ROW_CHUNK_PADDED];
    const uint32_t *factors = loaded[0];
    const uint32_t *offsets = loaded[1];
    fpg_blocks blocks;
    if (c->finds_block_scales) {
        const size_t first = fpg_block_in_region(rule, r, b->across);
        blocks = fpg_blocks_in_chunk(rule->block_columns, r->chunk.column, r->chunk.count);
        factors = b->factors + first;
        offsets = rule->has_offset ? b->offsets + first : NULL;
    } else {
        blocks = fpg_load_entries(c->kernels, c->call->scaled, c->scales, c->tensor_scale,
                                  &r->chunk, loaded[0], loaded[1]);
    }
    if (rule->has_offset) {
        quantise_with_offsets(c, r, blocks, factors, offsets);
    } else {
        quantise_with_scales(c, r, blocks, factors);
    }
}

// Returns the region's amax, if the caller asked for it.
static uint32_t write_elements(const scaled_cast *c, fpg_chunk_reader *r, region_blocks *b) {
    const fpg_cast_call *call = c->call;
    const bool has_work = !call->scales_only || call->params.amax || call->params.history;
    uint32_t amax = 0;
    while (has_work && fpg_next_chunk(r)) {
        if (call->params.amax) {
            amax = fpg_max_bits(amax, c->kernels->find_amax(r->floats, (size_t)r->chunk.count));
        }
        if (call->params.history) {
            fpg_raise_amax(&call->params.history->observed, chunk_amax(c, r, true));
        }
        if (!call->scaled) {
            convert_chunk(c, &c->last_ops, &r->chunk, r->floats, destination_of(call, &r->chunk));
        } else if (!call->scales_only) {
            quantise_chunk(c, r, b);
        }
    }
    return amax;
}

// ---- Stages 2 and 3 for one region: the general task, and then the two fast paths ----

static uint32_t general_task(const void *context, const fpg_region *region) {
    const scaled_cast *c = context;
    fpg_chunk_reader reader;
    region_blocks blocks;
    blocks.down = blocks.across = 0; // an initialiser would clear the arrays too
    fpg_start_chunks(&reader, &c->source, region);
    if (c->finds_block_scales) {
        choose_block_scales(c, &reader, &blocks);
        fpg_rewind_chunks(&reader);
    }
    return write_elements(c, &reader, &blocks);
}

// The fused loop stops before a chunk with a value that it cannot handle, such as a NaN. That chunk
// takes the general task, and the fused loop goes on after it.
static uint32_t quantise_row(const scaled_cast *c, fpg_row_chunk rest) {
    const fpg_cast_call *call = c->call;
    const uint8_t *row = fpg_row_address(&call->params.source, rest.batch, rest.row);
    uint32_t amax = 0;
    while (rest.count > 0) {
        uint8_t *scales = fpg_scale_address(c->scales, 1, c->rule->block_columns, rest.batch,
                                            rest.row, rest.column);
        const int64_t done = (int64_t)c->kernels->quantise_blocks(
            c->fast_path, row + fpg_bytes_of(call->from, rest.column), destination_of(call, &rest),
            scales, (size_t)rest.count, call->params.amax ? &amax : NULL);
        const fpg_region slow = {rest.batch, rest.row, rest.column + done, 1,
                                 fpg_smaller(rest.count - done, (int64_t)c->fast_path->chunk)};
        if (slow.columns > 0) {
            amax = fpg_max_bits(amax, general_task(c, &slow));
        }
        rest.column += done + slow.columns;
        rest.count -= done + slow.columns;
    }
    return amax;
}

static uint32_t quantise_task(const void *context, const fpg_region *r) {
    uint32_t amax = 0;
    for (int64_t row = r->row; row < r->row + r->rows; row++) {
        amax = fpg_max_bits(
            amax, quantise_row(context, (fpg_row_chunk){r->batch, row, r->column, r->columns}));
    }
    return amax;
}

static bool only_dequantises(const fpg_cast_call *call) {
    const fpg_cast_params *params = &call->params;
    return fpg_takes_decoded_bits(call->to) && !call->scaled && !call->through && !params->amax &&
           !params->destination.quant.tensor_scale && !params->source.transposed &&
           params->source.data != params->destination.data;
}

static uint32_t dequantise_task(const void *context, const fpg_region *r) {
    const scaled_cast *c = context;
    for (int64_t row = r->row; row < r->row + r->rows; row++) {
        for (int64_t along = 0; along < r->columns; along += FPG_ROW_CHUNK) {
            const fpg_row_chunk chunk = {r->batch, row, r->column + along,
                                         fpg_smaller(FPG_ROW_CHUNK, r->columns - along)};
            fpg_decode_chunk(&c->source, &chunk, destination_of(c->call, &chunk),
                             c->source.access.streams);
        }
    }
    return 0;
}

// A region's side holds whole blocks and fills whole bytes. It is the longest such side that is no
// longer than `wanted`, or the shortest if there is none.
static int64_t region_side(uint32_t block, int64_t wanted) {
    const int64_t unit = FPG_BYTE_UNIT((int64_t)block);
    return unit < wanted ? wanted / unit * unit : unit;
}

static fpg_shape region_size(const scaled_cast *c) {
    const fpg_cast_params *params = &c->call->params;
    if (!c->finds_block_scales) {
        return fpg_task_size(params, 2); // small regions, as for several threads
    }
    const uint32_t rows = c->rule->block_rows;
    const uint32_t columns = c->rule->block_columns;
    const bool transposes = params->source.transposed;
    const int64_t height = transposes ? region_side(rows, FPG_TILE) : rows;
    int64_t width = c->rule->candidates ? SEARCH_REGION_COLUMNS : FPG_ROW_CHUNK;
    width = transposes ? FPG_TILE : rows > 1 ? TALL_REGION_COLUMNS : width;
    if (c->rule->needs_range) {
        width = fpg_smaller(width, FPG_MAX_RANGES / (height / rows) * columns);
    }
    return (fpg_shape){1, height, columns ? region_side(columns, width) : params->shape.columns};
}

// Fast division may overflow to Inf, which is harmless only if the element saturates: then Inf and
// the largest float have the same code.
static fpg_block_operation division_for(const fpg_cast_call *call) {
    if (fpg_rounded_by(call)->description.saturation != FPG_SATURATE_ON) {
        return FPG_DIVIDE;
    }
    return fpg_multiplies_by_reciprocal(call) ? FPG_MULTIPLY_UNCHECKED : FPG_DIVIDE_UNCHECKED;
}

// The operations that remain once a scaled format's scales have been applied.
static fpg_cpu_ops last_ops(const scaled_cast *c) {
    const fpg_cast_call *call = c->call;
    const bool has_plain_through = call->through && !call->scaled;
    const bool has_plain_destination = call->through || !call->scaled;
    return (fpg_cpu_ops){
        .kernels = c->kernels,
        .from = fpg_f32(),
        .through = has_plain_through ? call->through : NULL,
        .to = call->to,
        .through_scale = fpg_read_scale(has_plain_through ? c->tensor_scale : NULL),
        .destination_scale = fpg_read_scale(
            has_plain_destination ? call->params.destination.quant.tensor_scale : NULL),
        .access = {.prefetches = c->source.access.prefetches && fpg_holds_floats(&c->source),
                   .streams = c->source.access.streams}};
}

static void cast_regions(scaled_cast *c) {
    const fpg_cast_params *params = &c->call->params;
    fpg_tasks tasks = {.context = c,
                       .shape = params->shape,
                       .threads = c->threads,
                       .streams = c->source.access.streams};
    c->division = c->rule ? division_for(c->call) : FPG_DIVIDE;
    c->last_ops = last_ops(c);
    fpg_quantise_params fast_path;
    if (fpg_plan_quantising(&c->source, &fast_path)) {
        c->fast_path = &fast_path;
        tasks.run = quantise_task;
        tasks.size = fpg_task_size(params, c->threads);
        tasks.size.columns = fpg_round_up(tasks.size.columns, (int64_t)fast_path.chunk);
    } else {
        tasks.run = only_dequantises(c->call) ? dequantise_task : general_task;
        tasks.size = region_size(c);
    }
    fpg_raise_amax(params->amax, fpg_run_tasks(&tasks));
    c->fast_path = NULL;
}

// ---- 4. History ----

static double value_of(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void record_history(const scaled_cast *c) {
    fpg_amax_history *history = c->call->params.history;
    const fenv_t theirs = fpg_use_default_environment();
    if (c->rule->is_autoflex) {
        uint32_t scale[FPG_ROW_CHUNK_PADDED];
        fpg_factors_from(c->kernels, c->call->scaled, c->scales->data, c->tensor_scale, 1, scale);
        fpg_record_autoflex(history, value_of(scale[0]), value_of(c->rule->element_step),
                            value_of(c->rule->element_max));
    } else {
        fpg_record_delayed(history, c->rule->history, fpg_largest_kept(history, 0, 1));
    }
    fesetenv(&theirs);
}

// ---- The pipeline ----

void fpg_cpu_scaled_cast(const fpg_cpu *cpu, const fpg_cast_call *call) {
    scaled_cast c = {.call = call,
                     .kernels = cpu->isa->kernels,
                     .threads = fpg_threads_for(cpu, call->params.shape),
                     .source = {cpu->isa->kernels, call, fpg_access_of(call)},
                     .rule = call->scaled ? &call->scaled->rule : NULL,
                     .scales = &fpg_rounding_quant(call)->blocks,
                     .tensor_scale = fpg_rounding_quant(call)->tensor_scale,
                     .finds_block_scales = fpg_finds_block_scales(call)};
    if (fpg_finds_tensor_scale(call) || fpg_finds_matrix_scales(call)) {
        choose_per_tensor_scales(&c);
    }
    cast_regions(&c);
    if (call->params.history) {
        record_history(&c);
    }
}
