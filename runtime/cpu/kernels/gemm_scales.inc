// Decodes a panel's scales, or its offsets, to f32. config.c derives the constants.
#pragma once

#include "cpu/kernels/simd_gemm.h"

#define SCALE_CASE(decoder, bytes, function, ...)           \
    case 8 * FPG_SCALES_##decoder + (bytes):                \
        function(FPG_SCALES_##decoder, bytes, __VA_ARGS__); \
        break;

#define SCALE_CASES(decoder, ...)       \
    SCALE_CASE(decoder, 1, __VA_ARGS__) \
    SCALE_CASE(decoder, 2, __VA_ARGS__) SCALE_CASE(decoder, 4, __VA_ARGS__)

// Calls an inline function whose first two arguments are how's decoder and bytes, as constants.
#define WITH_SCALE_DECODER(how, ...)                  \
    switch (8 * (how)->decoder + (how)->word_bytes) { \
        SCALE_CASE(FP16, 2, __VA_ARGS__)              \
        SCALE_CASE(F32, 4, __VA_ARGS__)               \
        SCALE_CASE(SHIFT, 2, __VA_ARGS__)             \
        SCALE_CASE(SHIFT, 4, __VA_ARGS__)             \
        SCALE_CASES(EXPONENT, __VA_ARGS__)            \
        SCALE_CASES(MINIFLOAT, __VA_ARGS__)           \
        SCALE_CASES(INTEGER, __VA_ARGS__)             \
    default:                                          \
        break;                                        \
    }

FPG_INLINE fpg_lanes decode_scale_vector(fpg_scale_decoder decoder, size_t bytes,
                                         const fpg_scale_constants *how, const uint8_t *from) {
    if (decoder == FPG_SCALES_FP16) {
        return load_binary16(from);
    }
    const fpg_lanes words = bytes == 1 ? load_8(from) : bytes == 2 ? load_16(from) : load_32(from);
    if (decoder == FPG_SCALES_F32) {
        return words;
    }
    if (decoder == FPG_SCALES_EXPONENT) { // code 0 is 2^-127, which is subnormal in f32
        return fpg_max((bytes == 1 ? words : words & 0xFFu) << 23, 1u << 22);
    }
    if (decoder == FPG_SCALES_SHIFT) {
        return words << 16;
    }
    const fpg_mask top = (fpg_mask)shift_left(words, fpg_splat(how->left));
    const fpg_lanes fields = (fpg_lanes)(top >> (fpg_mask)fpg_splat(how->right)) & how->mask;
    return (
        fpg_lanes)((fpg_floats)(decoder == FPG_SCALES_INTEGER ? fpg_normalise(fields) : fields) *
                   how->factor);
}

// `words` are those of one block.
FPG_INLINE void prefetch_later_block(const uint8_t *words, size_t bytes) {
    UNROLLED for (size_t byte_row = 0; byte_row < bytes; byte_row++) {
        fpg_prefetch((uintptr_t)words + byte_row * FPG_PANEL + FPG_SCALE_PREFETCH);
    }
}

FPG_INLINE void decode_scales_by(fpg_scale_decoder decoder, size_t bytes, fpg_scale_constants how,
                                 const uint8_t *words, float *scales, size_t count) {
    for (size_t first = 0; first < count; first += FPG_PANEL) {
        prefetch_later_block(words + first * bytes, bytes);
        UNROLLED for (size_t i = 0; i < FPG_PANEL; i += FPG_LANES) {
            store_32(scales + first + i,
                     decode_scale_vector(decoder, bytes, &how, words + (first + i) * bytes));
        }
    }
}

static void decode_scales(const fpg_scale_constants *how, const uint8_t *words, float *scales,
                          size_t count) {
    WITH_SCALE_DECODER(how, decode_scales_by, *how, words, scales, count)
}
