// The GEMM kernels for AVX512-VBMI, at the widths where its vpermb beats pshufb as a table lookup.
#define HAS_VBMI
#define VNNI(name) _mm512_##name##_epi32

#include "cpu/kernels/simd_gemm_avx512.h"

#include "cpu/kernels/gemm_gemv.inc"

#define KERNELS(X)                    \
    X(INT8, INTEGER, 8)               \
    WIDTHS_5_TO_8(X, INT8, LOOKUP_1)  \
    WIDTHS_5_TO_8(X, INT16, LOOKUP_2) \
    WIDTHS_7_TO_8(X, F32, INTEGER)    \
    WIDTHS_7_TO_8(X, F32, UNSIGNED)   \
    WIDTHS_7_TO_8(X, F32, MINIFLOAT)  \
    X(F32, LOOKUP_2, 6)               \
    WIDTHS_7_TO_8(X, F32, LOOKUP_2)   \
    X(F32, LOOKUP_4, 6)               \
    WIDTHS_7_TO_8(X, F32, LOOKUP_4)

MICROKERNEL(F32)
MICROKERNEL(INT8)
MICROKERNEL(INT16)
DEFINE_KERNELS(fpg_avx512_vbmi_gemm, "AVX-512 VBMI", FPG_HAS_AVX512_VNNI | FPG_HAS_AVX512_VBMI)
