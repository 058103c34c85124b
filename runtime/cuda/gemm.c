#include "cuda/gemm.h"

#include <math.h>
#include <stdio.h>

#include "cuda/gemm_source.h"

enum {
    OLDEST_FOR_MMA = 80
};

typedef struct {
    const fpg_gemm_call *call;
    fpg_route route;
    fpg_gpu_gemm *plan;
    fpg_gemm_choice *choice;
} planning;

typedef struct {
    const fpg_gpu_gemm *plan;
    const fpg_gemm_call *call;
} running;

static fpg_status plan_generated(const fpg_gpu *gpu, const fpg_gemm_call *call, const char *why,
                                 fpg_gpu_gemm *plan, fpg_gemm_choice *choice) {
    if (gpu->architecture < OLDEST_FOR_MMA) {
        return FPG_FAIL(FPG_UNSUPPORTED, "the generated GEMM needs sm_%d, and this GPU is sm_%d",
                        OLDEST_FOR_MMA, gpu->architecture);
    }
    fpg_carriers carriers;
    FPG_TRY(fpg_choose_carriers(call->formats.a, call->formats.b, FPG_MMA_KINDS, &carriers));
    plan->tiling =
        fpg_choose_tiling(&carriers, call->job.shape, gpu->processors, gpu->most_shared_bytes);
    choice->route = FPG_ROUTE_GENERATED;
    choice->workspace_bytes = 0;
    choice->error_bound = fpg_carrier_error_bound(&carriers, call->job.depth);
    snprintf(choice->reason, sizeof choice->reason,
             "the generated kernel in %s, with %d x %d tiles and %d stages: %.800s",
             carriers.a.carrier->description.name, FPG_TILE_ROWS, plan->tiling.tile_columns,
             plan->tiling.stages, why);
    char *source = NULL;
    FPG_TRY(fpg_gemm_source(call, &carriers, &plan->tiling, &source));
    return fpg_load_kernel(gpu, source, plan->tiling.threads, plan->tiling.shared_bytes,
                           &plan->generated);
}

static fpg_status plan_on(const fpg_gpu *gpu, void *argument) {
    const planning *p = argument;
    p->plan->context = gpu->context;
    if (p->route == FPG_ROUTE_GENERATED) {
        return plan_generated(gpu, p->call, "the caller chose it", p->plan, p->choice);
    }
    const bool stands_alone = p->route == FPG_ROUTE_VENDOR || gpu->architecture < OLDEST_FOR_MMA;
    const fpg_status status =
        fpg_vendor_gemm_plan(gpu, p->call, stands_alone, &p->plan->vendor, p->choice);
    p->plan->uses_vendor = status == FPG_OK;
    if (stands_alone) {
        return status;
    }
    if (!p->plan->uses_vendor) {
        return plan_generated(gpu, p->call, fpg_last_error(), p->plan, p->choice);
    }
    fpg_gemm_choice reserve;
    FPG_TRY(plan_generated(gpu, p->call, "", p->plan, &reserve));
    p->choice->error_bound = fmax(p->choice->error_bound, reserve.error_bound);
    return FPG_OK;
}

fpg_status fpg_gpu_gemm_plan(const fpg_gemm_call *call, fpg_route route, fpg_gpu_gemm *plan,
                             fpg_gemm_choice *choice) {
    planning p = {call, route, plan, choice};
    return fpg_on_gpu(call->stream, plan_on, &p);
}

static fpg_status check_pointers(const fpg_gpu *gpu, const fpg_gemm_call *call) {
    const fpg_gemm_job *job = &call->job;
    const struct {
        const void *pointer;
        const char *what;
    } pointers[] = {
        {job->depth ? job->a.data : NULL, call->is_transposed ? "B" : "A"},
        {job->depth ? job->b.data : NULL, call->is_transposed ? "A" : "B"},
        {job->c.data, "C"},
        {job->bias.data, "bias"},
        {job->d.data, "D"},
        {job->alpha.address, "alpha"},
        {job->beta.address, "beta"},
        {job->draws.counter, "offset_counter"},
        {call->workspace, "the workspace"},
    };
    for (size_t i = 0; i < FPG_COUNT(pointers); i++) {
        FPG_TRY(fpg_check_reachable(gpu, pointers[i].pointer, pointers[i].what));
    }
    return FPG_OK;
}

static fpg_status run_on(const fpg_gpu *gpu, void *argument) {
    const fpg_gpu_gemm *plan = ((const running *)argument)->plan;
    const fpg_gemm_call *call = ((const running *)argument)->call;
    if (gpu->context != plan->context) {
        return FPG_INVALID("the plan was made in another CUDA context than this run's; "
                           "make one plan for each GPU");
    }
    FPG_TRY(check_pointers(gpu, call));
    if (plan->uses_vendor) {
        const fpg_status status = fpg_vendor_gemm_run(gpu, &plan->vendor, call);
        if (status != FPG_UNSUPPORTED || !plan->generated.function) {
            return status;
        }
        fpg_log("the generated kernel takes a run: %s", fpg_last_error());
    }
    const fpg_grid grid = fpg_gemm_grid(call->job.shape, plan->tiling.tile_columns);
    return fpg_launch(gpu, &plan->generated, grid, &call->job);
}

fpg_status fpg_gpu_gemm_run(const fpg_gpu_gemm *plan, const fpg_gemm_call *call) {
    running r = {plan, call};
    return fpg_on_gpu(call->stream, run_on, &r);
}
