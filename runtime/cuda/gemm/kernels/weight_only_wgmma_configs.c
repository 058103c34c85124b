// The configs of templates/weight_only/wgmma_gemm.cuh.
#include <math.h>

#include "cuda/driver/architecture.h"
#include "cuda/gemm/kernels/listing.h"

enum {
    MIN_ROWS = 32,
    CLUSTER = 2,
    TERM_REGISTERS = FPG_FRAGMENT_REGISTERS + 4, // with those that its decoding takes
    OFFSET_REGISTERS = 12,
    MAX_ARRAY_REGISTERS = 204, // of a consumer's 232
    SWIZZLE_BYTES = 1024       // a stage is a multiple of this
};

// The promotions in each k-block, as templates/weight_only/wgmma_promotion.cuh has them, or 0.
static int promotions(const fpg_config_listing *l) {
    const fpg_prepack_layout *prepack = &l->candidates->prepack;
    const bool keeps_bits =
        fpg_are_fp8(&prepack->mma) && l->call->accumulation != FPG_ACCUMULATE_FAST;
    return (int)fpg_larger(fpg_larger(fpg_partial_sum_groups(prepack), prepack->a_scale_groups),
                           keeps_bits);
}

// The accumulators, any partial results, two k-blocks of weights and their scales, and the scales
// of A for up to two groups, or the offsets and some sums of A.
static int array_registers(const fpg_config_listing *l, int rows) {
    const fpg_prepack_layout *prepack = &l->candidates->prepack;
    const int k_block = TERM_REGISTERS * prepack->mma.b.terms + 2 * fpg_partial_sum_groups(prepack);
    const int a_groups = prepack->a_scale_groups ? (int)fpg_smaller(promotions(l), 2) : 0;
    return (promotions(l) ? rows : rows / 2) + 2 * k_block + a_groups * rows / 4 +
           (prepack->mma.b.adds_offsets ? OFFSET_REGISTERS : 0);
}

static fpg_tiling tiling_of(const fpg_config_listing *l, int rows) {
    const fpg_prepack_layout *prepack = &l->candidates->prepack;
    const fpg_tiling tile = {.rows = rows, .columns = 2 * FPG_WEIGHT_BLOCK, .cluster = CLUSTER};
    const int loaded_bytes = rows * FPG_K_BLOCK_BYTES + 2 * prepack->block_bytes;
    const int scale_bytes = prepack->mma.b.adds_offsets
                                ? FPG_ACTIVATION_SUM_BYTES(rows, prepack->offset_groups)
                            : prepack->a_scale_groups ? promotions(l) * rows * (int)sizeof(float)
                                                      : 0;
    return fpg_warp_specialised_tiling(tile,
                                       (int)fpg_round_up(loaded_bytes, SWIZZLE_BYTES) + scale_bytes,
                                       l->gpu->max_shared_bytes);
}

// A 16-bit type is promoted only where a block of scales ends.
static double promotions_per_k_block(const fpg_config_listing *l) {
    const fpg_prepack_layout *prepack = &l->candidates->prepack;
    const bool is_rare =
        promotions(l) == 1 && !fpg_are_8_bit(&prepack->mma) && !prepack->a_scale_groups;
    return is_rare ? fmin(1, (double)prepack->block_k / fpg_scale_block_k(l->call->formats.b, true))
                   : promotions(l);
}

// In cycles of one warpgroup for one k-block, with round figures from the disassembly. The MMAs and
// the other instructions are taken to hide four fifths of whichever is less.
static double efficiency_of(const fpg_config_listing *l, int rows) {
    const fpg_prepack_layout *prepack = &l->candidates->prepack;
    const int terms = prepack->mma.b.terms;
    const int steps = 1 + (prepack->a_scale_groups > 0) + (prepack->mma.a.type == FPG_MMA_INT8);
    const double offsets = prepack->mma.b.adds_offsets ? rows / 4.0 : 0;
    const double multiplying = 2.0 * rows * terms + offsets;
    const double others =
        50 + 70.0 * terms + offsets + promotions_per_k_block(l) * (20 + steps * rows / 2.0);
    return 0.95 * multiplying / (fmax(multiplying, others) + 0.2 * fmin(multiplying, others));
}

// Every tile walks K in sequence. wgmma cannot widen FP8, as exact accumulation would need.
static fpg_status add_weight_only_wgmma(const fpg_config_listing *l) {
    fpg_mma_inputs mma = l->candidates->prepack.mma;
    mma.promotion_exponent = fpg_prepacked_shift_undone(l);
    if (fpg_are_fp8(&mma) && l->call->accumulation == FPG_ACCUMULATE_EXACT) {
        return FPG_OK;
    }
    for (int rows = MIN_ROWS;
         rows <= FPG_WIDE_TILE && array_registers(l, rows) <= MAX_ARRAY_REGISTERS; rows *= 2) {
        const fpg_gemm_config config = {.mma = mma,
                                        .tiling = tiling_of(l, rows),
                                        .efficiency = efficiency_of(l, rows),
                                        .k_order = 1};
        FPG_TRY(fpg_add_config(l, config, true));
    }
    return FPG_OK;
}

const fpg_gpu_gemm_kernel fpg_weight_only_wgmma_row = {.name = "wgmma kernel for prepacked weights",
                                                       .header = "weight_only/wgmma_gemm.cuh",
                                                       .function = "fpg_weight_only_wgmma_kernel",
                                                       .min_architecture = FPG_ONLY_FOR_WGMMA,
                                                       .max_architecture = FPG_ONLY_FOR_WGMMA,
                                                       .add_configs = add_weight_only_wgmma,
                                                       .is_weight_only = true,
                                                       .uses_wgmma = true};
