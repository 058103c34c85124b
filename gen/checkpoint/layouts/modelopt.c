// The layout of NVIDIA's ModelOpt, which fpgen only reads. An NVFP4 weight of [N, K] is:
//
//     weight          U8 [N, K/2]
//     weight_scale    F8_E4M3 [N, K/16]
//     weight_scale_2  F32, which multiplies
//
// MXFP4 has U8 scales and no weight_scale_2. fp8.c detects the 8-bit weights.
#include "checkpoint/layouts/support/layout.h"
#include "checkpoint/layouts/support/scaled_weights.h"

static const fpg_config_rule layer_rules[] = {FPG_ALGORITHM_RULES, {0}};

static const fpg_config_rule config_rules[] = {
    FPG_ALGORITHM_RULES,
    FPG_EACH("config_groups", fpg_config_group_rules),
    FPG_EACH("quantized_layers", layer_rules),
    FPG_FIELDS("quantization", config_rules),
    FPG_ONE_OF("quant_library", "modelopt"),
    FPG_ANY("quant_method"),
    FPG_ANY("producer"),
    FPG_ANY("ignore"),
    FPG_ANY("exclude_modules"),
    FPG_ANY("kv_cache_scheme"),
    FPG_ANY("kv_cache_quant_algo"),
    {0},
};

static fpg_status read_config(fpg_declared *d, const fpg_config_place *at, const json_t *config) {
    d->has_kv_scales |= !fpg_is_empty_json(json_object_get(config, "kv_cache_scheme")) ||
                        !fpg_is_empty_json(json_object_get(config, "kv_cache_quant_algo"));
    d->has_integers |= fpg_json_starts_with(config, "quant_algo", "W8A") ||
                       fpg_json_starts_with(config, "quant_algo", "MIXED");
    FPG_TRY(fpg_declare_config_groups(d, at, config, false));
    const json_t *nested = json_object_get(config, "quantization");
    return json_is_object(nested) ? read_config(d, at, nested) : FPG_OK;
}

static fpg_status detect_weight(fpg_model *model, const fpg_array *array) {
    const fpg_array *scales = fpg_find_sibling(model, array, "", "_scale");
    return fpg_looks_like_fp4(array, scales) ? fpg_add_fp4_weight(model, array, "", scales, false)
                                             : FPG_OK;
}

const fpg_checkpoint_layout fpg_modelopt_layout = {
    .quant_method = "modelopt",
    .config_file = "hf_quant_config.json",
    .config_rules = config_rules,
    .read_config = read_config,
    .detect_weight = detect_weight,
};
