#include "cuda/vendor_gemm.h"

#include <stdio.h>

#include "cuda/gemm_source.h"

typedef struct {
    bool a, b, sums;
} staging;

// A call as cuBLASLt sees it.
typedef struct {
    fpg_lt_product product;
    fpg_cast_job stage_a, stage_b;
    uint8_t *workspace; // NULL while planning
    size_t used_bytes;
} arrangement;

static int64_t round_up(int64_t bytes, int64_t alignment) {
    return fpg_ceil_div(bytes, alignment) * alignment;
}

// The shape of a view's memory: its batches, its lines and their length.
static fpg_shape in_memory(const fpg_view *view, int64_t batches, int64_t rows, int64_t columns) {
    return view->transposed ? (fpg_shape){batches, columns, rows}
                            : (fpg_shape){batches, rows, columns};
}

static fpg_shape a_in_memory(const fpg_gemm_job *job) {
    return in_memory(&job->a, job->a.batch_stride ? job->shape.batches : 1, job->shape.rows,
                     job->depth);
}

static fpg_shape b_in_memory(const fpg_gemm_job *job) {
    return in_memory(&job->b, job->b.batch_stride ? job->shape.batches : 1, job->depth,
                     job->shape.columns);
}

static bool is_acceptable(const fpg_view *view, const fpg_format *format, fpg_shape memory) {
    const uint64_t bits =
        (uintptr_t)view->data | (uint64_t)(view->line_stride | view->batch_stride);
    return bits % FPG_LT_ALIGNMENT == 0 && view->batch_stride >= 0 &&
           view->line_stride <= INT32_MAX &&
           (memory.rows <= 1 || view->line_stride >= fpg_row_bytes(format, memory.columns));
}

// cuBLASLt may write D only if that gives the bits of our epilogue. It does not promise to add a
// bias before it rounds, and at alpha = 0 it need not read the operands' NaNs.
static bool writes_d(const fpg_gemm_call *call, const fpg_carriers *carriers) {
    const fpg_gemm_job *job = &call->job;
    const fpg_format *c = call->formats.c;
    const fpg_format *d = call->formats.d;
    fpg_carrier_kind kind = FPG_IN_F32;
    const bool takes_c = !c || (fpg_same_encoding(&c->description, &d->description) &&
                                !job->c.transposed && is_acceptable(&job->c, c, job->shape));
    return fpg_is_hardware_result(d, &kind) && is_acceptable(&job->d, d, job->shape) && takes_c &&
           (kind == FPG_IN_F32 || kind == carriers->a.kind ||
            FPG_KIND(carriers->a.kind) & FPG_FP8_KINDS) &&
           !call->formats.bias && call->scalars == FPG_CPU && job->alpha.value != 0 &&
           job->depth > 0 && carriers->a.exponent + carriers->b.exponent == 0;
}

static staging staging_for(const fpg_gemm_call *call, const fpg_carriers *carriers) {
    const fpg_gemm_job *job = &call->job;
    return (staging){
        !carriers->a.is_carrier || !is_acceptable(&job->a, call->formats.a, a_in_memory(job)),
        !carriers->b.is_carrier || !is_acceptable(&job->b, call->formats.b, b_in_memory(job)),
        !writes_d(call, carriers),
    };
}

static fpg_view reserve(arrangement *r, const fpg_format *format, fpg_shape memory) {
    const int64_t line_bytes = round_up(fpg_row_bytes(format, memory.columns), FPG_LT_ALIGNMENT);
    const fpg_view view = {
        .data = r->workspace ? r->workspace + r->used_bytes : NULL,
        .line_stride = line_bytes,
        .batch_stride = memory.batches > 1 ? memory.rows * line_bytes : 0,
    };
    r->used_bytes +=
        (size_t)round_up(memory.batches * memory.rows * line_bytes, FPG_WORKSPACE_ALIGNMENT);
    return view;
}

// Staging keeps the orientation, so the cast runs along lines.
static fpg_cast_job stage(arrangement *r, const fpg_carried *operand, fpg_shape memory,
                          fpg_view *view) {
    fpg_cast_job job = {.shape = memory, .source = *view};
    job.source.transposed = false;
    job.destination = reserve(r, operand->carrier, memory);
    *view = (fpg_view){job.destination.data, job.destination.line_stride,
                       job.destination.batch_stride, view->transposed, NULL};
    fpg_cast_call call = {.from = operand->scaled, .to = operand->carrier, .job = job};
    fpg_flatten_cast(&call);
    return call.job;
}

static arrangement arrange(const fpg_gemm_call *call, const fpg_carriers *carriers, staging staged,
                           uint8_t *workspace) {
    arrangement r = {
        .product = {carriers->a.kind, carriers->b.kind, FPG_IN_F32, call->job},
        .workspace = workspace,
        .used_bytes = FPG_LT_WORKSPACE_BYTES,
    };
    fpg_gemm_job *job = &r.product.job;
    if (staged.a) {
        r.stage_a = stage(&r, &carriers->a, a_in_memory(job), &job->a);
    }
    if (staged.b) {
        r.stage_b = stage(&r, &carriers->b, b_in_memory(job), &job->b);
    }
    if (staged.sums) {
        job->d = reserve(&r, fpg_f32(), job->shape);
        job->alpha.value = 1;
    } else {
        fpg_is_hardware_result(call->formats.d, &r.product.d);
    }
    if (staged.sums || !call->formats.c) {
        job->c = job->d;
        job->beta.value = 0;
    }
    return r;
}

static bool has_products(const fpg_gemm_job *job) {
    return fpg_elements(job->shape) > 0 && job->depth > 0;
}

static fpg_status choose_algorithm(const fpg_gemm_call *call, unsigned kinds,
                                   fpg_vendor_gemm *plan) {
    FPG_TRY(fpg_choose_carriers(call->formats.a, call->formats.b, kinds, &plan->carriers));
    plan->planned =
        arrange(call, &plan->carriers, staging_for(call, &plan->carriers), NULL).product;
    if (!has_products(&call->job)) {
        return FPG_OK;
    }
    fpg_lt_descriptors descriptors;
    FPG_TRY(fpg_lt_describe(&plan->planned, &descriptors));
    return fpg_lt_choose(plan->handle, &descriptors, &plan->algorithm);
}

// FP8 needs both operands K-major, and K and cuBLASLt's own M in sixteens for every run.
static bool suits_fp8(const fpg_gemm_call *call) {
    const fpg_gemm_job *job = &call->job;
    return !job->a.transposed && job->b.transposed && !call->is_transposed &&
           job->depth % 16 == 0 && job->shape.columns % 16 == 0;
}

static fpg_status load_kernels(const fpg_gpu *gpu, const fpg_gemm_call *call, staging staged,
                               fpg_vendor_gemm *plan) {
    const fpg_carriers *carriers = &plan->carriers;
    if (staged.a) {
        FPG_TRY(
            fpg_gpu_cast_load(gpu, carriers->a.scaled, carriers->a.carrier, false, &plan->stage_a));
    }
    if (staged.b) {
        FPG_TRY(
            fpg_gpu_cast_load(gpu, carriers->b.scaled, carriers->b.carrier, false, &plan->stage_b));
    }
    if (staged.sums) {
        char *source = NULL;
        FPG_TRY(fpg_epilogue_source(call, carriers, &source));
        FPG_TRY(fpg_load_kernel(gpu, source, FPG_SWEEP_THREADS, 0, &plan->epilogue));
    }
    return FPG_OK;
}

static size_t workspace_for(const fpg_gemm_call *call, const fpg_carriers *carriers, staging staged,
                            bool stands_alone) {
    if (!stands_alone) {
        return arrange(call, carriers, staged, NULL).used_bytes;
    }
    fpg_gemm_call unshared = *call; // a run may give each batch its own operands
    unshared.job.a.batch_stride = unshared.job.b.batch_stride = 1;
    return arrange(&unshared, carriers, (staging){true, true, true}, NULL).used_bytes;
}

fpg_status fpg_vendor_gemm_plan(const fpg_gpu *gpu, const fpg_gemm_call *call, bool stands_alone,
                                fpg_vendor_gemm *plan, fpg_gemm_choice *choice) {
    FPG_TRY(fpg_lt_handle(gpu, &plan->handle));
    const unsigned kinds = fpg_hardware_kinds(gpu->architecture);
    const bool may_use_fp8 = (kinds & FPG_FP8_KINDS) && suits_fp8(call);
    if (!may_use_fp8 || choose_algorithm(call, kinds, plan) != FPG_OK) {
        FPG_TRY(choose_algorithm(call, kinds & ~FPG_FP8_KINDS, plan));
    }
    const fpg_carriers *carriers = &plan->carriers;
    const staging staged = staging_for(call, carriers);
    FPG_TRY(load_kernels(gpu, call, stands_alone ? (staging){true, true, true} : staged, plan));
    plan->workspace_bytes = workspace_for(call, carriers, staged, stands_alone);
    choice->route = FPG_ROUTE_VENDOR;
    choice->workspace_bytes = plan->workspace_bytes;
    choice->error_bound = fpg_carrier_error_bound(carriers, call->job.depth);
    snprintf(choice->reason, sizeof choice->reason, "cuBLASLt in %s x %s, on %s, %s",
             carriers->a.carrier->description.name, carriers->b.carrier->description.name,
             staged.a || staged.b ? "operands that are first cast to those types, exactly"
                                  : "the operands as they are",
             staged.sums ? "with fpgen's epilogue" : "writing D itself");
    return FPG_OK;
}

static bool same_layout(const fpg_view *a, const fpg_view *b) {
    return a->line_stride == b->line_stride && a->batch_stride == b->batch_stride;
}

static bool is_as_planned(const fpg_lt_product *planned, const fpg_lt_product *product) {
    const fpg_gemm_job *a = &planned->job;
    const fpg_gemm_job *b = &product->job;
    return planned->d == product->d && fpg_elements(a->shape) == fpg_elements(b->shape) &&
           same_layout(&a->a, &b->a) && same_layout(&a->b, &b->b) && same_layout(&a->c, &b->c) &&
           same_layout(&a->d, &b->d);
}

static fpg_status multiply(const fpg_gpu *gpu, const fpg_vendor_gemm *plan, const arrangement *r,
                           staging staged) {
    fpg_lt_descriptors descriptors;
    fpg_lt_algorithm algorithm = plan->algorithm;
    FPG_TRY(fpg_lt_describe(&r->product, &descriptors));
    if (!is_as_planned(&plan->planned, &r->product)) {
        FPG_TRY(fpg_lt_choose(plan->handle, &descriptors, &algorithm));
    }
    if (staged.a) {
        FPG_TRY(fpg_gpu_cast_launch(gpu, &plan->stage_a, &r->stage_a));
    }
    if (staged.b) {
        FPG_TRY(fpg_gpu_cast_launch(gpu, &plan->stage_b, &r->stage_b));
    }
    return fpg_lt_launch(gpu, plan->handle, &r->product.job, &descriptors, &algorithm,
                         r->workspace);
}

fpg_status fpg_vendor_gemm_run(const fpg_gpu *gpu, const fpg_vendor_gemm *plan,
                               const fpg_gemm_call *call) {
    const staging staged = staging_for(call, &plan->carriers);
    const arrangement r = arrange(call, &plan->carriers, staged, call->workspace);
    if ((staged.a && !plan->stage_a.kernel.function) ||
        (staged.b && !plan->stage_b.kernel.function) || (staged.sums && !plan->epilogue.function) ||
        r.used_bytes > plan->workspace_bytes) {
        return FPG_FAIL(FPG_UNSUPPORTED, "cuBLASLt cannot take this run as it stands");
    }
    if (has_products(&call->job)) {
        FPG_TRY(multiply(gpu, plan, &r, staged));
    }
    if (!staged.sums) {
        return FPG_OK;
    }
    fpg_gemm_job job = call->job;
    job.a = r.product.job.d;
    return fpg_launch(gpu, &plan->epilogue, fpg_sweep_grid(job.shape, FPG_GROUP, false), &job);
}
