// The weight-only GEMMs that are timed on the GPU, and their targets.
#include <string.h>

#include <fpgen/spec.h>

#include "bench/bench.h"
#include "cuda/gemm/types/mma_type.h"

enum {
    SIDE = 8192
};

// A list of points ends with one whose M is 0. A target of 0 is no target.
typedef struct {
    int64_t m;
    double target;
    int64_t n, k; // 0 for SIDE
} point;

#define AT(rows, ratio) \
    { .m = (rows), .target = (ratio) }
#define END \
    { 0 }

// At small M, memory is the limit, so the target follows the bytes that narrow weights save. At
// large M, the target is only to lose little.
#define UNSCALED(small)                                                                      \
    {                                                                                        \
        AT(1, small), AT(16, small), AT(32, 1.3), AT(64, 1.3), AT(128, 0.85), AT(256, 0.85), \
            AT(512, 0.85), END                                                               \
    }
static const point eight_bits[] = UNSCALED(1.55);
static const point six_bits[] = UNSCALED(1.8);
static const point four_bits[] = UNSCALED(2.3);

// From M = 32, these are the ratios that Humming's authors publish for int4 on an H200.
static const point scaled_four_bits[] = {AT(1, 2.3),   AT(16, 2.2),    AT(32, 1.45),
                                         AT(64, 1.39), AT(128, 1.11),  AT(256, 0.83),
                                         AT(512, 0),   AT(4096, 0.99), END};
static const point level_with_shipped[] = {AT(1, 0.95), AT(64, 0.95), AT(4096, 0.95), END};
static const point with_offsets[] = {AT(1, 0.91), AT(16, 0.91), AT(64, 0.91), AT(512, 0.91), END};
static const point spread[] = {AT(1, 0), AT(16, 0), AT(64, 0), AT(512, 0), END};
static const point ends[] = {AT(1, 0), AT(64, 0), AT(4096, 0), END};

// Llama 3 8B's projections: QKV, the attention's output, gate with up, and down.
static const point llama[] = {
    {1, 0, 6144, 4096}, {1, 0, 4096, 4096}, {1, 0, 28672, 4096}, {1, 0, 4096, 14336}, END};

#define INVENTED(name, element, rest) \
    "{name: " name ", kind: scaled, element: {" element "}, " rest "}"

static const struct {
    const char *a;
    const char *b; // a name, or a spec in braces
    const point *points;
    const char *baseline_b;
} standard[] = {
    {"bf16", "mxfp4", scaled_four_bits, NULL},
    {"bf16", "nvfp4", scaled_four_bits, NULL},
    {"bf16", "int4_group", scaled_four_bits, NULL},
    {"bf16",
     INVENTED("e3m0_by_32", "exponent_bits: 3, mantissa_bits: 0, nan: none",
              "scale: e8m0, block: 32, scale_rule: floor"),
     level_with_shipped, "mxfp4"},
    {"bf16",
     INVENTED("e1m2_by_16", "exponent_bits: 1, mantissa_bits: 2, nan: none",
              "scale: e5m2, block: 16, scale_rule: amax, tensor_scale: true"),
     level_with_shipped, "nvfp4"},
    {"bf16",
     INVENTED("e2m1_by_128", "exponent_bits: 2, mantissa_bits: 1, nan: none",
              "scale: bf16, block: 128, scale_rule: amax"),
     level_with_shipped, "int4_group"},
    {"bf16", "int4_group", llama, NULL},
    {"int8_row", "int4_group", ends, NULL},
    {"fp8_row", "mxfp4", ends, NULL},
    {"bf16", "nf4", ends, NULL},
    {"fp16", "e4m3", eight_bits, NULL},
    {"fp16", "e3m2", six_bits, NULL},
    {"fp16", "e2m1", four_bits, NULL},
};

static fpg_status bench_points(fpg_bench *bench, fpg_gemm_bench what, const point *points) {
    what.prepacks_b = true;
    what.baseline_types = fpg_is_scaled(what.b) ? 0 : FPG_16_BIT_TYPES | FPG_TYPE_BIT(FPG_MMA_TF32);
    for (const point *p = points; p->m; p++) {
        what.m = p->m;
        what.n = p->n ? p->n : SIDE;
        what.k = p->k ? p->k : SIDE;
        what.target = p->target;
        FPG_TRY(fpg_bench_gemm_or_skip(bench, &what));
    }
    return FPG_OK;
}

// The baseline is the same format without its zero points or offsets, prepacked and then plain.
static fpg_status bench_offsets(fpg_bench *bench, fpg_gemm_bench what) {
    fpg_description without = what.b->description;
    strncpy(without.name, "no offsets", sizeof without.name);
    without.scaling.offset = NULL;
    without.scaling.is_zero_point = false;
    FPG_TRY(fpg_intern(&without, &what.baseline_b));
    FPG_TRY(bench_points(bench, what, with_offsets));
    what.m = what.n = what.k = SIDE / 2;
    what.target = with_offsets->target;
    return fpg_bench_gemm_or_skip(bench, &what);
}

fpg_status fpg_bench_weights(fpg_bench *bench, const fpg_format *format) {
    fpg_gemm_bench what = {.b = format};
    FPG_TRY(fpg_format_load(fpg_is_scaled(format) ? "bf16" : "fp16", &what.a));
    FPG_TRY(bench_points(bench, what, spread));
    return format->rule.has_offset ? bench_offsets(bench, what) : FPG_OK;
}

static fpg_status bench_standard(fpg_bench *bench, const void *unused, int index) {
    (void)unused;
    const char *b = standard[index].b;
    const char *baseline_b = standard[index].baseline_b;
    fpg_gemm_bench what = {0};
    FPG_TRY(fpg_format_load(standard[index].a, &what.a));
    FPG_TRY(*b == '{' ? fpg_format_parse(b, strlen(b), "the benchmark", &what.b)
                      : fpg_format_load(b, &what.b));
    FPG_TRY(baseline_b ? fpg_format_load(baseline_b, &what.baseline_b) : FPG_OK);
    return bench_points(bench, what, standard[index].points);
}

fpg_status fpg_bench_standard_weights(fpg_bench *bench) {
    return fpg_bench_cases(bench, FPG_CUDA, bench_standard, NULL, (int)FPG_COUNT(standard));
}
