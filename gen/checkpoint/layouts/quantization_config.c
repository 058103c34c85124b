#include "checkpoint/layouts/quantization_config.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "checkpoint/folder.h"
#include "checkpoint/layouts/fpgen.h"
#include "checkpoint/layouts/table.h"
#include "checkpoint/shard_names.h"
#include "io/json_text.h"

typedef fpg_status config_reader(fpg_model *model, const fpg_config_place *at, json_t *config);

static const fpg_checkpoint_layout *layout_named(const char *quant_method) {
    const fpg_checkpoint_layout *const *layout = fpg_checkpoint_layouts;
    while (*layout && !((*layout)->config_rules && (*layout)->quant_method &&
                        strcmp((*layout)->quant_method, quant_method) == 0)) {
        layout++;
    }
    return *layout;
}

// Early versions of AutoGPTQ, AutoAWQ and ModelOpt wrote no `quant_method`. Only ModelOpt put such
// a config in config.json.
static const fpg_checkpoint_layout *unnamed_layout(const fpg_model *model, const char *source) {
    for (const fpg_checkpoint_layout *const *l = fpg_checkpoint_layouts; *l; l++) {
        if (fpg_is_config_file_of(*l, model, source)) {
            return *l;
        }
    }
    return layout_named("modelopt");
}

// Reads one `quantization_config`.
static fpg_status declare(fpg_model *model, const fpg_config_place *at, json_t *config) {
    if (fpg_is_empty_json(config)) {
        return FPG_OK;
    }
    const json_t *method = json_object_get(config, "quant_method");
    const fpg_phrase name = fpg_json_phrase(method);
    const fpg_checkpoint_layout *layout =
        fpg_is_empty_json(method) ? unnamed_layout(model, at->source) : layout_named(name.text);
    if (!layout) {
        return fpg_refuse_file(
            at->path,
            "it is quantised by `%s`, whose layout fpgen does not read; " FPG_DEQUANTISE_HINT,
            name.text);
    }
    FPG_TRY(fpg_check_config(at, config, layout->config_rules));
    model->declared.is_quantised = true;
    model->declared.is_foreign |= layout != &fpg_own_layout;
    return layout->read_config ? layout->read_config(&model->declared, at, config) : FPG_OK;
}

// Searches at every depth, since a sub-model may have a config of its own, as in `text_config`.
static fpg_status search(fpg_model *model, const fpg_config_place *outer, json_t *config) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (config, key, value) {
        const fpg_config_place at = fpg_place_inside(outer, key);
        const bool is_early_form =
            strcmp(key, "compression_config") == 0 && json_object_get(value, "quant_method");
        const bool declares = strcmp(key, FPG_QUANTISATION_KEY) == 0 || is_early_form;
        FPG_TRY((declares ? declare : search)(model, &at, value));
    }
    return FPG_OK;
}

// Some models describe their quantisation outside the usual key. ChatGLM's `quantization_bit: 4`
// packs two weights into each I8, beside an ordinary `weight_scale`.
static fpg_status check_other_keys(const fpg_config_place *outer, json_t *config) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (config, key, value) {
        const bool is_off = fpg_is_empty_json(value) || json_is_false(value) ||
                            (json_is_number(value) && json_number_value(value) == 0);
        if (!is_off && strcmp(key, FPG_QUANTISATION_KEY) != 0 &&
            strncmp(key, "quant", strlen("quant")) == 0) {
            const fpg_config_place at = fpg_place_inside(outer, key);
            return fpg_refuse_config(&at, value);
        }
    }
    return FPG_OK;
}

static fpg_status read_model_config(fpg_model *model, const fpg_config_place *at, json_t *config) {
    FPG_TRY(search(model, at, config));
    // Beside a real `quantization_config`, another "quant..." key is the model's own, like the
    // `quantizer` of a VQ-VAE.
    return !model->declared.is_quantised && fpg_has_unclaimed_codes(model)
               ? check_other_keys(at, config)
               : FPG_OK;
}

// Reads the named file beside the first shard, if there is one.
static fpg_status read_file(fpg_model *model, const char *name, config_reader *read) {
    char *path = fpg_path_beside(model->shards->path, name);
    json_t *config = NULL;
    char *text = NULL;
    fpg_status status = path ? FPG_OK : FPG_NO_MEMORY();
    if (path && lstat(path, &(struct stat){0}) == 0) {
        status = fpg_read_json_file(path, &config, &text);
    }
    if (status == FPG_OK) {
        status = read(model, &(fpg_config_place){.path = model->path, .source = name}, config);
    }
    json_decref(config);
    free(text);
    free(path);
    return status;
}

// Without `rules`, the config under the key names its own layout.
static fpg_status read_metadata(fpg_model *model, const fpg_shard *shard, const char *key,
                                const fpg_config_rule *rules) {
    const json_t *text = json_object_get(shard->metadata, key);
    if (!text) {
        return FPG_OK;
    }
    const fpg_config_place at = {shard->path, "its metadata", fpg_phrase_of("%s", key)};
    json_t *config = NULL;
    FPG_TRY(fpg_parse_json(json_string_value(text), json_string_length(text), 0, &config, NULL));
    const fpg_status status = !config ? fpg_refuse_config(&at, text)
                              : rules ? fpg_check_config(&at, config, rules)
                                      : declare(model, &at, config);
    json_decref(config);
    return status;
}

fpg_status fpg_read_quantization_configs(fpg_model *model) {
    const bool is_folder = model->container == FPG_MODEL_FOLDER;
    const fpg_config_place at = {.path = model->path, .source = FPG_CONFIG_NAME};
    FPG_TRY(is_folder ? read_model_config(model, &at, model->config) : FPG_OK);
    if (!fpg_has_unclaimed_codes(model)) {
        return FPG_OK;
    }
    const char *name = fpg_file_name(model->path);
    const bool is_from_folder =
        !is_folder && (strcmp(name, FPG_USUAL_FILE_NAME) == 0 || fpg_is_numbered_shard(name));
    FPG_TRY(is_from_folder ? read_file(model, FPG_CONFIG_NAME, read_model_config) : FPG_OK);
    for (size_t i = 0; i < model->shard_count; i++) {
        FPG_TRY(read_metadata(model, &model->shards[i], FPG_QUANTISATION_KEY, NULL));
    }
    for (const fpg_checkpoint_layout *const *l = fpg_checkpoint_layouts; *l; l++) {
        if ((is_folder || is_from_folder) && fpg_is_config_file_of(*l, model, (*l)->config_file)) {
            FPG_TRY(read_file(model, (*l)->config_file, declare));
        }
        for (size_t i = 0; (*l)->metadata_key && i < model->shard_count; i++) {
            FPG_TRY(
                read_metadata(model, &model->shards[i], (*l)->metadata_key, (*l)->config_rules));
        }
    }
    return FPG_OK;
}
