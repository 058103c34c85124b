#include "cpu/gemm.h"

#include <stdio.h>
#include <string.h>

#include "core/environment.h"
#include "cpu/cast.h"

// Panels are large, so that each decoded element serves many products.
enum {
    PANEL_SIDE = 1024,
    PANEL_DEPTH = 512,
    LOOP_DEPTH = 32, // rows of B that the plain loop keeps in cache
    PRODUCTS_PER_THREAD = 1 << 20
};

typedef struct {
    int64_t batch, row, column, rows, columns;
} panel;

typedef struct {
    const fpg_blas *blas;
    const fpg_gemm_call *call;
    fpg_cpu cpu;
    fpg_cpu between_products; // BLAS threads spin after a call, and a second team would fight them
    float *a, *b, *sums, *term;
} context;

// The floats of each buffer in the workspace.
typedef struct {
    int64_t a, b, sums, term;
} buffers;

static buffers buffers_for(const fpg_gemm_call *call) {
    const int64_t rows = fpg_smaller(call->job.shape.rows, PANEL_SIDE);
    const int64_t columns = fpg_smaller(call->job.shape.columns, PANEL_SIDE);
    const int64_t depth = fpg_smaller(call->job.depth, PANEL_DEPTH);
    const bool has_terms = call->formats.c || call->formats.bias;
    return (buffers){rows * depth, depth * columns, rows * columns, has_terms ? rows * columns : 0};
}

fpg_status fpg_cpu_gemm_plan(const fpg_gemm_call *call, fpg_route route, fpg_cpu_gemm *plan,
                             fpg_gemm_choice *choice) {
    fpg_cpu cpu;
    FPG_TRY(fpg_cpu_get(&cpu));
    const fpg_blas *blas = NULL;
    const fpg_status found = route == FPG_ROUTE_GENERATED ? FPG_UNSUPPORTED : fpg_blas_get(&blas);
    if (route == FPG_ROUTE_VENDOR) {
        FPG_TRY(found);
    }
    plan->blas = found == FPG_OK ? blas : NULL;
    if (plan->blas) {
        snprintf(choice->reason, sizeof choice->reason, "CBLAS, on panels decoded to f32");
    } else {
        snprintf(choice->reason, sizeof choice->reason, "a plain loop on panels decoded to f32: %s",
                 route == FPG_ROUTE_GENERATED ? "the caller chose it" : fpg_last_error());
    }
    const buffers sizes = buffers_for(call);
    choice->route = plan->blas ? FPG_ROUTE_VENDOR : FPG_ROUTE_GENERATED;
    choice->workspace_bytes = (size_t)(sizes.a + sizes.b + sizes.sums + sizes.term) * sizeof(float);
    choice->error_bound = fpg_f32_error_bound(call->job.depth);
    return FPG_OK;
}

static fpg_view corner_of(fpg_view view, const fpg_format *format, const panel *p) {
    const int64_t line = view.transposed ? p->column : p->row;
    const int64_t along = view.transposed ? p->row : p->column;
    view.data = fpg_line(&view, p->batch, line) + fpg_row_bytes(format, along);
    return view;
}

static fpg_view dense_floats(float *floats, int64_t columns) {
    return (fpg_view){.data = (uint8_t *)floats, .line_stride = columns * (int64_t)sizeof *floats};
}

// Decodes a panel into dense rows, or into dense columns if `as_columns`.
static void decode_panel(const context *c, const fpg_view *view, const fpg_format *format,
                         const panel *p, bool as_columns, float *floats) {
    fpg_cast_job job = {
        .shape = {1, as_columns ? p->columns : p->rows, as_columns ? p->rows : p->columns},
        .source = corner_of(*view, format, p),
    };
    job.source.transposed ^= as_columns;
    job.destination = dense_floats(floats, job.shape.columns);
    fpg_cpu_cast(&c->between_products,
                 &(fpg_cast_call){.from = format, .to = fpg_f32(), .job = job});
}

static void multiply_plainly(const context *c, int64_t rows, int64_t columns, int64_t depth) {
    const int threads =
        (int)fpg_smaller(c->cpu.threads, 1 + rows * columns * depth / PRODUCTS_PER_THREAD);
    (void)threads;
#pragma omp parallel num_threads(threads)
    {
        const fenv_t theirs = fpg_use_default_environment();
        for (int64_t first = 0; first < depth; first += LOOP_DEPTH) {
#pragma omp for schedule(static) nowait
            for (int64_t i = 0; i < rows; i++) {
                for (int64_t k = first; k < fpg_smaller(first + LOOP_DEPTH, depth); k++) {
                    c->cpu.isa->kernels->add_multiple(c->a[i * depth + k], c->b + k * columns,
                                                      c->sums + i * columns, (size_t)columns);
                }
            }
        }
        fesetenv(&theirs);
    }
}

static void add_products(const context *c, const panel *d, int64_t first, int64_t depth) {
    const fpg_gemm_job *job = &c->call->job;
    const panel a = {d->batch, d->row, first, d->rows, depth};
    const panel b = {d->batch, first, d->column, depth, d->columns};
    const bool a_columns = c->blas && job->a.transposed;
    const bool b_columns = c->blas && job->b.transposed;
    decode_panel(c, &job->a, c->call->formats.a, &a, a_columns, c->a);
    decode_panel(c, &job->b, c->call->formats.b, &b, b_columns, c->b);
    if (!c->blas) {
        multiply_plainly(c, d->rows, d->columns, depth);
        return;
    }
    const int m = (int)d->rows;
    const int n = (int)d->columns;
    const int k = (int)depth;
    c->blas->sgemm(FPG_CBLAS_ROW_MAJOR, a_columns ? FPG_CBLAS_TRANSPOSED : FPG_CBLAS_AS_STORED,
                   b_columns ? FPG_CBLAS_TRANSPOSED : FPG_CBLAS_AS_STORED, m, n, k, 1, c->a,
                   a_columns ? m : k, c->b, b_columns ? k : n, 1, c->sums, n);
}

static void add_term(const context *c, const fpg_view *view, const fpg_format *format,
                     const panel *d, float factor) {
    if (format && factor != 0) {
        decode_panel(c, view, format, d, false, c->term);
        c->cpu.isa->kernels->add_multiple(factor, c->term, c->sums, (size_t)(d->rows * d->columns));
    }
}

static void compute_panel(const context *c, const panel *d) {
    const fpg_gemm_job *job = &c->call->job;
    const fpg_gemm_formats *formats = &c->call->formats;
    const size_t count = (size_t)(d->rows * d->columns);
    memset(c->sums, 0, count * sizeof(float));
    for (int64_t first = 0; first < job->depth; first += PANEL_DEPTH) {
        add_products(c, d, first, fpg_smaller(PANEL_DEPTH, job->depth - first));
    }
    const float alpha = job->alpha.value;
    for (size_t i = 0; alpha != 1 && i < count; i++) {
        c->sums[i] *= alpha;
    }
    add_term(c, &job->c, formats->c, d, job->beta.value);
    add_term(c, &job->bias, formats->bias, d, 1);
    fpg_cast_job store = {
        .shape = {1, d->rows, d->columns},
        .source = dense_floats(c->sums, d->columns),
        .destination = corner_of(job->d, formats->d, d),
        .draws = job->draws,
    };
    store.draws.offset = fpg_position(&job->draws, d->batch, d->row, d->column);
    store.draws.counter = NULL;
    fpg_cpu_cast(&c->between_products,
                 &(fpg_cast_call){.from = fpg_f32(), .to = formats->d, .job = store});
}

fpg_status fpg_cpu_gemm_run(const fpg_cpu_gemm *plan, const fpg_gemm_call *call) {
    context c = {.blas = plan->blas, .call = call};
    FPG_TRY(fpg_cpu_get(&c.cpu));
    c.between_products = (fpg_cpu){c.cpu.isa, c.blas ? 1 : c.cpu.threads};
    const buffers sizes = buffers_for(call);
    c.a = (float *)call->workspace;
    c.b = c.a + sizes.a;
    c.sums = c.b + sizes.b;
    c.term = c.sums + sizes.sums;

    // The caller's flush-to-zero would erase subnormal operands.
    const fenv_t theirs = fpg_use_default_environment();
    const fpg_shape shape = call->job.shape;
    for (int64_t batch = 0; batch < shape.batches; batch++) {
        for (int64_t row = 0; row < shape.rows; row += PANEL_SIDE) {
            for (int64_t column = 0; column < shape.columns; column += PANEL_SIDE) {
                const panel d = {batch, row, column, fpg_smaller(PANEL_SIDE, shape.rows - row),
                                 fpg_smaller(PANEL_SIDE, shape.columns - column)};
                compute_panel(&c, &d);
            }
        }
    }
    fesetenv(&theirs);
    return FPG_OK;
}
