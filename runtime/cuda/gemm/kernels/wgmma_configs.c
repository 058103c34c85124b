// The configs of templates/gemm/wgmma_gemm.cuh.
#include "cuda/driver/architecture.h"
#include "cuda/gemm/kernels/listing.h"

#define WGMMA_TYPES (FPG_MMA_SYNC_TYPES | FPG_FP8_TYPES | FPG_TWO_E5M2 | FPG_TYPE_BIT(FPG_MMA_INT8))

static fpg_tiling tiling_of(int columns, int scale_bytes, int max_shared_bytes) {
    const fpg_tiling tile = {
        .rows = FPG_TILE_M, .columns = columns, .cluster = columns == FPG_WIDE_TILE ? 2 : 1};
    return fpg_warp_specialised_tiling(
        tile, (FPG_TILE_M + columns) * FPG_K_BLOCK_BYTES + scale_bytes, max_shared_bytes);
}

// wgmma has no f32 form, and reads MN-major operands only in 16-bit types. If B's scales differ
// among the columns of one promotion, they take the memory that the wide tile would need.
static fpg_status add_wgmma(const fpg_config_listing *l) {
    const fpg_gemm_call *call = l->call;
    fpg_gemm_config config = {0};
    FPG_TRY(fpg_choose_dense_types(l, WGMMA_TYPES, true, &config.mma));
    if (config.mma.a.type == FPG_MMA_F32) {
        return FPG_OK;
    }
    const bool has_column_scales =
        config.mma.b.place == FPG_AT_PROMOTION &&
        fpg_scale_block_k(call->formats.b, !call->params.b.transposed) % FPG_PROMOTION_TILE != 0;
    const int scale_bytes =
        fpg_scales_at_promotion(&config.mma) ? FPG_PROMOTION_BYTES(has_column_scales) : 0;
    config.mma.promotion_exponent =
        scale_bytes ? fpg_shift_undone_at_promotion(config.mma.a.exponent + config.mma.b.exponent)
                    : 0;
    config.efficiency = has_column_scales ? 0.6 : 0.95;
    config.k_order = 1; // both tiles walk K in sequence
    for (int columns = has_column_scales ? FPG_NARROW_TILE : FPG_WIDE_TILE;
         columns >= FPG_NARROW_TILE; columns /= 2) {
        config.tiling = tiling_of(columns, scale_bytes, l->gpu->max_shared_bytes);
        FPG_TRY(fpg_add_config(l, config, fpg_storage_bits(config.mma.a.mma_format) != 16));
    }
    return FPG_OK;
}

const fpg_gpu_gemm_kernel fpg_wgmma_row = {.name = "wgmma kernel",
                                           .header = "gemm/wgmma_gemm.cuh",
                                           .function = "fpg_wgmma_gemm_kernel",
                                           .min_architecture = FPG_ONLY_FOR_WGMMA,
                                           .max_architecture = FPG_ONLY_FOR_WGMMA,
                                           .add_configs = add_wgmma,
                                           .uses_wgmma = true,
                                           .stores_by_tma = true};
