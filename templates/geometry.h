// How a grid sweeps over a tensor, for the kernels and for the code that launches them.
#pragma once

#include "job.h"

typedef struct fpg_grid {
    uint32_t x, y, z;
} fpg_grid;

enum {
    FPG_SWEEP_THREADS = 256,
    FPG_SWEEP_GROUPS = 4, // that a thread takes at a time, to keep several loads in flight
    FPG_GROUP = 8,        // elements, which fill whole bytes in every format
};

// The elements that a thread of a cast converts together. Four 32-bit ones make a 16-byte access.
#define FPG_CAST_GROUP(from_bits, to_bits) \
    (((from_bits) | (to_bits)) % 2 == 0 && ((from_bits) >= 32 || (to_bits) >= 32) ? 4 : FPG_GROUP)

// In a sweep over every element, a block puts 2^(this) threads along a row and the rest on the
// rows below. Short rows need few, and a transposed source wants neighbours on neighbouring rows.
FPG_INLINE uint32_t fpg_sweep_width(int64_t columns, int64_t group, bool transposed) {
    uint32_t width = transposed ? 3 : 8;
    while (width > 0 && (group << (width - 1)) >= columns) {
        width--;
    }
    return width;
}

// Kernels step through whatever a grid is too small for.
FPG_INLINE fpg_grid fpg_sweep_grid(fpg_shape shape, int64_t group, bool transposed) {
    const uint32_t width = fpg_sweep_width(shape.columns, group, transposed);
    const int64_t along = fpg_ceil_div(shape.columns, (group * FPG_SWEEP_GROUPS) << width);
    const int64_t down = fpg_ceil_div(shape.rows, FPG_SWEEP_THREADS >> width);
    const fpg_grid grid = {(uint32_t)fpg_smaller(along, 0x7FFFFFFF),
                           (uint32_t)fpg_smaller(down, 0xFFFF),
                           (uint32_t)fpg_smaller(shape.batches, 0xFFFF)};
    return grid;
}
