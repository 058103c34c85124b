// Reads the config of a GPTQ, AWQ or AutoRound model.
#include <string.h>
#include <strings.h>

#include "checkpoint/layouts/support/qweights.h"

#define FORMATS "gptq gptq_v2 gemm"

// A `dynamic` override may repeat any key. Keys that would change a layer's function are absent:
// `rotation`, `adapter`, `activation`.
const fpg_config_rule fpg_qweight_rules[] = {
    FPG_ONE_OF("bits", "2 3 4 8"),
    FPG_ONE_OF("w_bit", "4"),
    FPG_ONE_OF("format", FORMATS),
    FPG_ONE_OF("checkpoint_format", FORMATS),
    FPG_ONE_OF("version", FORMATS),
    FPG_ONE_OF("packing_format", "auto_round auto_round:gptqmodel auto_round:auto_gptq "
                                 "auto_round:gptq auto_round:auto_awq auto_round:awq"),
    FPG_ONE_OF("is_marlin_format", "false"),
    FPG_ONE_OF("awq_gemm_checkpoint", "false"),
    FPG_ONE_OF("pack_dtype", "int32"),
    FPG_ONE_OF("sym", "true false"),
    FPG_ONE_OF("zero_point", "true false"),
    FPG_ONE_OF("desc_act", "true false"),
    FPG_ONE_OF("static_groups", "true false"),
    FPG_ONE_OF("method", "gptq awq"),
    FPG_ONE_OF("data_type", "int int_sym int_asym rtn_int_sym"),
    FPG_ONE_OF("act_bits", "16 32"),
    FPG_EACH("dynamic", fpg_qweight_rules),
    FPG_ANY("extra_config"),
    FPG_ANY("group_size"),
    FPG_ANY("q_group_size"),
    FPG_ANY("quant_method"),
    FPG_ANY("meta"),
    FPG_ANY("backend"),
    // Which layers are quantised, as the tensors show too.
    FPG_ANY_OF("lm_head modules_to_not_convert modules_in_block_to_quantize "
               "block_name_to_quantize module_name_preceding_first_block to_quant_block_names "
               "quant_block_list supported_types"),
    // How the weights were calibrated.
    FPG_ANY_OF("damp_percent damp_auto_increment true_sequential act_group_aware mse dataset "
               "tokenizer batch_size model_seqlen pad_token_id cache_block_outputs "
               "model_name_or_path model_file_base_name provider autoround_version amp iters lr "
               "minmax_lr nsamples seqlen scale_dtype gradient_accumulate_steps low_gpu_mem_usage "
               "enable_minmax_tuning enable_norm_bias_tuning enable_quanted_input train_bs "
               "act_data_type act_dynamic act_group_size act_sym hyb_act pack_impl "
               "static_attention_granularity static_kv_granularity"),
    // Which kernels a loader should use.
    FPG_ANY_OF("use_cuda_fp16 use_exllama disable_exllama exllama_config max_input_length do_fuse "
               "fuse_max_seq_len modules_to_fuse"),
    {0},
};

// The value under either name in the override, or else in the config.
static const json_t *setting(const json_t *override, const json_t *config, const char *key,
                             const char *old_key) {
    const json_t *found[] = {json_object_get(override, key), json_object_get(config, key),
                             old_key ? json_object_get(config, old_key) : NULL};
    for (size_t i = 0; i < FPG_COUNT(found); i++) {
        if (!fpg_is_empty_json(found[i])) {
            return found[i];
        }
    }
    return NULL;
}

// The tools' defaults for the group size differ, so the config must give it.
static fpg_status declare_scheme(fpg_declared *d, const fpg_config_place *at, const json_t *config,
                                 const json_t *override, bool is_awq) {
    const int64_t bits = json_integer_value(setting(override, config, "bits", "w_bit"));
    const int64_t group =
        json_integer_value(setting(override, config, "group_size", "q_group_size"));
    const json_t *desc_act = setting(override, config, "desc_act", NULL);
    if (!bits || (group < 1 && group != -1)) {
        return fpg_refuse_file(at->path, "%s gives no valid `%s`", at->source,
                               bits ? "group_size" : "bits");
    }
    if (is_awq && bits != 4) {
        return fpg_refuse_file(at->path, "%s gives AWQ %d bits, and its GEMM packing has 4",
                               at->source, (int)bits);
    }
    // transformers writes `sym: true` into every AWQ config, where `zero_point` decides.
    const fpg_integer_scheme scheme = {
        .bits = (int)bits,
        .group = group < 0 ? 0 : group,
        .is_symmetric = is_awq ? json_is_false(setting(override, config, "zero_point", NULL))
                               : json_is_true(setting(override, config, "sym", NULL)),
        .may_permute = !is_awq && !json_is_false(desc_act),
        .needs_index = !is_awq && json_is_true(desc_act) &&
                       !json_is_true(setting(override, config, "static_groups", NULL))};
    return fpg_declare_integers(d, at, scheme);
}

// AutoRound's other packings store zero points as they are, like gptq_v2.
static fpg_qweight_format format_named(const char *name) {
    const size_t length = strlen(name); // at least 4, since the name has passed the rules
    return !strcasecmp(name, "gemm") || !strcasecmp(name + length - 3, "awq") ? FPG_AWQ_GEMM
           : !strcasecmp(name + length - 4, "gptq")                           ? FPG_GPTQ_V1
                                                                              : FPG_GPTQ_V2;
}

// Four keys may name the format, in each of several files, and all must agree.
static fpg_status declare_format(fpg_declared *d, const fpg_config_place *at, const json_t *config,
                                 bool is_awq) {
    static const char *const keys[] = {"format", "checkpoint_format", "version", "packing_format"};
    const fpg_qweight_format usual = is_awq ? FPG_AWQ_GEMM : FPG_GPTQ_UNNAMED;
    bool agrees = !d->qweight_format || is_awq == (d->qweight_format == FPG_AWQ_GEMM);
    d->qweight_format = d->qweight_format ? d->qweight_format : usual;
    for (size_t i = 0; i < FPG_COUNT(keys); i++) {
        const char *name = json_string_value(json_object_get(config, keys[i]));
        if (name) {
            const fpg_qweight_format named = format_named(name);
            agrees &= named == d->qweight_format ||
                      (d->qweight_format == FPG_GPTQ_UNNAMED && named != FPG_AWQ_GEMM);
            d->qweight_format = named;
        }
    }
    return agrees ? FPG_OK
                  : fpg_refuse_file(at->path,
                                    "%s contradicts itself or another config on whether the format "
                                    "is gptq, gptq_v2 or AWQ's gemm",
                                    at->source);
}

// `meta.quantizer` is one "tool:version", or a list of them.
static bool names_gptqmodel(const json_t *quantizer) {
    const char *text = json_string_value(quantizer);
    bool is_named = text && strncasecmp(text, "gptqmodel:", strlen("gptqmodel:")) == 0;
    for (size_t i = 0; i < json_array_size(quantizer); i++) {
        is_named |= names_gptqmodel(json_array_get(quantizer, i));
    }
    return is_named;
}

// AutoRound's `extra_config` is like `dynamic`, but it also lists the layers that stay in floats.
static fpg_status declare_extra_config(fpg_declared *d, const fpg_config_place *at,
                                       const json_t *config, bool is_awq) {
    const fpg_config_place outer = fpg_place_inside(at, "extra_config");
    const char *layer = NULL;
    json_t *override = NULL;
    json_object_foreach (json_object_get(config, "extra_config"), layer, override) {
        const fpg_config_place inside = fpg_place_inside(&outer, layer);
        const json_t *bits = json_object_get(override, "bits");
        if (json_integer_value(bits) < 16) {
            FPG_TRY(fpg_check_config(&inside, override, fpg_qweight_rules));
            FPG_TRY(declare_format(d, at, override, is_awq));
            FPG_TRY(declare_scheme(d, at, config, override, is_awq));
        }
    }
    return FPG_OK;
}

fpg_status fpg_read_qweight_config(fpg_declared *d, const fpg_config_place *at,
                                   const json_t *config, bool is_awq) {
    d->is_from_gptqmodel |=
        names_gptqmodel(json_object_get(json_object_get(config, "meta"), "quantizer"));
    FPG_TRY(declare_format(d, at, config, is_awq));
    FPG_TRY(declare_scheme(d, at, config, NULL, is_awq));
    // The keys are Python's regular expressions. A layer's shapes tell which scheme it has.
    const char *pattern = NULL;
    json_t *override = NULL;
    json_object_foreach (json_object_get(config, "dynamic"), pattern, override) {
        FPG_TRY(declare_format(d, at, override, is_awq));
        FPG_TRY(declare_scheme(d, at, config, override, is_awq));
    }
    return declare_extra_config(d, at, config, is_awq);
}
