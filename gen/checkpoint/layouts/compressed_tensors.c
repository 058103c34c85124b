// The layout of the compressed-tensors library, which transformers and vLLM load. For a weight of
// [N, K]:
//
//     FP8, MXFP8     weight               F8_E4M3 [N, K]
//     MXFP4, NVFP4   weight_packed        U8 [N, K/2], with the first element in the low nibble
//     all            weight_scale         one for each tensor, row or block
//     NVFP4          weight_global_scale  F32 [1], which divides
//
// Its 8-bit weights are named like any other tool's, so fp8.c detects them. Its integers are in
// compressed_integers.c.
#include "checkpoint/layouts/compressed_tensors.h"

#include "checkpoint/folder.h"
#include "checkpoint/formats.h"
#include "checkpoint/layouts/support/ignore_list.h"
#include "checkpoint/layouts/support/reader_check.h"
#include "checkpoint/layouts/support/scaled_weights.h"
#include "fpgen/kernels/params/kernel_params.h"

// ---- Reading ----

// With the format "dense", a sparse weight is stored in full, zeros included.
static const fpg_config_rule sparsity[] = {
    FPG_ONE_OF("format", "dense"),
    FPG_ANY("sparsity_structure"),
    FPG_ANY("global_sparsity"),
    FPG_ANY("targets"),
    FPG_ANY("ignore"),
    FPG_ANY("registry_requires_subclass"),
    {0},
};

// A transform at these locations is already multiplied into the stored weights.
static const fpg_config_rule transform_place[] = {
    FPG_ONE_OF("location", "weight_input weight_output"),
    FPG_ANY("targets"),
    FPG_ANY("ignore"),
    FPG_ANY("inverse"),
    {0},
};

static const fpg_config_rule transform[] = {
    FPG_EACH("apply", transform_place),
    FPG_ONE_OF("requires_grad", "false"),
    FPG_ANY("type"),
    FPG_ANY("randomize"),
    FPG_ANY("head_dim"),
    FPG_ANY("precision"),
    {0},
};

static const fpg_config_rule transforms[] = {FPG_EACH("config_groups", transform), {0}};

static const fpg_config_rule config_rules[] = {
    FPG_FORMAT_RULE,
    FPG_EACH("config_groups", fpg_config_group_rules),
    FPG_FIELDS("sparsity_config", sparsity),
    FPG_FIELDS("transform_config", transforms),
    FPG_FIELDS(FPG_QUANTISATION_KEY, config_rules),
    FPG_ONE_OF("quantization_status", "initialized calibration frozen compressed decompressed"),
    FPG_ANY("quant_method"),
    FPG_ANY("version"),
    FPG_ANY("provider"),
    FPG_ANY("ignore"),
    FPG_ANY("kv_cache_scheme"),
    FPG_ANY("global_compression_ratio"),
    FPG_ANY("run_compressed"),
    FPG_ANY("dequantize"),
    FPG_ANY("use_optimized_inference"),
    {0},
};

static fpg_status read_config(fpg_declared *d, const fpg_config_place *at, const json_t *config) {
    d->may_have_pending_scales = true;
    d->has_kv_scales |= !fpg_is_empty_json(json_object_get(config, "kv_cache_scheme"));
    const char *name = NULL;
    json_t *group = NULL;
    json_object_foreach (json_object_get(config, "config_groups"), name, group) {
        const json_t *weights = json_object_get(group, "weights");
        const json_t *size = json_object_get(weights, "group_size");
        d->has_integers |=
            json_is_object(weights) && !fpg_json_starts_with(weights, "type", "float");
        FPG_TRY(fpg_declare_block(d, at, weights, "block_structure"));
        if (json_integer_value(size) > 0) {
            FPG_TRY(fpg_add_declared_block(d, at, size, 1, json_integer_value(size)));
        }
    }
    FPG_TRY(fpg_declare_config_groups(d, at, config, true));
    const json_t *nested = json_object_get(config, FPG_QUANTISATION_KEY);
    return json_is_object(nested) ? read_config(d, at, nested) : FPG_OK;
}

static fpg_status detect_weight(fpg_model *model, const fpg_array *array) {
    const fpg_array *scales = fpg_find_sibling(model, array, "_packed", "_scale");
    return scales ? fpg_add_fp4_weight(model, array, "_packed", scales, false) : FPG_OK;
}

// ---- Writing ----

// One of fpgen's shipped formats, in the words of compressed-tensors.
typedef struct {
    const char *shipped, *format, *strategy;
    const char *scale_dtype, *torch_scale_dtype;
} scheme;

static const scheme schemes[] = {
    {"fp8_tensor", "float-quantized", "tensor", "F32", NULL},
    {"fp8_row", "float-quantized", "channel", "F32", NULL},
    {"fp8_block", "float-quantized", "block", "F32", NULL},
    {"mxfp8", "mxfp8-quantized", "group", "U8", "torch.uint8"},
    {"mxfp4", "mxfp4-pack-quantized", "group", "U8", "torch.uint8"},
    {"nvfp4", "nvfp4-pack-quantized", "tensor_group", "F8_E4M3", "torch.float8_e4m3fn"},
    {0},
};

// Returns the table's empty last row if there is none.
static const scheme *scheme_for(const fpg_format *format) {
    const scheme *s = schemes;
    while (s->shipped && !fpg_is_stored_like(format, s->shipped)) {
        s++;
    }
    return s;
}

static const char *find_format(const fpg_format *format) {
    return scheme_for(format)->shipped;
}

// Only a matrix can be stored. Readers take K from a packed row's bytes, so it must fill them.
static fpg_weight_arrays arrays_for(const fpg_stored_weight *weight) {
    const fpg_format *format = weight->format;
    const fpg_entry one = {.rank = 1, .shape = {1}};
    fpg_entry shape = weight->entry;
    if (shape.rank != 2 || weight->is_transposed || shape.shape[0] == 0 || shape.shape[1] == 0 ||
        shape.shape[1] * fpg_storage_bits(format) % 8 != 0) {
        return (fpg_weight_arrays){0};
    }
    fpg_weight_arrays arrays = {.is_foreign = true, .divides = true};
    const fpg_dtype *native = fpg_native_dtype(fpg_element_of(format));
    shape.shape[1] = fpg_packed_bytes(shape.shape[1], fpg_storage_bits(format));
    fpg_add_part(&arrays, native ? "" : "_packed", native ? native : fpg_dtype_named("U8"), shape);
    fpg_add_part(&arrays, "_scale", fpg_dtype_named(scheme_for(format)->scale_dtype),
                 format->rule.block_rows ? fpg_scale_matrix_of(weight) : one);
    if (format->rule.has_tensor_scale) {
        fpg_add_part(&arrays, "_global_scale", fpg_dtype_named("F32"), one);
    }
    return arrays;
}

static json_t *weights_json(const fpg_format *format) {
    const scheme *s = scheme_for(format);
    const int rows = (int)format->rule.block_rows;
    const int columns = (int)format->rule.block_columns;
    return json_pack("{si ss ss sb sb so* so* ss*}", "num_bits", (int)fpg_storage_bits(format),
                     "type", "float", "strategy", s->strategy, "symmetric", true, "dynamic", false,
                     "group_size", rows == 1 && columns ? json_integer(columns) : NULL,
                     "block_structure", rows > 1 ? json_pack("[ii]", rows, columns) : NULL,
                     "scale_dtype", s->torch_scale_dtype);
}

// Without `dequantize`, transformers applies the scales in the model's
// first forward call. That is too late for `generate` on an encoder-decoder, and for T5 in NVFP4.
// vLLM ignores the key.
json_t *fpg_compressed_tensors_config(const fpg_layout_request *request, const char *format,
                                      json_t *weights) {
    return json_pack("{ss ss ss s{s{s[ss*] ss so sn sn}} so sn sb}", "quant_method",
                     FPG_COMPRESSED_TENSORS, "format", format, "quantization_status", "compressed",
                     "config_groups", "group_0", "targets", "Linear",
                     fpg_converts_embeddings(request) ? "Embedding" : NULL, "format", format,
                     "weights", weights, "input_activations", "output_activations", "ignore",
                     fpg_ignored_layers(request), "kv_cache_scheme", "dequantize", true);
}

static json_t *write_config(const fpg_layout_request *request) {
    return fpg_compressed_tensors_config(request, scheme_for(request->format)->format,
                                         weights_json(request->format));
}

const fpg_checkpoint_layout fpg_compressed_tensors_layout = {
    .quant_method = FPG_COMPRESSED_TENSORS,
    .config_rules = config_rules,
    .read_config = read_config,
    .detect_weight = detect_weight,
    .formats = "fp8_tensor, fp8_row, fp8_block, mxfp8, mxfp4 and nvfp4",
    .find_format = find_format,
    .arrays_for = arrays_for,
    .fit_to_reader = fpg_fit_to_reader,
    .write_config = write_config,
    .fuses_tensor_scales = true,
};
