// Casts on the GPU.
#pragma once

#include "core/cast.h"
#include "cuda/jit.h"

typedef struct fpg_gpu_cast {
    fpg_kernel kernel;
    int64_t from_bits, to_bits;
} fpg_gpu_cast;

// A cast with no other step. Its job's source must be transposed or not as it says here.
fpg_status fpg_gpu_cast_load(const fpg_gpu *gpu, const fpg_format *from, const fpg_format *to,
                             bool transposed, fpg_gpu_cast *cast);
fpg_status fpg_gpu_cast_launch(const fpg_gpu *gpu, const fpg_gpu_cast *cast,
                               const fpg_cast_job *job);

fpg_status fpg_gpu_cast_preload(const fpg_gpu *gpu, const fpg_cast_call *call);

// Loads the call's kernel and, if the purpose is to run, launches it.
fpg_status fpg_gpu_cast_call(const fpg_cast_call *call, fpg_purpose purpose);
