// The CUDA text of the GEMM kernels. The caller frees each text.
#pragma once

#include "core/gemm.h"
#include "cuda/source.h"
#include "cuda/tiling.h"

// What format.cu.in needs for the GEMM in a NAME.cu.
fpg_status fpg_set_own_product(fpg_values *values, const fpg_format *format);

fpg_status fpg_gemm_source(const fpg_gemm_call *call, const fpg_carriers *carriers,
                           const fpg_tiling *tiling, char **text);
fpg_status fpg_epilogue_source(const fpg_gemm_call *call, const fpg_carriers *carriers,
                               char **text);
