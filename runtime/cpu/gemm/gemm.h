// GEMM on the CPU. The files of this folder, from the top down:
//
//   gemm.c             chooses between fpgen's own kernels and CBLAS
//   groups.c           checks a grouped GEMM's offsets, and cuts out one group
//   config.c           chooses a kernel from cpu/kernels/, and derives its constants
//   generated_gemm.c   shares the tiles of D among threads
//   vendor_gemm.c      calls CBLAS instead
//   mainloop.c         walks along K for one tile, through the segments of segments.c
//   activations.c      lays A out for the kernels, as panels.c and panel_scales.c do B
//   epilogue.c         turns accumulators into D
#pragma once

#include "call/gemm.h"
#include "cpu/gemm/config.h"
#include "cpu/gemm/vendor_gemm.h"

typedef struct fpg_cpu_gemm {
    fpg_cpu cpu;
    const fpg_blas *blas; // NULL if no run will use CBLAS
    bool always_takes_blas;
    fpg_cpu_gemm_config config;
    fpg_cpu_gemm_config swapped; // for computing the transpose of D, if N is small
} fpg_cpu_gemm;

fpg_status fpg_cpu_gemm_plan(const fpg_gemm_call *call, fpg_route route, fpg_cpu_gemm *plan,
                             fpg_plan_report *choice);
fpg_status fpg_cpu_gemm_run(const fpg_cpu_gemm *plan, const fpg_gemm_call *call);
