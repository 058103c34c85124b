// A test program that links this file runs on the kernels that were compiled with intrinsics.h, in
// place of the CPU's own. The build renames their symbols, here too.
#include "support/paths.h"

static const fpg_gemm_kernels *const compiled[] = {&fpg_avx512_bf16_gemm, &fpg_avx512_vbmi_gemm,
                                                   &fpg_avx512_vnni_gemm, &fpg_avx512_gemm,
                                                   &fpg_avx2_vnni_gemm};
static fpg_gemm_kernels copies[FPG_COUNT(compiled)];
static const fpg_gemm_kernels *lists[FPG_COUNT(compiled) + 1];

const fpg_isa emulated_isa = {.name = "avx512 on SIMDe",
                              .kernels = &fpg_avx512_kernels,
                              .panels = &fpg_avx512_panel_kernels,
                              .gemm = lists};

// The copies ask for no feature of the CPU.
__attribute__((constructor)) static void list_kernels(void) {
    for (size_t i = 0; i < FPG_COUNT(compiled); i++) {
        copies[i] = *compiled[i];
        copies[i].features = 0;
        lists[i] = &copies[i];
    }
}
