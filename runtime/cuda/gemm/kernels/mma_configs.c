// The configs of templates/gemm/mma_gemm.cuh.
#include "cuda/driver/architecture.h"
#include "cuda/gemm/kernels/listing.h"
#include "cuda/gemm/types/offsets.h"

enum {
    MAX_STAGES = 4,
    ENOUGH_STAGES = 3,
    SHORT_TILE = 32 // rows, for a small M and for groups of few rows
};

#define INSTRUCTIONS_PER_SECOND (128 * 1.7e9) // of one SM, over all lanes

static bool is_decoded(const fpg_mma_input *operand) {
    return !operand->is_mma_type && !fpg_needs_staging_cast(operand);
}

// These take registers, so a warp then has half as many columns.
static bool has_partial_sums(const fpg_mma_inputs *mma) {
    return mma->promotion_k || mma->a.type == FPG_MMA_INT8;
}

// The stages hold the operand as it is stored. Beside them lie a decoded tile for each term, and
// two buffers of scales and of any offsets, and any powers of two and zero points in 16 bits.
static int operand_bytes(const fpg_mma_inputs *mma, const fpg_mma_input *operand, int tile_k,
                         int stages) {
    const int mma_bits = (int)fpg_storage_bits(operand->mma_format);
    const int bits = is_decoded(operand) ? stages * (int)fpg_storage_bits(operand->shifted) +
                                               operand->terms * mma_bits
                                         : stages * mma_bits;
    const int64_t scales =
        operand->place == FPG_AT_PROMOTION ? fpg_ceil_div(tile_k, mma->promotion_k) : 0;
    const int floats = 2 + 2 * operand->adds_offsets;
    const int halves = operand->folds_exponents + operand->subtracts_zero_points;
    return tile_k * bits / 8 + (int)scales * (4 * floats + 2 * halves);
}

static int pipeline_bytes(const fpg_mma_inputs *mma, int rows, int columns, int tile_k,
                          int stages) {
    return rows * operand_bytes(mma, &mma->a, tile_k, stages) +
           columns * operand_bytes(mma, &mma->b, tile_k, stages);
}

// Longer stages need fewer promotions, but a warp holds all of B's terms for one. The choice is the
// same for every tile and every GPU.
int fpg_mma_tile_k(const fpg_mma_inputs *mma) {
    const int longest = 8 * FPG_K_BLOCK_BYTES / (int)fpg_storage_bits(mma->a.mma_format);
    const bool fits = pipeline_bytes(mma, FPG_TILE_M, FPG_NARROW_TILE, longest, ENOUGH_STAGES) <=
                      FPG_MIN_SHARED_BYTES;
    return has_partial_sums(mma) && fits && fpg_mmas_per_product(mma) == 1
               ? longest
               : (int)fpg_larger(longest / 2, FPG_TILE_K);
}

static fpg_tiling tiling_within(const fpg_mma_inputs *mma, fpg_tiling tiling, int max_bytes) {
    const int epilogue_bytes =
        tiling.threads / 32 * FPG_SUBTILE_ROWS * FPG_SUBTILE_PITCH * (int)sizeof(float);
    tiling.stages = MAX_STAGES + 1;
    do {
        tiling.stages--;
        tiling.shared_bytes =
            (int)fpg_larger(epilogue_bytes, pipeline_bytes(mma, tiling.rows, tiling.columns,
                                                           fpg_mma_tile_k(mma), tiling.stages));
    } while (tiling.shared_bytes > max_bytes && tiling.stages > 1);
    return tiling;
}

// An SM takes as many blocks as its registers allow, if each then still has enough stages. One
// block can then multiply while another decodes.
fpg_tiling fpg_mma_tiling(const fpg_mma_inputs *mma, int rows, int columns, int max_shared_bytes) {
    const int warp_columns =
        has_partial_sums(mma) || rows == SHORT_TILE ? FPG_WARP_TILE / 2 : FPG_WARP_TILE;
    const int warps = (int)fpg_ceil_div(rows, FPG_WARP_TILE) * (columns / warp_columns);
    fpg_tiling tiling = {.rows = rows, .columns = columns, .cluster = 1, .threads = 32 * warps};
    for (tiling.blocks_per_sm = rows == SHORT_TILE ? 3 : 8 / warps;; tiling.blocks_per_sm--) {
        const int share = (max_shared_bytes + FPG_RESERVED_SHARED_BYTES) / tiling.blocks_per_sm;
        tiling = tiling_within(mma, tiling, share - FPG_RESERVED_SHARED_BYTES);
        if (tiling.stages >= ENOUGH_STAGES || tiling.blocks_per_sm == 1) {
            return tiling;
        }
    }
}

// The types whose instruction covers so many elements of K. ldmatrix cannot transpose bytes, and
// FP8 is no faster than fp16 where ptxas converts it.
static unsigned types_with_k(const fpg_config_listing *l, int k) {
    const int architecture = l->gpu->architecture;
    const bool has_fp8 =
        fpg_has_fp8_mma_sync(architecture) && l->call->accumulation != FPG_ACCUMULATE_EXACT;
    const bool has_int8 = fpg_nearest_architecture(architecture)->has_fast_int8;
    if (k < 32) {
        return k == 16 ? FPG_16_BIT_TYPES | FPG_SPLIT_TABLES : FPG_TYPE_BIT(FPG_MMA_TF32);
    }
    return l->call->params.a.transposed || !l->call->params.b.transposed
               ? 0
               : (has_fp8 ? FPG_FP8_TYPES | FPG_TWO_E5M2 : 0) |
                     (has_int8 ? FPG_TYPE_BIT(FPG_MMA_INT8) : 0);
}

// Scales are applied to partial sums if they cannot change within one instruction.
static fpg_gemm_input input_for(const fpg_format *format, bool is_k_major, int instruction_k) {
    const fpg_scale_place usual = fpg_default_scale_place(format, is_k_major);
    const bool is_promoted = usual == FPG_AT_DECODING && !format->rule.scales_each_element &&
                             fpg_scale_block_k(format, is_k_major) % (uint32_t)instruction_k == 0;
    return (fpg_gemm_input){format, is_promoted ? FPG_AT_PROMOTION : usual};
}

// Whether the values that the MMA instruction sees may lie far from 1.
static bool is_wide(const fpg_format *format, const fpg_mma_input *operand) {
    return operand->place == FPG_AT_DECODING || !fpg_has_moderate_values(format);
}

// Keeps partial sums, and accumulators with scales in them, in range wherever D is. Promotion
// undoes the operands' shifts, and against a wide operand the scales' exponents are folded. Returns
// false if a shift is too large to undo there.
static bool keep_in_range(const fpg_gemm_formats *formats, fpg_mma_inputs *mma) {
    if (!fpg_scales_at_promotion(mma)) {
        return true;
    }
    const bool is_a_wide = is_wide(formats->a, &mma->a);
    const bool is_b_wide = is_wide(formats->b, &mma->b);
    const bool has_range_of_f32 = mma->a.mma_format->description.exponent_bits == 8;
    mma->a.folds_exponents = is_b_wide && has_range_of_f32;
    mma->b.folds_exponents = is_a_wide && has_range_of_f32;
    mma->promotion_exponent = mma->a.exponent + mma->b.exponent;
    return !(is_a_wide && mma->a.exponent) && !(is_b_wide && mma->b.exponent);
}

static void place_offsets(fpg_mma_input *operand) {
    if (operand->place == FPG_AT_PROMOTION && operand->scaled->rule.has_offset) {
        operand->subtracts_zero_points = fpg_can_subtract_zero_points(operand);
        operand->adds_offsets = !operand->subtracts_zero_points;
    }
}

// Partial sums are promoted after each stage, or more often if a block of scales ends inside one.
static void choose_promotion(const fpg_gemm_call *call, fpg_mma_inputs *mma) {
    const bool scales_a = mma->a.place == FPG_AT_PROMOTION;
    const bool scales_b = mma->b.place == FPG_AT_PROMOTION;
    if (!scales_a && !scales_b && fpg_mmas_per_product(mma) == 1 &&
        (!fpg_are_fp8(mma) || call->accumulation == FPG_ACCUMULATE_FAST)) {
        return;
    }
    const uint32_t lengths =
        (scales_a ? fpg_scale_block_k(call->formats.a, !call->params.a.transposed) : 0) |
        (scales_b ? fpg_scale_block_k(call->formats.b, call->params.b.transposed) : 0);
    mma->promotion_k = 1 << __builtin_ctz(lengths | FPG_PROMOTION_TILE);
    mma->promotion_k = (int)fpg_smaller(mma->promotion_k, fpg_mma_tile_k(mma));
}

static fpg_status choose_exact_types(const fpg_config_listing *l, fpg_mma_inputs *mma) {
    const fpg_gemm_call *call = l->call;
    for (int k = 32; k >= 8; k /= 2) {
        FPG_TRY(fpg_choose_mma_types(input_for(call->formats.a, !call->params.a.transposed, k),
                                     input_for(call->formats.b, call->params.b.transposed, k),
                                     types_with_k(l, k), FPG_OPERANDS_EXACT, mma));
        place_offsets(&mma->a);
        place_offsets(&mma->b);
        if (mma->a.type == FPG_MMA_F32 || !keep_in_range(&call->formats, mma) ||
            (fpg_are_8_bit(mma) && fpg_adds_offsets(mma)) ||
            (call->is_batch_invariant && fpg_needs_range_check(mma))) {
            continue;
        }
        choose_promotion(call, mma);
        if (fpg_mma_tiling(mma, FPG_TILE_M, FPG_NARROW_TILE, FPG_MIN_SHARED_BYTES).stages >= 2) {
            return FPG_OK;
        }
    }
    return fpg_choose_dense_types(l, FPG_MMA_SYNC_TYPES, false, mma);
}

// Rounding takes a copy of the operand. That pays wherever the exact types are slower than bf16,
// except that it would also copy the groups that have no rows, and is not batch-invariant.
static fpg_status choose_types(const fpg_config_listing *l, fpg_mma_inputs *mma) {
    FPG_TRY(choose_exact_types(l, mma));
    const bool has_terms = fpg_mmas_per_product(mma) > 1;
    const bool is_slow = has_terms ? !l->call->params.groups.count : mma->a.type == FPG_MMA_TF32;
    return l->call->operands == FPG_OPERANDS_MAY_ROUND && is_slow && !l->call->is_batch_invariant
               ? fpg_choose_dense_types(l, FPG_MMA_SYNC_TYPES, false, mma)
               : FPG_OK;
}

// Roughly the instructions that decode and promote, for each multiply-add.
static double other_instructions(const fpg_mma_inputs *mma, const fpg_tiling *tiling) {
    const double a = is_decoded(&mma->a) ? 3 + mma->a.terms : 0;
    const double b = is_decoded(&mma->b) ? 3 + mma->b.terms : 0;
    const double promotion =
        1 + (mma->a.type == FPG_MMA_INT8 || mma->promotion_exponent) +
        (mma->a.place == FPG_AT_PROMOTION && mma->b.place == FPG_AT_PROMOTION) +
        mma->a.adds_offsets + mma->b.adds_offsets;
    return a / tiling->columns + b / tiling->rows +
           (mma->promotion_k ? promotion / mma->promotion_k : 0);
}

// This assumes that the other instructions never overlap with the tensor cores' work.
static double efficiency_of(const fpg_config_listing *l, const fpg_gemm_config *config) {
    const fpg_architecture *architecture = fpg_nearest_architecture(l->gpu->architecture);
    const double multiply_adds = 1e12 / 2 * architecture->teraflops / architecture->sms *
                                 fpg_mma_rate(&config->mma) * architecture->mma_sync_efficiency;
    const double others = other_instructions(&config->mma, &config->tiling);
    return architecture->mma_sync_efficiency /
           (1 + others * multiply_adds / INSTRUCTIONS_PER_SECOND);
}

static fpg_status add_tile(const fpg_config_listing *l, const fpg_mma_inputs *mma, int rows,
                           int columns) {
    fpg_gemm_config config = {.mma = *mma,
                              .tiling =
                                  fpg_mma_tiling(mma, rows, columns, l->gpu->max_shared_bytes),
                              .k_order = 1};
    config.efficiency = efficiency_of(l, &config);
    return columns == FPG_WIDE_TILE && config.tiling.stages < ENOUGH_STAGES
               ? FPG_OK
               : fpg_add_config(l, config, false);
}

// The short tile is worth compiling where this kernel alone reads the operands in place, or where
// cuBLASLt cannot take a small M.
static bool wants_short_tile(const fpg_gemm_call *call, const fpg_mma_inputs *mma) {
    return mma->a.type != FPG_MMA_F32 && (fpg_scales_at_promotion(mma) || is_decoded(&mma->b) ||
                                          call->params.groups.count || call->is_batch_invariant);
}

// The wide tile is worth compiling only if no faster kernel has been listed for the large GEMMs.
// Prepacked weights have an mma.sync kernel of their own.
static fpg_status add_mma(const fpg_config_listing *l) {
    if (l->call->is_gpu_prepacked) {
        return FPG_OK;
    }
    fpg_mma_inputs mma;
    FPG_TRY(choose_types(l, &mma));
    if (l->candidates->count == 0 && !has_partial_sums(&mma)) {
        FPG_TRY(add_tile(l, &mma, FPG_TILE_M, FPG_WIDE_TILE));
    }
    FPG_TRY(add_tile(l, &mma, FPG_TILE_M, FPG_NARROW_TILE));
    return wants_short_tile(l->call, &mma) ? add_tile(l, &mma, SHORT_TILE, FPG_NARROW_TILE)
                                           : FPG_OK;
}

const fpg_gpu_gemm_kernel fpg_mma_row = {.name = "mma.sync kernel",
                                         .header = "gemm/mma_gemm.cuh",
                                         .function = "fpg_mma_gemm_kernel",
                                         .min_architecture = FPG_OLDEST_FOR_MMA,
                                         .add_configs = add_mma,
                                         .decodes_operands = true,
                                         .carries_int32 = true};
