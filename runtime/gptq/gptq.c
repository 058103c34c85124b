// Rows are independent, so a task takes a tile of 64 rows through all the columns, with a row in
// each lane. The columns go in panels: one GEMM feeds in the errors from outside a panel, and then
// its columns are rounded in turn.
//
//     | rounded: their errors feed the panel | panel | rounded only in an earlier sweep |
#include "gptq/gptq.h"

#include <stdlib.h>
#include <string.h>

#include "cpu/cast/tasks.h"
#include "gptq/grid.h"

enum {
    PANEL = 16 // columns, unless a panel is a block
};

// What all tasks share.
typedef struct {
    const fpg_gptq_problem *problem;
    const fpg_tensor *weights, *destination;
    const fpg_format *element;
    const fpg_isa *isa;
    size_t columns, block_length;
} job;

// The three arrays of columns are in the problem's order.
typedef struct {
    const job *job;
    fpg_tile_rows rows;
    fpg_tile_column *weights, *errors, *elements;
    fpg_tile_grid *grids; // for each block
} tile;

typedef struct {
    size_t first, count;
    const float *coefficients; // the row of the first column, in `feedback` or `descent`
    fpg_tile_column targets[FPG_MAX_RECHOSEN_BLOCK];
} panel;

static size_t block_at(const job *j, size_t place) {
    return (size_t)j->problem->order[place] / j->block_length;
}

static size_t count_blocks(const job *j) {
    return (j->columns + j->block_length - 1) / j->block_length;
}

static size_t panel_length(const job *j, size_t first) {
    const bool is_block = j->problem->rechooses_scales;
    size_t count = 1;
    while (first + count < j->columns && count < (is_block ? j->block_length : PANEL) &&
           (!is_block || block_at(j, first + count) == block_at(j, first))) {
        count++;
    }
    return count;
}

static void subtract(const fpg_tile_column *restrict a, const fpg_tile_column *restrict b,
                     fpg_tile_column *restrict difference) {
    for (size_t lane = 0; lane < FPG_TILE_ROWS; lane++) {
        difference->rows[lane] = a->rows[lane] - b->rows[lane];
    }
}

// Sums each target but for the errors within the panel. Those after it count up to column `end`.
static void start_panel(const tile *t, const float *matrix, size_t first, size_t end, panel *p) {
    const size_t n = t->job->columns;
    p->first = first;
    p->count = panel_length(t->job, first);
    p->coefficients = matrix + first * n;
    memcpy(p->targets, t->weights + first, p->count * sizeof(fpg_tile_column));
    const size_t after = first + p->count;
    t->job->isa->feedback(p->coefficients, n, t->errors, first, p->targets, p->count);
    t->job->isa->feedback(p->coefficients + after, n, t->errors + after,
                          end > after ? end - after : 0, p->targets, p->count);
}

// Finishes the target of the panel's column j, with the errors of its first `depth` columns.
static void find_target(const tile *t, const panel *p, size_t j, size_t depth,
                        fpg_tile_column *target) {
    const size_t n = t->job->columns;
    *target = p->targets[j];
    t->job->isa->feedback(p->coefficients + j * n + p->first, n, t->errors + p->first, depth,
                          target, 1);
}

static void round_column(tile *t, const panel *p, size_t j, size_t depth) {
    const size_t place = p->first + j;
    fpg_tile_column values;
    find_target(t, p, j, depth, &values);
    fpg_round_to_grid(&t->rows, &t->grids[block_at(t->job, place)], &values, &t->elements[place]);
    subtract(&t->weights[place], &values, &t->errors[place]);
}

// Searches on the targets that the block would have if its own rounding were exact.
static fpg_status rechoose_scales(tile *t, const panel *p) {
    fpg_tile_column values[FPG_MAX_RECHOSEN_BLOCK];
    for (size_t j = 0; j < p->count; j++) {
        find_target(t, p, j, j, &values[j]);
        subtract(&t->weights[p->first + j], &values[j], &t->errors[p->first + j]);
    }
    const size_t block = block_at(t->job, p->first);
    FPG_TRY(fpg_search_block(&t->rows, (int64_t)block, values, t->job->problem->pivots + p->first,
                             p->count));
    fpg_load_grid(&t->rows, (int64_t)block, &t->grids[block]);
    return FPG_OK;
}

static fpg_status round_with_feedback(tile *t) {
    const fpg_gptq_problem *problem = t->job->problem;
    for (size_t block = 0; !problem->rechooses_scales && block < count_blocks(t->job); block++) {
        fpg_load_grid(&t->rows, (int64_t)block, &t->grids[block]);
    }
    panel p;
    for (size_t first = 0; first < t->job->columns; first += p.count) {
        start_panel(t, problem->feedback, first, first, &p);
        FPG_TRY(problem->rechooses_scales ? rechoose_scales(t, &p) : FPG_OK);
        for (size_t j = 0; j < p.count; j++) {
            round_column(t, &p, j, j);
        }
    }
    return FPG_OK;
}

static void descend(tile *t) {
    panel p;
    for (size_t first = 0; first < t->job->columns; first += p.count) {
        start_panel(t, t->job->problem->descent, first, t->job->columns, &p);
        for (size_t j = 0; j < p.count; j++) {
            round_column(t, &p, j, p.count);
        }
    }
}

static uint8_t *row_of(const tile *t, const fpg_tensor *matrix, int64_t lane) {
    return (uint8_t *)matrix->data + (t->rows.first_row + lane) * matrix->row_stride;
}

static void load_weights(tile *t) {
    for (int64_t lane = 0; lane < t->rows.count; lane++) {
        const float *row = (const void *)row_of(t, t->job->weights, lane);
        for (size_t place = 0; place < t->job->columns; place++) {
            t->weights[place].rows[lane] = row[t->job->problem->order[place]];
        }
    }
}

static void store_elements(tile *t) {
    const fpg_cpu_ops encoding = {
        .kernels = t->rows.kernels, .from = fpg_f32(), .to = t->rows.element};
    float *row = (float *)t->errors; // they are no longer needed
    for (int64_t lane = 0; lane < t->rows.count; lane++) {
        for (size_t place = 0; place < t->job->columns; place++) {
            row[t->job->problem->order[place]] = t->elements[place].rows[lane];
        }
        fpg_convert_elements(&encoding, (const uint8_t *)row, row_of(t, t->job->destination, lane),
                             (int64_t)t->job->columns, (fpg_chunk_rng){0});
    }
}

// Returns an fpg_status.
static uint32_t solve_tile(const void *context, const fpg_region *region) {
    const job *j = context;
    const size_t bytes =
        3 * j->columns * sizeof(fpg_tile_column) + count_blocks(j) * sizeof(fpg_tile_grid);
    fpg_tile_column *memory = aligned_alloc(sizeof(fpg_tile_column), bytes);
    if (!memory) {
        return FPG_OUT_OF_MEMORY;
    }
    memset(memory, 0, j->columns * sizeof *memory);
    tile t = {.job = j,
              .rows = {j->isa->kernels, j->destination, j->element, region->row, region->rows},
              .weights = memory,
              .errors = memory + j->columns,
              .elements = memory + 2 * j->columns,
              .grids = (fpg_tile_grid *)(memory + 3 * j->columns)};
    load_weights(&t);
    const fpg_status status = round_with_feedback(&t);
    if (status == FPG_OK) {
        for (int sweep = 0; sweep < j->problem->sweeps; sweep++) {
            descend(&t);
        }
        store_elements(&t);
    }
    free(memory);
    return (uint32_t)status;
}

static fpg_status choose_all_scales(const job *j) {
    float *importance = calloc(j->columns, sizeof *importance);
    if (!importance) {
        return FPG_NO_MEMORY();
    }
    for (size_t place = 0; place < j->columns; place++) {
        importance[j->problem->order[place]] = j->problem->pivots[place];
    }
    const fpg_cast_options options = fpg_search_options(j->destination, importance);
    const fpg_status status = fpg_choose_scales(j->weights, j->destination, &options);
    free(importance);
    return status;
}

static fpg_cast_options options_for(const fpg_tensor *destination) {
    return fpg_is_scaled(destination->format)
               ? fpg_search_options(destination, NULL)
               : (fpg_cast_options){.size = sizeof(fpg_cast_options),
                                    .rounding = FPG_ROUND_NEAREST_EVEN,
                                    .saturation = FPG_SATURATE_ON};
}

static fpg_status check_problem(const job *j) {
    const fpg_tensor *w = j->weights;
    const fpg_tensor *q = j->destination;
    if (w->device != FPG_CPU || !fpg_is_binary32(w->format) || w->transposed || q->transposed ||
        w->batches != 1 || fpg_is_f64(q->format)) {
        return FPG_INVALID("GPTQ rounds one row-major matrix of f32 on the CPU, to at most f32");
    }
    for (size_t place = 0; j->problem->order && place < j->columns; place++) {
        if ((uint64_t)j->problem->order[place] >= j->columns) {
            return FPG_INVALID("the order names a column that the weights lack");
        }
    }
    const bool can_rechoose = fpg_is_scaled(q->format) && q->format->rule.block_rows == 1 &&
                              j->block_length <= FPG_MAX_RECHOSEN_BLOCK;
    if (j->problem->rechooses_scales && !can_rechoose) {
        return FPG_INVALID("only a short block within a row can have its scale chosen again");
    }
    const fpg_cast_options options = options_for(q);
    return fpg_cast_prepare(w, q, &options);
}

fpg_status fpg_gptq(const fpg_tensor *weights, const fpg_tensor *destination,
                    const fpg_gptq_problem *problem) {
    const fpg_format *format = destination->format;
    const size_t columns = (size_t)weights->columns;
    const size_t block = fpg_is_scaled(format) ? format->rule.block_columns : 0;
    fpg_cpu cpu;
    FPG_TRY(fpg_cpu_get(&cpu));
    job j = {problem, weights, destination, NULL, cpu.isa, columns, block ? block : columns};
    FPG_TRY(check_problem(&j));
    if (!problem->order || fpg_is_empty(weights)) {
        const fpg_cast_options nearest = options_for(destination);
        return fpg_cast(weights, destination, &nearest);
    }
    FPG_TRY(fpg_format_with(fpg_element_of(format), FPG_ROUND_NEAREST_EVEN, FPG_SATURATE_ON,
                            &j.element));
    FPG_TRY(fpg_is_scaled(format) && !problem->rechooses_scales ? choose_all_scales(&j) : FPG_OK);
    const int64_t tiles = fpg_ceil_div(weights->rows, FPG_TILE_ROWS);
    // The arguments have been checked, so a task can fail only for want of memory.
    const uint32_t failure =
        fpg_run_tasks(&(fpg_tasks){.run = solve_tile,
                                   .context = &j,
                                   .shape = fpg_shape_of(weights),
                                   .size = {1, FPG_TILE_ROWS, weights->columns},
                                   .threads = (int)fpg_smaller(cpu.threads, tiles)});
    return failure ? FPG_NO_MEMORY() : FPG_OK;
}
