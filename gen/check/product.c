#include "check/product.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "check/samples.h"
#include "job.h"

enum {
    CACHED_LINES = 256
};

static const fpg_tensor *if_present(const fpg_held *term) {
    return term->tensor.format ? &term->tensor : NULL;
}

fpg_status fpg_place_product(const fpg_product *product, fpg_device device,
                             fpg_placed_product *placed) {
    fpg_product *m = &placed->mirror;
    *placed = (fpg_placed_product){.mirror = {.alpha = product->alpha, .beta = product->beta}};
    FPG_TRY(fpg_mirror(&product->d, device, &m->d));
    FPG_TRY(fpg_mirror(&product->a, device, &m->a));
    FPG_TRY(fpg_mirror(&product->b, device, &m->b));
    FPG_TRY(fpg_mirror(&product->c, device, &m->c));
    FPG_TRY(fpg_mirror(&product->bias, device, &m->bias));
    placed->args = (fpg_gemm_args){
        .size = sizeof placed->args,
        .a = &m->a.tensor,
        .b = &m->b.tensor,
        .c = if_present(&m->c),
        .bias = if_present(&m->bias),
        .d = &m->d.tensor,
        .alpha = &m->alpha,
        .beta = &m->beta,
        .seed = product->seed,
        .offset = product->offset,
    };
    fpg_gemm_options options = product->options;
    options.size = sizeof options;
    placed->info.size = sizeof placed->info;
    FPG_TRY(fpg_gemm_plan_create(&placed->args, &options, &placed->plan));
    FPG_TRY(fpg_gemm_plan_get_info(placed->plan, &placed->info));
    placed->args.workspace_bytes = placed->info.workspace_bytes;
    return fpg_alloc(device, placed->args.workspace_bytes, &placed->args.workspace);
}

void fpg_free_product(const fpg_product *product) {
    free(product->a.block);
    free(product->b.block);
    free(product->c.block);
    free(product->bias.block);
    free(product->d.block);
}

void fpg_release_product(fpg_placed_product *placed) {
    fpg_product *m = &placed->mirror;
    fpg_held *const terms[] = {&m->a, &m->b, &m->c, &m->bias, &m->d};
    fpg_free(m->d.tensor.device, placed->args.workspace);
    fpg_gemm_plan_destroy(placed->plan);
    for (size_t i = 0; i < FPG_COUNT(terms); i++) {
        fpg_drop(terms[i]);
    }
}

typedef struct {
    double value;
    double magnitude; // the sum of the terms' magnitudes
    double peak;      // what f32 must hold on the way
} exact_sum;

static double element(const fpg_held *held, int64_t batch, int64_t row, int64_t column) {
    return fpg_reference_value(held->tensor.format,
                               fpg_reference_word(&held->tensor, batch, row, column));
}

static void add(exact_sum *sum, double term) {
    sum->value += term;
    sum->magnitude += isfinite(term) ? fabs(term) : 0;
    sum->peak = sum->magnitude > sum->peak ? sum->magnitude : sum->peak;
}

// Decoded rows of A, or columns of B, in slots that their index picks. Decoding is the slow part.
typedef struct {
    fpg_held lines;
    int64_t keys[CACHED_LINES]; // 1 + the index of the line in each slot
    double *values;
} line_cache;

static const double *cached_line(line_cache *cache, int64_t batch, int64_t line) {
    const fpg_tensor *t = &cache->lines.tensor;
    const int64_t key = 1 + batch * t->rows + line;
    double *values = cache->values + key % CACHED_LINES * t->columns;
    for (int64_t k = 0; cache->keys[key % CACHED_LINES] != key && k < t->columns; k++) {
        values[k] = element(&cache->lines, batch, line, k);
    }
    cache->keys[key % CACHED_LINES] = key;
    return values;
}

static exact_sum exact_element(const fpg_product *p, line_cache operands[2], int64_t batch,
                               int64_t row, int64_t column) {
    const double *a = cached_line(&operands[0], batch, row);
    const double *b = cached_line(&operands[1], batch, column);
    exact_sum sum = {0};
    for (int64_t k = 0; k < p->a.tensor.columns; k++) {
        add(&sum, a[k] * b[k]);
    }
    sum.value *= p->alpha;
    sum.magnitude *= fabsf(p->alpha);
    add(&sum, if_present(&p->c) && p->beta != 0 ? p->beta * element(&p->c, batch, row, column) : 0);
    add(&sum, if_present(&p->bias) ? element(&p->bias, batch, 0, column) : 0);
    return sum;
}

// Rounding never reverses order, so the results of the interval's ends enclose the right ones.
// An end that rounds to NaN has left the format's range.
static bool may_round_to(const fpg_reference *d, double value, double slack, uint32_t random,
                         double got) {
    const double low = fpg_reference_decode(d, fpg_reference_encode(d, value - slack, random));
    const double high = fpg_reference_decode(d, fpg_reference_encode(d, value + slack, random));
    if (isnan(got) || (isnan(low) && isnan(high))) {
        return isnan(got) && (isnan(low) || isnan(high));
    }
    return (isnan(low) || got >= low) && (isnan(high) || got <= high);
}

static bool check_elements(const fpg_product *p, line_cache operands[2], double error_bound,
                           int64_t most, char *fault, size_t bytes) {
    const fpg_tensor *d = &p->d.tensor;
    fpg_reference reference = fpg_reference_for(d->format);
    reference.spec.rounding = p->options.rounding ? p->options.rounding : reference.spec.rounding;
    reference.spec.saturation =
        p->options.saturation ? p->options.saturation : reference.spec.saturation;
    const double underflow =
        (double)(p->a.tensor.columns + 4) * FLT_TRUE_MIN * fmax(1, fabsf(p->alpha));
    const int64_t count = d->batches * d->rows * d->columns;
    uint64_t state = 1;
    for (int64_t i = 0; i < fpg_smaller(count, most); i++) {
        const int64_t index =
            count <= most ? i : (int64_t)(fpg_next_random(&state) % (uint64_t)count);
        const int64_t batch = index / d->columns / d->rows;
        const int64_t row = index / d->columns % d->rows;
        const int64_t column = index % d->columns;
        const exact_sum sum = exact_element(p, operands, batch, row, column);
        const double slack = error_bound > 0 ? error_bound * sum.magnitude + underflow : 0;
        const double got = element(&p->d, batch, row, column);
        const uint32_t random = fpg_reference_random(p->seed, p->offset + (uint64_t)index);
        if (sum.peak + slack <= FLT_MAX &&
            !may_round_to(&reference, sum.value, slack, random, got)) {
            snprintf(fault, bytes,
                     "D[%" PRId64 "][%" PRId64 "][%" PRId64
                     "] is %.9g, for an exact %.9g and a bound of %.3g",
                     batch, row, column, got, sum.value, slack);
            return false;
        }
    }
    return true;
}

bool fpg_is_product_right(const fpg_product *p, double error_bound, int64_t most, char *fault,
                          size_t bytes) {
    const size_t per_operand = CACHED_LINES * (size_t)p->a.tensor.columns;
    double *values = malloc((2 * per_operand + 1) * sizeof *values);
    if (!values) {
        snprintf(fault, bytes, "there is no memory to check the product");
        return false;
    }
    line_cache operands[2] = {
        {.lines.tensor = p->a.tensor, .values = values},
        {.lines.tensor = fpg_transpose(p->b.tensor), .values = values + per_operand}};
    const bool is_right = check_elements(p, operands, error_bound, most, fault, bytes);
    free(values);
    return is_right;
}

static fpg_status run_and_check(const fpg_product *product, fpg_device device,
                                fpg_placed_product *placed, char *fault, size_t bytes) {
    FPG_TRY(fpg_place_product(product, device, placed));
    FPG_TRY(fpg_gemm_run(placed->plan, &placed->args));
    FPG_TRY(fpg_fetch(&placed->mirror.d, &product->d));
    fpg_is_product_right(product, placed->info.error_bound, INT64_MAX, fault, bytes);
    return FPG_OK;
}

fpg_status fpg_try_product(const fpg_product *product, fpg_device device, char *fault,
                           size_t bytes) {
    fpg_placed_product placed;
    fault[0] = '\0';
    const fpg_status status = run_and_check(product, device, &placed, fault, bytes);
    fpg_release_product(&placed);
    return status;
}

// Each row of A holds one code, since two could hide each other. K and N suit every route.
static fpg_status multiply_codes(const fpg_format *format, fpg_product *p, fpg_device device,
                                 char *fault, size_t bytes) {
    enum {
        SIDE = 16,
        MOST_CODES = 1 << 12
    };
    const fpg_reference reference = fpg_reference_for(format);
    const uint32_t last = format->codec.code_mask;
    const uint32_t count = last < MOST_CODES ? last + 1 : MOST_CODES;
    const int64_t bits = fpg_storage_bits(format);
    const uint32_t one = fpg_reference_bracket(&reference, 1).low_code;
    const uint32_t factor =
        (uint32_t)fpg_smaller(one ? one : format->codec.first_normal_code, reference.max_code);
    FPG_TRY(fpg_hold(format, count, SIDE, &p->a));
    FPG_TRY(fpg_hold(format, SIDE, SIDE, &p->b));
    FPG_TRY(fpg_hold(fpg_f32(), count, SIDE, &p->d));
    p->b.tensor = fpg_transpose(p->b.tensor);
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t word = fpg_sample_code(last, count, i) << format->codec.padding_below;
        fpg_reference_store(p->a.block, (int64_t)i * SIDE + i % SIDE, bits, word);
    }
    for (int64_t i = 0; i < SIDE; i++) {
        fpg_reference_store(p->b.block, i * SIDE + i, bits, factor << format->codec.padding_below);
    }
    return fpg_try_product(p, device, fault, bytes);
}

fpg_status fpg_verify_product(const fpg_format *format, fpg_device device, fpg_route route,
                              char *fault, size_t bytes) {
    fpg_product p = {.alpha = 1, .options.route = route};
    const fpg_status status = multiply_codes(format, &p, device, fault, bytes);
    fpg_free_product(&p);
    return status;
}
