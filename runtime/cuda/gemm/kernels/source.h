// Renders the CUDA source of each GEMM kernel from templates/instance/gemm.cu.in. The caller frees
// the source.
#pragma once

#include "cuda/gemm/kernels/kernels.h"
#include "cuda/jit/source.h"

fpg_status fpg_gemm_source(const fpg_gemm_call *call, const fpg_candidates *candidates,
                           const fpg_gemm_config *config, char **source);
fpg_status fpg_epilogue_source(const fpg_gemm_call *call, const fpg_mma_inputs *mma,
                               char **source); // `mma` is cuBLASLt's, or NULL
fpg_status fpg_reorder_source(const fpg_gemm_call *call, const fpg_mma_inputs *mma, char **source);
fpg_status fpg_simt_source(const fpg_gemm_call *call, char **source);
fpg_status fpg_prepack_source(const fpg_prepack_layout *prepack, bool unpacks, char **source);
fpg_status fpg_f32_unpack_source(const fpg_prepack_layout *prepack, const fpg_mma_input *b,
                                 char **source);

// Sets what templates/instance/gemm_config.cuh.in needs. The GEMM in a NAME.cu uses it too.
void fpg_set_gemm_config(fpg_values *values, const fpg_gpu_gemm_kernel *kernel,
                         const fpg_gemm_call *call, const fpg_gemm_config *config);
