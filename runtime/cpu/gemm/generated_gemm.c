// The outer loops of the CPU's GEMM. They block for the caches as BLIS does, but K is the innermost
// loop, so that a tile's accumulators stay in the cache until its epilogue has run.
//
//     for each batch, and each MAX_STAGED_ROWS of A:
//         stage those rows, once for all threads              N, in panels of 64
//         for each tile of D, on any thread:                 +------+------+------+
//             mainloop along all of K              tile_rows | 0    | 1    | 2    |
//             epilogue                                       +------+------+------+
//                                                            | 3    | 4    | 5    |
//                                                            +------+------+------+
//
// In a grouped GEMM, the staged rows belong to many groups, and each row of tiles to one of them.
// So the threads share the tiles of all those groups, however few rows each group has.
#include "cpu/gemm/generated_gemm.h"

#include <stdatomic.h>

#include "cpu/cast/tasks.h"
#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/groups.h"
#include "cpu/gemm/mainloop.h"
#include "cpu/gemm/operands.h"

enum {
    ACC_TILE_FLOATS = FPG_MAX_TILE_ROWS * FPG_PANEL,
    MAX_STAGED_ROWS = 2 * FPG_MAX_TILE_ROWS,
    MAX_STAGED_BYTES = 1 << 24,   // exceeded only if one FPG_ROW_GROUP needs more
    MIN_SHARED_STAGING = 1 << 14, // one thread stages an A with fewer elements
    DECODING_ROWS = 3,            // decoding B takes about as long as multiplying this many rows
    WORK_PER_THREAD = 1 << 18     // fewer multiplications do not pay for waking a thread
};

typedef struct {
    float acc_tile[ACC_TILE_FLOATS], scratch[ACC_TILE_FLOATS];
    fpg_mainloop_buffers mainloop;
} thread_buffers;

// The staged rows of one row of tiles. In a grouped GEMM, the batch is their group.
typedef struct {
    int64_t batch, row, rows;
    int64_t cost_before; // the cost of one tile in each earlier row of tiles
} tile_row;

typedef struct {
    const fpg_generated_gemm *how;
    fpg_gemm_call original;
    fpg_gemm_call call; // `original`, with A and B exchanged if swaps_ab is set
    fpg_cpu one_thread;
    int threads;
    fpg_mainloop loop;
    fpg_k_block *k_blocks;
    fpg_segment *segments;
    thread_buffers *buffers;
    int64_t max_staged_rows, staged_rows, staged_batch, panels;
    tile_row *tile_rows;
    int64_t tile_row_count;
    int64_t cost;          // of one tile in each row of tiles
    _Atomic int64_t *next; // the first tile that no thread has claimed
} gemm;

static fpg_gemm_call swapped(const fpg_gemm_call *call) {
    fpg_gemm_call other = *call;
    other.formats.a = call->formats.b, other.formats.b = call->formats.a;
    other.params.a = fpg_transposed_view(call->params.b);
    other.params.b = fpg_transposed_view(call->params.a);
    other.params.shape.rows = call->params.shape.columns;
    other.params.shape.columns = call->params.shape.rows;
    return other;
}

static void *take(uint8_t *workspace, size_t *used, size_t bytes) {
    const size_t start = *used;
    *used += (size_t)fpg_round_up((int64_t)bytes, FPG_WORKSPACE_ALIGNMENT);
    return workspace ? workspace + start : NULL;
}

// Never falls as M grows, so that a plan's workspace covers its smaller runs.
static int count_threads(const gemm *g) {
    const fpg_gemm_params *params = &g->call.params;
    const int64_t rows = g->max_staged_rows;
    const int64_t matrices = params->groups.count ? fpg_smaller(params->groups.count, rows) : 1;
    const double work = (double)(rows + DECODING_ROWS * matrices) * FPG_PANEL * (double)g->panels *
                        (double)params->k / WORK_PER_THREAD;
    const int64_t tasks = g->panels * (fpg_ceil_div(rows, FPG_ROW_GROUP) + matrices - 1);
    const int threads = g->how->cpu.threads;
    return work < 1 || tasks < 1 ? 1
                                 : (int)fpg_smaller(work < threads ? (int)work : threads, tasks);
}

// Divides the workspace among g's arrays, and returns the bytes used. With NULL it only counts.
static size_t lay_out(const fpg_generated_gemm *how, const fpg_gemm_call *call, uint8_t *workspace,
                      gemm *g) {
    g->how = how, g->original = *call;
    g->call = how->swaps_ab ? swapped(call) : *call;
    const fpg_gemm_params *params = &g->call.params;
    const fpg_segment_counts counts = fpg_count_segments(how->config, params->k);
    fpg_activations *a = &g->loop.a;
    a->config = how->config;
    const int64_t fitting =
        MAX_STAGED_BYTES / ((counts.steps + 1) * FPG_K_STEP * 4 * FPG_ROW_GROUP);
    g->max_staged_rows = fpg_smaller(fpg_smaller(params->shape.rows, MAX_STAGED_ROWS),
                                     (fitting ? fitting : 1) * FPG_ROW_GROUP);
    fpg_size_activations(a, counts, g->max_staged_rows);
    g->panels = fpg_ceil_div(params->shape.columns, FPG_PANEL);
    g->threads = count_threads(g);

    const size_t rows = (size_t)g->max_staged_rows;
    size_t used = 0;
    g->k_blocks = take(workspace, &used, (size_t)counts.k_blocks * sizeof *g->k_blocks);
    g->segments = take(workspace, &used, (size_t)counts.segments * sizeof *g->segments);
    g->tile_rows = take(workspace, &used, rows * sizeof *g->tile_rows);
    a->is_unsafe = take(workspace, &used, rows * sizeof *a->is_unsafe);
    a->scales =
        take(workspace, &used, (size_t)counts.segments * a->scale_stride * sizeof *a->scales);
    a->row_sums = take(workspace, &used, rows * a->row_sum_stride * sizeof *a->row_sums);
    a->words = take(workspace, &used, rows * a->stride * sizeof *a->words);
    g->buffers = take(workspace, &used, (size_t)g->threads * sizeof *g->buffers);
    a->k_blocks = g->k_blocks;
    return used;
}

size_t fpg_generated_gemm_workspace_bytes(const fpg_generated_gemm *how,
                                          const fpg_gemm_call *call) {
    gemm g;
    return lay_out(how, call, NULL, &g);
}

static uint32_t stage_rows(const void *context, const fpg_region *r) {
    const gemm *g = context;
    const fpg_origin origin = {g->staged_batch, g->loop.first_row + r->row, 0};
    fpg_stage_activations(&g->one_thread, &g->call, origin, r->rows, &g->loop.a, r->row);
    return 0;
}

// Runs the epilogue, after transposing the tile back if A and B were exchanged.
static void finish_tile(const gemm *g, fpg_origin origin, fpg_shape tile, thread_buffers *buffers) {
    fpg_acc_tile acc_tile = {buffers->acc_tile, tile.columns, buffers->scratch};
    if (g->how->swaps_ab) {
        for (int64_t i = 0; i < tile.rows; i++) {
            for (int64_t j = 0; j < tile.columns; j++) {
                buffers->scratch[j * tile.rows + i] = buffers->acc_tile[i * tile.columns + j];
            }
        }
        acc_tile = (fpg_acc_tile){buffers->scratch, tile.rows, buffers->acc_tile};
        origin = (fpg_origin){origin.batch, origin.column, origin.row};
        tile = (fpg_shape){1, tile.columns, tile.rows};
    }
    fpg_cpu_epilogue(&g->one_thread, &g->original, origin, tile, acc_tile);
}

// Computes up to `max_panels` tiles from number `first` on, and returns how many. It takes more
// than one only for a single row, so that they share the cost of an epilogue.
static int64_t compute_tile(const gemm *g, int64_t first, int64_t max_panels,
                            thread_buffers *buffers) {
    const tile_row *r = &g->tile_rows[first / g->panels];
    const int64_t panel = first % g->panels;
    const int64_t room = r->rows == 1 ? FPG_MAX_EPILOGUE_SIDE / FPG_PANEL : 1;
    const int64_t panels = fpg_smaller(max_panels, room);
    for (int64_t i = 0; i < panels; i++) {
        const fpg_panel_acc acc_tile = {r->batch, r->row, r->rows, (panel + i) * FPG_PANEL,
                                        buffers->acc_tile + i * FPG_PANEL};
        fpg_run_mainloop(&g->loop, &acc_tile, &buffers->mainloop);
    }
    finish_tile(g, (fpg_origin){r->batch, g->loop.first_row + r->row, panel * FPG_PANEL},
                (fpg_shape){1, r->rows, panels * FPG_PANEL}, buffers);
    return panels;
}

// As in OpenMP's guided schedule, claims are long at first, which keeps memory streaming, and short
// at the end, so that the threads finish together. A claim stays within one row of tiles.
static int64_t tiles_to_claim(const gemm *g, int64_t first) {
    const tile_row *r = &g->tile_rows[first / g->panels];
    const int64_t panel = first % g->panels;
    const int64_t cost = r->rows + DECODING_ROWS;
    const int64_t cost_left = (g->cost - r->cost_before) * g->panels - cost * panel;
    return fpg_smaller(fpg_ceil_div(cost_left, cost * (2 * g->threads - 1)), g->panels - panel);
}

static uint32_t compute_tiles(const void *context, const fpg_region *thread) {
    const gemm *g = context;
    const int64_t tasks = g->tile_row_count * g->panels;
    int64_t first = atomic_load_explicit(g->next, memory_order_relaxed);
    while (first < tasks) {
        const int64_t end = first + tiles_to_claim(g, first);
        if (atomic_compare_exchange_weak_explicit(g->next, &first, end, memory_order_relaxed,
                                                  memory_order_relaxed)) {
            while (first < end) {
                first += compute_tile(g, first, end - first, &g->buffers[thread->batch]);
            }
        }
    }
    return 0;
}

// Appends a batch's next `rows` rows to those that will be staged, and cuts them into rows of
// tiles. If there are too few panels to occupy the threads, the tiles get fewer rows.
static void add_rows(gemm *g, int64_t batch, int64_t rows) {
    const int64_t for_threads = g->threads > 1 ? fpg_ceil_div(2 * g->threads, g->panels) : 1;
    const int64_t remaining = g->call.params.shape.rows - g->loop.first_row;
    const int64_t height = fpg_smaller(
        fpg_ceil_div(fpg_smaller(remaining, g->max_staged_rows), for_threads), FPG_MAX_TILE_ROWS);
    const int64_t step =
        fpg_round_up(fpg_ceil_div(rows, fpg_ceil_div(rows, height)), FPG_ROW_GROUP);
    for (int64_t row = 0; row < rows; row += step) {
        tile_row *added = &g->tile_rows[g->tile_row_count++];
        *added = (tile_row){batch, g->staged_rows + row, fpg_smaller(step, rows - row), g->cost};
        g->cost += added->rows + DECODING_ROWS;
    }
    g->staged_rows += rows;
    g->staged_batch = batch;
}

// Stages and multiplies the rows that have been added, and moves on past them.
static void compute_added_rows(gemm *g) {
    const fpg_shape a = {1, g->staged_rows, g->call.params.k};
    const bool is_large = a.rows > FPG_ROW_GROUP && fpg_elements(a) >= MIN_SHARED_STAGING;
    fpg_run_tasks(&(fpg_tasks){.run = stage_rows,
                               .context = g,
                               .shape = {1, a.rows, 1},
                               .size = {1, FPG_ROW_GROUP, 1},
                               .threads = is_large ? g->threads : 1});
    _Atomic int64_t next = 0;
    g->next = &next;
    fpg_run_tasks(&(fpg_tasks){.run = compute_tiles,
                               .context = g,
                               .shape = {g->threads, 1, 1},
                               .size = {1, 1, 1},
                               .threads = g->threads});
    g->next = NULL;
    g->loop.first_row += g->staged_rows;
    g->staged_rows = g->tile_row_count = g->cost = 0;
}

// A group that does not fit beside the earlier ones waits, since cutting it would decode B twice.
static void add_matrix(gemm *g, int64_t batch, int64_t rows) {
    for (; rows > 0; rows -= g->max_staged_rows) {
        if (g->staged_rows > 0 && g->staged_rows + rows > g->max_staged_rows) {
            compute_added_rows(g);
        }
        add_rows(g, batch, fpg_smaller(rows, g->max_staged_rows));
    }
}

static void compute_batches(gemm *g) {
    const fpg_shape d = g->call.params.shape;
    for (int64_t batch = 0; batch < d.batches; batch++) {
        g->loop.first_row = 0;
        add_matrix(g, batch, d.rows);
        compute_added_rows(g);
    }
}

static void compute_groups(gemm *g) {
    const fpg_groups *groups = &g->call.params.groups;
    g->original.params.shape.batches = groups->count; // the epilogue takes a group as its batch
    for (int64_t group = 0; group < groups->count; group++) {
        add_matrix(g, group, fpg_group_rows(groups, group));
    }
    compute_added_rows(g);
}

void fpg_run_generated_gemm(const fpg_generated_gemm *how, const fpg_gemm_call *call) {
    gemm g = {0};
    lay_out(how, call, call->workspace, &g);
    const fpg_gemm_params *params = &g.call.params;
    g.one_thread = (fpg_cpu){how->cpu.isa, 1};
    g.loop.call = &g.call;
    g.loop.takes_dot_products = how->takes_dot_products;
    g.loop.b = (fpg_b_source){.cpu = &g.one_thread,
                              .format = g.call.formats.b,
                              .view = params->b,
                              .panels = call->panels};
    if (how->config->kernel) {
        fpg_prepare_source(&g.loop.b, fpg_order_for(how->config));
    }
    fpg_cut_segments(how->config, params->k, g.k_blocks, g.segments);
    (params->groups.count ? compute_groups : compute_batches)(&g);
}
