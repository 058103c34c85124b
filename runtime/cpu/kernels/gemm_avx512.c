// The f32 GEMM kernels for AVX-512.
#define PANEL_KERNELS fpg_avx512_panel_kernels

#include "cpu/kernels/simd_gemm_avx512.h"

#include "cpu/kernels/gemm_panel.inc"

#define KERNELS(X)                   \
    WIDTHS_1_TO_4(X, F32, PERMUTE)   \
    X(F32, PERMUTE, 5)               \
    X(F32, INTEGER, 6)               \
    WIDTHS_7_TO_8(X, F32, INTEGER)   \
    X(F32, UNSIGNED, 6)              \
    WIDTHS_7_TO_8(X, F32, UNSIGNED)  \
    X(F32, MINIFLOAT, 6)             \
    WIDTHS_7_TO_8(X, F32, MINIFLOAT) \
    X(F32, LOOKUP_2, 6)              \
    X(F32, LOOKUP_4, 6)              \
    FALLBACK_KERNELS(X)

DEFINE_KERNELS(fpg_avx512_gemm, "AVX-512", 0)
