// The constants that describe a scaled format's blocks and its rule for choosing scales.
// runtime/format/rule.c derives them, and numeric/scales.h and numeric/amax_history.h use
// them, as do numeric/block_range.h and numeric/scale_search.h. A float is stored as its bits.
#pragma once

#include "fpgen/kernels/params/base.h"

#define FPG_RULE_FIELDS(COUNT, BITS, FLAG)                                                         \
    /* A block's size. A side of 0 spans the whole matrix. */                                      \
    COUNT(block_rows)                                                                              \
    COUNT(block_columns)                                                                           \
    /* A second, per-tensor scale, as NVFP4 has: the tensor's amax / tensor_divisor. */            \
    FLAG(has_tensor_scale)                                                                         \
    BITS(tensor_divisor)                                                                           \
    /* A second word for each block: (element - zero point) x scale, or an offset to add. */       \
    FLAG(has_offset)                                                                               \
    FLAG(is_zero_point)                                                                            \
    FLAG(has_signed_scale) /* the rule may choose a negative scale */                              \
    /* If `divides`, a scale is amax / reach x margin. If not, it is a power of two. */            \
    FLAG(divides)                                                                                  \
    BITS(reach) /* element_max, far_end's magnitude, or with an offset the element's width */      \
    BITS(element_max)                                                                              \
    BITS(short_end) /* the end nearer to zero of an asymmetric codebook, or 0 */                   \
    BITS(margin)                                                                                   \
    BITS(carry)            /* added to amax's bits, so that a power of two rounds up */            \
    COUNT(exponent_offset) /* FPG_EXPONENT_HEADROOM minus the exponent of `reach` */               \
    BITS(min_scale)                                                                                \
    BITS(max_scale)                                                                                \
    FLAG(marks_nan)       /* a NaN or Inf makes its block's scale NaN, instead of being ignored */ \
    FLAG(inverts_exactly) /* every scale has an exact reciprocal in binary32 */                    \
    /* Accumulating unscaled elements could leave the range of binary32, so a GEMM applies */      \
    /* all the scales, the tensor's too, to each element before it multiplies. */                  \
    FLAG(scales_each_element)                                                                      \
    /* The rules with an amax history. */                                                          \
    COUNT(history)                                                                                 \
    FLAG(is_autoflex)                                                                              \
    BITS(element_step)                                                                             \
    /* The rules that need more than a block's amax. */                                            \
    FLAG(needs_range)                                                                              \
    BITS(far_end)     /* of a lopsided element, if a signed scale puts amax there; or 0 */         \
    BITS(element_low) /* this and the next six are set only with an offset */                      \
    BITS(element_high)                                                                             \
    BITS(element_middle)                                                                           \
    BITS(min_offset)                                                                               \
    BITS(max_offset)                                                                               \
    BITS(stretch_above) /* the element's width, over the part that is left for values above */     \
    BITS(stretch_below) /* or below the offset's reach */                                          \
    BITS(mean_multiple) /* under `mean`, amax is at most this times the mean magnitude; or 0 */    \
    FLAG(zero_scale)    /* a block of zeros gets the scale 0, since no element is zero */          \
    /* Under `search`: how many scales it tries, or else 0, and how they are laid out. */          \
    COUNT(candidates)                                                                              \
    COUNT(grid_candidates)                                                                         \
    COUNT(grid_row)                                                                                \
    COUNT(grid_below)                                                                              \
    COUNT(grid_step)                                                                               \
    BITS(offset_step)

enum {
    FPG_ANCHORS = 3, // a search aligns an element with a block at its low end, high end or middle
    FPG_EXPONENT_HEADROOM = 512 // keeps a difference of exponents positive
};

#define FPG_RULE_NUMBER(name) uint32_t name;
#define FPG_RULE_FLAG(name) bool name;

typedef struct fpg_rule {
    FPG_RULE_FIELDS(FPG_RULE_NUMBER, FPG_RULE_NUMBER, FPG_RULE_FLAG)
} fpg_rule;
