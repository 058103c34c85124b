#include "api/exact_gemm.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/exact_groups.h"
#include "cuda/driver/context.h"

enum {
    // These two count steps, where a step is the largest power of two that divides every value.
    MAX_EXACT_SUM =
        1 << 12, // one bit less than an FP8 accumulator has, for other orders of addition
    MAX_EXACT_OPERAND = 16, // no MMA type rounds such a value
    MAX_BINADES = 100,      // the sum of the formats' distances from 1
    PANEL_ROWS = 16
};

enum {
    A,
    B,
    C,
    BIAS,
    INPUTS
};

// The dot product of a class of A's rows with a class of B's columns, and that of their magnitudes.
typedef struct {
    double value, magnitude;
} dot_product;

struct fpg_exact_gemm {
    fpg_exact_matrix matrices[INPUTS]; // an absent term has no format
    fpg_tensor inputs[INPUTS], d;
    fpg_weights *weights;
    float *tensor_scales; // on the GPU, one for each input
    float alpha, beta, bias_scale;
    int32_t *group_offsets; // on the host, or NULL
    int64_t group_pitch;    // the columns of matrices[B] for each group
    void *group_data;       // on the GPU: the offsets, and then B's tensor scales
    fpg_gemm_args args;
    dot_product *dot_products;
    bool is_exact;
};

static double max_value(const fpg_exact_matrix *p) {
    return p->format ? fpg_max_exact_value(p) : 0;
}

static float tensor_scale_of(const fpg_exact_matrix *p) {
    return p->format->rule.has_tensor_scale ? 2 : 1;
}

// A group's own tensor scale of B is this many times the format's.
static float group_factor(int64_t group) {
    return group % 2 ? 0.5f : 1;
}

static fpg_exact_value *decode_classes(const fpg_exact_matrix *p) {
    fpg_exact_value *values = calloc((size_t)(fpg_class_count(p) * p->k), sizeof *values);
    for (int64_t i = 0; values && i < fpg_class_count(p) * p->k; i++) {
        values[i] = fpg_class_value(p, i / p->k, i % p->k);
        values[i].value *= tensor_scale_of(p);
        values[i].magnitude *= tensor_scale_of(p);
    }
    return values;
}

// Fills the table of dot products, and returns the largest magnitude of any partial sum.
static double multiply_classes(const fpg_exact_gemm *e, const fpg_exact_value *a,
                               const fpg_exact_value *b) {
    const int64_t columns = fpg_class_count(&e->matrices[B]);
    const int64_t length = e->matrices[A].k;
    double peak = 0;
    for (int64_t i = 0; i < fpg_class_count(&e->matrices[A]) * columns; i++) {
        const fpg_exact_value *row = a + i / columns * length;
        const fpg_exact_value *column = b + i % columns * length;
        dot_product sum = {0};
        for (int64_t k = 0; k < length; k++) {
            sum.value += row[k].value * column[k].value;
            sum.magnitude += row[k].magnitude * column[k].magnitude;
            peak = fabs(sum.value) > peak ? fabs(sum.value) : peak;
        }
        e->dot_products[i] = sum;
    }
    return peak;
}

static fpg_status find_dot_products(fpg_exact_gemm *e, double *peak) {
    const fpg_exact_matrix *a = &e->matrices[A];
    const fpg_exact_matrix *b = &e->matrices[B];
    fpg_exact_value *rows = decode_classes(a);
    fpg_exact_value *columns = decode_classes(b);
    e->dot_products =
        calloc((size_t)(fpg_class_count(a) * fpg_class_count(b)), sizeof *e->dot_products);
    const bool has_memory = rows && columns && e->dot_products;
    *peak = has_memory ? multiply_classes(e, rows, columns) : 0;
    free(rows);
    free(columns);
    const double step =
        fpg_exact_step(a) * tensor_scale_of(a) * fpg_exact_step(b) * tensor_scale_of(b);
    e->is_exact = *peak <= MAX_EXACT_SUM * step;
    for (const fpg_exact_matrix *p = a; p < a + INPUTS; p++) {
        e->is_exact &= !p->format || max_value(p) <= MAX_EXACT_OPERAND * fpg_exact_step(p);
    }
    return has_memory ? FPG_OK : FPG_NO_MEMORY();
}

// The power of two that takes `value` to between a half of `limit` and all of it.
static float factor_for(double value, double limit) {
    return value > 0 ? ldexpf(1, ilogb(limit) - ilogb(value) - 1) : 1;
}

// Chooses alpha, beta and the bias's scale to fit the results into D's range, so that a narrow D
// keeps as many of their bits as it can.
static fpg_status choose_factors(fpg_exact_gemm *e, const fpg_format *d) {
    const double limit = fmin(fpg_span_of(&d->description).max, 256 * fpg_unit_of(d));
    int binades = abs(ilogb(limit));
    for (const fpg_exact_matrix *p = e->matrices; p < e->matrices + INPUTS; p++) {
        binades += p->format ? abs(ilogb(p->elements.max)) + abs(ilogb(p->scales.max)) : 0;
        binades += p->offsets.max > 0 ? abs(ilogb(p->offsets.max)) : 0;
    }
    if (binades > MAX_BINADES) {
        return FPG_FAIL(FPG_UNSUPPORTED,
                        "the formats' values are too far from 1 for an exact GEMM");
    }
    double peak = 0;
    FPG_TRY(find_dot_products(e, &peak));
    e->alpha = factor_for(peak, limit / 2);
    e->beta = factor_for(max_value(&e->matrices[C]), limit / 4);
    e->bias_scale = factor_for(max_value(&e->matrices[BIAS]), limit / 4);
    return FPG_OK;
}

static fpg_status upload_inputs(fpg_exact_gemm *e, fpg_stream stream) {
    const float scales[INPUTS] = {[A] = tensor_scale_of(&e->matrices[A]),
                                  [B] = tensor_scale_of(&e->matrices[B]),
                                  [C] = 1,
                                  [BIAS] = e->bias_scale};
    void *memory = NULL;
    FPG_TRY(fpg_alloc(FPG_CUDA, sizeof scales, &memory));
    e->tensor_scales = memory;
    FPG_TRY(fpg_copy(FPG_CPU, scales, FPG_CUDA, memory, sizeof scales, stream));
    for (int i = 0; i < INPUTS; i++) {
        const fpg_exact_matrix *p = &e->matrices[i];
        fpg_tensor *t = &e->inputs[i];
        if (p->format) {
            FPG_TRY(fpg_upload_exact_matrix(p, stream, t));
            t->scale = scales[i] != 1 ? e->tensor_scales + i : NULL;
            *t = p->is_k_major == (i == B) ? fpg_transpose(*t) : *t;
        }
    }
    return FPG_OK;
}

// Turns the uploaded B and bias into a batch for each group, and uploads the offsets.
static fpg_status upload_groups(const fpg_gemm_problem *p, fpg_stream stream, fpg_exact_gemm *e) {
    const size_t bytes = (size_t)p->groups * sizeof(int32_t);
    e->group_offsets = malloc(2 * bytes);
    if (!e->group_offsets) {
        return FPG_NO_MEMORY();
    }
    if (p->group_offsets) {
        memcpy(e->group_offsets, p->group_offsets, bytes);
    } else {
        fpg_random_group_offsets(p->m, p->groups, e->group_offsets);
    }
    float *scales = (float *)(e->group_offsets + p->groups);
    for (int64_t group = 0; group < p->groups; group++) {
        scales[group] = tensor_scale_of(&e->matrices[B]) * group_factor(group);
    }
    FPG_TRY(fpg_alloc(FPG_CUDA, 2 * bytes, &e->group_data));
    fpg_tensor *b = &e->inputs[B];
    *b = p->transposes_b
             ? fpg_transpose(fpg_cut_into_groups(fpg_transpose(*b), true, p->groups, p->n))
             : fpg_cut_into_groups(*b, false, p->groups, p->n);
    b->scale = (float *)e->group_data + p->groups;
    b->scale_batch_stride = sizeof(float);
    fpg_tensor *bias = &e->inputs[BIAS];
    bias->rows = 1;
    bias->batches = p->groups;
    bias->batch_stride = bias->row_stride;
    return fpg_copy(FPG_CPU, e->group_offsets, FPG_CUDA, e->group_data, 2 * bytes, stream);
}

// An fpg_exact_matrix is MN x K, so for C and the bias its K stands for their columns.
static fpg_status prepare(const fpg_gemm_problem *p, fpg_stream stream, fpg_exact_gemm *e) {
    const fpg_gemm_formats *f = &p->formats;
    e->group_pitch = fpg_group_pitch(f->b, p->transposes_b, p->n);
    const int64_t b_columns = p->groups ? p->groups * e->group_pitch : p->n;
    const fpg_exact_matrix matrices[INPUTS] = {
        [A] = {.format = f->a, p->m, p->k, !p->transposes_a, .period = 29},
        [B] = {.format = f->b, b_columns, p->k, p->transposes_b, .period = 31},
        [C] = {.format = f->c, p->m, p->n, !p->transposes_c, .period = 37},
        [BIAS] = {.format = f->bias, fpg_larger(p->groups, 1), p->n, true, .period = 41},
    };
    for (int i = 0; i < INPUTS; i++) {
        e->matrices[i] = matrices[i];
        FPG_TRY(matrices[i].format ? fpg_choose_palettes(&e->matrices[i]) : FPG_OK);
    }
    FPG_TRY(choose_factors(e, f->d));
    FPG_TRY(upload_inputs(e, stream));
    FPG_TRY(p->groups ? upload_groups(p, stream, e) : FPG_OK);
    e->d = p->transposes_d ? fpg_transpose(fpg_matrix(FPG_CUDA, NULL, f->d, p->n, p->m))
                           : fpg_matrix(FPG_CUDA, NULL, f->d, p->m, p->n);
    FPG_TRY(fpg_alloc(FPG_CUDA, (size_t)e->d.batch_stride, &e->d.data));
    const fpg_weights_options options = {
        .size = sizeof options, .stream = stream, .operands = p->prepacking};
    FPG_TRY(p->prepacks_b ? fpg_weights_pack(&e->inputs[B], f->a, &options, &e->weights) : FPG_OK);
    e->args = (fpg_gemm_args){.size = sizeof e->args,
                              .a = &e->inputs[A],
                              .b = e->weights ? NULL : &e->inputs[B],
                              .c = f->c ? &e->inputs[C] : NULL,
                              .bias = f->bias ? &e->inputs[BIAS] : NULL,
                              .d = &e->d,
                              .alpha = &e->alpha,
                              .beta = f->c ? &e->beta : NULL,
                              .offset_counter = FPG_ZERO_COUNTER,
                              .stream = stream,
                              .weights = e->weights,
                              .groups = p->groups,
                              .group_offsets = e->group_data};
    return FPG_OK;
}

fpg_status fpg_exact_gemm_create(const fpg_gemm_problem *problem, fpg_stream stream,
                                 fpg_exact_gemm **exact) {
    *exact = calloc(1, sizeof **exact);
    return *exact ? prepare(problem, stream, *exact) : FPG_NO_MEMORY();
}

void fpg_exact_gemm_destroy(fpg_exact_gemm *exact) {
    if (!exact) {
        return;
    }
    for (int i = 0; i < INPUTS; i++) {
        fpg_free(FPG_CUDA, exact->inputs[i].data);
        fpg_free(FPG_CUDA, exact->inputs[i].scales.data);
    }
    fpg_free(FPG_CUDA, exact->d.data);
    fpg_free(FPG_CUDA, exact->tensor_scales);
    fpg_free(FPG_CUDA, exact->group_data);
    fpg_weights_destroy(exact->weights);
    free(exact->group_offsets);
    free(exact->dot_products);
    free(exact);
}

const fpg_gemm_args *fpg_exact_gemm_args(const fpg_exact_gemm *exact) {
    return &exact->args;
}

// D is checked a panel of rows at a time. Each result in `got` must lie between `low` and `high`.
typedef struct {
    const fpg_exact_gemm *exact;
    double error_bound;
    fpg_tensor d;            // on the host
    int64_t group;           // of the current row
    int64_t *column_classes; // in that group
    float *got, *low, *high;
    int64_t wrong;
    char first_wrong[128];
} comparison;

static double term_at(const fpg_exact_matrix *p, double factor, int64_t row, int64_t column) {
    return p->format ? factor * fpg_class_value(p, fpg_class_of(p, row), column).value : 0;
}

static void enter_group(comparison *c, int64_t group) {
    c->group = group;
    for (int64_t column = 0; column < c->d.columns; column++) {
        c->column_classes[column] =
            fpg_class_of(&c->exact->matrices[B], group * c->exact->group_pitch + column);
    }
}

static void expect_row(comparison *c, int64_t row, float *low, float *high) {
    const fpg_exact_gemm *e = c->exact;
    while (e->group_offsets && row >= e->group_offsets[c->group]) {
        enter_group(c, c->group + 1);
    }
    const double alpha = e->alpha * group_factor(c->group);
    const dot_product *dot_products =
        e->dot_products + fpg_class_of(&e->matrices[A], row) * fpg_class_count(&e->matrices[B]);
    for (int64_t column = 0; column < c->d.columns; column++) {
        const dot_product sum = dot_products[c->column_classes[column]];
        const double c_term = term_at(&e->matrices[C], e->beta, row, column);
        const double bias = term_at(&e->matrices[BIAS], e->bias_scale, c->group, column);
        const double value = alpha * sum.value + c_term + bias;
        const double slack = c->error_bound * (alpha * sum.magnitude + fabs(c_term) + fabs(bias));
        low[column] = (float)(value - slack);
        high[column] = (float)(value + slack);
    }
}

// Rounds the bounds to D's format as the GPU does, with the same random bits. A bound that becomes
// NaN lies beyond D's range, and then the result may be NaN too.
static fpg_status compare_panel(comparison *c, int64_t first, int64_t rows) {
    const int64_t columns = c->d.columns;
    for (int64_t row = 0; row < rows; row++) {
        expect_row(c, first + row, c->low + row * columns, c->high + row * columns);
    }
    fpg_tensor panel = c->d;
    panel.rows = rows;
    panel.data = (uint8_t *)panel.data +
                 (panel.transposed ? fpg_row_bytes(panel.format, first) : first * panel.row_stride);
    const fpg_tensor got = fpg_matrix(FPG_CPU, c->got, fpg_f32(), rows, columns);
    const fpg_tensor low = fpg_matrix(FPG_CPU, c->low, fpg_f32(), rows, columns);
    const fpg_tensor high = fpg_matrix(FPG_CPU, c->high, fpg_f32(), rows, columns);
    const fpg_cast_options rounding = {.size = sizeof rounding,
                                       .offset = (uint64_t)(first * columns),
                                       .offset_counter = FPG_ZERO_COUNTER,
                                       .through = panel.format};
    FPG_TRY(fpg_cast(&panel, &got, NULL));
    FPG_TRY(fpg_cast(&low, &low, &rounding));
    FPG_TRY(c->error_bound > 0 ? fpg_cast(&high, &high, &rounding) : FPG_OK);
    const float *highest = c->error_bound > 0 ? c->high : c->low;
    for (int64_t i = 0; i < rows * columns; i++) {
        const float x = c->got[i];
        const bool is_right = isnan(x) ? isnan(c->low[i]) || isnan(highest[i])
                                       : !(x < c->low[i] || x > highest[i]) &&
                                             !(isnan(c->low[i]) && isnan(highest[i]));
        if (!is_right && c->wrong++ == 0) {
            snprintf(c->first_wrong, sizeof c->first_wrong,
                     "D[%" PRId64 "][%" PRId64 "] is %.9g, not %.9g", first + i / columns,
                     i % columns, x, c->low[i]);
        }
    }
    return FPG_OK;
}

static fpg_status compare_all(comparison *c, const void *d) {
    const fpg_exact_gemm *e = c->exact;
    FPG_TRY(fpg_copy(FPG_CUDA, d, FPG_CPU, c->d.data, (size_t)c->d.batch_stride, e->args.stream));
    enter_group(c, 0);
    for (int64_t row = 0; row < c->d.rows; row += PANEL_ROWS) {
        FPG_TRY(compare_panel(c, row, fpg_smaller(PANEL_ROWS, c->d.rows - row)));
    }
    return FPG_OK;
}

fpg_status fpg_exact_gemm_compare(const fpg_exact_gemm *exact, const void *d, double error_bound,
                                  char *fault, size_t bytes) {
    const size_t columns = (size_t)exact->d.columns;
    const size_t floats = PANEL_ROWS * columns;
    comparison c = {.exact = exact,
                    .error_bound = exact->is_exact ? 0 : error_bound,
                    .d = exact->d,
                    .column_classes = calloc(columns, sizeof(int64_t)),
                    .got = calloc(3 * floats, sizeof(float))};
    c.d.device = FPG_CPU;
    c.d.data = malloc((size_t)c.d.batch_stride);
    fpg_status status = c.column_classes && c.got && c.d.data ? FPG_OK : FPG_NO_MEMORY();
    if (status == FPG_OK) {
        c.low = c.got + floats;
        c.high = c.low + floats;
        status = compare_all(&c, d);
    }
    fault[0] = '\0';
    if (c.wrong) {
        snprintf(fault, bytes, "%s; %" PRId64 " of %" PRId64 " results are wrong", c.first_wrong,
                 c.wrong, c.d.rows * c.d.columns);
    }
    free(c.column_classes);
    free(c.got);
    free(c.d.data);
    return status;
}

fpg_status fpg_exact_gemm_begin_run(const fpg_exact_gemm *exact, size_t workspace_bytes,
                                    fpg_gemm_args *args) {
    *args = exact->args;
    args->workspace_bytes = workspace_bytes;
    fpg_gpu gpu;
    FPG_TRY(fpg_enter_gpu(args->stream, &gpu));
    const int result =
        gpu.driver->fill_bytes(exact->d.data, 0xFF, (size_t)exact->d.batch_stride, args->stream);
    FPG_TRY(fpg_leave_gpu(&gpu, fpg_driver_check(result, "fill memory")));
    return fpg_alloc(FPG_CUDA, workspace_bytes, &args->workspace);
}

fpg_status fpg_exact_gemm_end_run(const fpg_exact_gemm *exact, const fpg_gemm_args *args,
                                  fpg_status status, double error_bound, char *fault,
                                  size_t bytes) {
    fpg_gpu gpu;
    if (status == FPG_OK) {
        status = fpg_exact_gemm_compare(exact, exact->d.data, error_bound, fault, bytes);
    } else if (fpg_enter_gpu(args->stream, &gpu) == FPG_OK) {
        // Earlier launches may still be writing the workspace. Unlike fpg_stream_wait, this wait
        // keeps the failed launch's error message.
        gpu.driver->stream_wait(args->stream);
        fpg_leave_gpu(&gpu, FPG_OK);
    }
    fpg_free(FPG_CUDA, args->workspace);
    return status;
}
