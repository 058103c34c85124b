#include <immintrin.h>

#define FPG_LANES 16
#define FPG_KERNELS fpg_avx512_kernels

#include "cpu/vectors.h"

FPG_INLINE fpg_lanes fpg_min_lanes(fpg_lanes a, fpg_lanes b) {
    return (fpg_lanes)_mm512_min_epu32((__m512i)a, (__m512i)b);
}

FPG_INLINE fpg_lanes fpg_max_lanes(fpg_lanes a, fpg_lanes b) {
    return (fpg_lanes)_mm512_max_epu32((__m512i)a, (__m512i)b);
}

// Compilers make one masked move of this loop. With intrinsics, gcc takes the mask through a
// vector.
FPG_INLINE fpg_lanes fpg_select_lanes(fpg_mask mask, fpg_lanes chosen, fpg_lanes otherwise) {
    uint32_t selected[FPG_LANES];
#ifndef __clang__
#pragma GCC unroll 1
#endif
    for (int lane = 0; lane < FPG_LANES; lane++) {
        const uint32_t yes = chosen[lane];
        const uint32_t no = otherwise[lane];
        selected[lane] = mask[lane] ? yes : no;
    }
    return (fpg_lanes)_mm512_loadu_si512(selected);
}

FPG_INLINE fpg_lanes load_8(const uint8_t *from) {
    return (fpg_lanes)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)from));
}

FPG_INLINE fpg_lanes load_16(const uint8_t *from) {
    return (fpg_lanes)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i_u *)from));
}

FPG_INLINE void store_8(uint8_t *to, fpg_lanes words) {
    _mm_storeu_si128((__m128i_u *)to, _mm512_cvtepi32_epi8((__m512i)words));
}

FPG_INLINE void store_16(uint8_t *to, fpg_lanes words) {
    _mm256_storeu_si256((__m256i_u *)to, _mm512_cvtepi32_epi16((__m512i)words));
}

#include "cpu/kernels_text.h"
