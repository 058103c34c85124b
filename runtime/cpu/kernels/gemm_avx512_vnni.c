#define VNNI(name) _mm512_##name##_epi32

#include "cpu/kernels/gemm_avx512.h"

#include "cpu/kernels/gemm_gemv.inc"

#define KERNELS(X) WIDTHS_5_TO_8(X, INT8, INTEGER) INTEGER_LOOKUP_KERNELS(X)

TILE_KERNEL(INT8)
TILE_KERNEL(INT16)
DEFINE_KERNELS(fpg_avx512_vnni_gemm, "AVX-512 VNNI", FPG_HAS_AVX512_VNNI)
