// fpgen precompile: fills the kernel cache for a GPU architecture, on a machine that needs no GPU.
// It describes each cast and GEMM as a real call would, and asks the runtime to compile its
// kernels.
#include <stdlib.h>

#include <fpgen/spec.h>

#include "api/weights.h"
#include "cli/gemm_options.h"
#include "cuda/driver/architecture.h"
#include "cuda/gemm/gemm.h"
#include "cuda/gemm/kernels/prepack.h"
#include "cuda/jit/cache.h"
#include "fpgen/kernels/numeric/amax_history.h"

enum {
    A_IS_TRANSPOSED = 1,
    B_IS_ROW_MAJOR = 2 // so that 0 is the default layout, nt
};

static const fpg_keyword layouts[] = {{"nt", 0},
                                      {"nn", B_IS_ROW_MAJOR},
                                      {"tn", A_IS_TRANSPOSED | B_IS_ROW_MAJOR},
                                      {"tt", A_IS_TRANSPOSED},
                                      {NULL, 0}};

static const fpg_option arch_option = {"arch", "sm_XX", .help = "Compile for this architecture."};
static const fpg_option activations_option = {
    "activations", "FORMAT",
    .help = "Give A this format instead of B's, and add the kernels for prepacked weights."};
static const fpg_option output_option = {"output", "FORMAT",
                                         .help = "Give D this format. The default is f32."};
static const fpg_option layout_option = {
    "layout", "LAYOUT",
    .help = "Say whether A and B are transposed (t) or not (n). The default is nt.",
    .words = layouts};
static const fpg_option fused_option = {
    "fused", .help = "Add the casts that transpose, scale, find amax or fake-quantise."};

// The choice of kernel depends only on whether a pointer is NULL, so all scales point here.
static float present;

typedef struct {
    const fpg_format *from, *through, *to;
    bool transposes, has_scale, has_amax;
} cast_form;

static fpg_tensor tensor_for(const fpg_format *format, bool has_scale) {
    fpg_tensor t = fpg_scaled_matrix(FPG_CUDA, NULL, NULL, format, 8, 8);
    t.scale = has_scale || format->rule.has_tensor_scale ? &present : NULL;
    return t;
}

static fpg_status load_cast(const fpg_gpu *gpu, const fpg_format *format, const cast_form *f) {
    const fpg_tensor plain = tensor_for(f->from, f->has_scale && f->from == format);
    const fpg_tensor from = f->transposes ? fpg_transpose(plain) : plain;
    const fpg_tensor to = tensor_for(f->to, f->has_scale && f->to == format);
    const fpg_cast_options options = {
        .size = sizeof options,
        .amax = f->has_amax ? &present : NULL,
        .through = f->through,
        .through_scale =
            f->through && (f->has_scale || format->rule.has_tensor_scale) ? &present : NULL};
    fpg_cast_call call;
    FPG_TRY(fpg_read_cast(&from, &to, &options, FPG_TO_PLAN, &call));
    FPG_TRY(fpg_gpu_cast_preload(gpu, &call));
    call.params.history = call.scaled && format->rule.history ? &(fpg_amax_history){0} : NULL;
    return fpg_gpu_cast_preload(gpu, &call);
}

// Compiles the casts between `wide` and `format`. The first two forms are the plain casts. A scaled
// format has scales of its own, so its forms add no per-tensor scale.
static fpg_status load_casts(const fpg_gpu *gpu, const fpg_format *wide, const fpg_format *format,
                             bool fuses) {
    const bool scales = !fpg_is_scaled(format);
    const cast_form forms[] = {
        {.from = wide, .to = format},
        {.from = format, .to = wide},
        {.from = wide, .to = format, .transposes = true},
        {.from = wide, .to = format, .has_scale = scales},
        {.from = wide, .to = format, .has_scale = scales, .has_amax = true},
        {.from = format, .to = wide, .has_scale = scales},
        {.from = wide, .through = format, .to = wide},
        {.from = wide, .through = format, .to = wide, .has_scale = scales},
    };
    // A cast through a format has room for one float of each matrix's scale and offset.
    const bool can_go_through = scales || format->rule.block_rows ||
                                fpg_scale_entry_bytes(format) <= (int64_t)sizeof(float);
    for (size_t i = 0; i < (fuses ? FPG_COUNT(forms) : 2); i++) {
        FPG_TRY(forms[i].through && !can_go_through ? FPG_OK : load_cast(gpu, format, &forms[i]));
    }
    return FPG_OK;
}

static fpg_status load_copy(const fpg_gpu *gpu, const fpg_format *format, bool transposes) {
    fpg_cast_key key = {.from = format, .flags = transposes ? FPG_CAST_TRANSPOSES : 0};
    fpg_gpu_cast cast;
    FPG_TRY(fpg_format_for_copies(format, &key.to));
    return fpg_gpu_cast_load(gpu, &key, &cast);
}

// Compiles the kernels that prepack B, and the GEMM that reads the result. Prepacking makes an
// unscaled B K-major, whatever its layout. A scaled B keeps its layout.
static fpg_status load_weights(const fpg_gpu *gpu, fpg_gemm_call call) {
    const fpg_format *b = call.formats.b;
    const bool transposes = !call.params.b.transposed && !fpg_is_scaled(b);
    fpg_prepack_layout prepack = {0};
    call.params.b.transposed |= transposes;
    call.has_rounded_weights = call.operands == FPG_OPERANDS_MAY_ROUND;
    if (call.params.b.transposed) {
        FPG_TRY(fpg_choose_prepack_layout(gpu->architecture, call.formats.a, b,
                                          call.has_rounded_weights, &prepack));
    }
    fpg_kernel kernel;
    FPG_TRY(prepack.width ? fpg_load_prepack_kernel(gpu, &prepack, false, &kernel)
                          : load_copy(gpu, fpg_element_of(b), transposes));
    if (fpg_is_scaled(b) && fpg_keeps_plain_scales(&prepack)) {
        const fpg_format *scales = NULL;
        FPG_TRY(fpg_format_of_copied_scales(b, &scales));
        FPG_TRY(load_copy(gpu, scales, false));
    }
    call.is_gpu_prepacked = prepack.width > 0;
    return fpg_gpu_gemm_preload(gpu, &call);
}

static fpg_status load_all(const fpg_gpu *gpu, const fpg_arguments *a, fpg_gemm_call call,
                           const fpg_format *format) {
    const fpg_format *wide[] = {fpg_f32(), NULL, NULL};
    FPG_TRY(fpg_format_load("bf16", &wide[1]));
    FPG_TRY(fpg_format_load("fp16", &wide[2]));
    for (size_t i = 0; i < FPG_COUNT(wide); i++) {
        FPG_TRY(load_casts(gpu, wide[i], format, fpg_is_given(a, &fused_option)));
    }
    const bool has_activations = fpg_is_given(a, &activations_option);
    call.formats.a = has_activations ? call.formats.a : format;
    call.formats.b = format;
    FPG_TRY(fpg_gpu_gemm_preload(gpu, &call));
    return has_activations ? load_weights(gpu, call) : FPG_OK;
}

static bool load_if_given(const fpg_arguments *a, const fpg_option *option,
                          const fpg_format **format) {
    const char *name = fpg_option_value(a, option, NULL);
    return !name || fpg_load_format(name, format);
}

static fpg_exit print_json(const fpg_gpu *gpu, const char *folder, const fpg_spec *specs,
                           int count) {
    json_t *names = json_array();
    for (int i = 0; i < count; i++) {
        json_array_append_new(names, json_string(specs[i].format->description.name));
    }
    return fpg_print_json(json_pack("{so so? so}", "architecture",
                                    json_sprintf("sm_%d", gpu->architecture), "cache",
                                    folder ? fpg_text_cell(folder) : NULL, "formats", names));
}

static fpg_exit precompile(const fpg_arguments *a, const fpg_spec *specs, const char *folder) {
    const bool is_json = fpg_is_given(a, &fpg_json_option);
    const int layout = fpg_option_keyword(a, &layout_option);
    fpg_gemm_call call = {
        .formats.d = fpg_f32(),
        .params = {.a.transposed = layout & A_IS_TRANSPOSED,
                   .b.transposed = !(layout & B_IS_ROW_MAJOR)},
        .accumulation = (fpg_accumulation)fpg_option_keyword(a, &fpg_accumulation_option),
        .operands =
            fpg_is_given(a, &fpg_may_round_option) ? FPG_OPERANDS_MAY_ROUND : FPG_OPERANDS_EXACT,
        .is_batch_invariant = fpg_is_given(a, &fpg_batch_invariant_option),
    };
    fpg_gpu gpu;
    if (fpg_absent_gpu(fpg_option_value(a, &arch_option, NULL), &gpu) != FPG_OK) {
        return fpg_usage_error("%s", fpg_last_error());
    }
    if (!load_if_given(a, &activations_option, &call.formats.a) ||
        !load_if_given(a, &output_option, &call.formats.d) ||
        !load_if_given(a, &fpg_bias_option, &call.formats.bias)) {
        return FPG_EXIT_FAILED;
    }
    if (fpg_is_scaled(call.formats.d) || fpg_if_scaled(call.formats.bias)) {
        return fpg_failure("a GEMM's output and bias cannot be in a scaled format");
    }
    for (int i = 0; i < a->operand_count; i++) {
        if (load_all(&gpu, a, call, specs[i].format) != FPG_OK ||
            fpg_check_cache_holds_all() != FPG_OK) {
            return fpg_failure("%s", fpg_last_error());
        }
        fprintf(is_json ? stderr : stdout, "%s: the kernels for sm_%d are in %s\n",
                specs[i].format->description.name, gpu.architecture, folder ? folder : "the cache");
    }
    return is_json ? print_json(&gpu, folder, specs, a->operand_count) : FPG_EXIT_OK;
}

static fpg_exit run(const fpg_arguments *a) {
    if (a->operand_count == 0) {
        return fpg_usage_error("name at least one format to compile kernels for");
    }
    if (!fpg_is_given(a, &arch_option)) {
        return fpg_usage_error("name the architecture, as in --arch sm_90");
    }
    fpg_spec *specs = fpg_load_specs(a->operands, a->operand_count);
    if (!specs) {
        return FPG_EXIT_FAILED;
    }
    char *folder = fpg_cache_folder();
    const fpg_exit status = precompile(a, specs, folder);
    free(folder);
    fpg_free_specs(specs, a->operand_count);
    return status;
}

const fpg_verb fpg_precompile_verb = {
    .name = "precompile",
    .operands = "--arch sm_XX FORMAT...",
    .summary = "Fill the kernel cache for a GPU architecture.",
    .description =
        "Fill the kernel cache for a GPU architecture. This needs NVRTC, but no GPU. For each "
        "format, compile the casts to and from f32, bf16 and fp16, and the kernels of one GEMM, D "
        "= A x B with B in the format, for every route and shape.",
    .example = "--arch sm_90 e2m1 --activations bf16 --output bf16",
    .options = {&arch_option, &activations_option, &output_option, &fpg_bias_option, &layout_option,
                &fpg_accumulation_option, &fpg_may_round_option, &fpg_batch_invariant_option,
                &fused_option, &fpg_json_option},
    .run = run,
};
