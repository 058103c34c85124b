#include "checkpoint/model.h"

#include <stdlib.h>
#include <string.h>

// Arrays and weights both start with their entry.
static int by_name(const void *a, const void *b) {
    return strcmp(((const fpg_entry *)a)->name, ((const fpg_entry *)b)->name);
}

const void *fpg_sort_by_name(void *items, size_t count, size_t size) {
    qsort(items, count, size, by_name);
    for (char *item = items; count > 1; count--, item += size) {
        if (by_name(item, item + size) == 0) {
            return item;
        }
    }
    return NULL;
}

typedef struct {
    const char *stem, *suffix;
    size_t length;
} joined_name;

static int by_joined_name(const void *key, const void *item) {
    const joined_name *wanted = key;
    const char *name = ((const fpg_entry *)item)->name;
    const int order = strncmp(wanted->stem, name, wanted->length);
    return order ? order : strcmp(wanted->suffix, name + wanted->length);
}

fpg_array *fpg_find_array(const fpg_model *model, const char *stem, size_t length,
                          const char *suffix) {
    return bsearch(&(joined_name){stem, suffix, length}, model->arrays, model->array_count,
                   sizeof(fpg_array), by_joined_name);
}

fpg_array *fpg_find_part(const fpg_model *model, const char *stem, size_t length,
                         const char *suffix) {
    fpg_array *found = fpg_find_array(model, stem, length, suffix);
    return found && !found->is_claimed ? found : NULL;
}

const fpg_weight *fpg_find_weight(const fpg_model *model, const char *stem, size_t length,
                                  const char *suffix) {
    return bsearch(&(joined_name){stem, suffix, length}, model->weights, model->count,
                   sizeof(fpg_weight), by_joined_name);
}

bool fpg_has_array_ending(const fpg_model *model, const char *suffix) {
    for (size_t i = 0; i < model->array_count; i++) {
        if (fpg_ends_with(model->arrays[i].entry.name, suffix)) {
            return true;
        }
    }
    return false;
}

bool fpg_has_unclaimed_codes(const fpg_model *model) {
    for (const fpg_array *a = model->arrays; a < model->arrays + model->array_count; a++) {
        const bool is_narrow =
            a->entry.dtype->bits <= 8 && strcmp(a->entry.dtype->name, "BOOL") != 0;
        if (!a->is_claimed && (is_narrow || fpg_ends_with(a->entry.name, ".qweight") ||
                               fpg_ends_with(a->entry.name, "weight_packed"))) {
            return true;
        }
    }
    return false;
}

fpg_weight fpg_plain_weight(const fpg_array *array, const fpg_format *element) {
    const int64_t columns = fpg_columns_of(&array->entry);
    return (fpg_weight){
        .entry = array->entry,
        .rows = fpg_rows_of(&array->entry),
        .columns = columns,
        .element = element,
        .elements = {array, columns, array->entry.dtype->bits, .has_tight_rows = true}};
}

bool fpg_can_transpose(const fpg_weight *weight) {
    return !weight->scale && !weight->recorded && weight->elements.bits >= 8;
}

fpg_weight fpg_transposed_weight(const fpg_weight *weight, fpg_array *array) {
    const int last = weight->entry.rank - 1;
    fpg_weight view = *weight;
    *array = *weight->elements.array;
    array->transposed_rows = view.entry.shape[last - 1] = weight->entry.shape[last];
    view.columns = view.elements.columns = view.entry.shape[last] = weight->entry.shape[last - 1];
    view.rows = fpg_rows_of(&view.entry);
    view.elements.array = array;
    return view;
}

size_t fpg_parts_of(const fpg_weight *weight, const fpg_array *parts[FPG_MAX_FOREIGN_PARTS]) {
    const fpg_array *all[FPG_MAX_FOREIGN_PARTS] = {
        weight->elements.array, weight->scales.array,
        weight->tensor_scale ? weight->tensor_scale : weight->zero_points.array, // never both
        weight->shape, weight->group_index};
    size_t count = 0;
    for (size_t i = 0; i < FPG_COUNT(all); i++) {
        if (all[i]) {
            parts[count++] = all[i];
        }
    }
    return count;
}

fpg_status fpg_add_weight(fpg_model *model, fpg_weight weight, size_t length) {
    const fpg_array *parts[FPG_MAX_FOREIGN_PARTS];
    weight.entry.bytes = 0;
    for (size_t i = fpg_parts_of(&weight, parts); i-- > 0;) {
        model->arrays[parts[i] - model->arrays].is_claimed = true;
        weight.entry.bytes += parts[i]->entry.bytes;
    }
    weight.entry.name = strndup(weight.entry.name, length);
    model->weights[model->count++] = weight;
    return weight.entry.name ? FPG_OK : FPG_NO_MEMORY();
}

fpg_status fpg_find_layers(fpg_model *model) {
    FPG_TRY(model->config ? fpg_load_model_types() : FPG_OK);
    for (size_t i = 0; i < model->count; i++) {
        fpg_weight *w = &model->weights[i];
        FPG_TRY(fpg_find_layer(model->config, w->entry.name, &w->layer));
    }
    return FPG_OK;
}

void fpg_free_layers(fpg_model *model) {
    for (size_t i = 0; i < model->count; i++) {
        free(model->weights[i].layer.name);
    }
}

void fpg_close_model(fpg_model *model) {
    fpg_free_layers(model);
    for (size_t i = 0; i < model->shard_count; i++) {
        fpg_close_input(&model->shards[i].file);
        json_decref(model->shards[i].metadata);
        free(model->shards[i].path);
    }
    for (size_t i = 0; i < model->array_count; i++) {
        free((char *)model->arrays[i].entry.name);
    }
    for (size_t i = 0; i < model->count; i++) {
        free((char *)model->weights[i].entry.name);
    }
    free(model->shards);
    free(model->arrays);
    free(model->weights);
    free(model->index_name);
    free(model->index_text);
    free(model->config_text);
    json_decref(model->config);
    *model = (fpg_model){0};
}
