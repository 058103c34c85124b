// The GEMM kernels for AVX2. The first one in the list that can decode a format is used for it.
#define PANEL_KERNELS fpg_avx2_panel_kernels

#include "cpu/kernels/simd_gemm_avx2.h"

#include "cpu/kernels/gemm_panel.inc"

#define KERNELS(X)                     \
    WIDTHS_5_TO_6(X, INT8, INTEGER)    \
    WIDTHS_1_TO_6(X, INT8, LOOKUP_1)   \
    WIDTHS_7_TO_8(X, INT16, INTEGER)   \
    WIDTHS_1_TO_6(X, INT16, LOOKUP_1)  \
    X(INT16, LOOKUP_1, 7)              \
    WIDTHS_1_TO_6(X, INT16, LOOKUP_2)  \
    WIDTHS_1_TO_4(X, F32, LOOKUP_FP16) \
    WIDTHS_1_TO_3(X, F32, PERMUTE)     \
    WIDTHS_5_TO_8(X, F32, INTEGER)     \
    WIDTHS_5_TO_8(X, F32, UNSIGNED)    \
    WIDTHS_5_TO_8(X, F32, MINIFLOAT)   \
    WIDTHS_5_TO_6(X, F32, LOOKUP_FP16) \
    X(F32, LOOKUP_4, 4)                \
    WIDTHS_5_TO_6(X, F32, LOOKUP_4)    \
    FALLBACK_KERNELS(X)

MICROKERNEL(INT8)
MICROKERNEL(INT16)
DEFINE_KERNELS(fpg_avx2_gemm, "AVX2", 0)
