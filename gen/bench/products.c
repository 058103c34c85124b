// Which products are timed, and their targets.
#include <stdio.h>
#include <string.h>

#include <fpgen/spec.h>

#include "bench/bench.h"
#include "cuda/method.h"

enum {
    SIDE = 8192
};

#define GENERATED .route = FPG_ROUTE_GENERATED
#define BESIDE(kind) .baseline_kinds = FPG_KIND(kind)

static fpg_status bench_or_skip(fpg_bench *bench, const fpg_gemm_bench *what) {
    const fpg_status status = fpg_bench_gemm(bench, what);
    if (status == FPG_UNSUPPORTED || status == FPG_UNAVAILABLE) {
        fprintf(stderr, "fpgen: skipped %s x %s: %s\n", what->a->description.name,
                what->b->description.name, fpg_last_error());
        return FPG_OK;
    }
    return status;
}

// From the bytes that are saved while memory is the limit, down to not losing much after that.
static double weights_target(int width, int64_t m) {
    if (m > 16) {
        return m <= 64 ? 1.3 : 0.85;
    }
    return width <= 4 ? 2.3 : width <= 6 ? 1.8 : 1.55;
}

static fpg_status bench_weights(fpg_bench *bench, const fpg_format *format, bool has_targets) {
    static const int64_t rows[] = {1, 16, 32, 64, 128, 256, 512};
    fpg_gemm_bench what = {.b = format, .side = SIDE, .baseline_kinds = FPG_MMA_KINDS};
    FPG_TRY(fpg_format_load("fp16", &what.a));
    for (size_t i = 0; i < FPG_COUNT(rows); i++) {
        what.m = rows[i];
        what.target = has_targets ? weights_target(fpg_width(&format->description), what.m) : 0;
        FPG_TRY(bench_or_skip(bench, &what));
    }
    return FPG_OK;
}

fpg_status fpg_bench_products_of(fpg_bench *bench, const fpg_format *format) {
    FPG_TRY(bench_or_skip(bench, &(fpg_gemm_bench){.a = format, .b = format, .side = SIDE}));
    FPG_TRY(
        bench_or_skip(bench, &(fpg_gemm_bench){.a = format, .b = format, .side = SIDE, GENERATED}));
    return fpg_width(&format->description) <= FPG_WIDEST_PACKED
               ? bench_weights(bench, format, false)
               : FPG_OK;
}

static fpg_status load(const char *name, const fpg_format **format) {
    static const fpg_float_spec e5m6 = {
        .size = sizeof e5m6, .name = "e5m6", .exponent_bits = 5, .mantissa_bits = 6};
    return strcmp(name, e5m6.name) == 0 ? fpg_float_format(&e5m6, format)
                                        : fpg_format_load(name, format);
}

static const struct {
    const char *a, *b;
    fpg_gemm_bench what;
} squares[] = {
    {"fp32", "fp32", {.side = SIDE, .target = 0.97}},
    {"tf32", "tf32", {.side = SIDE, .target = 0.97}},
    {"bf16", "bf16", {.side = SIDE, .target = 0.97}},
    {"fp16", "fp16", {.side = SIDE, .target = 0.97}},
    {"e4m3", "e4m3", {.side = SIDE, .target = 0.97}},
    {"e5m2", "e4m3", {.side = SIDE, .target = 0.97}},
    {"e3m4", "e3m4", {.side = SIDE, .target = 0.85}},
    {"e4m3fnuz", "e4m3fnuz", {.side = SIDE, .target = 0.85}},
    {"e5m6", "e5m6", {.side = SIDE, .target = 0.85}},
    {"e2m1", "e2m1", {.side = SIDE, BESIDE(FPG_IN_BF16), .target = 1.4}},
    {"e3m2", "e3m2", {.side = SIDE, BESIDE(FPG_IN_BF16), .target = 1.4}},
    {"e2m1", "e2m1", {.side = SIDE, GENERATED, BESIDE(FPG_IN_BF16), .target = 1.4}},
    {"e3m2", "e3m2", {.side = SIDE, GENERATED, BESIDE(FPG_IN_BF16), .target = 1.4}},
    {"bf16", "bf16", {.side = SIDE / 2, GENERATED, .target = 0.95}},
    {"bf16", "bf16", {.side = SIDE, GENERATED, .target = 0.95}},
    {"fp16", "fp16", {.side = SIDE / 2, GENERATED, .target = 0.95}},
    {"fp16", "fp16", {.side = SIDE, GENERATED, .target = 0.95}},
    {"tf32", "tf32", {.side = SIDE / 2, GENERATED, .target = 0.95}},
    {"tf32", "tf32", {.side = SIDE, GENERATED, .target = 0.95}},
    {"e4m3", "e4m3", {.side = SIDE / 2, GENERATED, .target = 0.95}},
    {"e4m3", "e4m3", {.side = SIDE, GENERATED, .target = 0.95}},
    {"e4m3",
     "e4m3",
     {.side = SIDE, GENERATED, .accumulation = FPG_ACCUMULATE_FAST, .target = 0.95}},
    {"bf16", "bf16", {.side = SIDE / 2, .engines = FPG_ENGINE(FPG_BY_MMA), .target = 0.5}},
    {"e3m4", "e3m4", {.side = SIDE / 2, .engines = FPG_ENGINE(FPG_BY_MMA)}},
    {"fp32", "fp32", {.side = SIDE / 2, GENERATED}},
};

fpg_status fpg_bench_standard_products(fpg_bench *bench) {
    static const char *const weights[] = {"e4m3", "e3m2", "e2m1"};
    for (size_t i = 0; i < FPG_COUNT(squares); i++) {
        fpg_gemm_bench what = squares[i].what;
        FPG_TRY(load(squares[i].a, &what.a));
        FPG_TRY(load(squares[i].b, &what.b));
        FPG_TRY(bench_or_skip(bench, &what));
    }
    for (size_t i = 0; i < FPG_COUNT(weights); i++) {
        const fpg_format *format = NULL;
        FPG_TRY(load(weights[i], &format));
        FPG_TRY(bench_weights(bench, format, true));
    }
    return FPG_OK;
}
