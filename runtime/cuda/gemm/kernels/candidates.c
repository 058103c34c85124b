#include "cuda/gemm/kernels/candidates.h"

#include "cuda/driver/architecture.h"
#include "cuda/gemm/kernels/listing.h"

static bool runs_on(const fpg_gpu_gemm_kernel *kernel, int architecture) {
    return architecture >= kernel->min_architecture &&
           (!kernel->max_architecture || architecture <= kernel->max_architecture);
}

// f32 needs a copy of each operand with 32 bits to an element, so it is only the last resort. A
// scale mode alone cannot replace it, since cuBLASLt or the self-check may refuse that.
static void prefer_tensor_cores(fpg_candidates *candidates) {
    bool needs_f32 = true;
    for (int i = 0; i < candidates->count; i++) {
        const fpg_mma_inputs *mma = &candidates->configs[i].mma;
        needs_f32 &= mma->a.type == FPG_MMA_F32 || fpg_has_scale_modes(mma);
    }
    int kept = 0;
    for (int i = 0; i < candidates->count; i++) {
        if (needs_f32 || candidates->configs[i].mma.a.type != FPG_MMA_F32) {
            candidates->configs[kept++] = candidates->configs[i];
        }
    }
    candidates->count = kept;
}

static bool has_kernel(const fpg_candidates *candidates, fpg_gemm_kernel_id id) {
    bool is_found = false;
    for (int i = 0; i < candidates->count; i++) {
        is_found |= candidates->configs[i].kernel_id == id;
    }
    return is_found;
}

// Each config takes time to compile. Beside the weight-only wgmma kernel, mma.sync can win only
// with its short tiles, and unpacked weights are left to cuBLASLt if it is there.
static void drop_outclassed(fpg_candidates *candidates) {
    const bool has_cublaslt = has_kernel(candidates, FPG_GEMM_CUBLASLT);
    int kept = 0;
    for (int i = 0; i < candidates->count; i++) {
        const fpg_gemm_config *config = &candidates->configs[i];
        const bool is_tall =
            config->kernel_id == FPG_GEMM_WEIGHT_ONLY_MMA && config->tiling.rows > 16;
        const bool is_dense = !fpg_kernel_of(config)->is_weight_only && !fpg_is_cublaslt(config);
        if (!is_tall && !(is_dense && has_cublaslt)) {
            candidates->configs[kept++] = *config;
        }
    }
    candidates->count = kept;
}

// The vendor route has no weight-only kernel to fall back on. If cuBLASLt may not be able to take
// the weights in their layout's MMA type, it multiplies both operands in f32.
static fpg_status add_unpacking_to_f32(const fpg_config_listing *l) {
    const fpg_gemm_call *call = l->call;
    const fpg_prepack_layout *prepack = &l->candidates->prepack;
    if (l->candidates->count > 0 && !fpg_are_8_bit(&prepack->mma) &&
        !(call->needs_fixups && prepack->scale_groups)) {
        return FPG_OK;
    }
    fpg_gemm_config config = {.efficiency = 1};
    const fpg_gemm_input b = {call->formats.b,
                              prepack->scale_groups ? FPG_AT_DECODING : prepack->mma.b.place};
    FPG_TRY(fpg_choose_mma_types(fpg_gemm_input_of(call->formats.a, true, false), b, 0,
                                 FPG_OPERANDS_EXACT, &config.mma));
    return fpg_add_config(l, config, false);
}

fpg_status fpg_list_candidates(const fpg_gpu *gpu, const fpg_gemm_call *call, unsigned kernels,
                               const fpg_forced_config *forced, fpg_candidates *candidates) {
    *candidates = (fpg_candidates){0};
    if (call->is_gpu_prepacked) {
        FPG_TRY(fpg_choose_prepack_layout(gpu->architecture, call->formats.a, call->formats.b,
                                          call->has_rounded_weights, &candidates->prepack));
        if (!candidates->prepack.width) {
            return FPG_INVALID("the weights were packed for another GPU");
        }
    }
    const bool has_dense_b =
        !call->is_gpu_prepacked ||
        (fpg_can_unpack(&candidates->prepack, call->operands) &&
         !(fpg_are_fp8(&candidates->prepack.mma) && call->accumulation == FPG_ACCUMULATE_EXACT));
    const bool cublaslt_takes_b =
        !call->params.groups.count && (has_dense_b || candidates->prepack.unpacks_for_scale_mode);
    for (fpg_gemm_kernel_id id = 0; id < FPG_GEMM_KERNEL_COUNT; id++) {
        const fpg_gpu_gemm_kernel *kernel = fpg_kernel_row(id);
        const bool takes_b = kernel->is_weight_only ? call->is_gpu_prepacked : has_dense_b;
        if (kernels & FPG_KERNEL_BIT(id) && runs_on(kernel, gpu->architecture) &&
            (id == FPG_GEMM_CUBLASLT ? cublaslt_takes_b : takes_b)) {
            FPG_TRY(kernel->add_configs(&(fpg_config_listing){id, gpu, call, forced, candidates}));
        }
    }
    prefer_tensor_cores(candidates);
    if (kernels == FPG_KERNEL_BIT(FPG_GEMM_CUBLASLT) && !forced->kernels &&
        call->is_gpu_prepacked && !call->params.groups.count) {
        return add_unpacking_to_f32(
            &(fpg_config_listing){FPG_GEMM_CUBLASLT, gpu, call, forced, candidates});
    }
    const bool is_open =
        !forced->kernels && (kernels & FPG_GENERATED_KERNELS) == FPG_GENERATED_KERNELS;
    if (is_open && !call->is_batch_invariant &&
        has_kernel(candidates, FPG_GEMM_WEIGHT_ONLY_WGMMA)) {
        drop_outclassed(candidates);
    }
    return FPG_OK;
}

fpg_status fpg_fastest_mma_types(const fpg_format *format, fpg_mma_inputs *mma) {
    const fpg_gemm_call call = {.formats = {.a = format, .b = format, .d = fpg_f32()},
                                .params.b.transposed = true};
    fpg_gpu gpu;
    fpg_candidates candidates;
    FPG_TRY(fpg_absent_gpu("sm_90", &gpu));
    FPG_TRY(fpg_list_candidates(&gpu, &call, FPG_GENERATED_KERNELS, &(fpg_forced_config){0},
                                &candidates));
    *mma = candidates.configs->mma;
    return FPG_OK;
}
