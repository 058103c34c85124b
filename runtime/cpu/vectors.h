// What every vector instruction set shares: the GCC and Clang vector types, at FPG_LANES lanes.
// The instruction set's own file then adds the helpers that C has no operator for.
#pragma once

#include <string.h>

#include "base.h"

typedef uint32_t fpg_lanes __attribute__((vector_size(4 * FPG_LANES)));
typedef int32_t fpg_mask __attribute__((vector_size(4 * FPG_LANES)));
typedef float fpg_floats __attribute__((vector_size(4 * FPG_LANES)));
typedef uint64_t fpg_quads __attribute__((vector_size(4 * FPG_LANES)));

// These take scalars and vectors alike.
#define fpg_splat(value) ((fpg_lanes){0} + (value))
#define fpg_min(a, b) fpg_min_lanes(fpg_splat(a), fpg_splat(b))
#define fpg_max(a, b) fpg_max_lanes(fpg_splat(a), fpg_splat(b))
#define fpg_select(mask, chosen, otherwise) \
    fpg_select_lanes(mask, fpg_splat(chosen), fpg_splat(otherwise))

FPG_INLINE fpg_lanes fpg_normalise(fpg_lanes integer) {
    return (fpg_lanes) __builtin_convertvector((fpg_mask)integer, fpg_floats);
}
