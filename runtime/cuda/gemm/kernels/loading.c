#include "cuda/gemm/kernels/loading.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/gemm/kernels/prepack.h"
#include "cuda/gemm/kernels/source.h"
#include "cuda/gemm/types/offsets.h"

// The loading of one kernel.
typedef struct task {
    fpg_status (*load)(const fpg_gpu *gpu, const struct task *t);
    const fpg_gpu *gpu;
    const fpg_gemm_call *call;
    fpg_candidates *candidates;
    fpg_gemm_config *config;
    pthread_t thread;
    bool has_thread;
    fpg_status status;
    char *error; // a copy, since each thread has its own last error
} task;

enum {
    MAX_TASKS = 3 * FPG_MAX_CONFIGS + 3 // a GEMM and two casts for each config, and three helpers
};

static fpg_status load_gemm(const fpg_gpu *gpu, const task *t) {
    const fpg_tiling *tiling = &t->config->tiling;
    char *source = NULL;
    FPG_TRY(fpg_gemm_source(t->call, t->candidates, t->config, &source));
    return fpg_load_kernel(gpu, source, tiling->threads, tiling->shared_bytes, &t->config->kernel);
}

static fpg_status load_stage(const fpg_gpu *gpu, const fpg_mma_input *operand, bool transposes,
                             fpg_gpu_cast *cast) {
    fpg_cast_key key = {
        .from = operand->shifted,
        .to = operand->mma_format,
        .flags = (transposes ? FPG_CAST_TRANSPOSES : 0) |
                 (operand->needs_range_check ? FPG_CAST_EXTREMES : 0) |
                 (operand->scaled && fpg_joins_scales(operand->scaled) ? FPG_CAST_SOURCE_SCALE : 0),
        .from_scaled = operand->place == FPG_AT_DECODING ? operand->scaled : NULL};
    if (operand->subtracts_zero_points) {
        key.flags |= FPG_CAST_OMITS_SOURCE_SCALES;
        FPG_TRY(fpg_shift_zero_points(operand, &key.from_scaled));
    }
    return fpg_gpu_cast_load(gpu, &key, cast);
}

static fpg_status load_stage_a(const fpg_gpu *gpu, const task *t) {
    return load_stage(gpu, &t->config->mma.a, t->config->transposes_a, &t->config->stage_a);
}

static fpg_status load_stage_b(const fpg_gpu *gpu, const task *t) {
    return load_stage(gpu, &t->config->mma.b, t->config->transposes_b, &t->config->stage_b);
}

static fpg_status load_simt(const fpg_gpu *gpu, const task *t) {
    char *source = NULL;
    FPG_TRY(fpg_simt_source(t->call, &source));
    return fpg_load_kernel(gpu, source, FPG_BLOCK_THREADS, 0, &t->candidates->simt);
}

static fpg_status load_reorder(const fpg_gpu *gpu, const task *t) {
    char *source = NULL;
    FPG_TRY(fpg_reorder_source(t->call, &t->config->mma, &source));
    return fpg_load_kernel(gpu, source, FPG_BLOCK_THREADS, 0, &t->config->kernel);
}

static fpg_status load_unpack(const fpg_gpu *gpu, const task *t) {
    return fpg_load_prepack_kernel(gpu, &t->candidates->prepack, true, &t->candidates->unpack);
}

static fpg_status load_f32_unpack(const fpg_gpu *gpu, const task *t) {
    char *source = NULL;
    FPG_TRY(fpg_f32_unpack_source(&t->candidates->prepack, &t->config->mma.b, &source));
    return fpg_load_kernel(gpu, source, fpg_prepack_tiling().threads, 0, &t->config->kernel);
}

static fpg_status load_epilogue(const fpg_gpu *gpu, const task *t) {
    char *source = NULL;
    FPG_TRY(fpg_epilogue_source(t->call, &t->config->mma, &source));
    return fpg_load_kernel(gpu, source, FPG_BLOCK_THREADS, 0, &t->candidates->epilogue);
}

static int list_tasks(const fpg_gemm_call *call, fpg_candidates *candidates, task *tasks) {
    int count = 0;
    bool unpacks = false;
    fpg_gemm_config *cublaslt = NULL; // those that are kept leave the same scales to the epilogue
    bool needs_range_check = false;
    for (int i = 0; i < candidates->count; i++) {
        fpg_gemm_config *config = &candidates->configs[i];
        const bool may_stage = !fpg_kernel_of(config)->decodes_operands;
        const bool unpacks_to_f32 = call->is_gpu_prepacked && fpg_unpacks_to_f32(config);
        unpacks |=
            call->is_gpu_prepacked && !fpg_kernel_of(config)->is_weight_only && !unpacks_to_f32;
        needs_range_check |= fpg_needs_range_check(&config->mma);
        cublaslt =
            fpg_is_cublaslt(config) && (!cublaslt || cublaslt->is_dropped) ? config : cublaslt;
        if (!fpg_is_cublaslt(config)) {
            tasks[count++] = (task){.load = load_gemm, .config = config};
        } else if (fpg_has_scale_modes(&config->mma)) {
            tasks[count++] = (task){.load = load_reorder, .config = config};
        } else if (unpacks_to_f32) {
            tasks[count++] = (task){.load = load_f32_unpack, .config = config};
        }
        if (may_stage || fpg_needs_staging_cast(&config->mma.a)) {
            tasks[count++] = (task){.load = load_stage_a, .config = config};
        }
        if ((may_stage || fpg_needs_staging_cast(&config->mma.b)) && !call->is_gpu_prepacked) {
            tasks[count++] = (task){.load = load_stage_b, .config = config};
        }
    }
    if (unpacks) {
        tasks[count++] = (task){.load = load_unpack};
    }
    if (needs_range_check || candidates->count == 0) {
        tasks[count++] = (task){.load = load_simt};
    }
    if (cublaslt) {
        tasks[count++] = (task){.load = load_epilogue, .config = cublaslt};
    }
    return count;
}

static void *do_task(void *argument) {
    task *t = argument;
    fpg_gpu entered;
    t->status = fpg_enter_context(t->gpu->context_handle, &entered);
    if (t->status == FPG_OK) {
        t->status = fpg_leave_gpu(&entered, t->load(t->gpu, t));
    }
    t->error = t->status == FPG_OK ? NULL : strdup(fpg_last_error());
    return NULL;
}

fpg_status fpg_load_candidates(const fpg_gpu *gpu, const fpg_gemm_call *call,
                               fpg_candidates *candidates) {
    task tasks[MAX_TASKS];
    const int count = list_tasks(call, candidates, tasks);
    for (task *t = tasks; t < tasks + count; t++) {
        t->gpu = gpu;
        t->call = call;
        t->candidates = candidates;
        t->has_thread = pthread_create(&t->thread, NULL, do_task, t) == 0;
    }
    fpg_status status = FPG_OK;
    for (task *t = tasks; t < tasks + count; t++) {
        if (t->has_thread) {
            pthread_join(t->thread, NULL);
        } else {
            do_task(t);
        }
        if (status == FPG_OK && t->status != FPG_OK) {
            status = t->error ? FPG_FAIL(t->status, "%s", t->error) : FPG_NO_MEMORY();
        }
        free(t->error);
    }
    return status;
}
