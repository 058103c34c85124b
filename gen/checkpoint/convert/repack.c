#include "checkpoint/convert/repack.h"

#include <stdlib.h>

#include "checkpoint/layouts/fpgen.h"
#include "checkpoint/layouts/support/reader_check.h"
#include "checkpoint/quantise/loader.h"

static fpg_status keep_weight(fpg_conversion *c, size_t index) {
    const fpg_weight *w = &c->model->weights[index];
    c->outcomes[index].may_round = false;
    if (!w->scale && !w->recorded) {
        c->choices[index] = FPG_LEFT_UNQUANTISED;
        return FPG_OK;
    }
    return c->outcomes[index].is_transcoded
               ? FPG_OK
               : fpg_refuse_file(c->model->path,
                                 "other weights keep their values as %s, but `%.200s` would be "
                                 "rounded again. Choose a format that holds its elements, blocks "
                                 "and scales, or `--include` it to accept that",
                                 c->format->description.name, w->entry.name);
}

fpg_status fpg_plan_repacking(const fpg_selection *selection, fpg_conversion *c) {
    const fpg_model *model = c->model;
    bool repacks = false;
    for (size_t i = 0; i < model->count; i++) {
        repacks |= c->outcomes[i].is_transcoded && model->container == FPG_MODEL_FOLDER &&
                   (c->layout != &fpg_own_layout || !model->weights[i].recorded);
    }
    if (!repacks) {
        return FPG_OK;
    }
    fpg_selection only_included = *selection;
    only_included.takes_none = true;
    fpg_choice *included = calloc(model->count, sizeof *included);
    fpg_status status =
        included ? fpg_select_weights(model, &only_included, included) : FPG_NO_MEMORY();
    for (size_t i = 0; status == FPG_OK && i < model->count; i++) {
        if (c->choices[i] == FPG_SELECTED && included[i] != FPG_SELECTED) {
            status = keep_weight(c, i);
        }
    }
    free(included);
    return status;
}

// ---- Fused weights ----

static fpg_status link_by_key(fpg_conversion *c) {
    json_t *firsts = json_object();
    bool is_ok = firsts != NULL;
    for (size_t i = 0; is_ok && i < c->model->count; i++) {
        const fpg_phrase key = fpg_fusion_key(&c->model->weights[i]);
        const json_t *found = json_object_get(firsts, key.text);
        if (c->choices[i] == FPG_SELECTED && found) {
            fpg_weight_outcome *first = &c->outcomes[json_integer_value(found)];
            c->outcomes[i].next_fused = first->next_fused;
            first->next_fused = i;
        } else if (c->choices[i] == FPG_SELECTED && *key.text) {
            is_ok = json_object_set_new(firsts, key.text, json_integer((int64_t)i)) == 0;
        }
    }
    json_decref(firsts);
    return is_ok ? FPG_OK : FPG_NO_MEMORY();
}

// Finds a member of the weight's group that will not have the weight's tensor scale, or NULL.
static fpg_status find_other_scale(const fpg_conversion *c, size_t index,
                                   const fpg_weight **other) {
    const fpg_weight *first = &c->model->weights[index];
    float scales[2];
    FPG_TRY(fpg_load_tensor_scale(first, &scales[0]));
    for (size_t i = c->outcomes[index].next_fused; i != index; i = c->outcomes[i].next_fused) {
        const fpg_weight *w = &c->model->weights[i];
        FPG_TRY(fpg_load_tensor_scale(w, &scales[1]));
        if (!c->outcomes[i].is_transcoded || w->divides != first->divides ||
            scales[0] != scales[1]) {
            *other = w;
        }
    }
    return FPG_OK;
}

static void unlink_group(fpg_conversion *c, size_t index) {
    while (c->outcomes[index].next_fused != index) {
        const size_t next = c->outcomes[index].next_fused;
        c->outcomes[index].next_fused = index;
        index = next;
    }
}

// Unless a reader is named, the folder must suit a server too.
static fpg_status settle_group(fpg_conversion *c, size_t index) {
    const fpg_weight *other = NULL;
    FPG_TRY(find_other_scale(c, index, &other));
    if (!other || (c->reader && !fpg_reader_fuses_layers(c->reader))) {
        unlink_group(c, index);
        return FPG_OK;
    }
    c->outcomes[index].is_transcoded = false;
    return c->outcomes[index].may_round
               ? FPG_OK
               : fpg_refuse_file(c->model->path,
                                 "servers fuse `%.160s` and `%.160s`, which would have to be "
                                 "rounded again under one tensor scale. `--include` them to accept "
                                 "that; `--reader transformers` and `--layout fpgen` keep them",
                                 c->model->weights[index].entry.name, other->entry.name);
}

fpg_status fpg_link_fused_weights(fpg_conversion *c) {
    FPG_TRY(link_by_key(c));
    for (size_t i = 0; i < c->model->count; i++) {
        if (c->outcomes[i].is_transcoded && c->outcomes[i].next_fused != i) {
            FPG_TRY(settle_group(c, i));
        }
    }
    return FPG_OK;
}
