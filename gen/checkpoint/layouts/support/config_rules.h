// Checks a quantisation config against a table of the keys and values that fpgen understands.
// Anything else is refused, because it might change what the stored weights mean.
#pragma once

#include "checkpoint/model.h"

#define FPG_DEQUANTISE_HINT "dequantise the model with the tool that wrote it"

// One understood key. A table of them ends with {0}. Write them with the macros below.
typedef struct fpg_config_rule {
    const char *key; // "*" matches any key, and each item of a list
    bool lists_keys;
    const char *values;
    const struct fpg_config_rule *fields;
} fpg_config_rule;

// The value does not affect the weights, or the layout's read_config checks it.
#define FPG_ANY(name) \
    { .key = (name) }
// The same for each of these space-separated keys.
#define FPG_ANY_OF(names) \
    { .key = " " names " ", .lists_keys = true }
// The value is one of these space-separated words, written as JSON without quotes.
#define FPG_ONE_OF(name, words) \
    { .key = (name), .values = " " words " " }
// The value is an object that follows another table.
#define FPG_FIELDS(name, table) \
    { .key = (name), .fields = (table) }
// The value is an object or a list, each of whose members follows another table.
#define FPG_EACH(name, table) \
    FPG_FIELDS(name, ((const fpg_config_rule[]){FPG_FIELDS("*", table), {0}}))

// Where a value lies, for messages.
typedef struct fpg_config_place {
    const char *path;   // of the model or shard
    const char *source; // such as "config.json"
    fpg_phrase keys;    // such as "quantization_config.config_groups"
} fpg_config_place;

fpg_config_place fpg_place_inside(const fpg_config_place *outer, const char *key);

// A key whose value is empty passes, even if no rule lists it.
fpg_status fpg_check_config(const fpg_config_place *at, json_t *container,
                            const fpg_config_rule *fields);
fpg_status fpg_refuse_config(const fpg_config_place *at, const json_t *value);

// Whether a value is absent, null, {} or [].
bool fpg_is_empty_json(const json_t *value);

// A string, number or boolean without quotes, and "..." for any other value.
fpg_phrase fpg_json_phrase(const json_t *value);

// Whether the value of `key` is a string that starts with `prefix`, in either case.
bool fpg_json_starts_with(const json_t *object, const char *key, const char *prefix);

// Declares the block size under `key`, if there is one. It may be [128, 128] or "128x128".
fpg_status fpg_declare_block(fpg_declared *d, const fpg_config_place *outer, const json_t *fields,
                             const char *key);

// Declares a block size that the config gave as `value`.
fpg_status fpg_add_declared_block(fpg_declared *d, const fpg_config_place *at, const json_t *value,
                                  int64_t rows, int64_t columns);

// Declares a scheme that the config at `at` gives.
fpg_status fpg_declare_integers(fpg_declared *d, const fpg_config_place *at,
                                fpg_integer_scheme scheme);

// ---- Rules that compressed-tensors and ModelOpt share, since both write `config_groups` ----

extern const fpg_config_rule fpg_config_group_rules[];

// Declares the scheme of each group whose weights are integers. Only those may be asymmetric or
// permuted, and only if `takes_any_integers`.
fpg_status fpg_declare_config_groups(fpg_declared *d, const fpg_config_place *at,
                                     const json_t *config, bool takes_any_integers);

#define FPG_FORMAT_RULE                                                               \
    FPG_ONE_OF("format",                                                              \
               "dense float-quantized int-quantized naive-quantized mixed-precision " \
               "pack-quantized mxfp8-quantized mxfp4-pack-quantized nvfp4-pack-quantized")

// ModelOpt puts these on a layer, on a group or on the whole model.
#define FPG_ALGORITHM_RULES                                                                        \
    FPG_ONE_OF("quant_algo", "FP8 FP8_PER_CHANNEL_PER_TOKEN FP8_PB_WO MXFP8 MXFP4 W4A8_MXFP4_FP8 " \
                             "NVFP4 W4A16_NVFP4 W8A16 W8A8_SQ_PER_CHANNEL MIXED_PRECISION"),       \
        FPG_ANY("group_size"), FPG_ONE_OF("has_zero_point", "false"),                              \
        FPG_ONE_OF("pre_quant_scale", "false")
