#include "check/samples.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

uint64_t fpg_next_random(uint64_t *state) {
    uint64_t x = *state += UINT64_C(0xA0761D6478BD642F);
    x = (x ^ x >> 32) * UINT64_C(0xD6E8FEB86659FD93);
    x = (x ^ x >> 32) * UINT64_C(0xD6E8FEB86659FD93);
    return x ^ x >> 32;
}

// The sum of four uniform numbers, from -2 to 2.
static float bell(uint64_t *state) {
    const uint64_t x = fpg_next_random(state);
    const uint64_t sum = (x & 0xFFFF) + (x >> 16 & 0xFFFF) + (x >> 32 & 0xFFFF) + (x >> 48);
    return (float)((double)(sum << 16 | (x * 40503 >> 48)) * 0x1p-32 - 2);
}

fpg_status fpg_fill_random(const fpg_held *held, uint64_t seed) {
    const fpg_tensor *t = &held->tensor;
    fpg_format_info info = {.size = sizeof info};
    FPG_TRY(fpg_format_get_info(t->format, &info));
    const double scale = fmin(info.max / 2, fmax(1, 4 * info.min_normal));
    fpg_held values;
    FPG_TRY(fpg_hold(fpg_f32(), t->batches * t->rows, t->columns, &values));
    float *floats = values.tensor.data;
    for (size_t i = 0; i < values.bytes / sizeof *floats; i++) {
        const float value = bell(&seed) * (float)scale;
        floats[i] = t->format->description.is_signed ? value : fabsf(value);
    }
    values.tensor = fpg_matrix(FPG_CPU, floats, fpg_f32(), t->rows, t->columns);
    values.tensor.batches = t->batches;
    const fpg_status status = fpg_cast(&values.tensor, t, NULL);
    free(values.block);
    return status;
}

uint32_t fpg_sample_code(uint32_t last, uint32_t count, uint32_t index) {
    if (last < count || index < count / 4) {
        return index;
    }
    uint64_t state = index;
    return count - index <= count / 4 ? last - (count - 1 - index)
                                      : (uint32_t)(fpg_next_random(&state) % last);
}

static uint64_t word_of(const fpg_format *source, double value) {
    const float narrow = (float)fmin(value, fpg_is_f64(source) ? 0 : FLT_MAX);
    uint64_t word = 0;
    memcpy(&word, fpg_is_f64(source) ? (const void *)&value : &narrow,
           (size_t)fpg_storage_bits(source) / 8);
    return word;
}

static size_t add_negatives(const fpg_format *source, uint64_t *words, size_t count) {
    for (size_t i = 0; i < count; i++) {
        words[count + i] = words[i] | UINT64_C(1) << (fpg_storage_bits(source) - 1);
    }
    return 2 * count;
}

void fpg_probes_near(const fpg_reference *r, uint32_t code, const fpg_format *source,
                     uint64_t words[FPG_PROBES_PER_CODE]) {
    const double low = fpg_reference_magnitude(r, code);
    const double high = fpg_reference_magnitude(r, (uint64_t)code + 1);
    uint64_t state = code;
    const double fraction = (double)(fpg_next_random(&state) >> 11) * 0x1p-53;
    for (size_t i = 0; i < 2; i++) {
        const uint64_t word = word_of(source, i ? (low + high) / 2 : low);
        words[3 * i] = word;
        words[3 * i + 1] = word + 1;
        words[3 * i + 2] = word - (word > 0);
    }
    words[6] = word_of(source, low + (high - low) * fraction);
    add_negatives(source, words, FPG_PROBES_PER_CODE / 2);
}

size_t fpg_landmarks(const fpg_format *source, uint64_t words[FPG_MOST_LANDMARKS]) {
    const int mantissa_bits = source->description.mantissa_bits;
    const uint64_t all_ones = (UINT64_C(1) << (fpg_storage_bits(source) - 1)) - 1;
    const uint64_t normal = UINT64_C(1) << mantissa_bits;
    const uint64_t infinity = all_ones - (normal - 1);
    const uint64_t extremes[] = {
        0,       1, normal - 1, normal, infinity - 1, infinity, infinity + 1, infinity + normal / 2,
        all_ones};
    memcpy(words, extremes, sizeof extremes);
    size_t count = FPG_COUNT(extremes);
    for (int exponent = -184; exponent <= 130; exponent++) {
        words[count++] = word_of(source, ldexp(1, exponent));
        words[count++] = word_of(source, ldexp(1.7, exponent));
    }
    return add_negatives(source, words, count);
}
