// Plans a conversion: the container, the weights, the layout, the config, and each array's name.
#include "checkpoint/convert/plan.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "checkpoint/convert/repack.h"
#include "checkpoint/folder.h"
#include "checkpoint/formats.h"
#include "checkpoint/layouts/compressed_tensors.h"
#include "checkpoint/layouts/fpgen.h"
#include "checkpoint/layouts/table.h"
#include "checkpoint/quantise/quantiser.h"
#include "checkpoint/quantise/transcode.h"
#include "io/npy.h"

static fpg_container container_for(const fpg_model *model, const char *path) {
    return fpg_ends_with(path, ".npy")           ? FPG_NPY_FILE
           : fpg_ends_with(path, ".safetensors") ? FPG_SAFETENSORS_FILE
                                                 : model->container;
}

// NumPy has three floats and int8. Any other format is written as raw words.
static fpg_weight_arrays npy_arrays(const fpg_entry *shape, const fpg_format *format) {
    const fpg_dtype *native = fpg_native_dtype(format);
    fpg_weight_arrays arrays = {0};
    fpg_add_part(&arrays, "", native && fpg_npy_has_type(native) ? native : fpg_word_dtype(format),
                 *shape);
    return arrays;
}

static bool has_foreign_layout(const fpg_conversion *c) {
    return c->layout != &fpg_own_layout;
}

// Whether the format is fp32, fp16 or bf16, which any loader reads with no layout.
static bool is_plain_type(const fpg_format *format) {
    const fpg_dtype *native = fpg_is_scaled(format) ? NULL : fpg_native_dtype(format);
    return native && native->bits >= 16;
}

// gpt-oss stores its experts transposed, so that blocks run along the inputs. Their elements are
// recognised by the extra dimension that holds one block.
bool fpg_is_read_transposed(const fpg_conversion *c, size_t index) {
    const fpg_weight *w = &c->model->weights[index];
    return w->is_transposed ||
           (w->scale && !w->recorded && w->elements.array->entry.rank > w->entry.rank &&
            fpg_is_inputs_by_outputs(w));
}

// Blocks must run along a layer's inputs (K), so fpgen's layout transposes a weight that is inputs
// x outputs. A weight that is already quantised keeps the order that it has.
static bool is_written_transposed(const fpg_conversion *c, size_t index) {
    const fpg_weight *w = &c->model->weights[index];
    if (c->container == FPG_NPY_FILE || is_plain_type(c->format)) {
        return false;
    }
    return fpg_can_transpose(w) ? !has_foreign_layout(c) && fpg_is_inputs_by_outputs(w)
                                : fpg_is_read_transposed(c, index);
}

fpg_stored_weight fpg_planned_weight(const fpg_conversion *c, size_t index) {
    const fpg_weight *w = &c->model->weights[index];
    fpg_stored_weight stored = fpg_stored_weight_of(w);
    if (c->choices[index] != FPG_SELECTED) {
        return stored;
    }
    stored.format = c->format;
    stored.is_transposed = is_written_transposed(c, index);
    stored.is_stacked = w->entry.rank > 2 && (stored.is_stacked || fpg_is_stack_of_experts(w));
    if (stored.is_transposed != fpg_is_read_transposed(c, index)) {
        stored.entry.shape[w->entry.rank - 1] = w->entry.shape[w->entry.rank - 2];
        stored.entry.shape[w->entry.rank - 2] = w->entry.shape[w->entry.rank - 1];
    }
    return stored;
}

fpg_weight_arrays fpg_planned_arrays(const fpg_conversion *c, size_t index) {
    const fpg_weight *w = &c->model->weights[index];
    if (c->choices[index] == FPG_DROPPED) {
        return (fpg_weight_arrays){0};
    }
    if (c->choices[index] == FPG_SELECTED) {
        const fpg_stored_weight stored = fpg_planned_weight(c, index);
        const fpg_weight_arrays arrays = c->container == FPG_NPY_FILE
                                             ? npy_arrays(&stored.entry, c->format)
                                             : c->layout->arrays_for(&stored);
        return arrays.count ? arrays : fpg_own_layout_arrays(&stored);
    }
    // An FP8 weight with no scales gets a record. Beside scaled weights, it would otherwise seem to
    // have lost its scales.
    const bool is_bare =
        w->element && !w->scale && w->elements.bits == 8 && c->model->container != FPG_NPY_FILE;
    const fpg_array *parts[FPG_MAX_FOREIGN_PARTS];
    fpg_weight_arrays arrays = {.needs_record = w->recorded || is_bare,
                                .count = fpg_parts_of(w, parts),
                                .bytes = w->entry.bytes};
    for (size_t i = 0; i < arrays.count; i++) {
        arrays.parts[i] = parts[i]->entry;
    }
    return arrays;
}

char *fpg_planned_name(const fpg_conversion *c, size_t index, const fpg_weight_arrays *arrays,
                       size_t part) {
    char *name = NULL;
    if (c->choices[index] != FPG_SELECTED) {
        return strdup(arrays->parts[part].name);
    }
    const char *stem = c->model->weights[index].entry.name;
    const int length = (int)(strlen(stem) - arrays->replaced_bytes);
    return asprintf(&name, "%.*s%s", length, stem, arrays->suffixes[part]) < 0 ? NULL : name;
}

size_t fpg_planned_shard(const fpg_conversion *c, size_t index) {
    return c->container == FPG_MODEL_FOLDER ? c->model->weights[index].elements.array->shard : 0;
}

// Whether a selected weight needs converting at all, given the target format.
static fpg_choice choice_for_target(const fpg_conversion *c, const fpg_weight *w) {
    if (fpg_is_scaled(c->format) && w->rows * w->columns == 0) {
        return FPG_LEFT_EMPTY;
    }
    if (c->container == FPG_NPY_FILE || c->model->container == FPG_NPY_FILE || w->scale) {
        return FPG_SELECTED;
    }
    if (!fpg_is_scaled(c->format) && !w->is_transposed &&
        fpg_same_encoding(&w->element->description, &c->format->description)) {
        return FPG_LEFT_ALIKE;
    }
    return FPG_SELECTED;
}

static fpg_status check_name(const char *path) {
    static const char *const foreign[] = {
        ".gguf",  ".ggml", ".bin",     ".pt",     ".pth", ".ckpt", ".onnx", ".npz", ".h5", ".hdf5",
        ".keras", ".pkl",  ".msgpack", ".tflite", ".pb",  ".json", ".zip",  ".tar", ".gz"};
    const char *ending = strrchr(fpg_file_name(path), '.');
    for (size_t i = 0; ending && i < FPG_COUNT(foreign); i++) {
        if (strcasecmp(ending, foreign[i]) == 0) {
            return FPG_INVALID("fpgen writes no %s files; name a .safetensors file, a .npy file or "
                               "a folder",
                               foreign[i]);
        }
    }
    return FPG_OK;
}

// peft would take the codes of a quantised adapter for its values.
static fpg_status check_not_adapter(const fpg_conversion *c) {
    const fpg_model *model = c->model;
    char *path = fpg_join_path(model->path, "adapter_config.json");
    FPG_TRY(path ? FPG_OK : FPG_NO_MEMORY());
    const bool is_adapter =
        (!model->config && access(path, F_OK) == 0) ||
        !strcmp(fpg_file_name(model->shards->path), "adapter_model.safetensors");
    free(path);
    return is_adapter && !is_plain_type(c->format)
               ? fpg_refuse_file(model->path,
                                 "it is a peft adapter, which loads only as fp32, fp16 or bf16; "
                                 "merge it into its base model, and convert that")
               : FPG_OK;
}

static fpg_status check_npy(const fpg_conversion *c) {
    const fpg_model *model = c->model;
    if (fpg_is_scaled(c->format)) {
        return FPG_INVALID(
            "a .npy file has no room for the scales of %s; write a .safetensors file",
            c->format->description.name);
    }
    if (model->count != 1) {
        return fpg_refuse_file(model->path, "it holds %zu tensors, and a .npy file holds one",
                               model->count);
    }
    return model->weights->element || fpg_npy_has_type(model->weights->entry.dtype)
               ? FPG_OK
               : fpg_refuse_file(model->path, "fpgen writes no .npy file of the type %s",
                                 model->weights->entry.dtype->name);
}

// Such a conversion looks like a mere repacking, but would lose what the calibration gained.
static fpg_status check_not_permuted(const fpg_conversion *c, const fpg_weight *w) {
    return w->is_permuted && fpg_has_blocks_of(w, c->format) &&
                   fpg_storage_bits(c->format) == w->elements.bits
               ? fpg_refuse_file(
                     c->model->path,
                     "the groups of `%.200s` are not consecutive columns (`desc_act` or "
                     "`actorder`), so %s cannot keep its values. Convert it to fp32, "
                     "which does; quantise that if you accept a second rounding",
                     w->entry.name, c->format->description.name)
               : FPG_OK;
}

static fpg_status list_arrays(fpg_conversion *c, size_t index, json_t *shard_names) {
    const fpg_weight_arrays arrays = fpg_planned_arrays(c, index);
    json_t *shard = json_array_get(shard_names, fpg_planned_shard(c, index));
    c->bytes += arrays.bytes;
    for (size_t part = 0; part < arrays.count; part++) {
        char *name = fpg_planned_name(c, index, &arrays, part);
        fpg_status status = name ? FPG_OK : FPG_NO_MEMORY();
        if (name && (json_object_get(c->weight_map, name) || !strcmp(name, FPG_METADATA_KEY))) {
            status = fpg_refuse_file(c->model->path,
                                     "two tensors would both be written as `%.200s`; leave one "
                                     "alone with --exclude",
                                     name);
        } else if (name && json_object_set(c->weight_map, name, shard) != 0) {
            status = FPG_NO_MEMORY();
        }
        free(name);
        FPG_TRY(status);
    }
    return FPG_OK;
}

static fpg_status map_weights(fpg_conversion *c) {
    json_t *shard_names = json_array();
    for (size_t i = 0; i < c->model->shard_count; i++) {
        json_array_append_new(shard_names,
                              json_string_nocheck(fpg_file_name(c->model->shards[i].path)));
    }
    fpg_status status = FPG_OK;
    for (size_t i = 0; status == FPG_OK && i < c->model->count; i++) {
        status = list_arrays(c, i, shard_names);
    }
    json_decref(shard_names);
    return status;
}

// Decides what becomes of `quantization_config`. It names one layout for the whole model, so a
// weight that stays in another tool's layout cannot be mixed with converted ones.
static fpg_status choose_config(fpg_conversion *c) {
    const fpg_weight *unconverted = NULL; // a weight that stays in another tool's layout
    bool changes_layout = false;
    bool writes_foreign = false;
    bool has_record = false;
    for (size_t i = 0; i < c->model->count; i++) {
        const fpg_weight *w = &c->model->weights[i];
        const fpg_weight_arrays arrays = fpg_planned_arrays(c, i);
        if (c->choices[i] == FPG_SELECTED) {
            changes_layout |= w->scale || arrays.is_foreign || arrays.needs_record;
            writes_foreign |= arrays.is_foreign;
            has_record |= arrays.needs_record;
        } else {
            unconverted = w->scale && !w->recorded ? w : unconverted;
            has_record |= w->recorded != NULL;
        }
    }
    if (unconverted && changes_layout && c->has_config) {
        return fpg_refuse_file(
            c->model->path,
            "`%.200s` is quantised and excluded, and no config can describe it "
            "beside the converted weights; convert the whole model to bf16 first",
            unconverted->entry.name);
    }
    c->config_layout = has_record ? &fpg_own_layout : writes_foreign ? c->layout : NULL;
    c->keeps_quantization_config = !c->config_layout && (unconverted || !changes_layout);
    // Activation scales are dropped along with the quantisation that they served.
    for (size_t i = 0; changes_layout && !unconverted && i < c->model->count; i++) {
        c->choices[i] = c->model->weights[i].is_activation_scale ? FPG_DROPPED : c->choices[i];
    }
    return FPG_OK;
}

// A folder in which some weight stays in fpgen's layout must use that layout throughout.
static fpg_status settle_layout(fpg_conversion *c) {
    const fpg_model *model = c->model;
    FPG_TRY(c->reader || c->container == FPG_MODEL_FOLDER ? fpg_load_model_types() : FPG_OK);
    for (size_t i = 0; c->container == FPG_MODEL_FOLDER && i < model->count; i++) {
        if (c->choices[i] != FPG_SELECTED && model->weights[i].recorded) {
            if (c->layout_name && has_foreign_layout(c)) {
                return fpg_refuse_file(
                    model->path,
                    "`%.200s` would stay in fpgen's layout, which no folder can mix with %s",
                    model->weights[i].entry.name, c->layout_name);
            }
            c->layout = &fpg_own_layout;
        }
    }
    if (c->reader && !json_object_get(fpg_readers(), c->reader)) {
        return FPG_INVALID("--reader takes transformers or vllm, not `%.80s`", c->reader);
    }
    if (c->reader && !is_plain_type(c->format) &&
        !(has_foreign_layout(c) && c->container == FPG_MODEL_FOLDER)) {
        return FPG_INVALID("--reader is for a folder in the compressed-tensors or awq layout");
    }
    if (c->layout->architectures && c->container != FPG_MODEL_FOLDER) {
        return FPG_INVALID("the %s layout needs a config, so it is only for a model's folder",
                           c->layout->quant_method);
    }
    return FPG_OK;
}

static bool can_transcode(const fpg_conversion *c, size_t index) {
    const fpg_weight *w = &c->model->weights[index];
    const bool is_stacked = fpg_planned_weight(c, index).is_stacked;
    const int64_t matrix_rows = is_stacked ? w->entry.shape[w->entry.rank - 2] : w->rows;
    return c->choices[index] == FPG_SELECTED &&
           fpg_plan_transcoding(w, matrix_rows, c->format).element;
}

static fpg_status choose_weights(const fpg_selection *selection, fpg_conversion *c) {
    const fpg_model *model = c->model;
    const bool is_npy = c->container == FPG_NPY_FILE || model->container == FPG_NPY_FILE;
    fpg_selection for_layout = *selection;
    const bool is_for_reader = c->reader && !c->layout_name && !is_plain_type(c->format);
    FPG_TRY(fpg_find_layout(is_for_reader ? FPG_COMPRESSED_TENSORS : c->layout_name, c->format,
                            &c->layout));
    for_layout.leaves_stacks = has_foreign_layout(c);
    FPG_TRY(fpg_select_weights(model, &for_layout, c->choices));
    FPG_TRY(fpg_check_patterns(model, selection));
    FPG_TRY(settle_layout(c));
    for (size_t i = 0; i < model->count; i++) {
        if (c->choices[i] == FPG_SELECTED || (is_npy && model->weights[i].element)) {
            c->choices[i] = choice_for_target(c, &model->weights[i]);
        }
        c->outcomes[i] = (fpg_weight_outcome){
            .is_transcoded = can_transcode(c, i), .may_round = true, .next_fused = i};
    }
    FPG_TRY(fpg_plan_repacking(selection, c));
    if (c->layout->fit_to_reader && c->container == FPG_MODEL_FOLDER) {
        const fpg_layout_request request = {c->layout, model, c->format, c->reader, c->choices};
        FPG_TRY(c->layout->fit_to_reader(&request));
    }
    return c->layout->fuses_tensor_scales && c->format->rule.has_tensor_scale
               ? fpg_link_fused_weights(c)
               : FPG_OK;
}

fpg_status fpg_plan_conversion(const fpg_selection *selection, fpg_conversion *c) {
    const fpg_model *model = c->model;
    c->container = container_for(model, c->path);
    c->has_config = model->config && c->container == FPG_MODEL_FOLDER;
    c->choices = calloc(model->count + 1, sizeof *c->choices);
    c->outcomes = calloc(model->count + 1, sizeof *c->outcomes);
    c->weight_map = json_object();
    c->skipped = json_array();
    FPG_TRY(c->choices && c->outcomes && c->weight_map && c->skipped ? FPG_OK : FPG_NO_MEMORY());
    FPG_TRY(fpg_check_streamable(c->format));
    FPG_TRY(c->container == FPG_NPY_FILE ? check_npy(c) : FPG_OK);
    FPG_TRY(check_name(c->path));
    FPG_TRY(check_not_adapter(c));
    FPG_TRY(choose_weights(selection, c));
    FPG_TRY(choose_config(c));
    for (size_t i = 0; i < model->count; i++) {
        c->selected_count += c->choices[i] == FPG_SELECTED;
        FPG_TRY(c->choices[i] == FPG_SELECTED ? check_not_permuted(c, &model->weights[i]) : FPG_OK);
    }
    return map_weights(c);
}

const char *fpg_planned_layout_name(const fpg_conversion *c) {
    for (size_t i = 0; i < c->model->count; i++) {
        if (c->choices[i] == FPG_SELECTED && fpg_planned_arrays(c, i).needs_record) {
            return fpg_own_layout.quant_method;
        }
    }
    return c->selected_count && has_foreign_layout(c) ? c->layout->quant_method : NULL;
}

void fpg_free_conversion(fpg_conversion *c) {
    free(c->choices);
    free(c->outcomes);
    json_decref(c->weight_map);
    json_decref(c->skipped);
}
