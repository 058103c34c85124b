// The key of a cast kernel, and the CUDA source that templates/instance/cast.cu.in makes of it.
#pragma once

#include "cuda/jit/source.h"
#include "fpgen/kernels/params/cast_grid.h"

enum {
    // Each of these sets a constant of the kernel's `Cast` type (templates/cast/traits.cuh).
    FPG_CAST_TRANSPOSES = 1 << 0,
    FPG_CAST_SOURCE_SCALE = 1 << 1,
    FPG_CAST_THROUGH_SCALE = 1 << 2,
    FPG_CAST_DESTINATION_SCALE = 1 << 3,
    FPG_CAST_AMAX = 1 << 4,
    FPG_CAST_HISTORY = 1 << 5,
    FPG_CAST_EXACT_RECIPROCALS = 1 << 6,
    FPG_CAST_EXTREMES = 1 << 7,
    FPG_CAST_SCALES_ONLY = 1 << 8,
    FPG_CAST_IMPORTANCE = 1 << 9,
    FPG_CAST_OMITS_SOURCE_SCALES = 1 << 10,
    // At most one of these replaces the elementwise or the transposing kernel with another.
    FPG_CAST_FINDS_BLOCK_SCALES = 1 << 11,
    FPG_CAST_FINDS_PER_TENSOR_SCALES = 1 << 12,
    FPG_CAST_FINDS_AMAX = 1 << 13
};

// How code outside the casts fuses its own work into one. The strings are C++ that is pasted into
// the source. They must be literals, because loaded kernels are looked up by their addresses.
typedef struct fpg_cast_hook {
    const char *header;       // the file under templates/ that defines the rest; NULL for no hook
    const char *prologue;     // a type like fpg_no_prologue (templates/cast/source.cuh), or NULL
    const fpg_format *format; // a further format, known in the source as `hook_format`, or NULL
    // A kernel that runs in place of the cast's own, such as "fpg_my_kernel<call>", and the type of
    // its parameters, which has the cast's as its member `cast`. Both may be NULL.
    const char *kernel, *params;
} fpg_cast_hook;

// Everything that makes one cast kernel differ from another. The formats are those of
// fpg_cast_call.
typedef struct fpg_cast_key {
    const fpg_format *from, *through, *to;
    unsigned flags;
    const fpg_format *from_scaled, *scaled;
    fpg_cast_hook hook;
} fpg_cast_key;

// The caller frees the source.
fpg_status fpg_cast_source(const fpg_cast_key *key, char **source);
