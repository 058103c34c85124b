// Derives the layout of prepacked weights from a format's description.
//
// The weight-only kernels turn each pair of weights into two fp16 or bf16 numbers in one register.
// Prepacking stores the bits so that a few rotations and masks put them into the MMA type's own
// fields. For example, e2m1 becomes fp16 like this, with shift = 9:
//
//     e2m1   s e e m   ->   fp16   s 0 0 0 e e m 0 0 0 0 0 0 0 0 0
//
// That fp16 number is the weight times 2^-14, since the biases differ. The epilogue undoes the
// factor. 4-bit weights with 8-bit activations become bytes instead, by a lookup.
// templates/weight_only/fragment.cuh and decoder.cuh are the device's side of this layout.
#pragma once

#include "cuda/gemm/types/mma_type.h"
#include "fpgen/kernels/params/gemm_tiles.h"

// Rotating stored word `word` left by `rotation` puts the bits `mask` of pair `pair` in place.
typedef struct fpg_bit_field {
    int pair, word, rotation;
    uint32_t mask;
} fpg_bit_field;

enum {
    FPG_HALF_BITS = 16,
    FPG_HALF_SIGN = 0x8000,
    FPG_BOTH_HALVES = 0x10001,
    FPG_MAX_BIT_FIELDS = FPG_FRAGMENT_REGISTERS * FPG_MAX_PREPACKED_BITS,
    FPG_MODERATE_EXPONENT = 60 // a scale beyond 2 to this power, either way, needs fix-ups
};

// Folded scales are multiplied by the largest power of two within these limits (prepack_scales.c).
typedef struct fpg_fold_limits {
    int max_exponent;        // of that power of two
    int max_factor_exponent; // of its product with a scale
} fpg_fold_limits;

typedef struct fpg_prepack_layout {
    fpg_mma_inputs mma;
    int width;   // the bits of a weight, or 0 if these weights cannot be prepacked
    int block_k; // the elements of K in a weight block
    int shift;   // how far a weight's magnitude moves left, into the MMA type's fields
    // Exponent bits that are set in every weight. They keep the lowest binade of a format without
    // subnormals normal, or give an integer its exponent.
    uint32_t fill;
    // The MMA instruction sees the weight times 2^exponent. That is after the kernel has multiplied
    // the bits in place by 2^bias_correction, but before it folds any scale.
    int exponent, bias_correction;
    // A table's or a narrow integer's code stays in one piece in the lowest bits, XORed with
    // `flip`. An integer then reads as a count of steps of 2^step_exponent that is too large by
    // `excess`. An evenly spaced table is such an integer too.
    bool keeps_code, is_integer;
    uint32_t flip;
    int excess, step_exponent;
    int subnormal_binades; // how far below the MMA type's normal numbers a weight may lie
    int scale_groups;      // prepacked scales for each column of a weight block, or 0
    int a_scale_groups;    // the same for a row of A
    int offset_groups;     // the same for a column's zero points or offsets
    bool folds_scales;     // the scales multiply the weights in the MMA type, exactly
    fpg_fold_limits fold;
    // Decoding divides the weights by 2^headroom, and multiplies their scales by it, so that no
    // partial sum overflows before it is scaled.
    int headroom;
    int max_scale_exponent; // a scale with a larger exponent needs fix-ups
    int block_bytes;        // of a weight block with its scales and offsets
    bool is_rounded;        // a table's values were rounded to fit the MMA type
    bool unpacking_rounds;  // bf16 cannot hold every weight times every scale exactly
    // The weights are unpacked without their scales, which cuBLASLt reads from a plain copy.
    bool unpacks_for_scale_mode;
} fpg_prepack_layout;

// Scaled weights must be K-major.
fpg_status fpg_choose_prepack_layout(int architecture, const fpg_format *activations,
                                     const fpg_format *weights, bool may_round,
                                     fpg_prepack_layout *prepack);

// One way to lay out the elements. It returns false if they are no narrow integers.
bool fpg_lay_out_integers(const fpg_description *element, fpg_prepack_layout *prepack);

// The last step, once the elements have been laid out.
void fpg_lay_out_scales(fpg_prepack_layout *prepack);

// Whether the weights can be unpacked for a dense kernel. Even then, weights with prepacked scales
// cannot be if they turn out to need fix-ups.
bool fpg_can_unpack(const fpg_prepack_layout *prepack, fpg_operands permission);

// Assigns each bit of a lane's weights to a stored word, and returns the number of fields. The MMA
// type must have 16 bits.
int fpg_list_bit_fields(const fpg_prepack_layout *prepack,
                        fpg_bit_field fields[FPG_MAX_BIT_FIELDS]);

// The value of any code, even a NaN.
double fpg_decoded_value(const fpg_format *format, uint32_t code);

// A code needs a fix-up if its bits in place have the wrong value, as e4m3's NaN has in fp16. This
// sets a bit in the zeroed `codes` for each such code, and returns whether there is any.
bool fpg_find_fixups(const fpg_prepack_layout *prepack, uint32_t *codes);

// Whether any weights of this format could have a code or a scale that needs a fix-up.
bool fpg_may_need_fixups(const fpg_prepack_layout *prepack);

// The groups of a k-block whose partial sums a kernel must multiply by B's scales, or 0.
static inline int fpg_partial_sum_groups(const fpg_prepack_layout *prepack) {
    return prepack->folds_scales ? 0 : prepack->scale_groups;
}

// Whether a 16-bit MMA type takes the weights from a codebook.
static inline bool fpg_looks_up(const fpg_prepack_layout *prepack) {
    return prepack->mma.b.shifted->codec.is_table && !prepack->is_integer;
}

// The most elements of K in one of those partial sums. A row's one scale is applied in each
// k-block.
static inline uint32_t fpg_promoted_k(const fpg_prepack_layout *prepack) {
    const uint32_t block = prepack->mma.b.scaled->rule.block_columns;
    return block ? block : (uint32_t)prepack->block_k;
}

// Whether the weights keep any scales as a plain matrix, apart from the weight blocks.
static inline bool fpg_keeps_plain_scales(const fpg_prepack_layout *prepack) {
    return !prepack->scale_groups || prepack->unpacks_for_scale_mode;
}

// Without fix-ups, the MMA instruction sees each weight times 2^(`exponent` + this).
static inline int fpg_fold_exponent(const fpg_prepack_layout *prepack, int max_scale_exponent) {
    const fpg_fold_limits *fold = &prepack->fold;
    return prepack->folds_scales ? (int)fpg_smaller(fold->max_exponent,
                                                    fold->max_factor_exponent - max_scale_exponent)
                                 : 0;
}

// An N panel is the blocks of 64 columns, along all of K.
static inline int64_t fpg_n_panel_bytes(const fpg_prepack_layout *prepack, int64_t k) {
    return fpg_ceil_div(k, prepack->block_k) * prepack->block_bytes;
}

// What the layout adds to the MMA types' error bound.
double fpg_prepack_error_bound(const fpg_prepack_layout *prepack);
