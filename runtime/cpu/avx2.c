#include <immintrin.h>

#define FPG_LANES 8
#define FPG_KERNELS fpg_avx2_kernels

#include "cpu/vectors.h"

FPG_INLINE fpg_lanes fpg_min_lanes(fpg_lanes a, fpg_lanes b) {
    return (fpg_lanes)_mm256_min_epu32((__m256i)a, (__m256i)b);
}

FPG_INLINE fpg_lanes fpg_max_lanes(fpg_lanes a, fpg_lanes b) {
    return (fpg_lanes)_mm256_max_epu32((__m256i)a, (__m256i)b);
}

FPG_INLINE fpg_lanes fpg_select_lanes(fpg_mask mask, fpg_lanes chosen, fpg_lanes otherwise) {
    return (fpg_lanes)_mm256_blendv_ps((__m256)otherwise, (__m256)chosen, (__m256)mask);
}

FPG_INLINE fpg_lanes load_8(const uint8_t *from) {
    return (fpg_lanes)_mm256_cvtepu8_epi32(_mm_loadu_si64(from));
}

FPG_INLINE fpg_lanes load_16(const uint8_t *from) {
    return (fpg_lanes)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i_u *)from));
}

FPG_INLINE __m128i narrow(fpg_lanes words) {
    return _mm_packus_epi32(_mm256_castsi256_si128((__m256i)words),
                            _mm256_extracti128_si256((__m256i)words, 1));
}

FPG_INLINE void store_8(uint8_t *to, fpg_lanes words) {
    const __m128i halves = narrow(words);
    _mm_storeu_si64(to, _mm_packus_epi16(halves, halves));
}

FPG_INLINE void store_16(uint8_t *to, fpg_lanes words) {
    _mm_storeu_si128((__m128i_u *)to, narrow(words));
}

#include "cpu/kernels_text.h"
