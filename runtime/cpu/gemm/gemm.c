// Chooses how a CPU GEMM runs. A run may have a smaller M than its plan, so each run chooses again,
// and the workspace covers every outcome. A "plain" B is one that is not prepacked.
#include "cpu/gemm/gemm.h"

#include <stdio.h>

#include "cpu/gemm/generated_gemm.h"
#include "cpu/gemm/groups.h"
#include "cpu/gemm/panels.h"

static bool has_few_columns(const fpg_gemm_call *call) {
    return call->params.shape.columns <= FPG_SMALL_SIDE;
}

// With fpg_weights the choice must not depend on M, so that a row's bits are the same at every M.
static fpg_generated_gemm generated_gemm_for_weights(const fpg_cpu_gemm *plan,
                                                     const fpg_gemm_call *call) {
    const bool is_narrow = !call->panels && has_few_columns(call);
    // A dot product has the same bits either way round, and unswapped groups share the threads.
    const bool stays = call->params.groups.count && call->params.b.transposed;
    return (fpg_generated_gemm){.config = call->panels ? &plan->config : &fpg_f32_gemm_config,
                                .cpu = plan->cpu,
                                .swaps_ab = is_narrow && !stays,
                                .takes_dot_products = is_narrow && !call->params.a.transposed};
}

// The caller's rows must be the kernels' rows too, because a NaN in one column of a panel sends the
// whole panel down the slow path. So a transposed D swaps A and B back, and nothing else swaps
// them.
static fpg_generated_gemm batch_invariant_gemm(const fpg_cpu_gemm *plan,
                                               const fpg_gemm_call *call) {
    const bool swaps_ab = call->is_transposed;
    const bool is_k_major = swaps_ab ? !call->params.a.transposed : call->params.b.transposed;
    const bool is_narrow =
        (swaps_ab ? call->params.shape.rows : call->params.shape.columns) <= FPG_SMALL_SIDE;
    const fpg_cpu_gemm_config *config = swaps_ab ? &plan->swapped : &plan->config;
    return (fpg_generated_gemm){.config = is_k_major && !is_narrow ? config : &fpg_f32_gemm_config,
                                .cpu = plan->cpu,
                                .swaps_ab = swaps_ab,
                                .takes_dot_products = is_k_major && is_narrow};
}

// `m` is the number of rows that meet each matrix of B, which in a grouped GEMM is an average.
static fpg_generated_gemm generated_gemm_for(const fpg_cpu_gemm *plan, const fpg_gemm_call *call,
                                             int64_t m) {
    if (call->has_weights) {
        return generated_gemm_for_weights(plan, call);
    }
    if (call->is_batch_invariant) {
        return batch_invariant_gemm(plan, call);
    }
    const fpg_shape d = {1, m, call->params.shape.columns};
    const bool swaps_ab = has_few_columns(call) && d.columns < d.rows;
    const fpg_cpu_gemm_config *config = swaps_ab ? &plan->swapped : &plan->config;
    fpg_generated_gemm generated = {
        .config = &fpg_f32_gemm_config, .cpu = plan->cpu, .swaps_ab = swaps_ab};
    const bool is_k_major = swaps_ab ? !call->params.a.transposed : call->params.b.transposed;
    if (!is_k_major) {
        return generated;
    }
    // A plain B has to be transposed into panels as it is read. That costs more for a wider format,
    // and is wasted on a panel that is mostly padding.
    const int64_t rows = swaps_ab ? d.columns : d.rows;
    const int64_t columns = swaps_ab ? d.rows : d.columns;
    const int64_t bits = fpg_storage_bits(swaps_ab ? call->formats.a : call->formats.b);
    const bool is_fast = config->kernel && config->kernel->decoder < FPG_DECODER_CODEC;
    const bool pays_for_few_rows =
        is_fast && columns > FPG_SMALL_SIDE && (bits <= 8 || rows > FPG_SMALL_SIDE / 4);
    const bool prepacks =
        config->kernel && bits <= 16 && (rows > FPG_SMALL_SIDE || pays_for_few_rows);
    generated.config = prepacks ? config : generated.config;
    generated.takes_dot_products = !prepacks && rows <= FPG_SMALL_SIDE;
    return generated;
}

// CBLAS is preferred where no kernel decodes B. It also wins for a short K, where the time goes
// into writing D, because that route writes longer rows.
static bool prefers_blas(const fpg_generated_gemm *generated, const fpg_gemm_call *call,
                         int64_t m) {
    const bool has_short_k =
        call->params.k < FPG_K_BLOCK && m > FPG_SMALL_SIDE && !has_few_columns(call);
    const bool has_small_groups = call->params.groups.count && m <= FPG_SMALL_SIDE;
    return !call->has_weights && !call->is_batch_invariant && !has_small_groups &&
           !generated->takes_dot_products && (!generated->config->kernel || has_short_k);
}

// A transposed D has had its operands exchanged, so a run with a smaller M has fewer columns here.
static bool may_swap(const fpg_gemm_call *call) {
    return has_few_columns(call) || call->is_transposed;
}

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

// Covers runs with fewer rows, and runs with either prepacked weights or a plain B.
static size_t workspace_bytes(const fpg_cpu_gemm *plan, const fpg_gemm_call *call) {
    size_t bytes = plan->blas ? fpg_cblas_workspace_bytes(call) : 0;
    fpg_gemm_call narrow = *call;
    narrow.params.groups.count = 0; // groups that swap A and B run one at a time
    if (!call->is_batch_invariant) {
        narrow.params.shape.columns = fpg_smaller(call->params.shape.columns, FPG_SMALL_SIDE);
    }
    const fpg_cpu_gemm_config *configs[] = {&plan->config, &fpg_f32_gemm_config, &plan->swapped,
                                            &fpg_f32_gemm_config};
    for (size_t i = 0; !plan->always_takes_blas && i < (may_swap(call) ? 4 : 2); i++) {
        const fpg_generated_gemm generated = {
            .config = configs[i], .cpu = plan->cpu, .swaps_ab = i >= 2};
        bytes = larger(bytes, fpg_generated_gemm_workspace_bytes(
                                  &generated, generated.swaps_ab ? &narrow : call));
    }
    return bytes;
}

static void describe(const fpg_generated_gemm *generated, const fpg_gemm_call *call,
                     fpg_plan_report *choice) {
    static const char *const macs[] = {"f32 FMAs", "bf16 dot products", "int16 dot products",
                                       "int8 dot products"};
    static const char *const decoders[] = {"a permute",         "a byte lookup",
                                           "two byte lookups",  "four byte lookups",
                                           "a lookup of fp16",  "integer shifts",
                                           "widening integers", "a shift into fp16",
                                           "a shift from bf16", "a conversion from fp16",
                                           "zipping bytes",     "a shift into f32",
                                           "the general codec", "a gather"};
    const fpg_cpu_gemm_config *config = generated->config;
    const bool swaps_back = call->is_batch_invariant && call->is_transposed;
    const char *operand = generated->swaps_ab && !swaps_back ? "A"
                          : call->panels                     ? "prepacked B"
                                                             : "B";
    if (config->kernel) {
        snprintf(choice->reason, sizeof choice->reason, "%s with %s, on %s decoded by %s",
                 config->list->name, macs[config->mac], operand, decoders[config->kernel->decoder]);
    } else {
        snprintf(choice->reason, sizeof choice->reason, "f32 FMAs, on %s of %s that casts decode",
                 generated->takes_dot_products ? "rows" : "tiles", operand);
    }
}

fpg_status fpg_cpu_gemm_plan(const fpg_gemm_call *call, fpg_route route, fpg_cpu_gemm *plan,
                             fpg_plan_report *choice) {
    if (route == FPG_ROUTE_VENDOR && call->is_batch_invariant) {
        return FPG_FAIL(FPG_UNSUPPORTED,
                        "CBLAS cannot promise the same bits at every M; with `batch_invariant`, "
                        "take the automatic or the generated route");
    }
    FPG_TRY(fpg_cpu_get(&plan->cpu));
    const fpg_gemm_operand a = {call->formats.a, !call->params.a.transposed};
    const fpg_gemm_operand b = {call->formats.b, call->params.b.transposed};
    fpg_configure_cpu_gemm(plan->cpu.isa, a, b, &plan->config);
    if (may_swap(call)) {
        fpg_configure_cpu_gemm(plan->cpu.isa, b, a, &plan->swapped);
    }
    const int64_t m = call->params.shape.rows;
    const fpg_generated_gemm generated = generated_gemm_for(plan, call, m);
    plan->always_takes_blas = route == FPG_ROUTE_VENDOR;
    plan->blas = NULL;
    if (plan->always_takes_blas) {
        FPG_TRY(fpg_blas_get(&plan->blas));
    } else if (route == FPG_ROUTE_AUTO && prefers_blas(&generated, call, m) &&
               fpg_blas_get(&plan->blas) != FPG_OK) {
        plan->blas = NULL;
    }
    if (plan->blas) {
        snprintf(choice->reason, sizeof choice->reason, "CBLAS, on panels decoded to f32");
    } else {
        describe(&generated, call, choice);
    }
    choice->route = plan->blas ? FPG_ROUTE_VENDOR : FPG_ROUTE_GENERATED;
    choice->workspace_bytes = workspace_bytes(plan, call);
    choice->error_bound = fpg_f32_error_bound(call->params.k);
    return FPG_OK;
}

static bool takes_blas(const fpg_cpu_gemm *plan, const fpg_generated_gemm *generated,
                       const fpg_gemm_call *call, int64_t m) {
    return plan->blas && (plan->always_takes_blas || prefers_blas(generated, call, m));
}

static fpg_status run_ordinary(const fpg_cpu_gemm *plan, const fpg_gemm_call *call, int threads) {
    const int64_t m = call->params.shape.rows;
    fpg_generated_gemm generated = generated_gemm_for(plan, call, m);
    generated.cpu.threads = threads;
    if (takes_blas(plan, &generated, call, m)) {
        return fpg_cblas_gemm(&generated.cpu, plan->blas, call);
    }
    fpg_run_generated_gemm(&generated, call);
    return FPG_OK;
}

// With CBLAS, or with A and B swapped, the groups run one after another.
static fpg_status run_grouped(const fpg_cpu_gemm *plan, const fpg_gemm_call *call, int threads) {
    const fpg_groups *groups = &call->params.groups;
    int64_t groups_with_rows = 0;
    FPG_TRY(fpg_check_group_offsets(call, &groups_with_rows));
    if (groups_with_rows == 0) {
        return FPG_OK;
    }
    fpg_gemm_call used = *call;
    used.params.shape.rows = groups->offsets[groups->count - 1];
    const int64_t m = fpg_ceil_div(used.params.shape.rows, groups_with_rows);
    fpg_generated_gemm generated = generated_gemm_for(plan, &used, m);
    generated.cpu.threads = threads;
    if (!generated.swaps_ab && !takes_blas(plan, &generated, &used, m)) {
        fpg_run_generated_gemm(&generated, &used);
        return FPG_OK;
    }
    for (int64_t group = 0; group < groups->count; group++) {
        if (fpg_group_rows(groups, group) > 0) {
            fpg_panels panels;
            const fpg_gemm_call one = fpg_gemm_of_group(call, group, &panels);
            FPG_TRY(run_ordinary(plan, &one, threads));
        }
    }
    return FPG_OK;
}

fpg_status fpg_cpu_gemm_run(const fpg_cpu_gemm *plan, const fpg_gemm_call *call) {
    fpg_cpu now;
    FPG_TRY(fpg_cpu_get(&now));
    // A forked child has one thread, even if the plan was made with more.
    const int threads = (int)fpg_smaller(plan->cpu.threads, now.threads);
    return (call->params.groups.count ? run_grouped : run_ordinary)(plan, call, threads);
}
