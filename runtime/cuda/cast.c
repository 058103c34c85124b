#include "cuda/cast.h"

#include "core/table.h"
#include "cuda/source.h"

enum {
    MOST_TURNS = 4,                 // of one block, over which it spreads its start and its amax
    LEAST_BLOCKS_PER_PROCESSOR = 32 // so that the last blocks are a small part of the work
};

static fpg_table casts; // spares a repeated cast the rendering and hashing of its text

static fpg_status load(const fpg_gpu *gpu, const fpg_cast_recipe *recipe, fpg_gpu_cast *cast) {
    const uint64_t key[] = {gpu->context,
                            (uint64_t)gpu->architecture,
                            (uintptr_t)recipe->from,
                            (uintptr_t)recipe->through,
                            (uintptr_t)recipe->to,
                            recipe->parts};
    const fpg_gpu_cast *known = fpg_table_find(&casts, key, sizeof key);
    if (known) {
        *cast = *known;
        return FPG_OK;
    }
    cast->from_bits = fpg_storage_bits(recipe->from);
    cast->to_bits = fpg_storage_bits(recipe->to);
    const int64_t tile_bytes =
        FPG_PATCHES * FPG_PATCH_SIDE(cast->from_bits) * FPG_PATCH_PITCH(cast->to_bits);
    const int shared_bytes = recipe->parts & FPG_CAST_TRANSPOSES ? (int)tile_bytes : 0;
    char *source = NULL;
    FPG_TRY(fpg_recipe_source(recipe, &source));
    FPG_TRY(fpg_load_kernel(gpu, source, FPG_SWEEP_THREADS, shared_bytes, &cast->kernel));
    return fpg_table_add(&casts, key, sizeof key, cast, sizeof *cast) ? FPG_OK : FPG_NO_MEMORY();
}

fpg_status fpg_gpu_cast_load(const fpg_gpu *gpu, const fpg_format *from, const fpg_format *to,
                             bool transposed, fpg_gpu_cast *cast) {
    const fpg_cast_recipe recipe = {from, NULL, to, transposed ? FPG_CAST_TRANSPOSES : 0};
    return load(gpu, &recipe, cast);
}

// Halves the longest side while blocks are plentiful. The kernels step through the rest.
static fpg_grid thinned(const fpg_gpu *gpu, fpg_grid grid) {
    const uint64_t least = LEAST_BLOCKS_PER_PROCESSOR * (uint64_t)gpu->processors;
    for (int turns = 1; turns < MOST_TURNS && (uint64_t)grid.x * grid.y * grid.z >= 2 * least;
         turns *= 2) {
        uint32_t *side = grid.x > grid.y ? &grid.x : &grid.y;
        side = grid.z > *side ? &grid.z : side;
        *side -= *side / 2;
    }
    return grid;
}

fpg_status fpg_gpu_cast_launch(const fpg_gpu *gpu, const fpg_gpu_cast *cast,
                               const fpg_cast_job *job) {
    const fpg_grid grid =
        job->source.transposed
            ? fpg_patch_grid(job->shape, cast->from_bits, cast->to_bits)
            : fpg_sweep_grid(job->shape, FPG_CAST_GROUP(cast->from_bits, cast->to_bits));
    return fpg_launch(gpu, &cast->kernel, thinned(gpu, grid), job);
}

static fpg_status load_call(const fpg_gpu *gpu, const fpg_cast_call *call, fpg_gpu_cast *cast) {
    const fpg_cast_job *job = &call->job;
    fpg_cast_recipe recipe = {call->from, call->through, call->to, 0};
    recipe.parts |= job->source.transposed ? FPG_CAST_TRANSPOSES : 0;
    recipe.parts |= job->source.scale ? FPG_CAST_SOURCE_SCALE : 0;
    recipe.parts |= job->through_scale ? FPG_CAST_THROUGH_SCALE : 0;
    recipe.parts |= job->destination.scale ? FPG_CAST_DESTINATION_SCALE : 0;
    recipe.parts |= job->amax ? FPG_CAST_AMAX : 0;
    return load(gpu, &recipe, cast);
}

static fpg_status prepare(const fpg_gpu *gpu, void *argument) {
    fpg_gpu_cast cast;
    return load_call(gpu, argument, &cast);
}

static fpg_status run(const fpg_gpu *gpu, void *argument) {
    const fpg_cast_call *call = argument;
    const fpg_cast_job *job = &call->job;
    if (fpg_elements(job->shape) == 0) {
        return FPG_OK;
    }
    fpg_gpu_cast cast;
    FPG_TRY(fpg_check_reachable(gpu, job->source.data, "the source"));
    FPG_TRY(fpg_check_reachable(gpu, job->destination.data, "the destination"));
    FPG_TRY(fpg_check_reachable(gpu, job->draws.counter, "offset_counter"));
    FPG_TRY(fpg_check_reachable(gpu, job->source.scale, "the source's scale"));
    FPG_TRY(fpg_check_reachable(gpu, job->destination.scale, "the destination's scale"));
    FPG_TRY(fpg_check_reachable(gpu, job->through_scale, "through_scale"));
    FPG_TRY(fpg_check_reachable(gpu, job->amax, "amax"));
    FPG_TRY(load_call(gpu, call, &cast));
    return fpg_gpu_cast_launch(gpu, &cast, job);
}

fpg_status fpg_gpu_cast_preload(const fpg_gpu *gpu, const fpg_cast_call *call) {
    return prepare(gpu, (void *)call);
}

fpg_status fpg_gpu_cast_call(const fpg_cast_call *call, fpg_purpose purpose) {
    return fpg_on_gpu(call->stream, purpose == FPG_TO_RUN ? run : prepare, (void *)call);
}
