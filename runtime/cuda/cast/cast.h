// Casts on the GPU.
#pragma once

#include "call/cast.h"
#include "cuda/cast/source.h"
#include "cuda/jit/jit.h"
#include "fpgen/kernels/params/quantise_grid.h"

// Enters the context of the call's stream and loads the call's kernels. Unless the purpose is only
// to plan, it then launches them.
fpg_status fpg_gpu_cast_call(const fpg_cast_call *call, fpg_purpose purpose);

// The two halves of fpg_gpu_cast_call, for a caller that has entered the context. `hook` may be
// NULL.
fpg_status fpg_gpu_cast_preload(const fpg_gpu *gpu, const fpg_cast_call *call);
fpg_status fpg_gpu_cast_run(const fpg_gpu *gpu, const fpg_cast_call *call,
                            const fpg_cast_hook *hook);

// ---- Single kernels, for callers that order the launches themselves ----

typedef struct fpg_gpu_cast {
    fpg_kernel kernel;
    fpg_cast_key key;
} fpg_gpu_cast;

// The key of the kernel that writes a call's elements. It has no hook.
fpg_cast_key fpg_cast_key_for(const fpg_cast_call *call);

fpg_status fpg_gpu_cast_load(const fpg_gpu *gpu, const fpg_cast_key *key, fpg_gpu_cast *cast);

// A call's kernels. One that the call does not need has a NULL function.
typedef struct fpg_gpu_cast_kernels {
    fpg_gpu_cast per_tensor; // for scales that depend on a whole matrix or tensor
    fpg_gpu_cast matrix;     // in its place, if a matrix's scale needs more than amax
    fpg_gpu_cast cast;       // for block scales and elements
    fpg_gpu_cast amax;       // for amax, if no kernel converts elements
} fpg_gpu_cast_kernels;

fpg_status fpg_gpu_cast_load_call(const fpg_gpu *gpu, const fpg_cast_call *call,
                                  const fpg_cast_hook *hook, fpg_gpu_cast_kernels *loaded);

// `params` must hold every pointer that the key's flags name.
fpg_status fpg_gpu_cast_launch(const fpg_gpu *gpu, const fpg_gpu_cast *cast,
                               const fpg_cast_params *params);

fpg_status fpg_launch_per_tensor_phase(const fpg_gpu *gpu, const fpg_gpu_cast *per_tensor,
                                       const fpg_cast_params *cast, fpg_per_tensor_phase phase);

// Halves the grid's longest side while the SMs still get plenty of blocks. The kernels' grid-stride
// loops cover the rest of the tensor.
fpg_grid fpg_shrink_grid(const fpg_gpu *gpu, fpg_grid grid);
