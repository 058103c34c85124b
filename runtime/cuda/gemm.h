// Matrix products on the GPU: the choice between cuBLASLt and the generated kernel.
#pragma once

#include "cuda/tiling.h"
#include "cuda/vendor_gemm.h"

typedef struct fpg_gpu_gemm {
    unsigned long long context;
    bool uses_vendor;
    fpg_vendor_gemm vendor;
    fpg_kernel generated; // beside cuBLASLt, for the runs that it refuses
    fpg_tiling tiling;
} fpg_gpu_gemm;

fpg_status fpg_gpu_gemm_plan(const fpg_gemm_call *call, fpg_route route, fpg_gpu_gemm *plan,
                             fpg_gemm_choice *choice);
fpg_status fpg_gpu_gemm_run(const fpg_gpu_gemm *plan, const fpg_gemm_call *call);
