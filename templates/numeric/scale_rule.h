// The constants that describe a scaled format's blocks and its rule for choosing scales.
// runtime/format/rule.c derives them, and numeric/scales.h and numeric/amax_history.h use
// them. A float is stored as its bits.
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
    /* If `divides`, a scale is amax / element_max x margin. If not, it is a power of two. */      \
    FLAG(divides)                                                                                  \
    BITS(element_max)                                                                              \
    BITS(short_end) /* the end nearer to zero of an asymmetric codebook, or 0 */                   \
    BITS(margin)                                                                                   \
    BITS(carry)            /* added to amax's bits, so that a power of two rounds up */            \
    COUNT(exponent_offset) /* FPG_EXPONENT_HEADROOM minus the element's largest exponent */        \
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
    BITS(element_step)

enum {
    FPG_EXPONENT_HEADROOM = 512 // keeps a difference of exponents positive
};

#define FPG_RULE_NUMBER(name) uint32_t name;
#define FPG_RULE_FLAG(name) bool name;

typedef struct fpg_rule {
    FPG_RULE_FIELDS(FPG_RULE_NUMBER, FPG_RULE_NUMBER, FPG_RULE_FLAG)
} fpg_rule;
