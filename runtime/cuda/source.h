// The CUDA text of formats and kernels. The caller frees each text.
#pragma once

#include "core/gemm.h"
#include "cuda/tiling.h"

// The one kernel in the text of a cast, a GEMM or an epilogue.
#define FPG_KERNEL_NAME "fpg_kernel"

// NAME.cu, for the generator and as part of each text below.
fpg_status fpg_format_source(const fpg_format *format, char **text);

fpg_status fpg_cast_source(const fpg_format *from, const fpg_format *to, bool transposed,
                           char **text);
fpg_status fpg_gemm_source(const fpg_gemm_call *call, const fpg_carriers *carriers,
                           const fpg_tiling *tiling, char **text);
fpg_status fpg_epilogue_source(const fpg_gemm_call *call, const fpg_carriers *carriers,
                               char **text);
