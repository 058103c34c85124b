#include "cuda/gemm/kernels/listing.h"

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

fpg_status fpg_choose_dense_types(const fpg_config_listing *l, unsigned types, bool promotes,
                                  fpg_mma_inputs *mma) {
    const fpg_gemm_call *call = l->call;
    if (call->is_gpu_prepacked) {
        const fpg_prepack_layout *prepack = &l->candidates->prepack;
        *mma = prepack->mma;
        mma->b.place = prepack->scale_groups ? FPG_AT_DECODING : mma->b.place;
        mma->b.is_rounded = prepack->unpacking_rounds;
        mma->b.subtracts_zero_points = mma->b.adds_offsets = false;
        return FPG_OK;
    }
    const unsigned barred = call->accumulation == FPG_ACCUMULATE_EXACT ? FPG_FP8_TYPES : 0;
    const fpg_gemm_input a =
        fpg_gemm_input_of(call->formats.a, !call->params.a.transposed, promotes);
    const fpg_gemm_input b =
        fpg_gemm_input_of(call->formats.b, call->params.b.transposed, promotes);
    FPG_TRY(fpg_choose_mma_types(a, b, types & ~barred, call->operands, mma));
    // Under a range check, one extreme value would change every row's bits. f32 needs no check.
    return call->is_batch_invariant && fpg_needs_range_check(mma)
               ? fpg_choose_mma_types(a, b, 0, FPG_OPERANDS_EXACT, mma)
               : FPG_OK;
}
