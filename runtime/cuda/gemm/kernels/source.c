#include "cuda/gemm/kernels/source.h"

#include <inttypes.h>
#include <stdio.h>

#include "cuda/gemm/kernels/mma_constants.h"
#include "cuda/gemm/prepack/prepack_constants.h"

static void add_operand(fpg_values *values, const char *role, const fpg_mma_input *operand,
                        bool is_k_major) {
    fpg_values *item = fpg_add_item(values, "operands");
    fpg_set_text(item, "role", "%s", role);
    fpg_set_flag(item, "is_scaled", operand->scaled);
    fpg_set_flag(item, "is_k_major", is_k_major);
    fpg_set_text(item, "place", "%s", fpg_place_name(operand->place));
}

static const char *type_name(const fpg_mma_input *operand) {
    return operand->mma_format ? operand->mma_format->description.name : "";
}

// The template prints only the values that the kernel's row calls for, so that calls which differ
// in the others share a cubin.
void fpg_set_gemm_config(fpg_values *values, const fpg_gpu_gemm_kernel *kernel,
                         const fpg_gemm_call *call, const fpg_gemm_config *config) {
    const fpg_gemm_params *params = &call->params;
    const fpg_mma_inputs *mma = &config->mma;
    fpg_set_text(values, "tile_m", "%d", config->tiling.rows);
    fpg_set_text(values, "tile_n", "%d", config->tiling.columns);
    fpg_set_text(values, "cluster", "%d", config->tiling.cluster);
    fpg_set_text(values, "threads", "%d", config->tiling.threads);
    fpg_set_text(values, "stages", "%d", config->tiling.stages);
    fpg_set_text(values, "shared_bytes", "%d", config->tiling.shared_bytes);
    fpg_set_text(values, "blocks_per_sm", "%" PRId64, fpg_larger(config->tiling.blocks_per_sm, 1));
    fpg_set_flag(values, "finds_tiles", config->tiling.rows > 0);
    fpg_set_flag(values, "is_grouped", params->groups.count > 0);

    add_operand(values, "a", &mma->a, !params->a.transposed);
    add_operand(values, "b", &mma->b, params->b.transposed);
    fpg_set_flag(values, "has_c", call->formats.c);
    fpg_set_flag(values, "has_bias", call->formats.bias);
    fpg_set_flag(values, "c_transposed", params->c.transposed);
    fpg_set_flag(values, "bias_transposed", params->bias.transposed);
    fpg_set_text(values, "a_type", "%s", type_name(&mma->a));
    fpg_set_text(values, "b_type", "%s", type_name(&mma->b));

    fpg_set_flag(values, "decodes_operands", kernel->decodes_operands);
    fpg_set_flag(values, "a_transposed", params->a.transposed);
    fpg_set_flag(values, "b_transposed", params->b.transposed);
    if (kernel->decodes_operands && mma->a.mma_format) {
        fpg_set_mma_operands(values, params, mma);
    }

    if (!kernel->decodes_operands) {
        fpg_set_text(values, "promotion_unscale", "%d", -mma->promotion_exponent);
    }
    fpg_set_flag(values, "divides_k_among_warps", kernel->divides_k_among_warps);
    fpg_set_flag(values, "uses_wgmma", kernel->uses_wgmma);
    if (kernel->uses_wgmma) {
        fpg_set_text(values, "element_bytes", "%" PRId64, fpg_storage_bits(mma->a.mma_format) / 8);
        fpg_set_flag(values, "a_is_mn_major", params->a.transposed && !config->transposes_a);
        fpg_set_flag(values, "b_is_mn_major", !params->b.transposed && !config->transposes_b);
        fpg_set_flag(values, "promotes",
                     fpg_scales_at_promotion(mma) ||
                         (fpg_are_fp8(mma) && call->accumulation != FPG_ACCUMULATE_FAST));
        fpg_set_flag(values, "can_store_by_tma", fpg_can_store_by_tma(config, call));
    }
}

// One instance of a kernel template.
typedef struct {
    const fpg_gpu_gemm_kernel *kernel;
    const char *params; // the type of the kernel's one parameter
    const fpg_gemm_config *config;
    // The formats in which the kernel decodes A and B. They are NULL if it reads only MMA types, so
    // that all formats with one MMA type share a cubin.
    const fpg_format *a, *b;
    const fpg_prepack_layout *prepack; // or NULL
} instance;

static fpg_status render(instance i, const fpg_gemm_call *call, char **source) {
    const bool decodes = i.kernel->decodes_operands;
    const fpg_format_role roles[] = {{"a", fpg_as_input(i.a)},
                                     {"b", fpg_as_input(i.b)},
                                     {"a_mma", decodes ? i.config->mma.a.mma_format : NULL},
                                     {"b_mma", decodes ? i.config->mma.b.mma_format : NULL},
                                     {"c", fpg_as_input(call->formats.c)},
                                     {"bias", fpg_as_input(call->formats.bias)},
                                     {"d", call->formats.d},
                                     {"a_scaled", fpg_as_input(i.config->mma.a.scaled)},
                                     {"b_scaled", fpg_as_input(i.config->mma.b.scaled)}};
    fpg_values values = {0};
    fpg_set_text(&values, "header", "%s", i.kernel->header);
    fpg_set_text(&values, "kernel", "%s", i.kernel->function);
    fpg_set_text(&values, "params", "%s", i.params);
    fpg_set_gemm_config(&values, i.kernel, call, i.config);
    fpg_set_flag(&values, "is_prepacked", i.prepack);
    if (i.prepack) {
        fpg_set_prepack_layout(&values, i.prepack, call->accumulation);
    }
    return fpg_render_kernel("instance/gemm.cu.in", roles, FPG_COUNT(roles), &values, source);
}

static const fpg_format *format_to_decode(const fpg_mma_input *operand) {
    return fpg_needs_staging_cast(operand) ? operand->mma_format : operand->shifted;
}

fpg_status fpg_gemm_source(const fpg_gemm_call *call, const fpg_candidates *candidates,
                           const fpg_gemm_config *config, char **source) {
    const fpg_gpu_gemm_kernel *kernel = fpg_kernel_of(config);
    const bool decodes_b = kernel->decodes_operands || kernel->is_weight_only;
    const instance gemm = {
        .kernel = kernel,
        .params = "fpg_scheduled_params",
        .config = config,
        .a = kernel->decodes_operands ? format_to_decode(&config->mma.a) : NULL,
        .b = decodes_b ? format_to_decode(&config->mma.b) : NULL,
        .prepack = kernel->is_weight_only ? &candidates->prepack : NULL,
    };
    return render(gemm, call, source);
}

// The config of the epilogue kernel or the SIMT fallback. Both apply per-row and per-column scales
// in the epilogue, and only a kernel that `decodes` sees the other block scales.
static fpg_gemm_config helper_config(const fpg_gemm_call *call, bool decodes) {
    fpg_gemm_config config = {.tiling.threads = FPG_BLOCK_THREADS};
    const fpg_scale_place a = fpg_default_scale_place(call->formats.a, !call->params.a.transposed);
    const fpg_scale_place b = fpg_default_scale_place(call->formats.b, call->params.b.transposed);
    if (decodes || a == FPG_AT_EPILOGUE) {
        config.mma.a = (fpg_mma_input){.scaled = fpg_if_scaled(call->formats.a), .place = a};
    }
    if (decodes || b == FPG_AT_EPILOGUE) {
        config.mma.b = (fpg_mma_input){.scaled = fpg_if_scaled(call->formats.b), .place = b};
    }
    return config;
}

// Once its zero points have been subtracted, an operand's scales may be left to the epilogue too.
static void keep_row_scales(const fpg_mma_input *operand, fpg_mma_input *helper) {
    if (operand->place == FPG_AT_EPILOGUE) {
        *helper = (fpg_mma_input){.scaled = operand->scaled, .place = FPG_AT_EPILOGUE};
    }
}

fpg_status fpg_epilogue_source(const fpg_gemm_call *call, const fpg_mma_inputs *mma,
                               char **source) {
    static const fpg_gpu_gemm_kernel kernel = {.header = "gemm/epilogue.cuh",
                                               .function = "fpg_epilogue_kernel"};
    fpg_gemm_config config = helper_config(call, false);
    if (mma) {
        keep_row_scales(&mma->a, &config.mma.a);
        keep_row_scales(&mma->b, &config.mma.b);
    }
    return render((instance){&kernel, "fpg_gemm_params", .config = &config}, call, source);
}

fpg_status fpg_simt_source(const fpg_gemm_call *call, char **source) {
    static const fpg_gpu_gemm_kernel kernel = {.header = "gemm/simt_gemm.cuh",
                                               .function = "fpg_simt_gemm_kernel",
                                               .decodes_operands = true};
    const fpg_gemm_config config = helper_config(call, true);
    return render((instance){&kernel, "fpg_gemm_params", &config,
                             .a = fpg_element_of(call->formats.a),
                             .b = fpg_element_of(call->formats.b)},
                  call, source);
}

static bool has_only_e4m3_scales(const fpg_mma_input *operand) {
    return !operand->scaled || fpg_same_encoding(&fpg_scale_of(operand->scaled)->description,
                                                 fpg_mma_type_description(FPG_MMA_E4M3));
}

fpg_status fpg_reorder_source(const fpg_gemm_call *call, const fpg_mma_inputs *mma, char **source) {
    static const char *const modes[] = {[FPG_OUTER_VEC] = "FPG_OUTER_VEC",
                                        [FPG_VEC128] = "FPG_VEC128",
                                        [FPG_BLK128] = "FPG_BLK128",
                                        [FPG_VEC32] = "FPG_VEC32",
                                        [FPG_VEC16] = "FPG_VEC16"};
    char function[80];
    snprintf(function, sizeof function, "fpg_reorder_scales<%s, %s, %s>::kernel",
             modes[mma->a.scale_mode], modes[mma->b.scale_mode],
             has_only_e4m3_scales(&mma->a) && has_only_e4m3_scales(&mma->b) ? "true" : "false");
    const fpg_gpu_gemm_kernel kernel = {.header = "gemm/reorder_scales.cuh", .function = function};
    const fpg_gemm_config config = {.mma = *mma, .tiling.threads = FPG_BLOCK_THREADS};
    const fpg_gemm_call operands = {.params = {.a = call->params.a, .b = call->params.b}};
    return render((instance){&kernel, "fpg_reorder_params", .config = &config}, &operands, source);
}

static fpg_status render_prepack(const char *function, const fpg_prepack_layout *prepack,
                                 const fpg_mma_input *b, char **source) {
    const fpg_gpu_gemm_kernel kernel = {.header = "weight_only/prepack.cuh", .function = function};
    const fpg_gemm_config config = {.mma.b = prepack->mma.b, .tiling = fpg_prepack_tiling()};
    return render(
        (instance){&kernel, "fpg_prepack_params", &config, .b = b->shifted, .prepack = prepack},
        &(fpg_gemm_call){.params.b.transposed = true}, source);
}

fpg_status fpg_prepack_source(const fpg_prepack_layout *prepack, bool unpacks, char **source) {
    return render_prepack(unpacks ? "fpg_unpack_kernel" : "fpg_prepack_kernel", prepack,
                          &prepack->mma.b, source);
}

fpg_status fpg_f32_unpack_source(const fpg_prepack_layout *prepack, const fpg_mma_input *b,
                                 char **source) {
    return render_prepack("fpg_unpack_to_f32_kernel", prepack, b, source);
}
