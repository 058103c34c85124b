// The cuBLASLt route. What cuBLASLt cannot take as it stands is "staged" in the workspace:
// operands are cast to their carrier first, and sums go through f32 to our own epilogue.
#pragma once

#include "core/gemm.h"
#include "cuda/cast.h"
#include "cuda/cublaslt.h"

typedef struct fpg_vendor_gemm {
    void *handle;
    fpg_carriers carriers;
    fpg_gpu_cast stage_a, stage_b; // each of these three is loaded only if the plan may need it
    fpg_kernel epilogue;
    size_t workspace_bytes;
    fpg_lt_product planned; // what `algorithm` was chosen for
    fpg_lt_algorithm algorithm;
} fpg_vendor_gemm;

// With `stands_alone`, the plan can stage everything, and so needs no other route for odd layouts.
fpg_status fpg_vendor_gemm_plan(const fpg_gpu *gpu, const fpg_gemm_call *call, bool stands_alone,
                                fpg_vendor_gemm *plan, fpg_gemm_choice *choice);

// FPG_UNSUPPORTED means that D is untouched, and another route may take the call.
fpg_status fpg_vendor_gemm_run(const fpg_gpu *gpu, const fpg_vendor_gemm *plan,
                               const fpg_gemm_call *call);
