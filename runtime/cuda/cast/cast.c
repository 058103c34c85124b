// Chooses, loads and launches the kernels of a cast. In stream order, these are:
//
//     per_tensor.cuh   FPG_INIT_SCALES, FPG_MEASURE_SCALES    if a scale depends on a whole matrix
//     or matrix_range.cuh                                     if it needs more than its amax
//     quantise.cuh, transpose.cuh or cast.cuh                 block scales and elements
//     per_tensor.cuh   fpg_amax_kernel                        only for fpg_choose_scales
//     per_tensor.cuh   FPG_RECORD_HISTORY                     if there is a history
#include "cuda/cast/cast.h"

#include "base/hash_table.h"

enum {
    MAX_TILES_PER_BLOCK = 4, // they share the cost of the block's start and of publishing amax
    MIN_BLOCKS_PER_SM = 32   // so that the last, partial wave is a small part of the work
};

// Loaded kernels by key, so that a repeated cast need not render and hash its source again.
static fpg_hash_table casts;

fpg_status fpg_gpu_cast_load(const fpg_gpu *gpu, const fpg_cast_key *key, fpg_gpu_cast *cast) {
    const uint64_t id[] = {gpu->context,
                           (uint64_t)gpu->architecture,
                           (uintptr_t)key->from,
                           (uintptr_t)key->through,
                           (uintptr_t)key->to,
                           (uintptr_t)key->from_scaled,
                           (uintptr_t)key->scaled,
                           (uintptr_t)key->hook.format,
                           (uintptr_t)key->hook.prologue,
                           (uintptr_t)key->hook.kernel,
                           key->flags};
    const fpg_gpu_cast *known = fpg_hash_table_find(&casts, id, sizeof id);
    if (known) {
        *cast = *known;
        return FPG_OK;
    }
    cast->key = *key;
    const int64_t tile_bytes = FPG_PATCHES * FPG_PATCH_SIDE(fpg_storage_bits(key->from)) *
                               FPG_PATCH_PITCH(fpg_storage_bits(key->to));
    const int shared_bytes =
        (key->flags & (FPG_CAST_TRANSPOSES | FPG_CAST_FINDS_BLOCK_SCALES)) == FPG_CAST_TRANSPOSES
            ? (int)tile_bytes
            : 0;
    char *source = NULL;
    FPG_TRY(fpg_cast_source(key, &source));
    FPG_TRY(fpg_load_kernel(gpu, source, FPG_BLOCK_THREADS, shared_bytes, &cast->kernel));
    return fpg_hash_table_add(&casts, id, sizeof id, cast, sizeof *cast) ? FPG_OK : FPG_NO_MEMORY();
}

fpg_grid fpg_shrink_grid(const fpg_gpu *gpu, fpg_grid grid) {
    const uint64_t min_blocks = MIN_BLOCKS_PER_SM * (uint64_t)gpu->sms;
    for (int tiles = 1;
         tiles < MAX_TILES_PER_BLOCK && (uint64_t)grid.x * grid.y * grid.z >= 2 * min_blocks;
         tiles *= 2) {
        uint32_t *side = grid.x > grid.y ? &grid.x : &grid.y;
        side = grid.z > *side ? &grid.z : side;
        *side -= *side / 2;
    }
    return grid;
}

fpg_status fpg_gpu_cast_launch(const fpg_gpu *gpu, const fpg_gpu_cast *cast,
                               const fpg_cast_params *params) {
    const int64_t from_bits = fpg_storage_bits(cast->key.from);
    const int64_t to_bits = fpg_storage_bits(cast->key.to);
    if (cast->key.flags & FPG_CAST_FINDS_BLOCK_SCALES) {
        const fpg_rule *rule = &cast->key.scaled->rule;
        fpg_quantising_params tiled = {.cast = *params};
        const fpg_grid grid = fpg_divide_into_tiles(&tiled, from_bits, rule->block_rows,
                                                    rule->block_columns, rule->needs_range);
        return fpg_launch(gpu, &cast->kernel, fpg_shrink_grid(gpu, grid), &tiled);
    }
    const fpg_grid grid =
        params->source.transposed
            ? fpg_transposing_grid(params->shape, from_bits, to_bits)
            : fpg_grid_stride_grid(params->shape, FPG_CAST_VECTOR_LENGTH(from_bits, to_bits));
    return fpg_launch(gpu, &cast->kernel, fpg_shrink_grid(gpu, grid), params);
}

// The part of the key that all of a call's kernels share.
static fpg_cast_key common_key(const fpg_cast_call *call) {
    const fpg_cast_params *params = &call->params;
    fpg_cast_key key = {.from = call->from,
                        .through = call->through,
                        .to = call->to,
                        .from_scaled = call->from_scaled,
                        .scaled = call->scaled};
    key.flags |= params->source.quant.tensor_scale ? FPG_CAST_SOURCE_SCALE : 0;
    key.flags |= params->through.tensor_scale ? FPG_CAST_THROUGH_SCALE : 0;
    key.flags |= params->destination.quant.tensor_scale ? FPG_CAST_DESTINATION_SCALE : 0;
    key.flags |= params->history ? FPG_CAST_HISTORY : 0;
    return key;
}

fpg_cast_key fpg_cast_key_for(const fpg_cast_call *call) {
    fpg_cast_key key = common_key(call);
    key.flags |= call->params.source.transposed ? FPG_CAST_TRANSPOSES : 0;
    key.flags |= call->params.amax && !call->scales_only ? FPG_CAST_AMAX : 0;
    key.flags |=
        call->scaled && fpg_multiplies_by_reciprocal(call) ? FPG_CAST_EXACT_RECIPROCALS : 0;
    key.flags |= fpg_finds_block_scales(call) ? FPG_CAST_FINDS_BLOCK_SCALES : 0;
    key.flags |= fpg_finds_block_scales(call) && call->params.importance ? FPG_CAST_IMPORTANCE : 0;
    key.flags |= call->scales_only ? FPG_CAST_SCALES_ONLY : 0;
    return key;
}

static fpg_cast_key matrix_key_for(const fpg_cast_call *call) {
    fpg_cast_key key = fpg_cast_key_for(call);
    key.flags &= ~(unsigned)FPG_CAST_AMAX;
    key.flags |= FPG_CAST_FINDS_BLOCK_SCALES | FPG_CAST_SCALES_ONLY;
    key.flags |= call->params.importance ? FPG_CAST_IMPORTANCE : 0;
    return key;
}

static fpg_status load_if(bool is_needed, const fpg_gpu *gpu, fpg_cast_key key,
                          const fpg_cast_hook *hook, fpg_gpu_cast *cast) {
    cast->kernel.function = NULL;
    key.hook = hook ? *hook : key.hook;
    return is_needed ? fpg_gpu_cast_load(gpu, &key, cast) : FPG_OK;
}

fpg_status fpg_gpu_cast_load_call(const fpg_gpu *gpu, const fpg_cast_call *call,
                                  const fpg_cast_hook *hook, fpg_gpu_cast_kernels *loaded) {
    const fpg_cast_params *params = &call->params;
    fpg_cast_key per_tensor = common_key(call);
    fpg_cast_key amax = per_tensor;
    per_tensor.flags |= FPG_CAST_FINDS_PER_TENSOR_SCALES;
    amax.flags |= FPG_CAST_FINDS_AMAX | (params->amax ? FPG_CAST_AMAX : 0);
    const bool stores_block_scales = fpg_finds_block_scales(call) && !call->through;
    const bool needs_range = fpg_finds_matrix_scales(call) && call->scaled->rule.needs_range;
    FPG_TRY(load_if(fpg_finds_tensor_scale(call) || (fpg_finds_matrix_scales(call) && !needs_range),
                    gpu, per_tensor, hook, &loaded->per_tensor));
    FPG_TRY(load_if(needs_range, gpu, matrix_key_for(call), hook, &loaded->matrix));
    FPG_TRY(load_if(!call->scales_only || stores_block_scales, gpu, fpg_cast_key_for(call), hook,
                    &loaded->cast));
    return load_if(call->scales_only && (params->amax || params->history), gpu, amax, hook,
                   &loaded->amax);
}

fpg_status fpg_gpu_cast_preload(const fpg_gpu *gpu, const fpg_cast_call *call) {
    fpg_gpu_cast_kernels loaded;
    return fpg_gpu_cast_load_call(gpu, call, NULL, &loaded);
}

static fpg_status check_pointers(const fpg_gpu *gpu, const fpg_cast_params *params) {
    FPG_TRY(fpg_check_reachable(gpu, params->source.data, "the source"));
    FPG_TRY(fpg_check_reachable(gpu, params->destination.data, "the destination"));
    FPG_TRY(fpg_check_reachable(gpu, params->rng.counter, "offset_counter"));
    FPG_TRY(fpg_check_reachable(gpu, params->source.quant.tensor_scale, "the source's scale"));
    FPG_TRY(fpg_check_reachable(gpu, params->destination.quant.tensor_scale,
                                "the destination's scale"));
    FPG_TRY(fpg_check_reachable(gpu, params->source.quant.blocks.data, "the source's scales"));
    FPG_TRY(fpg_check_reachable(gpu, params->destination.quant.blocks.data,
                                "the destination's scales"));
    FPG_TRY(fpg_check_reachable(gpu, params->through.tensor_scale, "through_scale"));
    FPG_TRY(fpg_check_reachable(gpu, params->through.blocks.data, "through_scale"));
    FPG_TRY(fpg_check_reachable(gpu, params->history, "the history"));
    FPG_TRY(fpg_check_reachable(gpu, params->importance, "importance"));
    return fpg_check_reachable(gpu, params->amax, "amax");
}

fpg_status fpg_launch_per_tensor_phase(const fpg_gpu *gpu, const fpg_gpu_cast *per_tensor,
                                       const fpg_cast_params *cast, fpg_per_tensor_phase phase) {
    const int64_t bits = fpg_storage_bits(per_tensor->key.from);
    fpg_per_tensor_params params = fpg_per_tensor_params_for(cast);
    params.phase = phase;
    const fpg_grid grid =
        phase == FPG_MEASURE_SCALES
            ? fpg_shrink_grid(
                  gpu, fpg_grid_stride_grid(params.cast.shape, FPG_CAST_VECTOR_LENGTH(bits, bits)))
            : (fpg_grid){1, 1, 1};
    return fpg_launch(gpu, &per_tensor->kernel, grid, &params);
}

static fpg_status choose_matrix_scales(const fpg_gpu *gpu, const fpg_cast_call *call,
                                       const fpg_kernel *kernel) {
    const fpg_rule *rule = &call->scaled->rule;
    fpg_quantising_params params = {.cast = call->params};
    fpg_divide_into_tiles(&params, fpg_storage_bits(call->from), rule->block_rows,
                          rule->block_columns, rule->needs_range);
    const uint32_t launches = fpg_split_matrices(
        &params, call->scales_only ? 0 : fpg_storage_bits(call->to), FPG_SWEEPS(*rule));
    for (; params.step < launches; params.step++) {
        FPG_TRY(fpg_launch(gpu, kernel, fpg_grid_for_step(&params), &params));
    }
    return FPG_OK;
}

fpg_status fpg_gpu_cast_run(const fpg_gpu *gpu, const fpg_cast_call *call,
                            const fpg_cast_hook *hook) {
    const fpg_cast_params *params = &call->params;
    if (fpg_elements(params->shape) == 0) {
        return FPG_OK;
    }
    fpg_gpu_cast_kernels loaded;
    FPG_TRY(check_pointers(gpu, params));
    FPG_TRY(call->is_unseeded ? fpg_check_unseeded(gpu) : FPG_OK);
    FPG_TRY(fpg_gpu_cast_load_call(gpu, call, hook, &loaded));
    if (loaded.per_tensor.kernel.function) {
        FPG_TRY(fpg_launch_per_tensor_phase(gpu, &loaded.per_tensor, params, FPG_INIT_SCALES));
        FPG_TRY(fpg_launch_per_tensor_phase(gpu, &loaded.per_tensor, params, FPG_MEASURE_SCALES));
    }
    if (loaded.matrix.kernel.function) {
        FPG_TRY(choose_matrix_scales(gpu, call, &loaded.matrix.kernel));
    }
    if (loaded.cast.kernel.function) {
        FPG_TRY(fpg_gpu_cast_launch(gpu, &loaded.cast, params));
    }
    if (loaded.amax.kernel.function) {
        FPG_TRY(fpg_launch_per_tensor_phase(gpu, &loaded.amax, params, FPG_MEASURE_SCALES));
    }
    return params->history
               ? fpg_launch_per_tensor_phase(gpu, &loaded.per_tensor, params, FPG_RECORD_HISTORY)
               : FPG_OK;
}

fpg_status fpg_gpu_cast_call(const fpg_cast_call *call, fpg_purpose purpose) {
    fpg_gpu gpu;
    FPG_TRY(fpg_enter_gpu(call->stream, &gpu));
    return fpg_leave_gpu(&gpu, fpg_only_plans(purpose) ? fpg_gpu_cast_preload(&gpu, call)
                                                       : fpg_gpu_cast_run(&gpu, call, NULL));
}
