#include "cpu/cast.h"

#include "core/environment.h"
#include "cpu/environment.h"
#include "cpu/pipeline.h"

enum {
    TASK = 1 << 15,               // elements of a row that one thread takes at a time
    TILE = FPG_STEP,              // the side of a square that is transposed at once
    CACHED_BYTES = 1 << 25,       // about what a last-level cache holds
    ELEMENTS_PER_THREAD = 1 << 17 // fewer do not pay for waking a thread
};

// A cast, cut into tasks of one size.
typedef struct {
    const fpg_cast_job *job;
    fpg_pipeline pipeline;
    fpg_shape size, grid;
} division;

// A rectangle of one batch. Its corner is a multiple of 8 along lines, so it starts on a byte.
typedef struct {
    int64_t batch, row, column, rows, columns;
} region;

static uint32_t write_row(const fpg_pipeline *p, const fpg_cast_job *job, const region *r,
                          int64_t row, const uint8_t *source) {
    const fpg_run_draws draws = {job->draws.key,
                                 fpg_position(&job->draws, r->batch, row, r->column),
                                 job->draws.column_step};
    uint8_t *line = fpg_line(&job->destination, r->batch, row);
    return fpg_convert_run(p, source, line + fpg_bytes_of(p->to, r->column), r->columns, draws);
}

static uint32_t convert_rows(const fpg_pipeline *p, const fpg_cast_job *job, const region *r) {
    uint32_t amax = 0;
    for (int64_t row = r->row; row < r->row + r->rows; row++) {
        const uint8_t *line = fpg_line(&job->source, r->batch, row);
        amax = fpg_higher(amax, write_row(p, job, r, row, line + fpg_bytes_of(p->from, r->column)));
    }
    return amax;
}

// Decodes columns into a tile of floats or doubles, and takes the other steps on the tile's rows.
static uint32_t convert_transposed(const fpg_pipeline *p, const fpg_cast_job *job,
                                   const region *r) {
    union {
        uint32_t floats[TILE];
        uint64_t doubles[TILE];
    } columns[TILE], row;
    const bool is_wide = fpg_is_f64(p->from);
    fpg_pipeline out = *p;
    out.from = is_wide ? fpg_f64() : fpg_f32();
    const fpg_pipeline in = {.kernels = p->kernels, .from = p->from, .to = out.from};
    for (int64_t j = 0; j < r->columns; j++) {
        const uint8_t *line = fpg_line(&job->source, r->batch, r->column + j);
        fpg_convert_run(&in, line + fpg_bytes_of(p->from, r->row), (uint8_t *)&columns[j], r->rows,
                        (fpg_run_draws){0});
    }
    uint32_t amax = 0;
    for (int64_t i = 0; i < r->rows; i++) {
        for (int64_t j = 0; j < r->columns; j++) {
            if (is_wide) {
                row.doubles[j] = columns[j].doubles[i];
            } else {
                row.floats[j] = columns[j].floats[i];
            }
        }
        amax = fpg_higher(amax, write_row(&out, job, r, r->row + i, (const uint8_t *)&row));
    }
    return amax;
}

static uint32_t run_task(const division *d, int64_t task) {
    region r = {
        .batch = task / d->grid.columns / d->grid.rows,
        .row = task / d->grid.columns % d->grid.rows * d->size.rows,
        .column = task % d->grid.columns * d->size.columns,
    };
    r.rows = fpg_smaller(d->size.rows, d->job->shape.rows - r.row);
    r.columns = fpg_smaller(d->size.columns, d->job->shape.columns - r.column);
    return d->job->source.transposed ? convert_transposed(&d->pipeline, d->job, &r)
                                     : convert_rows(&d->pipeline, d->job, &r);
}

// Threads and other calls may share `amax`.
static void raise_amax(float *amax, int32_t bits) {
    typedef int32_t __attribute__((may_alias)) float_bits;
    int32_t known = __atomic_load_n((float_bits *)amax, __ATOMIC_RELAXED);
    while (known < bits && !__atomic_compare_exchange_n((float_bits *)amax, &known, bits, true,
                                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}

// One thread's share of the tasks.
static void run_share(const division *d, int64_t share, int64_t shares) {
    const int64_t tasks = fpg_elements(d->grid);
    const int64_t first = tasks / shares * share + fpg_smaller(share, tasks % shares);
    const int64_t end = first + tasks / shares + (share < tasks % shares);
    const fpg_cast_environment theirs = fpg_enter_cast_environment();
    uint32_t amax = 0;
    for (int64_t task = first; task < end; task++) {
        amax = fpg_higher(amax, run_task(d, task));
    }
    fpg_leave_cast_environment(theirs, d->pipeline.access.streams);
    if (d->job->amax) {
        raise_amax(d->job->amax, (int32_t)amax);
    }
}

FPG_STARTS_THREADS static void run_team(const division *d, int threads) {
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int share = 0; share < threads; share++) {
        run_share(d, share, threads);
    }
}

static fpg_scale read_scale(const float *scale) {
    return scale ? (fpg_scale){true, *scale} : (fpg_scale){0};
}

// A smaller cast may well find its source in a cache, and its reader the result. Short rows would
// fetch the gaps between them and write parts of lines.
static fpg_access access_of(const fpg_cast_call *call) {
    const fpg_cast_job *job = &call->job;
    const int64_t elements = fpg_elements(job->shape);
    const size_t bytes = fpg_bytes_of(call->from, elements) + fpg_bytes_of(call->to, elements);
    if (bytes < CACHED_BYTES || job->source.transposed || job->shape.columns < TASK) {
        return (fpg_access){0};
    }
    return (fpg_access){.prefetches = true, .streams = job->source.data != job->destination.data};
}

static fpg_shape task_size(const fpg_cast_job *job, int threads) {
    if (job->source.transposed) {
        return (fpg_shape){1, TILE, TILE};
    }
    return threads <= 1 ? (fpg_shape){1, job->shape.rows, job->shape.columns}
                        : (fpg_shape){1, fpg_ceil_div(TASK, job->shape.columns), TASK};
}

void fpg_cpu_cast(const fpg_cpu *cpu, const fpg_cast_call *call) {
    const fpg_cast_job *job = &call->job;
    const fpg_shape shape = job->shape;
    const int64_t elements = fpg_elements(shape);
    if (elements == 0) {
        return;
    }
    const int threads = (int)fpg_smaller(cpu->threads, elements / ELEMENTS_PER_THREAD);
    division d = {
        .job = job,
        .pipeline = {.kernels = cpu->isa->kernels,
                     .from = call->from,
                     .through = call->through,
                     .to = call->to,
                     .source_scale = read_scale(job->source.scale),
                     .through_scale = read_scale(job->through_scale),
                     .destination_scale = read_scale(job->destination.scale),
                     .measures = job->amax != NULL,
                     .access = access_of(call)},
        .size = task_size(job, threads),
    };
    d.grid = (fpg_shape){shape.batches, fpg_ceil_div(shape.rows, d.size.rows),
                         fpg_ceil_div(shape.columns, d.size.columns)};
    if (threads <= 1) { // even a team of one costs a small cast too much
        run_share(&d, 0, 1);
        return;
    }
    const fenv_t theirs = fpg_use_default_environment(); // OpenMP raises flags as it starts
    run_team(&d, threads);
    fesetenv(&theirs);
}
