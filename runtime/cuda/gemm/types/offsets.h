// How an operand's zero points or offsets are applied where its scales wait for partial sums.
//
// A zero point is subtracted from the decoded elements if the MMA type holds every difference, as
// bf16 does for uint8. The kernel's own decoding does that, or else staging. Any other zero point z
// counts as the offset -z x s. An offset m multiplies the sum of the other operand's values in its
// block:
//
//     sum of a x (e x s + m)  =  s x (sum of a x e)  +  m x (sum of a)
#pragma once

#include "cuda/gemm/types/mma_type.h"

// Whether the operand has zero points, and its MMA type holds every element - zero point under its
// shift.
bool fpg_can_subtract_zero_points(const fpg_mma_input *operand);

// The scaled format whose zero points have the same shift as the operand's elements.
fpg_status fpg_shift_zero_points(const fpg_mma_input *operand, const fpg_format **scaled);
