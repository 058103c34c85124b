#include "cuda/gemm/launch/staging.h"

#include <math.h>

#include "cuda/gemm/kernels/prepack.h"

static fpg_shape in_memory(const fpg_view *view, int64_t batches, int64_t rows, int64_t columns) {
    batches = view->batch_stride ? batches : 1;
    return view->transposed ? (fpg_shape){batches, columns, rows}
                            : (fpg_shape){batches, rows, columns};
}

fpg_shape fpg_a_in_memory(const fpg_gemm_params *params) {
    return in_memory(&params->a, params->shape.batches, params->shape.rows, params->k);
}

static int64_t batches_of_b(const fpg_gemm_params *params) {
    return params->groups.count ? params->groups.count : params->shape.batches;
}

fpg_shape fpg_b_in_memory(const fpg_gemm_params *params) {
    return in_memory(&params->b, batches_of_b(params), params->k, params->shape.columns);
}

bool fpg_is_aligned(const fpg_view *view, const fpg_format *format, fpg_shape memory) {
    const uint64_t bits = (uintptr_t)view->data | (uint64_t)(view->row_stride | view->batch_stride);
    return bits % FPG_ROW_ALIGNMENT == 0 && view->batch_stride >= 0 &&
           view->batch_stride < INT64_C(1) << 40 && view->row_stride <= INT32_MAX &&
           (memory.rows <= 1 || view->row_stride >= fpg_row_bytes(format, memory.columns));
}

fpg_view fpg_reserve(uint8_t *workspace, size_t *used_bytes, const fpg_format *format,
                     fpg_shape memory) {
    const int64_t row_bytes = fpg_aligned_row_bytes(format, memory.columns);
    const fpg_view view = {
        .data = workspace ? workspace + *used_bytes : NULL,
        .row_stride = row_bytes,
        .batch_stride = memory.batches > 1 ? memory.rows * row_bytes : 0,
    };
    *used_bytes +=
        (size_t)fpg_round_up(memory.batches * memory.rows * row_bytes, FPG_WORKSPACE_ALIGNMENT);
    return view;
}

static bool needs_staging(const fpg_gemm_config *config, const fpg_mma_input *operand,
                          bool transposes, const fpg_view *view, fpg_shape memory) {
    if (fpg_kernel_of(config)->decodes_operands) {
        return fpg_needs_staging_cast(operand);
    }
    return transposes || !operand->is_mma_type ||
           !fpg_is_aligned(view, operand->mma_format, memory);
}

// Whether staging multiplies each group's elements by that group's own tensor scale.
static bool joins_group_scales(const fpg_gemm_params *params) {
    return params->b.quant.tensor_scale && params->groups.b_scale_step;
}

// Points `view` at the operand's copy in the workspace. The view keeps the operand's scales, for
// whichever step applies them. If staging applies them or their zero points, batches that share
// their elements but not their scales need a copy each.
static void place_copy(fpg_staged_call *staged, const fpg_mma_input *operand, bool transposes,
                       fpg_shape memory, fpg_view *view) {
    fpg_shape copied =
        transposes ? (fpg_shape){memory.batches, memory.columns, memory.rows} : memory;
    const bool has_group_scales =
        view == &staged->call.params.b && joins_group_scales(&staged->call.params);
    if ((operand->place == FPG_AT_DECODING || operand->subtracts_zero_points) &&
        (view->quant.blocks.batch_stride || has_group_scales)) {
        copied.batches = batches_of_b(&staged->call.params); // A has them too, if it gets here
    }
    fpg_view copy =
        fpg_reserve(staged->call.workspace, &staged->used_bytes, operand->mma_format, copied);
    copy.transposed = view->transposed != transposes;
    copy.quant = view->quant;
    *view = copy;
}

fpg_staged_call fpg_place_operands(const fpg_candidates *candidates, const fpg_gemm_config *config,
                                   const fpg_gemm_call *call, size_t used_bytes) {
    const fpg_mma_input *a = &config->mma.a;
    const fpg_mma_input *b = &config->mma.b;
    fpg_staged_call staged = {.call = *call, .used_bytes = used_bytes};
    fpg_gemm_params *params = &staged.call.params;
    staged.scale_exponent = fpg_fold_exponent(&candidates->prepack, call->max_scale_exponent);
    const int b_exponent = call->is_gpu_prepacked && !fpg_fixes_up(config, call)
                               ? candidates->prepack.exponent + staged.scale_exponent
                               : b->exponent;
    params->unscale = ldexp(1, config->mma.promotion_exponent - (a->exponent + b_exponent));
    params->has_integer_accumulators =
        a->type == FPG_MMA_INT8 && !fpg_scales_at_promotion(&config->mma);
    if (fpg_needs_range_check(&config->mma)) {
        const fpg_view flag =
            fpg_reserve(call->workspace, &staged.used_bytes, fpg_f32(), (fpg_shape){1, 1, 1});
        params->extremes = (uint32_t *)flag.data;
    }
    staged.stages_a =
        needs_staging(config, a, config->transposes_a, &params->a, fpg_a_in_memory(params));
    staged.stages_b = call->is_gpu_prepacked ? !fpg_kernel_of(config)->is_weight_only
                                             : needs_staging(config, b, config->transposes_b,
                                                             &params->b, fpg_b_in_memory(params));
    staged.call.formats.a = staged.stages_a ? a->mma_format : fpg_element_of(call->formats.a);
    staged.call.formats.b = staged.stages_b ? b->mma_format : fpg_element_of(call->formats.b);
    if (staged.stages_a) {
        place_copy(&staged, a, config->transposes_a, fpg_a_in_memory(params), &params->a);
    }
    if (staged.stages_b) {
        place_copy(&staged, b, config->transposes_b, fpg_b_in_memory(params), &params->b);
        staged.call.is_gpu_prepacked = false;
    }
    return staged;
}

// The view as it lies in memory.
static fpg_view as_stored(const fpg_view *view) {
    return (fpg_view){view->data, view->row_stride, view->batch_stride, false, view->quant};
}

static fpg_status cast(const fpg_gpu *gpu, const fpg_gpu_cast *kernel, const fpg_view *from,
                       const fpg_view *to, fpg_shape memory, uint32_t *extremes) {
    fpg_cast_call call = {
        .from = kernel->key.from,
        .to = kernel->key.to,
        .from_scaled = kernel->key.from_scaled,
        .params = {.shape = memory,
                   .source = as_stored(from),
                   .destination = as_stored(to),
                   .extremes = extremes},
    };
    call.params.source.transposed = from->transposed != to->transposed;
    fpg_flatten_cast(&call);
    return fpg_gpu_cast_launch(gpu, kernel, &call.params);
}

// A cast takes one tensor scale, so groups with their own are cast one at a time.
static fpg_status cast_b(const fpg_gpu *gpu, const fpg_gpu_cast *kernel,
                         const fpg_gemm_params *from, const fpg_gemm_params *to) {
    const fpg_shape all = fpg_b_in_memory(to);
    const fpg_shape part = {joins_group_scales(from) ? 1 : all.batches, all.rows, all.columns};
    for (fpg_origin origin = {0}; origin.batch < all.batches; origin.batch += part.batches) {
        fpg_view source = fpg_view_from(from->b, kernel->key.from, origin);
        const fpg_view copy = fpg_view_from(to->b, kernel->key.to, origin);
        source.quant.tensor_scale =
            (float *)fpg_group_scale(&from->groups, source.quant.tensor_scale, origin.batch);
        FPG_TRY(cast(gpu, kernel, &source, &copy, part, to->extremes));
    }
    return FPG_OK;
}

fpg_status fpg_stage_operands(const fpg_gpu *gpu, const fpg_candidates *candidates,
                              const fpg_gemm_config *config, const fpg_gemm_call *call,
                              const fpg_staged_call *staged) {
    const fpg_gemm_params *from = &call->params;
    const fpg_gemm_params *to = &staged->call.params;
    if (to->extremes) {
        FPG_TRY(fpg_driver_check(gpu->driver->fill_words(to->extremes, 0, 1, gpu->stream),
                                 "clear a flag"));
    }
    if (staged->stages_a) {
        FPG_TRY(cast(gpu, &config->stage_a, &from->a, &to->a, fpg_a_in_memory(to), to->extremes));
    }
    if (!staged->stages_b) {
        return FPG_OK;
    }
    if (!call->is_gpu_prepacked) {
        return cast_b(gpu, &config->stage_b, from, to);
    }
    const fpg_prepack_params params = {.shape = fpg_b_in_memory(to),
                                       .plain = as_stored(&to->b),
                                       .prepacked = from->b,
                                       .needs_fixups = call->needs_fixups,
                                       .scale_exponent = staged->scale_exponent};
    const fpg_kernel *unpack = fpg_unpacks_to_f32(config) ? &config->kernel : &candidates->unpack;
    return fpg_launch_prepack_kernel(gpu, unpack, candidates->prepack.block_k, &params);
}
