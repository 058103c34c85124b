#include "cpu/cast.h"

#include <stdalign.h>
#include <string.h>

enum {
    BLOCK = 1024,                 // elements whose intermediate forms stay in the first-level cache
    TASK = 32 * BLOCK,            // elements of a row that one thread takes at a time
    TILE = FPG_STEP,              // the side of a square that is transposed at once
    ELEMENTS_PER_THREAD = 1 << 17 // fewer do not pay for waking a thread
};

// One pair of formats, and the stages between them.
typedef struct {
    const fpg_kernels *kernels;
    const fpg_format *from;
    const fpg_format *to;
    bool unpacks, decodes, encodes, packs;
} pipeline;

static bool is_packed(const fpg_format *format) {
    return fpg_word_bits(format->codec.storage_bits) != format->codec.storage_bits;
}

static pipeline pipeline_for(const fpg_kernels *kernels, const fpg_format *from,
                             const fpg_format *to) {
    const bool encodes = !fpg_is_f64(to) && (fpg_is_f64(from) || !fpg_takes_decoded_bits(to));
    const bool decodes = !fpg_is_f64(from) && !(encodes && fpg_is_binary32(from));
    return (pipeline){kernels, from, to, is_packed(from), decodes, encodes, is_packed(to)};
}

static size_t bytes_of(const fpg_format *format, int64_t elements) {
    return (size_t)fpg_packed_bytes(elements, fpg_storage_bits(format));
}

// Whole steps, up to a block.
static void convert_block(const pipeline *p, const uint8_t *source, uint8_t *destination,
                          size_t count, const fpg_run_draws *draws) {
    alignas(64) uint8_t words[4 * BLOCK];
    alignas(64) uint8_t floats[4 * BLOCK];
    const fpg_kernels *kernels = p->kernels;
    if (p->unpacks) {
        kernels->unpack(p->from->codec.storage_bits, source, words, count);
        source = words;
    }
    if (p->decodes) {
        uint8_t *decoded = p->encodes || fpg_is_f64(p->to) ? floats : destination;
        kernels->decode(&p->from->codec, source, decoded, count);
        source = decoded;
    }
    if (p->encodes) {
        fpg_encoder *encode = fpg_is_f64(p->from) ? kernels->encode_f64 : kernels->encode_f32;
        encode(&p->to->codec, source, p->packs ? words : destination, count,
               fpg_is_stochastic(p->to) ? draws : NULL);
    } else if (fpg_is_f64(p->from)) {
        memmove(destination, source, 8 * count);
    } else if (fpg_is_f64(p->to)) {
        kernels->widen(source, destination, count);
    }
    if (p->packs) {
        kernels->pack(p->to->codec.storage_bits, words, destination, count);
    }
}

// Less than a step, through buffers, so that no byte beyond either end is touched.
static void convert_rest(const pipeline *p, const uint8_t *source, uint8_t *destination,
                         int64_t count, const fpg_run_draws *draws) {
    alignas(64) uint8_t input[8 * FPG_STEP];
    alignas(64) uint8_t output[8 * FPG_STEP];
    memset(input, 0, bytes_of(p->from, FPG_STEP));
    memcpy(input, source, bytes_of(p->from, count));
    convert_block(p, input, output, FPG_STEP, draws);
    const size_t bytes = bytes_of(p->to, count);
    const int64_t spare_bits = 8 * (int64_t)bytes - count * fpg_storage_bits(p->to);
    output[bytes - 1] &= (uint8_t)(0xFF >> spare_bits);
    memcpy(destination, output, bytes);
}

static void convert_run(const pipeline *p, const uint8_t *source, uint8_t *destination,
                        int64_t count, fpg_run_draws draws) {
    while (count >= FPG_STEP) {
        const int64_t block = fpg_smaller(count - count % FPG_STEP, BLOCK);
        convert_block(p, source, destination, (size_t)block, &draws);
        source += bytes_of(p->from, block);
        destination += bytes_of(p->to, block);
        draws.first += (uint64_t)block * draws.step;
        count -= block;
    }
    if (count > 0) {
        convert_rest(p, source, destination, count, &draws);
    }
}

// A rectangle of one batch. Its corner is a multiple of 8 along lines, so it starts on a byte.
typedef struct {
    int64_t batch, row, column, rows, columns;
} region;

static void write_row(const pipeline *p, const fpg_cast_job *job, const region *r, int64_t row,
                      const uint8_t *source) {
    const fpg_run_draws draws = {job->draws.key,
                                 fpg_position(&job->draws, r->batch, row, r->column),
                                 job->draws.column_step};
    uint8_t *line = fpg_line(&job->destination, r->batch, row);
    convert_run(p, source, line + bytes_of(p->to, r->column), r->columns, draws);
}

static void convert_rows(const pipeline *p, const fpg_cast_job *job, const region *r) {
    for (int64_t row = r->row; row < r->row + r->rows; row++) {
        const uint8_t *line = fpg_line(&job->source, r->batch, row);
        write_row(p, job, r, row, line + bytes_of(p->from, r->column));
    }
}

// Decodes columns into a tile of floats or doubles, and rounds the tile's rows.
static void convert_transposed(const pipeline *p, const fpg_cast_job *job, const region *r) {
    union {
        uint32_t floats[TILE];
        uint64_t doubles[TILE];
    } columns[TILE], row;
    const bool is_wide = fpg_is_f64(p->from);
    const fpg_format *exact = is_wide ? fpg_f64() : fpg_f32();
    const pipeline in = pipeline_for(p->kernels, p->from, exact);
    const pipeline out = pipeline_for(p->kernels, exact, p->to);
    for (int64_t j = 0; j < r->columns; j++) {
        const uint8_t *line = fpg_line(&job->source, r->batch, r->column + j);
        convert_run(&in, line + bytes_of(p->from, r->row), (uint8_t *)&columns[j], r->rows,
                    (fpg_run_draws){0});
    }
    for (int64_t i = 0; i < r->rows; i++) {
        for (int64_t j = 0; j < r->columns; j++) {
            if (is_wide) {
                row.doubles[j] = columns[j].doubles[i];
            } else {
                row.floats[j] = columns[j].floats[i];
            }
        }
        write_row(&out, job, r, r->row + i, (const uint8_t *)&row);
    }
}

static void run_task(const pipeline *p, const fpg_cast_job *job, const fpg_shape *size,
                     const fpg_shape *grid, int64_t task) {
    region r = {
        .batch = task / grid->columns / grid->rows,
        .row = task / grid->columns % grid->rows * size->rows,
        .column = task % grid->columns * size->columns,
    };
    r.rows = fpg_smaller(size->rows, job->shape.rows - r.row);
    r.columns = fpg_smaller(size->columns, job->shape.columns - r.column);
    if (job->source.transposed) {
        convert_transposed(p, job, &r);
    } else {
        convert_rows(p, job, &r);
    }
}

void fpg_cpu_cast(const fpg_cpu *cpu, const fpg_cast_call *call) {
    const fpg_cast_job *job = &call->job;
    const fpg_shape shape = job->shape;
    const int64_t elements = fpg_elements(shape);
    if (elements == 0) {
        return;
    }
    const pipeline p = pipeline_for(cpu->isa->kernels, call->from, call->to);
    const fpg_shape size = job->source.transposed
                               ? (fpg_shape){1, TILE, TILE}
                               : (fpg_shape){1, fpg_ceil_div(TASK, shape.columns), TASK};
    const fpg_shape grid = {shape.batches, fpg_ceil_div(shape.rows, size.rows),
                            fpg_ceil_div(shape.columns, size.columns)};
    const int64_t tasks = grid.batches * grid.rows * grid.columns;
    const int threads = (int)fpg_smaller(cpu->threads, elements / ELEMENTS_PER_THREAD);
    if (threads <= 1) { // even a team of one costs a small cast too much
        for (int64_t task = 0; task < tasks; task++) {
            run_task(&p, job, &size, &grid, task);
        }
        return;
    }
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int64_t task = 0; task < tasks; task++) {
        run_task(&p, job, &size, &grid, task);
    }
}
