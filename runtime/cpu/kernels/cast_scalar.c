// The cast kernels for any CPU: the general conversions with one lane, and no fast path.
#include <string.h>

#include "fpgen/kernels/numeric/lanes.h"

#define FPG_LANES 1
#define FPG_KERNELS fpg_scalar_kernels

typedef float fpg_floats;
typedef uint64_t fpg_u64s;

#define UNROLLED
#define any_bit(lanes) ((lanes) != 0)
#define pairwise_max(a, b, round) fpg_max(a, b)

FPG_INLINE fpg_lanes load_8(const uint8_t *from) {
    return *from;
}

FPG_INLINE fpg_lanes load_16(const uint8_t *from) {
    uint16_t word;
    memcpy(&word, from, sizeof word);
    return word;
}

FPG_INLINE void store_8(uint8_t *to, fpg_lanes words) {
    *to = (uint8_t)words;
}

FPG_INLINE void store_16(uint8_t *to, fpg_lanes words) {
    const uint16_t word = (uint16_t)words;
    memcpy(to, &word, sizeof word);
}

#include "cpu/kernels/cast.inc"
