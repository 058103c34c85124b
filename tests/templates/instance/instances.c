// Writes the source of one kernel of each kind that only the runtime makes, for the linter.
//
//     PROGRAM FOLDER
#include <stdio.h>
#include <stdlib.h>

#include "cuda/driver/architecture.h"
#include "cuda/gemm/kernels/candidates.h"
#include "cuda/gemm/kernels/source.h"
#include "support/formats.h"
#include "support/paths.h"
#include "train/gpu_source.h"

static const char *folder;

static void save(char *source) {
    static int count;
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.cu", folder, count++);
    FILE *file = fopen(path, "w");
    MUST(file && fputs(source, file) >= 0 && fclose(file) == 0
             ? FPG_OK
             : FPG_FAIL(FPG_UNAVAILABLE, "cannot write %s", path));
    free(source);
}

static void save_scaled(const fpg_gpu *gpu) {
    static const struct {
        const char *a, *b;
        fpg_gemm_kernel_id kernel;
    } cases[] = {
        {"fp8_row", "fp8_block", FPG_GEMM_WGMMA},
        {"bf16", "nvfp4", FPG_GEMM_WEIGHT_ONLY_MMA},
        {"fp8_group", "int4_group", FPG_GEMM_WEIGHT_ONLY_WGMMA},
        {"bf16", "q4_1", FPG_GEMM_WEIGHT_ONLY_WGMMA},
    };
    fpg_candidates candidates;
    char *source = NULL;
    for (size_t i = 0; i < FPG_COUNT(cases); i++) {
        const fpg_gemm_call call = {
            .formats = {shipped(cases[i].a), shipped(cases[i].b), shipped("bf16"), NULL, NULL},
            .params.b.transposed = true,
            .is_gpu_prepacked = cases[i].kernel != FPG_GEMM_WGMMA};
        MUST(fpg_list_candidates(gpu, &call, FPG_KERNEL_BIT(cases[i].kernel),
                                 &(fpg_forced_config){0}, &candidates));
        MUST(fpg_gemm_source(&call, &candidates, candidates.configs, &source));
        save(source);
    }
    MUST(fpg_prepack_source(&candidates.prepack, false, &source));
    save(source);
}

static void save_partial_sums(const fpg_gpu *gpu, const char *a, const char *b) {
    const fpg_gemm_call call = {.formats = {.a = shipped(a), .b = shipped(b), .d = fpg_f32()},
                                .params.b.transposed = true};
    fpg_candidates candidates;
    char *source = NULL;
    MUST(fpg_list_candidates(gpu, &call, FPG_KERNEL_BIT(FPG_GEMM_MMA), &(fpg_forced_config){0},
                             &candidates));
    MUST(fpg_gemm_source(&call, &candidates, candidates.configs, &source));
    save(source);
}

static void save_scale_modes(const char *architecture, const char *a, const char *b) {
    const fpg_gemm_call call = {.formats = {.a = shipped(a), .b = shipped(b), .d = fpg_f32()},
                                .params.b.transposed = true};
    fpg_gpu gpu;
    fpg_candidates candidates;
    char *source = NULL;
    MUST(fpg_absent_gpu(architecture, &gpu));
    MUST(fpg_list_candidates(&gpu, &call, FPG_KERNEL_BIT(FPG_GEMM_CUBLASLT),
                             &(fpg_forced_config){0}, &candidates));
    MUST(fpg_reorder_source(&call, &candidates.configs->mma, &source));
    save(source);
}

static void save_quantiser(const char *name, fpg_scale_rule rule, unsigned flags) {
    const fpg_format *format = NULL;
    MUST(fpg_format_with_rule(shipped(name), rule, &format));
    char *source = NULL;
    MUST(fpg_cast_source(&(fpg_cast_key){shipped("bf16"), NULL, fpg_element_of(format),
                                         flags | FPG_CAST_FINDS_BLOCK_SCALES, .scaled = format},
                         &source));
    save(source);
}

static void save_training(void) {
    const fpg_format *bf16 = shipped("bf16");
    const fpg_cast_key keys[] = {
        {bf16, NULL, bf16, .hook = fpg_activation_hook(FPG_ACTIVATION_GELU, bf16)},
        {bf16, NULL, fpg_f32(), .hook = fpg_column_sums_hook()},
        {fpg_f32(), NULL, bf16, .hook = fpg_update_hook(bf16, true)},
    };
    char *source = NULL;
    for (size_t i = 0; i < FPG_COUNT(keys); i++) {
        MUST(fpg_cast_source(&keys[i], &source));
        save(source);
    }
    MUST(fpg_training_source("decision", &source));
    save(source);
}

int main(int argc, char **argv) {
    folder = argc > 1 ? argv[1] : ".";
    const fpg_format *bf16 = shipped("bf16");
    const fpg_format *e4m3 = shipped("e4m3");
    const fpg_gemm_call calls[] = {
        {.formats = {e4m3, e4m3, bf16, NULL, bf16}},
        {.formats = {bf16, e4m3, e4m3, bf16, NULL},
         .params.b.transposed = true,
         .is_gpu_prepacked = true},
    };
    const fpg_forced_config forced[] = {
        {.tile_columns = FPG_WIDE_TILE}, {.tile_rows = 32}, {.tile_rows = 256}};
    fpg_gpu gpu;
    fpg_candidates candidates;
    char *source = NULL;
    MUST(fpg_absent_gpu("sm_90", &gpu));
    for (size_t i = 0; i < FPG_COUNT(forced); i++) {
        MUST(fpg_list_candidates(&gpu, &calls[i > 0], FPG_GENERATED_KERNELS, &forced[i],
                                 &candidates));
        MUST(fpg_gemm_source(&calls[i > 0], &candidates, candidates.configs, &source));
        save(source);
    }
    for (int unpacks = 0; unpacks < 2; unpacks++) {
        MUST(fpg_prepack_source(&candidates.prepack, unpacks, &source));
        save(source);
    }
    MUST(fpg_epilogue_source(calls, NULL, &source));
    save(source);
    save_scaled(&gpu);
    save_partial_sums(&gpu, "nvfp4", "nf4");
    save_partial_sums(&gpu, "bf16", "nf4");
    save_partial_sums(&gpu, "int8", "int8");
    save_partial_sums(&gpu, "uint4_group", "q4_1");
    save_scale_modes("sm_90", "fp8_group", "fp8_block");
    save_scale_modes("sm_100", "nvfp4", "nvfp4");
    save_quantiser("q4_1", FPG_SCALE_DEFAULT, 0);
    save_quantiser("fp8_tensor", FPG_SCALE_MEAN, FPG_CAST_SCALES_ONLY);
    save_quantiser("iq4_nl", FPG_SCALE_DEFAULT, FPG_CAST_IMPORTANCE);
    save_training();
    return 0;
}
