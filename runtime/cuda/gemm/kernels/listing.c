#include "cuda/gemm/kernels/listing.h"

#include "cuda/gemm/types/offsets.h"

fpg_status fpg_add_config(const fpg_config_listing *l, fpg_gemm_config config, bool needs_k_major) {
    const fpg_forced_config *forced = l->forced;
    const fpg_tiling *tiling = &config.tiling;
    config.kernel_id = l->kernel_id;
    config.transposes_a = needs_k_major && l->call->params.a.transposed;
    config.transposes_b = needs_k_major && !l->call->params.b.transposed;
    if (!fpg_is_cublaslt(&config) &&
        (tiling->stages < 2 || (forced->tile_rows && forced->tile_rows != tiling->rows) ||
         (forced->tile_columns && forced->tile_columns != tiling->columns))) {
        return FPG_OK;
    }
    if (l->candidates->count == FPG_MAX_CONFIGS) {
        return FPG_FAIL(FPG_UNSUPPORTED,
                        "more than %d kernels suit this GEMM, which is all "
                        "that a plan holds; choose one `route` in its options",
                        FPG_MAX_CONFIGS);
    }
    l->candidates->configs[l->candidates->count++] = config;
    return FPG_OK;
}

fpg_gemm_input fpg_gemm_input_of(const fpg_format *format, bool is_k_major, bool promotes) {
    const fpg_scale_place usual = fpg_default_scale_place(format, is_k_major);
    const bool is_promoted = promotes && usual == FPG_AT_DECODING &&
                             !format->rule.scales_each_element && !format->rule.has_offset &&
                             fpg_scale_block_k(format, is_k_major) % FPG_PROMOTION_TILE == 0;
    return (fpg_gemm_input){format, is_promoted ? FPG_AT_PROMOTION : usual};
}

int fpg_prepacked_shift_undone(const fpg_config_listing *l) {
    const fpg_prepack_layout *prepack = &l->candidates->prepack;
    const fpg_mma_inputs *mma = &prepack->mma;
    if (l->kernel_id == FPG_GEMM_WEIGHT_ONLY_FIXUPS && fpg_scales_at_promotion(mma)) {
        return fpg_shift_undone_at_promotion(mma->a.exponent + mma->b.exponent);
    }
    const int b_exponent = prepack->folds_scales ? 0 : prepack->exponent;
    return prepack->a_scale_groups ? fpg_shift_undone_at_promotion(mma->a.exponent + b_exponent)
                                   : 0;
}

// Where the scales would be applied if staging subtracted any zero points.
static fpg_gemm_input without_zero_points(const fpg_format *format, bool is_k_major,
                                          bool promotes) {
    const uint32_t block_k = fpg_scale_block_k(format, is_k_major);
    if (!format->rule.is_zero_point || format->rule.scales_each_element ||
        (block_k && (!promotes || block_k % FPG_PROMOTION_TILE))) {
        return fpg_gemm_input_of(format, is_k_major, promotes);
    }
    return (fpg_gemm_input){format, block_k ? FPG_AT_PROMOTION : FPG_AT_EPILOGUE};
}

// Returns false if the operand still has zero points that nothing applies.
static bool subtract_zero_points(fpg_mma_input *operand) {
    const bool has_any =
        operand->scaled && operand->scaled->rule.is_zero_point && operand->place != FPG_AT_DECODING;
    operand->subtracts_zero_points = has_any && fpg_can_subtract_zero_points(operand);
    return operand->subtracts_zero_points == has_any;
}

// Tries the fastest types, and then the 16-bit ones, which hold more differences.
static fpg_status choose_subtracting_types(const fpg_gemm_call *call, unsigned types, bool promotes,
                                           fpg_mma_inputs *mma, bool *is_chosen) {
    const fpg_gemm_input a =
        without_zero_points(call->formats.a, !call->params.a.transposed, promotes);
    const fpg_gemm_input b =
        without_zero_points(call->formats.b, call->params.b.transposed, promotes);
    const unsigned sets[] = {types, types & FPG_16_BIT_TYPES};
    *is_chosen = false;
    for (size_t i = 0; i < FPG_COUNT(sets) && !*is_chosen; i++) {
        FPG_TRY(fpg_choose_mma_types(a, b, sets[i], call->operands, mma));
        *is_chosen = subtract_zero_points(&mma->a) && subtract_zero_points(&mma->b) &&
                     (mma->a.subtracts_zero_points || mma->b.subtracts_zero_points) &&
                     !mma->a.is_rounded && !mma->b.is_rounded;
    }
    return FPG_OK;
}

fpg_status fpg_choose_dense_types(const fpg_config_listing *l, unsigned types, bool promotes,
                                  fpg_mma_inputs *mma) {
    const fpg_gemm_call *call = l->call;
    if (call->is_gpu_prepacked) {
        const fpg_prepack_layout *prepack = &l->candidates->prepack;
        *mma = prepack->mma;
        mma->b.place = prepack->scale_groups ? FPG_AT_DECODING : mma->b.place;
        mma->b.is_rounded = prepack->unpacking_rounds;
        mma->b.adds_offsets = false;
        return FPG_OK;
    }
    const unsigned barred = call->accumulation == FPG_ACCUMULATE_EXACT ? FPG_FP8_TYPES : 0;
    const fpg_gemm_input a =
        fpg_gemm_input_of(call->formats.a, !call->params.a.transposed, promotes);
    const fpg_gemm_input b =
        fpg_gemm_input_of(call->formats.b, call->params.b.transposed, promotes);
    bool is_chosen = false;
    if ((a.format->rule.is_zero_point || b.format->rule.is_zero_point) &&
        !fpg_kernel_row(l->kernel_id)->decodes_operands) {
        FPG_TRY(choose_subtracting_types(call, types & ~barred, promotes, mma, &is_chosen));
    }
    FPG_TRY(is_chosen ? FPG_OK : fpg_choose_mma_types(a, b, types & ~barred, call->operands, mma));
    // Under a range check, one extreme value would change every row's bits. f32 needs no check.
    return call->is_batch_invariant && fpg_needs_range_check(mma)
               ? fpg_choose_mma_types(a, b, 0, FPG_OPERANDS_EXACT, mma)
               : FPG_OK;
}
