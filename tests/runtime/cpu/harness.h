// What the tests of the CPU's GEMM share. They do without cmocka, so that they run on NEON too.
#pragma once

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/gemm/config.h"
#include "support/checks.h"
#include "support/formats.h"
#include "support/paths.h"
#include "verify/gemm.h"

typedef struct {
    int64_t m, n, k;
} sizes;

static inline const fpg_format *blocks_of(const fpg_format *element, const fpg_format *scale,
                                          int32_t block) {
    return scaled_of((fpg_scaled_spec){
        .element = element, .scale = scale, .block_rows = 1, .block_columns = block});
}

static inline const fpg_format *unsigned_int(int32_t bits) {
    const fpg_format *format = NULL;
    const fpg_int_spec spec = {
        .size = sizeof spec, .name = "uint", .bits = bits, .is_unsigned = true};
    MUST(fpg_int_format(&spec, &format));
    return format;
}

// A linear layer with random values, and a result in f32.
static inline fpg_gemm_case layer(const fpg_format *a, const fpg_format *b, sizes s, layout how,
                                  uint64_t seed) {
    uint64_t state = seed;
    fpg_gemm_case p = {.alpha = 1, .prepacks_b = true, .options.route = FPG_ROUTE_GENERATED};
    p.a = laid_out(a, 1, s.m, s.k, false, how, &state);
    p.b = laid_out(b, 1, s.k, s.n, true, how, &state);
    p.d = laid_out(fpg_f32(), 1, s.m, s.n, false, DENSE, &state);
    MUST(fpg_fill_random(&p.a, seed));
    MUST(fpg_fill_random(&p.b, seed + 1));
    return p;
}

// Checks the result against an f64 reference, within the plan's error bound.
static inline void expect_right(const fpg_gemm_case *p, const char *what) {
    char fault[256];
    MUST(fpg_try_gemm(p, FPG_CPU, fault, sizeof fault));
    EXPECT(!*fault && is_untouched_outside(&p->d), "%s: %s x %s%s, M = %d, N = %d, K = %d: %s",
           what, p->a.tensor.format->description.name, p->prepacks_b ? "prepacked " : "",
           p->b.tensor.format->description.name, (int)p->d.tensor.rows, (int)p->d.tensor.columns,
           (int)p->a.tensor.columns, fault);
}

// Runs the same plan and weights on only the first rows of A.
static inline void run_rows(fpg_planned_case *placed, int64_t rows) {
    fpg_gemm_case *m = &placed->mirror;
    m->a.tensor.rows = m->d.tensor.rows = rows;
    m->a.tensor.scales.rows = fpg_dense_scales(m->a.tensor.format, NULL, rows, 1).rows;
    memset(m->d.block, 0x7F, m->d.bytes);
    MUST(fpg_gemm_run(placed->plan, &placed->args));
}

// `p` holds the result for all its rows, which fewer rows and other thread counts must repeat.
static inline void expect_same_rows(const fpg_gemm_case *p, const fpg_isa *isa, const char *what) {
    const int64_t counts[] = {1, 2, 3, 5, 8, p->d.tensor.rows};
    for (size_t i = 0; i < FPG_COUNT(counts); i++) {
        const int64_t rows = fpg_smaller(counts[i], p->d.tensor.rows);
        fpg_planned_case placed;
        fpg_cpu_set((fpg_cpu){isa, 1 + (int)(i + 1) % 3});
        MUST(fpg_plan_gemm_case(p, FPG_CPU, &placed));
        run_rows(&placed, rows);
        EXPECT(memcmp(placed.mirror.d.block, p->d.block, (size_t)(rows * p->d.tensor.row_stride)) ==
                   0,
               "%s: %s x %s has other bits at M = %d", what, p->a.tensor.format->description.name,
               p->b.tensor.format->description.name, (int)rows);
        fpg_release_planned_case(&placed);
    }
}
