// runtime/cpu/avx512.c for a CPU with only AVX2: SIMDe stands in for the intrinsics. A test program
// that links this file runs on it, in place of the CPU's own paths.
#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include "support/paths.h"

typedef uint8_t bytes_16 __attribute__((vector_size(16)));
typedef uint16_t halves_16 __attribute__((vector_size(32)));
typedef uint32_t words_16 __attribute__((vector_size(64)));

// What SIMDe 0.7 lacks is C's own conversion, F16C's on each half, or a plain store.
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtph_ps
#undef _mm512_maskz_cvtps_ph
#undef _mm512_stream_si512
// NOLINTBEGIN(bugprone-reserved-identifier)
#define _mm512_cvtepu8_epi32(a) __builtin_convertvector((bytes_16)(a), words_16)
#define _mm512_cvtepu16_epi32(a) __builtin_convertvector((halves_16)(a), words_16)
#define _mm512_cvtepi32_epi8(a) ((__m128i) __builtin_convertvector((words_16)(a), bytes_16))
#define _mm512_cvtepi32_epi16(a) ((__m256i) __builtin_convertvector((words_16)(a), halves_16))
#define _mm512_cvtph_ps(a)                                                           \
    _mm512_inserti64x4(                                                              \
        _mm512_castsi256_si512((__m256i)_mm256_cvtph_ps(_mm256_castsi256_si128(a))), \
        (__m256i)_mm256_cvtph_ps(_mm256_extracti128_si256(a, 1)), 1)
#define _mm512_maskz_cvtps_ph(all, a, rounding)                                  \
    _mm256_setr_m128i(                                                           \
        _mm256_cvtps_ph((__m256)_mm512_castsi512_si256((__m512i)(a)), rounding), \
        _mm256_cvtps_ph((__m256)_mm512_extracti64x4_epi64((__m512i)(a), 1), rounding))
#define _mm512_stream_si512 _mm512_store_si512
// Its alias for this one takes the wrong arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
// NOLINTEND(bugprone-reserved-identifier)

extern const fpg_kernels modelled_kernels;
#define fpg_avx512_kernels modelled_kernels
#include "cpu/avx512.c" // NOLINT(bugprone-suspicious-include)

const fpg_isa modelled_isa = {"avx512 on SIMDe", &modelled_kernels};
