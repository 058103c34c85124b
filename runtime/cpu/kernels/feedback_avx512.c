// GPTQ's error feedback for AVX-512.
#define FPG_FEEDBACK fpg_avx512_feedback

#include "cpu/kernels/simd_avx512.h"

#include "cpu/kernels/feedback.inc"
