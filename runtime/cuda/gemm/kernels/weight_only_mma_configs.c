// The configs of templates/weight_only/mma_gemm.cuh.
#include "cuda/driver/architecture.h"
#include "cuda/gemm/kernels/listing.h"

enum {
    MIN_DEEP_STAGES = 3, // with fewer, no load is in flight for part of each round
};

// Of one SM, in instructions of single lanes. Decoding is mostly logic, which issues at half rate.
#define LANE_INSTRUCTIONS_PER_SECOND 1.7e11

typedef struct {
    int rows, warps_n, warps_k;
} warp_grid;

static int stage_bytes(const fpg_prepack_layout *prepack, warp_grid grid) {
    return grid.warps_n * prepack->block_bytes +
           grid.rows * (FPG_K_BLOCK_BYTES + prepack->a_scale_groups * (int)sizeof(float));
}

// With two blocks to an SM, the next kernel can start and prefetch while this one runs. That leaves
// a thread 128 registers, which is enough only for a short tile of narrow weights.
static bool fits_twice(const fpg_config_listing *l, warp_grid grid, int half_bytes) {
    const fpg_prepack_layout *prepack = &l->candidates->prepack;
    return grid.rows <= 16 && l->kernel_id != FPG_GEMM_WEIGHT_ONLY_FIXUPS &&
           prepack->mma.b.terms == 1 && prepack->a_scale_groups == 0 &&
           MIN_DEEP_STAGES * grid.warps_k * stage_bytes(prepack, grid) <= half_bytes;
}

// Wide weights may leave room for fewer warps along K.
static fpg_tiling tiling_of(const fpg_config_listing *l, warp_grid grid) {
    const int all_bytes = l->gpu->max_shared_bytes;
    const int half_bytes = (all_bytes - FPG_RESERVED_SHARED_BYTES) / 2;
    const int blocks = fits_twice(l, grid, half_bytes) ? 2 : 1;
    const int budget = blocks == 2 ? half_bytes : all_bytes;
    const int stage = stage_bytes(&l->candidates->prepack, grid);
    while (grid.warps_k > 1 && 2 * grid.warps_k * stage > budget) {
        grid.warps_k /= 2;
    }
    const int stages = (int)fpg_smaller(FPG_MAX_STAGES, budget / (grid.warps_k * stage));
    const int results = grid.warps_n * (int)fpg_smaller(grid.rows, 16) * FPG_PARTIAL_PITCH * 4;
    return (fpg_tiling){.rows = grid.rows,
                        .columns = grid.warps_n * FPG_WEIGHT_BLOCK,
                        .cluster = 1,
                        .threads = 32 * grid.warps_n * grid.warps_k,
                        .stages = stages,
                        .shared_bytes = grid.warps_k * (int)fpg_larger(stages * stage, results),
                        .blocks_per_sm = blocks};
}

// Whether the kernel converts FP8 to fp16 (weight_only/byte_mma.cuh).
static bool widens(const fpg_config_listing *l) {
    return fpg_are_fp8(&l->candidates->prepack.mma) &&
           (!fpg_has_fp8_mma_sync(l->gpu->architecture) ||
            l->call->accumulation == FPG_ACCUMULATE_EXACT);
}

// What the mainloop spends on one weight besides its MMAs, in round figures from the disassembly.
// A partial sum takes one instruction for each step of its promotion, and widening is done for each
// set of rows.
static double instructions_per_weight(const fpg_config_listing *l, int rows) {
    const fpg_prepack_layout *prepack = &l->candidates->prepack;
    const bool fixes_up = l->kernel_id == FPG_GEMM_WEIGHT_ONLY_FIXUPS;
    const int b_groups = fixes_up ? prepack->scale_groups : fpg_partial_sum_groups(prepack);
    const int64_t groups =
        fpg_larger(fpg_larger(b_groups, prepack->a_scale_groups), fpg_are_8_bit(&prepack->mma));
    const int steps = 1 + (prepack->a_scale_groups > 0) + (prepack->mma.a.type == FPG_MMA_INT8);
    const double decoding = fixes_up                       ? 16
                            : fpg_are_8_bit(&prepack->mma) ? 1.8 + 0.1 * rows * widens(l)
                                                           : 1.2 + 1.3 * prepack->mma.b.terms;
    const double offsets = prepack->mma.b.adds_offsets ? 0.2 + rows / 40.0 : 0;
    return decoding + offsets + (double)(groups * steps * rows) / prepack->block_k;
}

// The share of the tensor cores' rate that is left if the other instructions do not overlap with
// the MMAs. FP8 that is widened to fp16 has half of the rate to start with.
static double efficiency_of(const fpg_config_listing *l, int rows) {
    const fpg_architecture *architecture = fpg_nearest_architecture(l->gpu->architecture);
    const fpg_mma_inputs *mma = &l->candidates->prepack.mma;
    const double flops = 1e12 * architecture->teraflops / architecture->sms;
    const double ideal = (fpg_are_8_bit(mma) ? 1 : 2) * rows * fpg_mmas_per_product(mma) / flops;
    return ideal / (ideal * (widens(l) ? 2 : 1) / architecture->mma_sync_efficiency +
                    instructions_per_weight(l, rows) / LANE_INSTRUCTIONS_PER_SECOND);
}

static fpg_status add_tile(const fpg_config_listing *l, warp_grid grid) {
    const fpg_tiling tiling = tiling_of(l, grid);
    fpg_gemm_config config = {.mma = l->candidates->prepack.mma,
                              .tiling = tiling,
                              .efficiency = efficiency_of(l, grid.rows),
                              .k_order = tiling.threads / 32 / grid.warps_n};
    config.mma.promotion_exponent = fpg_prepacked_shift_undone(l);
    return fpg_add_config(l, config, true);
}

// For batch invariance every tile has as many warps along K, and is narrow since K is never split.
// Widening leaves no registers for the tallest.
static fpg_status add_weight_only_mma(const fpg_config_listing *l) {
    static const warp_grid usual[] = {{8, 1, 8}, {16, 1, 8}, {32, 2, 4}, {64, 4, 2}};
    static const warp_grid invariant[] = {{8, 1, 4}, {16, 1, 4}, {32, 1, 4}, {64, 2, 4}};
    for (size_t i = 0; i < FPG_COUNT(usual) - widens(l); i++) {
        FPG_TRY(add_tile(l, l->call->is_batch_invariant ? invariant[i] : usual[i]));
    }
    return FPG_OK;
}

// A run may bring other weights than its plan had, so a plan has this kernel if any weights of the
// format could need it. Where the kernels are forced, it stands in for them whatever their tile.
static fpg_status add_fixups(const fpg_config_listing *l) {
    const unsigned forced = l->forced->kernels;
    const bool is_wanted =
        !forced || forced == FPG_KERNEL_BIT(l->kernel_id) || l->call->needs_fixups;
    fpg_config_listing any_tile = *l;
    any_tile.forced = &(fpg_forced_config){0};
    return is_wanted && fpg_may_need_fixups(&l->candidates->prepack)
               ? add_tile(&any_tile, (warp_grid){16, 1, 8})
               : FPG_OK;
}

#define ROW(row_name, row_function, add)                                                      \
    {                                                                                         \
        .name = (row_name), .header = "weight_only/mma_gemm.cuh", .function = (row_function), \
        .min_architecture = FPG_OLDEST_FOR_MMA, .add_configs = (add), .is_weight_only = true, \
        .divides_k_among_warps = true, .carries_int32 = true                                  \
    }

const fpg_gpu_gemm_kernel fpg_weight_only_mma_row =
    ROW("mma.sync kernel for prepacked weights", "fpg_weight_only_mma_kernel", add_weight_only_mma);
const fpg_gpu_gemm_kernel fpg_weight_only_fixups_row =
    ROW("fix-up kernel for prepacked weights", "fpg_weight_only_fixup_kernel", add_fixups);
