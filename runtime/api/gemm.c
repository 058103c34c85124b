// GEMM plans: making one for the CPU or the GPU, and running it.
#include "api/gemm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/self_check.h"
#include "base/public_struct.h"
#include "call/weights.h"
#include "cpu/gemm/gemm.h"
#include "cpu/gemm/panels.h"
#include "fpgen/kernels/numeric/epilogue.h"

_Static_assert((int)FPG_KERNEL_RELU == FPG_ACTIVATION_RELU &&
                   (int)FPG_KERNEL_GELU == FPG_ACTIVATION_GELU,
               "kernels take the caller's activation without translation");

struct fpg_gemm_plan {
    fpg_gemm_call largest;
    const fpg_format *d; // D's format under the options' rounding and saturation
    fpg_gemm_options options;
    fpg_plan_report report;
    fpg_cpu_gemm cpu;
    fpg_gpu_gemm gpu;
};

// The caller's workspace may have any alignment, so it needs room to be aligned.
static size_t workspace_bytes(const fpg_gemm_plan *plan) {
    const size_t aligned = plan->report.workspace_bytes;
    return aligned ? aligned + FPG_WORKSPACE_ALIGNMENT - 1 : 0;
}

static void apply_options(const fpg_gemm_plan *plan, fpg_gemm_call *call) {
    call->formats = plan->largest.formats; // the caller's formats may be merely alike
    call->formats.d = plan->d;
    call->params.activation = (int32_t)plan->options.activation;
    call->accumulation = plan->options.accumulation;
    call->operands = plan->options.operands;
    call->is_batch_invariant = plan->options.batch_invariant;
    if (call->params.k == 0) {
        fpg_drop_block_scales(call);
    }
}

// Leaves the route as it is if FPGEN_ROUTE is unset or empty.
static fpg_status override_route(fpg_route *route) {
    static const char *const names[] = {[FPG_ROUTE_AUTO] = "auto",
                                        [FPG_ROUTE_GENERATED] = "generated",
                                        [FPG_ROUTE_VENDOR] = "vendor"};
    const char *setting = getenv("FPGEN_ROUTE");
    if (!setting || !*setting) {
        return FPG_OK;
    }
    for (size_t i = 0; i < FPG_COUNT(names); i++) {
        if (strcmp(setting, names[i]) == 0) {
            *route = (fpg_route)i;
            return FPG_OK;
        }
    }
    return FPG_INVALID("FPGEN_ROUTE is '%.40s'; use auto, generated or vendor", setting);
}

// FPGEN_BATCH_INVARIANT=0 does not take from a caller what it has asked for.
static fpg_status override_invariance(bool *is_batch_invariant) {
    const char *setting = getenv("FPGEN_BATCH_INVARIANT");
    if (!setting || !*setting || strcmp(setting, "0") == 0) {
        return FPG_OK;
    }
    *is_batch_invariant = true;
    return strcmp(setting, "1") == 0
               ? FPG_OK
               : FPG_INVALID("FPGEN_BATCH_INVARIANT is '%.40s'; use 0 or 1", setting);
}

fpg_status fpg_apply_gemm_environment(fpg_gemm_options *options) {
    FPG_TRY(override_route(&options->route));
    return override_invariance(&options->batch_invariant);
}

// How a plan is made. All zeros is a user's plan.
typedef struct {
    const fpg_forced_config *forced;
    const fpg_gpu *absent_gpu;
} planning;

static fpg_status plan_on_device(planning how, fpg_gemm_plan *plan) {
    const fpg_forced_config *forced = how.forced ? how.forced : &(fpg_forced_config){0};
    const fpg_route route = plan->options.route;
    fpg_plan_report *report = &plan->report;
    fpg_gemm_call call = plan->largest;
    apply_options(plan, &call);
    if (how.absent_gpu) {
        FPG_TRY(fpg_gpu_gemm_plan_for(how.absent_gpu, &call, route, forced, &plan->gpu, report));
    } else if (call.device == FPG_CUDA) {
        FPG_TRY(fpg_gpu_gemm_plan(&call, route, forced, &plan->gpu, report));
        FPG_TRY(how.forced ? FPG_OK : fpg_self_check(&call, &plan->gpu, report));
    } else {
        FPG_TRY(fpg_cpu_gemm_plan(&call, route, &plan->cpu, report));
    }
    report->error_bound = fpg_scaled_error_bound(&call.formats, report->error_bound);
    report->error_bound = fpg_activated_error_bound(report->error_bound, plan->options.activation);
    return FPG_OK;
}

// Says in the reason, or in the error, that a variable changed the caller's options.
static fpg_status add_note(fpg_status status, const char *note, fpg_plan_report *report) {
    const size_t length = strlen(report->reason);
    snprintf(report->reason + length, sizeof report->reason - length, " (%s)", note);
    return status == FPG_OK ? FPG_OK : FPG_FAIL(status, "%s (%s)", fpg_last_error(), note);
}

static fpg_status fill_plan(const fpg_gemm_args *largest, const fpg_gemm_options *options,
                            planning how, fpg_gemm_plan *plan) {
    fpg_gemm_options *ours = &plan->options;
    FPG_TRY(fpg_read_gemm_options(options, ours));
    FPG_TRY(fpg_read_gemm_to_plan(largest, &plan->largest));
    FPG_TRY(fpg_format_with(plan->largest.formats.d, ours->rounding, ours->saturation, &plan->d));
    if (plan->largest.has_rounded_weights && ours->operands != FPG_OPERANDS_MAY_ROUND) {
        return FPG_INVALID("the weights were prepacked with FPG_OPERANDS_MAY_ROUND, so the plan's "
                           "options must allow it too");
    }
    const fpg_gemm_options callers = *ours;
    FPG_TRY(how.forced ? FPG_OK : fpg_apply_gemm_environment(ours));
    fpg_status status = plan_on_device(how, plan);
    if (ours->route != callers.route) {
        status = add_note(status, "FPGEN_ROUTE set the route", &plan->report);
    }
    if (ours->batch_invariant != callers.batch_invariant) {
        status = add_note(status, "FPGEN_BATCH_INVARIANT is set", &plan->report);
    }
    return status;
}

static fpg_status make_plan(const fpg_gemm_args *largest, const fpg_gemm_options *options,
                            planning how, fpg_gemm_plan **plan) {
    if (!plan) {
        return FPG_INVALID("plan is NULL");
    }
    fpg_gemm_plan *made = calloc(1, sizeof *made);
    const fpg_status status = made ? fill_plan(largest, options, how, made) : FPG_NO_MEMORY();
    if (status != FPG_OK) {
        free(made);
        return status;
    }
    fpg_log("%s %s", how.forced ? "a check takes" : "planned", made->report.reason);
    *plan = made;
    return FPG_OK;
}

fpg_status fpg_gemm_plan_forced(const fpg_gemm_args *largest, const fpg_gemm_options *options,
                                const fpg_forced_config *forced, fpg_gemm_plan **plan) {
    return make_plan(largest, options, (planning){.forced = forced}, plan);
}

fpg_status fpg_gemm_plan_for_gpu(const fpg_gpu *gpu, const fpg_gemm_args *largest,
                                 const fpg_gemm_options *options, fpg_gemm_plan **plan) {
    return make_plan(largest, options, (planning){.absent_gpu = gpu->driver ? NULL : gpu}, plan);
}

const fpg_gpu_gemm *fpg_gpu_part_of(const fpg_gemm_plan *plan) {
    return &plan->gpu;
}

fpg_gemm_call fpg_largest_call_of(const fpg_gemm_plan *plan) {
    fpg_gemm_call call = plan->largest;
    apply_options(plan, &call);
    return call;
}

fpg_status fpg_gemm_plan_create(const fpg_gemm_args *largest, const fpg_gemm_options *options,
                                fpg_gemm_plan **plan) {
    return fpg_gemm_plan_forced(largest, options, NULL, plan);
}

void fpg_gemm_plan_destroy(fpg_gemm_plan *plan) {
    free(plan);
}

fpg_status fpg_gemm_plan_get_info(const fpg_gemm_plan *plan, fpg_gemm_plan_info *info) {
    if (!plan) {
        return FPG_INVALID("plan is NULL");
    }
    const fpg_gemm_plan_info ours = {
        .workspace_bytes = workspace_bytes(plan),
        .route = plan->report.route,
        .error_bound = plan->report.error_bound,
        .reason = plan->report.reason,
    };
    return fpg_write_struct(&ours, sizeof ours, info, "info");
}

static fpg_status align_workspace(const fpg_gemm_plan *plan, fpg_gemm_call *call) {
    const size_t needed = workspace_bytes(plan);
    const size_t given = call->workspace ? call->workspace_bytes : 0;
    if (given < needed) {
        return FPG_INVALID("the plan needs a workspace of %zu bytes, and has %zu", needed, given);
    }
    const size_t skipped = -(uintptr_t)call->workspace % FPG_WORKSPACE_ALIGNMENT;
    call->workspace = needed ? call->workspace + skipped : NULL;
    return FPG_OK;
}

static bool has_batch_scales(const fpg_gemm_args *args) {
    return fpg_has_batch_scales(args->a) ||
           fpg_has_batch_scales(args->weights ? &args->weights->b : args->b) ||
           fpg_has_batch_scales(args->c) || fpg_has_batch_scales(args->bias) ||
           fpg_has_batch_scales(args->d);
}

// Kernels take one tensor scale for each operand. If an operand has a scale for each batch, the
// GEMM therefore runs one batch at a time.
static fpg_status run_one_batch(const fpg_gemm_plan *plan, fpg_gemm_args args, int64_t batch) {
    const fpg_tensor **operands[] = {&args.a, &args.b, &args.c, &args.bias, &args.d};
    fpg_tensor matrices[FPG_COUNT(operands)];
    for (size_t i = 0; i < FPG_COUNT(operands); i++) {
        if (*operands[i]) {
            matrices[i] = fpg_batch_of(*operands[i], batch);
            *operands[i] = &matrices[i];
        }
    }
    fpg_weights weights;
    fpg_panels panels;
    if (args.weights && args.weights->b.batches > 1) {
        weights = *args.weights;
        weights.b = fpg_batch_of(&weights.b, batch);
        if (weights.panels) {
            panels = *weights.panels;
            panels.first_batch = batch;
            weights.panels = &panels;
        }
        args.weights = &weights;
    }
    fpg_skip_positions(args.seed, &args.offset, &args.offset_counter,
                       batch * args.d->rows * args.d->columns);
    return fpg_gemm_run(plan, &args);
}

static fpg_status run_each_batch(const fpg_gemm_plan *plan, fpg_gemm_args args,
                                 const fpg_gemm_call *all_batches) {
    if (args.scalars == FPG_CPU) { // use the copies, because the caller's may lie in D
        args.alpha = &all_batches->params.alpha.value;
        args.beta = args.c ? &all_batches->params.beta.value : NULL;
    }
    for (int64_t batch = 0; batch < all_batches->params.shape.batches; batch++) {
        FPG_TRY(run_one_batch(plan, args, batch));
    }
    return FPG_OK;
}

fpg_status fpg_gemm_run(const fpg_gemm_plan *plan, const fpg_gemm_args *args) {
    if (!plan) {
        return FPG_INVALID("plan is NULL");
    }
    fpg_gemm_call call;
    FPG_TRY(fpg_read_gemm_to_run(args, workspace_bytes(plan), &call));
    FPG_TRY(fpg_check_covered(&plan->largest, &call));
    if (fpg_elements(call.params.shape) == 0) {
        return FPG_OK;
    }
    FPG_TRY(align_workspace(plan, &call));
    if (has_batch_scales(args) && !args->groups) {
        return run_each_batch(plan, *args, &call);
    }
    apply_options(plan, &call);
    call.is_unseeded &= fpg_is_stochastic(plan->d);
    if (call.is_unseeded) {
        call.params.rng.offset = fpg_claim_positions(fpg_elements(call.params.shape));
    }
    return call.device == FPG_CUDA ? fpg_gpu_gemm_run(&plan->gpu, &call)
                                   : fpg_cpu_gemm_run(&plan->cpu, &call);
}
