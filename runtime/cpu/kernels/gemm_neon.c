// The f32 GEMM kernels for NEON.
#define PANEL_KERNELS fpg_neon_panel_kernels

#include "cpu/kernels/simd_gemm_neon.h"

#include "cpu/kernels/gemm_panel.inc"

#define KERNELS(X)                   \
    WIDTHS_1_TO_4(X, F32, LOOKUP_2)  \
    WIDTHS_5_TO_8(X, F32, INTEGER)   \
    WIDTHS_5_TO_8(X, F32, UNSIGNED)  \
    WIDTHS_5_TO_8(X, F32, MINIFLOAT) \
    WIDTHS_5_TO_6(X, F32, LOOKUP_2)  \
    WIDTHS_1_TO_6(X, F32, LOOKUP_4)  \
    FALLBACK_KERNELS(X)

DEFINE_KERNELS(fpg_neon_gemm, "NEON", 0)
