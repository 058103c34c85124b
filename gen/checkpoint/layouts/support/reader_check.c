// Looks for an "obstacle", a reason why a reader would misread the folder. What each reader can
// load is under "readers" in model_types.json.
#include "checkpoint/layouts/support/reader_check.h"

#include <string.h>

#include "checkpoint/folder.h"
#include "checkpoint/formats.h"

#define USUAL_READER "transformers"

static bool ends_inside_block(const fpg_format *format, const fpg_weight *w) {
    const int64_t group = format->rule.block_rows == 1 ? format->rule.block_columns : 0;
    return group && w->columns % group != 0;
}

// A reader takes only a `weight` that the layout holds, and whose rows end with a whole group.
static bool can_load(const fpg_layout_request *r, const char *reader, const fpg_weight *w) {
    const fpg_stored_weight stored = {w->entry, r->format, w->is_transposed, false};
    return (!r->layout->architectures || w->layer.role == FPG_ROLE_LINEAR) && !w->layer.is_tied &&
           !fpg_unsupported_type(reader, r->model->config, w->layer.role) &&
           r->layout->arrays_for(&stored).count && fpg_ends_with(w->entry.name, ".weight") &&
           !ends_inside_block(r->format, w);
}

typedef struct {
    const fpg_layout_request *request;
    const char *reader, *dtype;
    const json_t *abilities;
    json_t *groups; // maps each group's key to the index of its first weight
    fpg_phrase obstacle;
} reader_check;

static bool is_converted(const reader_check *check, size_t index) {
    const fpg_layout_request *r = check->request;
    return r->choices[index] == FPG_SELECTED &&
           can_load(r, check->reader, &r->model->weights[index]);
}

bool fpg_reader_fuses_layers(const char *reader) {
    return json_is_true(json_object_get(json_object_get(fpg_readers(), reader), "fuses_layers"));
}

// Weights that the reader merges, a block's experts or fused layers, must all be converted or none.
static fpg_status check_group(reader_check *check, size_t index) {
    const fpg_weight *weights = check->request->model->weights;
    const fpg_layer *layer = &weights[index].layer;
    const fpg_phrase key = fpg_is_expert(layer->role) ? fpg_parent_of(layer->name)
                           : fpg_reader_fuses_layers(check->reader)
                               ? fpg_fusion_key(&weights[index])
                               : (fpg_phrase){{0}};
    const json_t *found = json_object_get(check->groups, key.text);
    if (!found) {
        return !*key.text ||
                       !json_object_set_new(check->groups, key.text, json_integer((int64_t)index))
                   ? FPG_OK
                   : FPG_NO_MEMORY();
    }
    const size_t first = (size_t)json_integer_value(found);
    if (is_converted(check, first) != is_converted(check, index)) {
        check->obstacle =
            fpg_phrase_of("it fuses `%.80s` and `%.80s`, and only one would be converted",
                          weights[first].entry.name, weights[index].entry.name);
    }
    return FPG_OK;
}

static bool lists_format(const reader_check *check, const char *ability) {
    return fpg_list_has(json_object_get(check->abilities, ability),
                        check->request->layout->find_format(check->request->format));
}

// The obstacle to one matrix of one expert, or "".
static const char *obstacle_to_expert(const reader_check *check, bool is_quantised) {
    if (!is_quantised) {
        return lists_format(check, "formats_beside_plain_experts")
                   ? ""
                   : "it cannot take unquantised experts beside this format";
    }
    if (lists_format(check, "expert_formats_in_bfloat16")) {
        return strcmp(check->dtype, "bfloat16") == 0
                   ? ""
                   : "it takes experts in this format only in a bf16 "
                     "model, so convert to that first";
    }
    if (lists_format(check, "expert_formats_in_scale_dtype")) {
        const fpg_dtype *scale = fpg_native_dtype(fpg_scale_of(check->request->format));
        return strcmp(check->dtype, fpg_torch_name(scale)) == 0
                   ? ""
                   : "it takes integer experts only if their scales have the model's dtype";
    }
    return lists_format(check, "expert_formats") ? "" : "it cannot take experts in this format";
}

static fpg_status check_weight(reader_check *check, size_t index) {
    const fpg_layout_request *r = check->request;
    const fpg_weight *w = &r->model->weights[index];
    const int block_rows = (int)r->format->rule.block_rows;
    if (r->choices[index] == FPG_SELECTED && !is_converted(check, index) &&
        (w->scale || w->recorded)) {
        check->obstacle =
            ends_inside_block(r->format, w)
                ? fpg_phrase_of(
                      "it wants whole groups, and %d does not divide the %lld columns of `%.120s`",
                      (int)r->format->rule.block_columns, (long long)w->columns, w->entry.name)
                : fpg_phrase_of("it wants `%.160s` unquantised", w->entry.name);
    } else if (fpg_is_expert(w->layer.role) && w->entry.rank == 2) {
        check->obstacle =
            fpg_phrase_of("%s", obstacle_to_expert(check, is_converted(check, index)));
    } else if (fpg_reader_fuses_layers(check->reader) && block_rows && w->rows % block_rows &&
               is_converted(check, index)) {
        // This applies to every layer, since the files may hold some already fused.
        check->obstacle =
            fpg_phrase_of("it fuses layers, and `%.160s` ends inside a block of %d rows",
                          w->entry.name, block_rows);
    }
    return *check->obstacle.text ? FPG_OK : check_group(check, index);
}

static bool has_architecture(const json_t *config, const char *names) {
    const char *name =
        json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
    return name && strstr(fpg_phrase_of(" %s ", names).text, fpg_phrase_of(" %.80s ", name).text);
}

static fpg_phrase obstacle_to_type(const reader_check *check) {
    const json_t *config = check->request->model->config;
    const char *unknown = fpg_unknown_model_type(config);
    if (unknown) {
        return !config    ? fpg_phrase_of("the folder has no config.json")
               : *unknown ? fpg_phrase_of("fpgen does not know the model type `%.80s`", unknown)
                          : fpg_phrase_of("its config names no `model_type`");
    }
    const char *architectures = check->request->layout->architectures;
    if (architectures && !has_architecture(config, architectures)) {
        return fpg_phrase_of("it is known to load only these: %s", architectures);
    }
    const char *unsupported = fpg_unsupported_type(check->reader, config, FPG_ROLE_LINEAR);
    if (unsupported) {
        return fpg_phrase_of("it is not known to load quantised `%.80s` models", unsupported);
    }
    const bool is_usable =
        strcmp(check->dtype, "float16") == 0
            ? !fpg_overflows_float16(config)
            : !strcmp(check->dtype, "bfloat16") || !strcmp(check->dtype, "float32");
    return is_usable ? (fpg_phrase){{0}}
                     : fpg_phrase_of("not with the dtype `%.40s`, so convert to bf16 or fp32 first",
                                     check->dtype);
}

// Leaves `obstacle` empty if there is none.
static fpg_status find_obstacle(const fpg_layout_request *r, const char *reader,
                                fpg_phrase *obstacle) {
    reader_check check = {.request = r,
                          .reader = reader,
                          .dtype = fpg_model_dtype(r->model),
                          .abilities = json_object_get(fpg_readers(), reader),
                          .groups = json_object()};
    check.obstacle = obstacle_to_type(&check);
    fpg_status status = check.groups ? FPG_OK : FPG_NO_MEMORY();
    for (size_t i = 0; status == FPG_OK && !*check.obstacle.text && i < r->model->count; i++) {
        status = check_weight(&check, i);
    }
    json_decref(check.groups);
    *obstacle = check.obstacle;
    return status;
}

static fpg_status refuse(const fpg_layout_request *r, const char *reader, const char *obstacle) {
    fpg_phrase others = {{0}};
    const char *name = NULL;
    json_t *unused = NULL;
    json_object_foreach (fpg_readers(), name, unused) {
        fpg_phrase other_obstacle = {{0}};
        FPG_TRY(find_obstacle(r, name, &other_obstacle));
        others = *other_obstacle.text ? others
                                      : fpg_phrase_of("%s, or `--reader %s`", others.text, name);
    }
    return fpg_refuse_file(r->model->path,
                           "%s may not load it correctly as %s in the %s layout: %s. "
                           "Use `--layout fpgen`, which loads after `import fpgen.transformers`%s",
                           reader, r->format->description.name, r->layout->quant_method, obstacle,
                           others.text);
}

fpg_status fpg_fit_to_reader(const fpg_layout_request *r) {
    const char *reader = r->reader ? r->reader : USUAL_READER;
    fpg_phrase obstacle = {{0}};
    FPG_TRY(find_obstacle(r, reader, &obstacle));
    FPG_TRY(*obstacle.text ? refuse(r, reader, obstacle.text) : FPG_OK);
    for (size_t i = 0; i < r->model->count; i++) {
        const fpg_weight *w = &r->model->weights[i];
        if (r->choices[i] == FPG_SELECTED && !can_load(r, reader, w)) {
            r->choices[i] =
                ends_inside_block(r->format, w) ? FPG_LEFT_PARTIAL_BLOCK : FPG_LEFT_UNLOADABLE;
        }
    }
    return FPG_OK;
}
