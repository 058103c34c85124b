// Products through cuBLASLt, a panel of D at a time.
#pragma once

#include "cuda/cublaslt.h"
#include "cuda/schedule.h"

// Remembers the latest algorithm, since finding one takes longer than a small product.
typedef struct fpg_vendor_gemm {
    void *handle;
    fpg_lt_product product;
    fpg_lt_algorithm algorithm;
} fpg_vendor_gemm;

// FPG_UNSUPPORTED if cuBLASLt has no algorithm for some panel. Launches nothing.
fpg_status fpg_vendor_gemm_check(fpg_vendor_gemm *vendor, const fpg_schedule *schedule);

// On operands that have been staged.
fpg_status fpg_vendor_gemm_launch(const fpg_gpu *gpu, const fpg_family *family,
                                  fpg_vendor_gemm *vendor, const fpg_schedule *schedule);
