#include "cuda/cast.h"

#include "core/table.h"
#include "cuda/source.h"

static fpg_table casts; // spares a repeated cast the rendering and hashing of its text

fpg_status fpg_gpu_cast_load(const fpg_gpu *gpu, const fpg_format *from, const fpg_format *to,
                             bool transposed, fpg_gpu_cast *cast) {
    const uint64_t key[] = {gpu->context, (uintptr_t)from, (uintptr_t)to, transposed};
    const fpg_gpu_cast *known = fpg_table_find(&casts, key, sizeof key);
    if (known) {
        *cast = *known;
        return FPG_OK;
    }
    char *source = NULL;
    FPG_TRY(fpg_cast_source(from, to, transposed, &source));
    FPG_TRY(fpg_load_kernel(gpu, source, FPG_SWEEP_THREADS, 0, &cast->kernel));
    cast->group = FPG_CAST_GROUP(fpg_storage_bits(from), fpg_storage_bits(to));
    return fpg_table_add(&casts, key, sizeof key, cast, sizeof *cast) ? FPG_OK : FPG_NO_MEMORY();
}

fpg_status fpg_gpu_cast_launch(const fpg_gpu *gpu, const fpg_gpu_cast *cast,
                               const fpg_cast_job *job) {
    const fpg_grid grid = fpg_sweep_grid(job->shape, cast->group, job->source.transposed);
    return fpg_launch(gpu, &cast->kernel, grid, job);
}

static fpg_status prepare(const fpg_gpu *gpu, void *argument) {
    const fpg_cast_call *call = argument;
    fpg_gpu_cast cast;
    return fpg_gpu_cast_load(gpu, call->from, call->to, call->job.source.transposed, &cast);
}

static fpg_status run(const fpg_gpu *gpu, void *argument) {
    const fpg_cast_call *call = argument;
    if (fpg_elements(call->job.shape) == 0) {
        return FPG_OK;
    }
    fpg_gpu_cast cast;
    FPG_TRY(fpg_check_reachable(gpu, call->job.source.data, "the source"));
    FPG_TRY(fpg_check_reachable(gpu, call->job.destination.data, "the destination"));
    FPG_TRY(fpg_check_reachable(gpu, call->job.draws.counter, "offset_counter"));
    FPG_TRY(fpg_gpu_cast_load(gpu, call->from, call->to, call->job.source.transposed, &cast));
    return fpg_gpu_cast_launch(gpu, &cast, &call->job);
}

fpg_status fpg_gpu_cast_preload(const fpg_gpu *gpu, const fpg_cast_call *call) {
    return prepare(gpu, (void *)call);
}

fpg_status fpg_gpu_cast_call(const fpg_cast_call *call, fpg_purpose purpose) {
    return fpg_on_gpu(call->stream, purpose == FPG_TO_RUN ? run : prepare, (void *)call);
}
