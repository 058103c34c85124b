#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/bench.h"
#include "check/product.h"
#include "check/samples.h"
#include "cuda/cublaslt.h"

// cuBLASLt as a program would call it without fpgen: descriptors and algorithm made once, with its
// default preferences, on the same values cast to the carriers beforehand.
typedef struct {
    fpg_gpu gpu;
    void *handle;
    void *a, *b, *d, *workspace;
    fpg_lt_product product;
    fpg_lt_descriptors descriptors;
    fpg_lt_algorithm algorithm;
} direct_call;

typedef struct {
    fpg_bench *bench;
    const fpg_format *a, *b;
    int64_t side;
    fpg_product product;
    fpg_placed_product placed;
    direct_call direct;
} contest;

static fpg_status run_plan(const void *state) {
    const fpg_placed_product *placed = state;
    return fpg_gemm_run(placed->plan, &placed->args);
}

static fpg_status run_direct(const void *state) {
    direct_call *d = (direct_call *)state;
    return fpg_lt_launch(&d->gpu, d->handle, &d->product.job, &d->descriptors, &d->algorithm,
                         d->workspace);
}

static fpg_status cast_to_carrier(const fpg_tensor *operand, const fpg_carried *carried,
                                  void **memory, fpg_view *view) {
    fpg_tensor source = operand->transposed ? fpg_transpose(*operand) : *operand;
    source.format = carried->scaled;
    const int64_t row_bytes = fpg_row_bytes(carried->carrier, source.columns);
    FPG_TRY(fpg_alloc(FPG_CUDA, (size_t)(source.rows * row_bytes), memory));
    const fpg_tensor carrier =
        fpg_matrix(FPG_CUDA, *memory, carried->carrier, source.rows, source.columns);
    *view = (fpg_view){*memory, row_bytes, 0, operand->transposed, NULL};
    return fpg_cast(&source, &carrier, NULL);
}

static fpg_status prepare_direct(contest *c, const fpg_carriers *carriers,
                                 fpg_carrier_kind result) {
    direct_call *d = &c->direct;
    fpg_gemm_job *job = &d->product.job;
    d->product =
        (fpg_lt_product){carriers->a.kind,
                         carriers->b.kind,
                         result,
                         {.shape = {1, c->side, c->side}, .depth = c->side, .alpha.value = 1}};
    FPG_TRY(cast_to_carrier(&c->placed.mirror.a.tensor, &carriers->a, &d->a, &job->a));
    FPG_TRY(cast_to_carrier(&c->placed.mirror.b.tensor, &carriers->b, &d->b, &job->b));
    FPG_TRY(fpg_alloc(FPG_CUDA, c->product.d.bytes, &d->d));
    FPG_TRY(fpg_alloc(FPG_CUDA, FPG_LT_WORKSPACE_BYTES, &d->workspace));
    job->c = job->d = (fpg_view){d->d, c->product.d.tensor.row_stride, 0, false, NULL};
    const fpg_lt *lt = NULL;
    const uint64_t workspace_bytes = FPG_LT_WORKSPACE_BYTES;
    FPG_TRY(fpg_lt_get(&lt));
    FPG_TRY(fpg_lt_handle(&d->gpu, &d->handle));
    FPG_TRY(fpg_lt_describe(&d->product, &d->descriptors));
    lt->preference_init(&d->descriptors.preference, sizeof d->descriptors.preference);
    lt->preference_set(&d->descriptors.preference, FPG_CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                       &workspace_bytes, sizeof workspace_bytes);
    return fpg_lt_choose(d->handle, &d->descriptors, &d->algorithm);
}

// D is the operands' own type, or bf16 after FP8, as is usual.
static fpg_status result_format(const fpg_carriers *carriers, const fpg_format **format,
                                fpg_carrier_kind *kind) {
    static const fpg_float_spec bf16 = {
        .size = sizeof bf16, .name = "bf16", .exponent_bits = 8, .mantissa_bits = 7};
    *format = carriers->a.kind == FPG_IN_TF32 ? fpg_f32() : carriers->a.carrier;
    if (FPG_KIND(carriers->a.kind) & FPG_FP8_KINDS) {
        FPG_TRY(fpg_float_format(&bf16, format));
    }
    fpg_is_hardware_result(*format, kind);
    return FPG_OK;
}

static fpg_status make_product(contest *c, const fpg_format *d) {
    fpg_product *p = &c->product;
    FPG_TRY(fpg_hold(c->a, c->side, c->side, &p->a));
    FPG_TRY(fpg_hold(c->b, c->side, c->side, &p->b));
    FPG_TRY(fpg_hold(d, c->side, c->side, &p->d));
    FPG_TRY(fpg_fill_random(&p->a, 1));
    FPG_TRY(fpg_fill_random(&p->b, 2));
    p->b.tensor = fpg_transpose(p->b.tensor);
    return fpg_place_product(p, FPG_CUDA, &c->placed);
}

static double target_for(const fpg_carriers *carriers, fpg_route route) {
    const bool is_hardware = carriers->a.is_carrier && carriers->b.is_carrier;
    if (route == FPG_ROUTE_GENERATED) {
        return is_hardware && carriers->a.kind == FPG_IN_BF16 ? 0.5 : 0;
    }
    return is_hardware ? 0.97 : 0.8 * (carriers->a.kind == FPG_IN_FP16);
}

static fpg_status hold_contest(const fpg_gpu *gpu, void *argument) {
    contest *c = argument;
    const fpg_route route = c->product.options.route;
    const unsigned unused = route == FPG_ROUTE_GENERATED ? FPG_FP8_KINDS : 0;
    const unsigned kinds = fpg_hardware_kinds(gpu->architecture) & ~unused;
    fpg_carriers carriers;
    const fpg_format *d = NULL;
    fpg_carrier_kind result = FPG_IN_F32;
    c->direct.gpu = *gpu;
    FPG_TRY(fpg_choose_carriers(c->a, c->b, kinds, &carriers));
    FPG_TRY(result_format(&carriers, &d, &result));
    FPG_TRY(make_product(c, d));
    FPG_TRY(prepare_direct(c, &carriers, result));

    const double work = 2e-12 * (double)(c->side * c->side * c->side);
    fpg_contender product = {run_plan, &c->placed, work, 0};
    fpg_contender baseline = {run_direct, &c->direct, work, 0};
    FPG_TRY(fpg_race(c->bench, FPG_CUDA, &product, &baseline));
    FPG_TRY(fpg_fetch(&c->placed.mirror.d, &c->product.d));
    fpg_bench_row row = {.unit = "TFLOP/s", .target = target_for(&carriers, route)};
    fpg_is_product_right(&c->product, c->placed.info.error_bound, 512, row.fault, sizeof row.fault);
    snprintf(row.work, sizeof row.work, "GEMM %" PRId64 "^3 %.50s x %.50s, %s", c->side,
             c->a->description.name, c->b->description.name,
             c->placed.info.route == FPG_ROUTE_VENDOR ? "cuBLASLt" : "generated");
    snprintf(row.baseline, sizeof row.baseline, "cuBLASLt %.8s",
             carriers.a.carrier->description.name);
    fpg_print_row(c->bench, &row, product.rate, baseline.rate);
    return FPG_OK;
}

fpg_status fpg_bench_gemm(fpg_bench *bench, const fpg_format *a, const fpg_format *b,
                          fpg_route route) {
    const int64_t full_side = route == FPG_ROUTE_GENERATED ? 4096 : 8192;
    contest c = {.bench = bench,
                 .a = a,
                 .b = b,
                 .side = bench->is_quick ? 64 : full_side,
                 .product = {.alpha = 1, .options.route = route}};
    const fpg_status status = fpg_on_gpu(NULL, hold_contest, &c);
    void *const on_gpu[] = {c.direct.a, c.direct.b, c.direct.d, c.direct.workspace};
    for (size_t i = 0; i < FPG_COUNT(on_gpu); i++) {
        fpg_free(FPG_CUDA, on_gpu[i]);
    }
    fpg_release_product(&c.placed);
    fpg_free_product(&c.product);
    return status;
}
