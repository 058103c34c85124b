// Groups a container's arrays into weights: first those that fpgen recorded, then those that
// another layout detects, and then each remaining array by itself.
#include "checkpoint/layouts/open.h"

#include <string.h>

#include "checkpoint/container.h"
#include "checkpoint/formats.h"
#include "checkpoint/layouts/fpgen.h"
#include "checkpoint/layouts/quantization_config.h"
#include "checkpoint/layouts/support/layer_parts.h"
#include "checkpoint/layouts/table.h"

static fpg_status detect_weights(fpg_model *model) {
    for (const fpg_array *a = model->arrays; a < model->arrays + model->array_count; a++) {
        for (size_t i = 0; fpg_checkpoint_layouts[i] && !a->is_claimed; i++) {
            const fpg_checkpoint_layout *layout = fpg_checkpoint_layouts[i];
            FPG_TRY(layout->detect_weight ? layout->detect_weight(model, a) : FPG_OK);
        }
    }
    return FPG_OK;
}

static fpg_status add_plain_weights(fpg_model *model) {
    for (const fpg_array *a = model->arrays; a < model->arrays + model->array_count; a++) {
        if (!a->is_claimed) {
            FPG_TRY(fpg_add_weight(model, fpg_plain_weight(a, fpg_format_of_dtype(a->entry.dtype)),
                                   strlen(a->entry.name)));
        }
    }
    return FPG_OK;
}

// GPTQ stores GPT-2's Conv1D as it does a Linear, and an embedding's tokens as its inputs.
static void orient_weights(fpg_model *model) {
    for (fpg_weight *w = model->weights; w < model->weights + model->count; w++) {
        const bool is_embedding = w->layer.role
                                      ? w->layer.role == FPG_ROLE_EMBEDDING
                                      : fpg_ends_with(w->entry.name, "embed_tokens.weight");
        w->is_transposed |= w->runs_along_inputs && (is_embedding || fpg_is_inputs_by_outputs(w));
    }
}

fpg_status fpg_open_model(const char *path, const fpg_model_options *options, fpg_model *model) {
    const fpg_model_options given = options ? *options : (fpg_model_options){0};
    FPG_TRY(fpg_open_container(path, given.stored, model));
    if (model->container == FPG_NPY_FILE) {
        return FPG_OK;
    }
    FPG_TRY(fpg_read_records(model));
    const bool detects = !given.keeps_saved_arrays || model->container == FPG_MODEL_FOLDER ||
                         !json_object_get(model->shards->metadata, FPG_SAVED_KEY);
    if (detects) {
        FPG_TRY(fpg_read_quantization_configs(model));
        FPG_TRY(detect_weights(model));
    }
    FPG_TRY(add_plain_weights(model));
    const fpg_entry *twice = fpg_sort_by_name(model->weights, model->count, sizeof *model->weights);
    if (twice) {
        return fpg_refuse_file(model->path, "two tensors are both `%.200s`", twice->name);
    }
    FPG_TRY(detects ? fpg_check_layers(model, given.unrelated) : FPG_OK);
    FPG_TRY(fpg_find_layers(model));
    orient_weights(model);
    return FPG_OK;
}
