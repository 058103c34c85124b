#include "checkpoint/quantise/thread_pool.h"

#include <stdlib.h>

#include "cpu/kernels/dispatch.h"
#include "fpgen/kernels/params/cast_grid.h"

enum {
    MEMORY_BYTES = 1 << 27, // only the pages that are touched become resident
    CACHE_LINE_BYTES = 64,
    USUAL_ELEMENTS = 1 << 17, // so that a rectangle stays in a core's cache throughout
    MAX_ELEMENTS = 8 * FPG_MAX_BLOCK_ELEMENTS,
    MAX_ROWS = 1 << 14,
    FORTRAN_COLUMNS = 256,
    TILE_SIDE = 1024 // of a transposed matrix, so that both reads and writes are long
};

void *fpg_arena_take(fpg_arena *arena, int64_t bytes) {
    void *memory = arena->base ? arena->base + arena->used : NULL;
    arena->used += fpg_round_up(bytes, CACHE_LINE_BYTES);
    return memory;
}

fpg_status fpg_open_thread_pool(fpg_thread_pool *pool) {
    fpg_cpu cpu;
    *pool = (fpg_thread_pool){0};
    FPG_TRY(fpg_cpu_get(&cpu));
    pool->threads = cpu.threads;
    pool->memory = aligned_alloc(CACHE_LINE_BYTES, MEMORY_BYTES);
    return pool->memory ? FPG_OK : FPG_NO_MEMORY();
}

void fpg_close_thread_pool(fpg_thread_pool *pool) {
    free(pool->memory);
    pool->memory = NULL;
}

void fpg_begin_phase(const fpg_thread_pool *pool, const char *verb, double total) {
    if (pool->begin_phase) {
        pool->begin_phase(pool->context, verb, total);
    }
}

fpg_status fpg_report_progress(const fpg_thread_pool *pool, double work) {
    return !pool->on_progress || pool->on_progress(pool->context, work)
               ? FPG_OK
               : FPG_FAIL(FPG_FILE_ERROR, "interrupted");
}

fpg_rect fpg_rect_size(const fpg_word_matrix *source, int64_t rows, int64_t block_rows,
                       int64_t block_columns) {
    const int64_t unit = FPG_BYTE_UNIT(block_columns);
    const int64_t block_height = fpg_smaller(block_rows, rows);
    const int64_t tall = fpg_smaller(fpg_round_up(TILE_SIDE, block_height), rows);
    const int64_t wide = fpg_round_up(TILE_SIDE, unit);
    // A transposed array takes square tiles.
    const bool is_transposed = source->array->transposed_rows || source->packing.is_transposed;
    if (is_transposed && tall * wide <= MAX_ELEMENTS) {
        return (fpg_rect){.rows = tall, .columns = fpg_smaller(wide, source->columns)};
    }
    // C order takes full rows, unless they are too long. Fortran order takes tall, narrow
    // rectangles.
    const bool is_fortran = source->array->is_fortran && rows >= USUAL_ELEMENTS / FORTRAN_COLUMNS;
    const bool takes_rows =
        !is_fortran &&
        source->columns <= (block_height > 1 ? MAX_ELEMENTS / block_height : USUAL_ELEMENTS);
    const int64_t wanted = is_fortran
                               ? FORTRAN_COLUMNS
                               : USUAL_ELEMENTS / (source->array->is_fortran ? rows : block_height);
    const int64_t units = fpg_smaller(wanted, MAX_ELEMENTS / block_height) / unit;
    const int64_t columns =
        takes_rows ? source->columns : fpg_smaller((units ? units : 1) * unit, source->columns);
    const int64_t blocks_down = fpg_smaller(USUAL_ELEMENTS / columns, MAX_ROWS) / block_height;
    return (fpg_rect){.rows = fpg_smaller((blocks_down ? blocks_down : 1) * block_height, rows),
                      .columns = columns};
}

typedef struct {
    const fpg_thread_pool *pool;
    const fpg_pass *pass;
    int64_t across, rects;
    _Atomic int next_partition;
    _Atomic fpg_status status;
    char error[4096]; // a copy of the failing thread's fpg_last_error()
} pass_state;

static void report(pass_state *r, fpg_status status) {
    if (r->status != FPG_OK) {
        return;
    }
    status =
        status == FPG_OK ? fpg_report_progress(r->pool, r->pass->work / (double)r->rects) : status;
    if (status != FPG_OK) {
        snprintf(r->error, sizeof r->error, "%s", fpg_last_error());
        r->status = status;
    }
}

static void run_partitions(pass_state *r, fpg_arena arena) {
    const fpg_pass *pass = r->pass;
    const int64_t per_partition = fpg_ceil_div(r->rects, FPG_PARTITIONS);
    for (int partition = r->next_partition++; partition * per_partition < r->rects;
         partition = r->next_partition++) {
        const int64_t end = fpg_smaller((partition + 1) * per_partition, r->rects);
        for (int64_t i = partition * per_partition; i < end && r->status == FPG_OK; i++) {
            fpg_rect rect = {.row = i / r->across * pass->size.rows,
                             .column = i % r->across * pass->size.columns};
            rect.rows = fpg_smaller(pass->size.rows, pass->rows - rect.row);
            rect.columns = fpg_smaller(pass->size.columns, pass->columns - rect.column);
            const fpg_status status = pass->visit(pass->context, arena, rect, partition);
#pragma omp critical(fpg_thread_pool)
            report(r, status);
        }
    }
}

fpg_status fpg_run_pass(const fpg_thread_pool *pool, const fpg_pass *pass) {
    pass_state r = {
        .pool = pool, .pass = pass, .across = fpg_ceil_div(pass->columns, pass->size.columns)};
    r.rects = r.across * fpg_ceil_div(pass->rows, pass->size.rows);
    const int workers =
        (int)fpg_smaller(fpg_smaller(pool->threads, fpg_smaller(r.rects, FPG_PARTITIONS)),
                         MEMORY_BYTES / pass->arena_bytes);
    if (workers == 0) {
        return FPG_NO_MEMORY();
    }
    // The team always has the same size, because OpenMP would stop and start threads to change it.
#pragma omp parallel for num_threads(pool->threads) schedule(static, 1) if (workers > 1)
    for (int worker = 0; worker < workers; worker++) {
        run_partitions(&r, (fpg_arena){pool->memory + worker * pass->arena_bytes, 0});
    }
    return r.status == FPG_OK ? FPG_OK : FPG_FAIL(r.status, "%s", r.error);
}
