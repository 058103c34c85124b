// GPTQ's error feedback for AVX2, with FMA.
#define FPG_FEEDBACK fpg_avx2_feedback

#include "cpu/kernels/simd_avx2.h"

#include "cpu/kernels/feedback.inc"
