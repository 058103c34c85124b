// GPTQ's error feedback for NEON.
#define FPG_FEEDBACK fpg_neon_feedback

#include "cpu/kernels/simd_neon.h"

#include "cpu/kernels/feedback.inc"
