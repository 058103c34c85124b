// Makes a GEMM plan for the GPU: lists the candidates, drops those that cannot compute the largest
// GEMM, loads the rest, and sizes the workspace. For an absent GPU it opens and loads nothing.
#include <math.h>
#include <stdio.h>

#include "cuda/driver/architecture.h"
#include "cuda/gemm/gemm.h"
#include "cuda/gemm/kernels/candidates.h"
#include "cuda/gemm/kernels/loading.h"
#include "cuda/gemm/search/invariance.h"
#include "cuda/gemm/search/reason.h"
#include "cuda/gemm/search/schedule_search.h"
#include "cuda/gemm/search/stream_k.h"
#include "cuda/gemm/smaller_runs.h"

#define VENDOR FPG_KERNEL_BIT(FPG_GEMM_CUBLASLT)

typedef struct {
    const fpg_gemm_call *call;
    fpg_route route;
    fpg_gpu_gemm *plan;
    fpg_plan_report *report;
} planning;

// Planning searches with no limit on the workspace, and then sizes the workspace to fit.
static fpg_search_space unlimited(const fpg_gpu *gpu, const fpg_gpu_gemm *plan) {
    return (fpg_search_space){gpu, &plan->candidates, &plan->forced, SIZE_MAX};
}

static fpg_status try_config(const fpg_search_space *space, const fpg_gemm_config *config,
                             const fpg_gemm_call *call, fpg_vendor_gemm *vendor) {
    fpg_schedule schedule;
    if (!fpg_find_schedule(space, config, call, &schedule)) {
        return fpg_is_cublaslt(config)
                   ? FPG_FAIL(FPG_UNSUPPORTED, "cuBLASLt does not take this GEMM")
                   : fpg_explain_refusal(config, call);
    }
    const bool asks_heuristic = fpg_is_cublaslt(config) && space->gpu->driver;
    return asks_heuristic ? fpg_vendor_gemm_plan(vendor, &schedule) : FPG_OK;
}

// Weights that need fix-ups take other kernels than the rest, and a run may bring either kind.
static bool takes_other_weights(const fpg_search_space *space, const fpg_gemm_config *config,
                                fpg_gemm_call call) {
    fpg_schedule schedule;
    call.needs_fixups = !call.needs_fixups;
    return call.is_gpu_prepacked && !fpg_is_cublaslt(config) &&
           fpg_find_schedule(space, config, &call, &schedule);
}

// Drops the configs that cannot compute the call, and fails if none of `kernels` is left. cuBLASLt
// keeps only its fastest MMA type, which bounds the workspace. A config with scale modes does not
// suit every run, so it does not count as that type.
static fpg_status drop_unfit(const fpg_search_space *space, const fpg_gemm_call *call,
                             unsigned kernels, fpg_gpu_gemm *plan) {
    unsigned kept = 0;
    bool has_fastest_type = false;
    for (int i = 0; i < plan->candidates.count; i++) {
        fpg_gemm_config *config = &plan->candidates.configs[i];
        const bool is_cublaslt = fpg_is_cublaslt(config);
        const bool takes_call = !(is_cublaslt && has_fastest_type) &&
                                try_config(space, config, call, &plan->vendor) == FPG_OK;
        config->is_dropped = !takes_call && !takes_other_weights(space, config, *call);
        kept |= takes_call ? FPG_KERNEL_BIT(config->kernel_id) : 0;
        has_fastest_type |= takes_call && is_cublaslt && !fpg_has_scale_modes(&config->mma);
    }
    return kept & kernels ? FPG_OK : FPG_UNSUPPORTED;
}

static fpg_status drop_all_but(int index, const fpg_search_space *space, const fpg_gemm_call *call,
                               fpg_candidates *candidates) {
    fpg_schedule schedule;
    for (int i = 0; i < candidates->count; i++) {
        candidates->configs[i].is_dropped |= i != index;
    }
    return index < candidates->count &&
                   fpg_find_schedule(space, &candidates->configs[index], call, &schedule)
               ? FPG_OK
               : FPG_FAIL(FPG_UNSUPPORTED, "the forced config does not take this GEMM");
}

static fpg_status load(const fpg_gpu *gpu, const planning *p) {
    if (!gpu->driver) {
        return FPG_OK;
    }
    FPG_TRY(fpg_load_candidates(gpu, p->call, &p->plan->candidates));
    if (!p->plan->forced.kernels && !p->plan->forced.only_config) {
        fpg_load_winners(gpu, p->call, &p->plan->candidates, &p->plan->winners);
    }
    return FPG_OK;
}

static double error_bound_of(const fpg_candidates *candidates, const fpg_gemm_call *call) {
    double bound = 0;
    for (int i = 0; i < candidates->count; i++) {
        const fpg_gemm_config *config = &candidates->configs[i];
        if (!config->is_dropped) {
            bound =
                fmax(bound, fpg_mma_error_bound(&config->mma, call->params.k, call->accumulation));
        }
    }
    return fpg_compound_error(
        bound, call->is_gpu_prepacked ? fpg_prepack_error_bound(&candidates->prepack) : 0);
}

static const char *why_first(const fpg_schedule *schedules, int count, const fpg_gemm_call *call) {
    for (const fpg_schedule *s = schedules + 1; s < schedules + count; s++) {
        if (s->seconds < schedules->seconds && s->staged.stages_b &&
            fpg_is_last_resort(s->config, call)) {
            return "it is the fastest without a decoded copy of B";
        }
    }
    return call->params.groups.count ? "it is the fastest for these groups" : "it is the fastest";
}

// `why` is NULL if nothing but the ranking made the choice.
static void fill_report(const fpg_search_space *space, const planning *p, const char *why) {
    fpg_schedule schedules[FPG_MAX_CONFIGS];
    const int count = fpg_rank_with_winners(space, &p->plan->winners, p->call, schedules);
    fpg_plan_report *report = p->report;
    report->route = fpg_is_cublaslt(schedules->config) ? FPG_ROUTE_VENDOR : FPG_ROUTE_GENERATED;
    fpg_prepare_smaller_runs(space, p->call, p->plan);
    report->workspace_bytes = p->plan->workspace_bytes;
    report->error_bound = error_bound_of(space->candidates, p->call);
    fpg_explain_schedules(schedules, count, why ? why : why_first(schedules, count, p->call),
                          report->reason, sizeof report->reason);
}

// If cuBLASLt is among the candidates, this fails unless cuBLASLt takes the GEMM or B is prepacked.
// The automatic route then plans again without it, and reports why.
static fpg_status plan_with(const fpg_gpu *gpu, const planning *p, unsigned kernels,
                            const char *why) {
    fpg_gpu_gemm *plan = p->plan;
    fpg_candidates *candidates = &plan->candidates;
    const fpg_search_space space = unlimited(gpu, plan);
    const bool is_empty = fpg_elements(p->call->params.shape) == 0 || p->call->params.k == 0;
    FPG_TRY(kernels & VENDOR && gpu->driver ? fpg_lt_handle(gpu, &plan->vendor.handle) : FPG_OK);
    FPG_TRY(fpg_list_candidates(gpu, p->call, is_empty ? 0 : kernels, &plan->forced, candidates));
    if (is_empty) {
        *p->report = (fpg_plan_report){
            .route = kernels & VENDOR ? FPG_ROUTE_VENDOR : FPG_ROUTE_GENERATED,
            .error_bound = fpg_f32_error_bound(0),
            .reason = "fpgen's epilogue alone, since there is nothing to multiply"};
        return load(gpu, p);
    }
    if (candidates->count == 0) {
        return FPG_FAIL(FPG_UNSUPPORTED, "sm_%d has no such kernel for these formats",
                        gpu->architecture);
    }
    FPG_TRY(p->call->is_batch_invariant ? fpg_keep_one_order(&space, p->call, candidates) : FPG_OK);
    const bool needs_vendor = fpg_has_cublaslt(candidates) && !p->call->is_gpu_prepacked;
    FPG_TRY(drop_unfit(&space, p->call, needs_vendor ? VENDOR : kernels, plan));
    const int only = plan->forced.only_config;
    FPG_TRY(only ? drop_all_but(only - 1, &space, p->call, candidates) : FPG_OK);
    FPG_TRY(load(gpu, p));
    fill_report(&space, p, why);
    return FPG_OK;
}

// Grouped and batch-invariant GEMMs run only on generated kernels.
static fpg_status plan_generated(const fpg_gpu *gpu, const planning *p) {
    const bool is_grouped = p->call->params.groups.count > 0;
    const bool is_invariant = p->call->is_batch_invariant;
    if (gpu->architecture < FPG_OLDEST_FOR_MMA) {
        return FPG_FAIL(FPG_UNSUPPORTED, "the %s GEMM needs sm_%d, and this GPU is sm_%d",
                        is_invariant ? "batch-invariant" : "generated", FPG_OLDEST_FOR_MMA,
                        gpu->architecture);
    }
    if (p->route == FPG_ROUTE_VENDOR) {
        return FPG_FAIL(FPG_UNSUPPORTED, "%s; use the automatic route",
                        is_grouped ? "the vendor route has no grouped GEMM"
                                   : "cuBLASLt cannot promise the same bits at every M, which "
                                     "`batch_invariant` asks for");
    }
    return plan_with(gpu, p, FPG_GENERATED_KERNELS,
                     is_invariant ? "it gives a row the same bits at every M"
                     : is_grouped ? NULL
                                  : "the caller chose the route");
}

static fpg_status plan_on(const fpg_gpu *gpu, const planning *p) {
    const bool has_generated = gpu->architecture >= FPG_OLDEST_FOR_MMA;
    p->plan->context = gpu->context;
    if (p->plan->forced.kernels) {
        return plan_with(gpu, p, p->plan->forced.kernels, "the caller forced the kernels");
    }
    if (p->route == FPG_ROUTE_GENERATED || p->call->params.groups.count ||
        p->call->is_batch_invariant) {
        return plan_generated(gpu, p);
    }
    if (p->route == FPG_ROUTE_VENDOR) {
        return plan_with(gpu, p, VENDOR, "the caller chose the route");
    }
    const fpg_status status =
        plan_with(gpu, p, FPG_ALL_KERNELS, has_generated ? NULL : "this GPU has no other route");
    if (status == FPG_OK || !has_generated) {
        return status;
    }
    char why[512];
    snprintf(why, sizeof why, "%s", fpg_last_error());
    return plan_with(gpu, p, FPG_GENERATED_KERNELS, why);
}

fpg_status fpg_gpu_gemm_plan_for(const fpg_gpu *gpu, const fpg_gemm_call *call, fpg_route route,
                                 const fpg_forced_config *forced, fpg_gpu_gemm *plan,
                                 fpg_plan_report *report) {
    const planning p = {call, route, plan, report};
    plan->forced = *forced;
    if (call->is_batch_invariant && !forced->splits) {
        plan->forced.splits = 1;
    }
    return plan_on(gpu, &p);
}

fpg_status fpg_gpu_gemm_plan(const fpg_gemm_call *call, fpg_route route,
                             const fpg_forced_config *forced, fpg_gpu_gemm *plan,
                             fpg_plan_report *report) {
    fpg_gpu gpu;
    FPG_TRY(fpg_enter_gpu(call->stream, &gpu));
    return fpg_leave_gpu(&gpu, fpg_gpu_gemm_plan_for(&gpu, call, route, forced, plan, report));
}

fpg_status fpg_gpu_gemm_replan(const fpg_gpu *gpu, const fpg_gemm_call *call, const char *why,
                               fpg_gpu_gemm *plan, fpg_plan_report *report) {
    const fpg_search_space space = unlimited(gpu, plan);
    fpg_schedule schedules[FPG_MAX_CONFIGS];
    if (fpg_rank_schedules(&space, call, schedules) == 0) {
        return FPG_FAIL(FPG_DEVICE_ERROR, "%s, and no other kernel takes this GEMM", why);
    }
    fill_report(&space, &(planning){.call = call, .plan = plan, .report = report}, why);
    return FPG_OK;
}

fpg_status fpg_gpu_gemm_preload(const fpg_gpu *gpu, const fpg_gemm_call *call) {
    static const unsigned routes[] = {FPG_GENERATED_KERNELS, FPG_ALL_KERNELS, VENDOR,
                                      0}; // 0 for K = 0
    for (size_t i = 0; i < FPG_COUNT(routes); i++) {
        fpg_candidates candidates;
        fpg_gemm_call planned = *call;
        if (!routes[i]) {
            fpg_drop_block_scales(&planned);
        }
        FPG_TRY(
            fpg_list_candidates(gpu, &planned, routes[i], &(fpg_forced_config){0}, &candidates));
        FPG_TRY(fpg_load_candidates(gpu, &planned, &candidates));
    }
    return FPG_OK;
}
