// Chooses the instruction set and the number of threads for CPU work. The rest of this folder is:
//
//   cast.h, cast*.inc     the cast kernels: their interface, and their one source
//   gemm.h, gemm_*.inc    the GEMM kernels, likewise
//   feedback.h, .inc      the kernel of GPTQ, likewise
//   simd*.h               the vector helpers, which are all that differs between instruction sets
//   *_avx2.c and so on    one instance of the kernels each, compiled with its own -m options
#pragma once

#include "base/error.h"
#include "cpu/kernels/cast.h"
#include "cpu/kernels/feedback.h"
#include "cpu/kernels/gemm.h"

typedef struct fpg_isa {
    const char *name;
    const fpg_kernels *kernels;
    const fpg_panel_kernels *panels;
    const fpg_gemm_kernels *const *gemm; // the fastest list first, ending with NULL
    fpg_feedback_kernel *feedback;
} fpg_isa;

// Whether this CPU has all of the FPG_HAS_ features in the mask.
bool fpg_cpu_has(uint32_t features);

// Lists the instruction sets that this CPU runs, slowest first, and returns their count.
size_t fpg_cpu_isas(const fpg_isa **isas);

typedef struct fpg_cpu {
    const fpg_isa *isa;
    int threads;
} fpg_cpu;

// The fastest instruction set and every core, unless FPGEN_ISA or FPGEN_THREADS says otherwise.
fpg_status fpg_cpu_get(fpg_cpu *cpu);

// Overrides that choice, for tests and benchmarks. No other call may be running. Existing plans
// keep the choice that they were made with.
void fpg_cpu_set(fpg_cpu cpu);
