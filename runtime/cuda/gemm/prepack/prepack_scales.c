// Decides how the block scales of prepacked weights are stored and applied.
//
// Folding multiplies the decoded weights by their scales in the MMA type, so it must be exact. For
// e2m1 in bf16, the bits in place are w x 2^-126, and one multiplication by s x 2^126 makes w x s.
// If s exceeds 2, that factor overflows. So the factor is s x 2^F, where F depends on the largest
// scale that prepacking found, and the epilogue makes up the difference.
#include "cuda/gemm/prepack/prepack_layout.h"

#include <math.h>

enum {
    // How much smaller than their true values folding may leave a bf16 GEMM's accumulators, which
    // then underflow that much sooner. Weights with larger scales need fix-ups.
    MAX_DEFERRED_BINADES = 16,
    MAX_SUBNORMAL_BINADES = 4 // each doubles a part of the error bound
};

// The scales in a k-block, for a row of A or a column of B.
static int blocks_of(const fpg_format *scaled, int block_k) {
    return block_k >> __builtin_ctz(scaled->rule.block_columns | (uint32_t)block_k);
}

static int groups_of(const fpg_mma_input *operand, int block_k) {
    return operand->place == FPG_AT_PROMOTION ? blocks_of(operand->scaled, block_k) : 0;
}

static int product_precision(fpg_span x, fpg_span y) {
    return x.precision + y.precision - (x.precision == 1 || y.precision == 1);
}

static int smaller(int a, int b) {
    return a < b ? a : b;
}

// Whether fragment_scales.cuh can move a scale's fields into the MMA type's.
static bool can_rebias(const fpg_format *scale, const fpg_description *type, int min_exponent) {
    const fpg_description *d = &scale->description;
    const fpg_span span = fpg_span_of(d);
    const fpg_span range = fpg_span_of(type);
    if (d->kind != FPG_FORMAT_FLOAT || d->storage_bits != 8 || scale->codec.padding_below ||
        d->exponent_bits > type->exponent_bits || scale->codec.flushes_subnormals) {
        return false;
    }
    if (!d->is_signed && !scale->codec.has_zero) {
        return type->bias - d->bias + min_exponent >= 0;
    }
    return fpg_has_subnormal_binade(d) && d->exponent_bits < type->exponent_bits &&
           span.lowest_exponent >= range.normal_exponent && span.max <= range.max;
}

// fp16 must hold the products with every scale of the format. bf16 need only hold those with
// moderate scales, since others are rare enough to be left to the fix-ups.
static void try_to_fold(const fpg_format *scale, fpg_prepack_layout *prepack) {
    const fpg_description *type = &prepack->mma.b.mma_format->description;
    const fpg_span range = fpg_span_of(type);
    const fpg_span weights = fpg_decoded_span(&prepack->mma.b);
    const fpg_span scales = fpg_span_of(&scale->description);
    const bool is_wide = type->exponent_bits == 8;
    const int correction = prepack->keeps_code ? 0 : prepack->bias_correction;
    const int in_place = prepack->exponent - correction;
    const fpg_fold_limits fold = {
        .max_exponent = is_wide ? correction : type->bias,
        .max_factor_exponent = type->bias + smaller(0, -(ilogb(weights.max) + in_place + 1))};
    int highest = smaller(ilogb(scales.max), FPG_MODERATE_EXPONENT);
    int lowest = scales.lowest_exponent;
    if (is_wide) {
        highest = smaller(highest, fold.max_factor_exponent - correction + MAX_DEFERRED_BINADES);
        lowest = (int)fpg_larger(lowest, -FPG_MODERATE_EXPONENT - (scales.precision - 1));
    }
    const int min_exponent = smaller(fold.max_exponent, fold.max_factor_exponent - highest);
    const int subnormal_binades =
        range.normal_exponent - (weights.lowest_exponent + in_place + lowest + min_exponent);
    if (product_precision(weights, scales) <= range.precision && fold.max_exponent <= type->bias &&
        highest >= smaller(ilogb(scales.max), 0) && subnormal_binades <= MAX_SUBNORMAL_BINADES &&
        min_exponent + smaller(lowest, 0) >= range.normal_exponent &&
        can_rebias(scale, type, min_exponent)) {
        prepack->folds_scales = true;
        prepack->fold = fold;
        prepack->max_scale_exponent = highest;
        prepack->exponent = in_place;
        prepack->bias_correction -= correction;
        prepack->subnormal_binades = (int)fpg_larger(subnormal_binades, 0);
    }
}

void fpg_lay_out_scales(fpg_prepack_layout *prepack) {
    const fpg_mma_input *b = &prepack->mma.b;
    prepack->a_scale_groups = groups_of(&prepack->mma.a, prepack->block_k);
    prepack->scale_groups = groups_of(b, prepack->block_k);
    prepack->block_bytes = FPG_WEIGHT_BYTES(prepack->width, prepack->block_k);
    prepack->max_scale_exponent = FPG_MODERATE_EXPONENT;
    if (b->subtracts_zero_points || b->adds_offsets) {
        const int bytes =
            b->adds_offsets ? (int)fpg_scale_word_bytes(b->scaled) : FPG_HALF_BITS / 8;
        prepack->offset_groups = blocks_of(b->scaled, prepack->block_k);
        prepack->block_bytes += prepack->offset_groups * FPG_WEIGHT_BLOCK * bytes;
    }
    if (!prepack->scale_groups) {
        return;
    }
    const fpg_format *scale = fpg_scale_of(b->scaled);
    prepack->block_bytes +=
        prepack->scale_groups * FPG_WEIGHT_BLOCK * (int)fpg_storage_bits(scale) / 8;
    if (!fpg_are_8_bit(&prepack->mma) && b->terms == 1 && !prepack->is_rounded &&
        !b->adds_offsets) {
        try_to_fold(scale, prepack);
    }
    prepack->mma.promotion_k = prepack->folds_scales ? 0 : prepack->block_k;
    const int precision = product_precision(fpg_decoded_span(b), fpg_span_of(&scale->description));
    prepack->unpacking_rounds = !prepack->folds_scales && (precision > 8 || b->adds_offsets);
}
