#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/bench.h"
#include "check/product.h"
#include "check/samples.h"
#include "cuda/architecture.h"
#include "cuda/cublaslt.h"

// Weights take turns, so that each run finds its own in memory and not in the L2 cache.
enum {
    MOST_COPIES = 16,
    ROTATED_BYTES = 256 << 20
};

typedef struct {
    int count, next;
} rotation;

// cuBLASLt as a program would call it without fpgen: descriptors and algorithm made once, with its
// default preferences, on the same values cast to the carriers beforehand.
typedef struct {
    fpg_gpu gpu;
    void *handle;
    void *a, *b[MOST_COPIES], *d, *workspace;
    rotation turn;
    fpg_lt_product product;
    fpg_lt_descriptors descriptors;
    fpg_lt_algorithm algorithm;
} direct_call;

typedef struct {
    fpg_bench *bench;
    fpg_gemm_bench what;
    int64_t m;
    fpg_product product;
    fpg_placed_product placed;
    fpg_weights *weights[MOST_COPIES];
    rotation turn;
    direct_call direct;
} contest;

static int take_turn(rotation *turn) {
    turn->next = (turn->next + 1) % turn->count;
    return turn->next;
}

static rotation rotation_for(const contest *c, const fpg_format *format) {
    const int64_t bytes = c->what.side * fpg_row_bytes(format, c->what.side);
    const int64_t most = c->bench->is_quick ? 2 : MOST_COPIES;
    return (rotation){c->what.m ? (int)fpg_smaller(most, fpg_ceil_div(ROTATED_BYTES, bytes)) : 1,
                      0};
}

static fpg_status run_plan(const void *state) {
    contest *c = (contest *)state;
    c->placed.args.weights = c->weights[take_turn(&c->turn)];
    return fpg_gemm_run(c->placed.plan, &c->placed.args);
}

static fpg_status run_direct(const void *state) {
    direct_call *d = (direct_call *)state;
    d->product.job.b.data = d->b[take_turn(&d->turn)];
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
    d->product = (fpg_lt_product){
        .a = carriers->a.kind,
        .b = carriers->b.kind,
        .d = result,
        .skips_promotion = fpg_are_fp8(carriers) && c->what.accumulation == FPG_ACCUMULATE_FAST,
        .job = {.shape = {1, c->m, c->what.side}, .depth = c->what.side, .alpha.value = 1},
    };
    d->turn = rotation_for(c, carriers->b.carrier);
    FPG_TRY(cast_to_carrier(&c->placed.mirror.a.tensor, &carriers->a, &d->a, &job->a));
    for (int i = 0; i < d->turn.count; i++) {
        FPG_TRY(cast_to_carrier(&c->placed.mirror.b.tensor, &carriers->b, &d->b[i], &job->b));
    }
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

// D is the baseline's own type, or bf16 after FP8, as is usual.
static fpg_status result_format(const fpg_carriers *carriers, const fpg_format **format,
                                fpg_carrier_kind *kind) {
    static const fpg_float_spec bf16 = {
        .size = sizeof bf16, .name = "bf16", .exponent_bits = 8, .mantissa_bits = 7};
    *format = carriers->a.kind == FPG_IN_TF32 ? fpg_f32() : carriers->a.carrier;
    if (fpg_are_fp8(carriers)) {
        FPG_TRY(fpg_float_format(&bf16, format));
    }
    fpg_is_hardware_result(*format, kind);
    return FPG_OK;
}

static fpg_status make_product(contest *c, const fpg_format *d) {
    fpg_product *p = &c->product;
    const int64_t side = c->what.side;
    FPG_TRY(fpg_hold(c->what.a, c->m, side, &p->a));
    FPG_TRY(fpg_hold(c->what.b, side, side, &p->b));
    FPG_TRY(fpg_hold(d, c->m, side, &p->d));
    FPG_TRY(fpg_fill_random(&p->a, 1));
    FPG_TRY(fpg_fill_random(&p->b, 2));
    p->b.tensor = fpg_transpose(p->b.tensor);
    FPG_TRY(fpg_place_product(p, FPG_CUDA, &c->placed));
    c->turn = rotation_for(c, c->what.b);
    for (int i = 0; p->packs_b && i < c->turn.count; i++) {
        FPG_TRY(fpg_weights_pack(&c->placed.mirror.b.tensor, c->what.a, NULL, &c->weights[i]));
    }
    return FPG_OK;
}

static void describe(const contest *c, const fpg_carriers *carriers, fpg_bench_row *row) {
    const fpg_gemm_bench *what = &c->what;
    const char *a = what->a->description.name;
    const char *b = what->b->description.name;
    const char *fast = what->accumulation == FPG_ACCUMULATE_FAST ? ", fast" : "";
    const char *route = what->engines == FPG_ENGINE(FPG_BY_MMA)    ? "mma.sync"
                        : c->placed.info.route == FPG_ROUTE_VENDOR ? "cuBLASLt"
                                                                   : "generated";
    if (what->m) {
        snprintf(row->work, sizeof row->work, "GEMM M = %" PRId64 ", %.50s x %.50s weights", c->m,
                 a, b);
    } else {
        snprintf(row->work, sizeof row->work, "GEMM %" PRId64 "^3 %.50s x %.50s, %s%s", what->side,
                 a, b, route, fast);
    }
    snprintf(row->baseline, sizeof row->baseline, "cuBLASLt %.8s%s",
             carriers->a.carrier->description.name, fast);
}

static fpg_status hold_contest(const fpg_gpu *gpu, void *argument) {
    contest *c = argument;
    const unsigned kinds = fpg_vendor_kinds(gpu->architecture) &
                           (c->what.baseline_kinds ? c->what.baseline_kinds : ~0u);
    fpg_carriers carriers;
    const fpg_format *d = NULL;
    fpg_carrier_kind result = FPG_IN_F32;
    c->direct.gpu = *gpu;
    FPG_TRY(fpg_choose_carriers(c->what.a, c->what.b, kinds, &carriers));
    FPG_TRY(result_format(&carriers, &d, &result));
    FPG_TRY(make_product(c, d));
    FPG_TRY(prepare_direct(c, &carriers, result));

    const double work = 2e-12 * (double)(c->m * c->what.side * c->what.side);
    fpg_contender product = {run_plan, c, work, 0};
    fpg_contender baseline = {run_direct, &c->direct, work, 0};
    FPG_TRY(fpg_race(c->bench, FPG_CUDA, &product, &baseline));
    FPG_TRY(fpg_fetch(&c->placed.mirror.d, &c->product.d));
    fpg_bench_row row = {.unit = "TFLOP/s",
                         .target = gpu->architecture == FPG_ONLY_FOR_WGMMA ? c->what.target : 0};
    fpg_is_product_right(&c->product, c->placed.info.error_bound, 512, row.fault, sizeof row.fault);
    describe(c, &carriers, &row);
    fpg_print_row(c->bench, &row, product.rate, baseline.rate);
    return FPG_OK;
}

fpg_status fpg_bench_gemm(fpg_bench *bench, const fpg_gemm_bench *what) {
    contest c = {
        .bench = bench,
        .what = *what,
        .product = {.alpha = 1,
                    .packs_b = what->m > 0,
                    .options = {.route = what->route, .accumulation = what->accumulation},
                    .pins.engines = what->engines},
    };
    c.what.side = bench->is_quick ? 64 : what->side;
    c.m = what->m ? what->m : c.what.side;
    const fpg_status status = fpg_on_gpu(NULL, hold_contest, &c);
    void *const on_gpu[] = {c.direct.a, c.direct.d, c.direct.workspace};
    for (size_t i = 0; i < FPG_COUNT(on_gpu); i++) {
        fpg_free(FPG_CUDA, on_gpu[i]);
    }
    for (int i = 0; i < MOST_COPIES; i++) {
        fpg_free(FPG_CUDA, c.direct.b[i]);
        fpg_weights_destroy(c.weights[i]);
    }
    fpg_release_product(&c.placed);
    fpg_free_product(&c.product);
    return status;
}
