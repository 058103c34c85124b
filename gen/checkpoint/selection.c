// Chooses weights by their roles, and then applies the user's patterns in order.
#include "checkpoint/selection.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

// ---- Guessing a role from a name ----

// This serves when there is no config or the model type is unknown. The guess decides only which
// tensors are converted by default, and which count as stacks of experts, so the output loads
// correctly even if it is wrong.

// Whether `part` is a whole dotted part of the name, as "gate" is of "mlp.gate.weight".
static bool has_part(const char *name, const char *part) {
    for (const char *at = strstr(name, part); at; at = strstr(at + 1, part)) {
        const char next = at[strlen(part)];
        if ((at == name || at[-1] == '.') && (next == '.' || next == '\0')) {
            return true;
        }
    }
    return false;
}

static bool seems_to_have_experts(const fpg_model *model) {
    for (size_t i = 0; i < model->count; i++) {
        if (has_part(model->weights[i].entry.name, "experts")) {
            return true;
        }
    }
    return false;
}

static bool is_embedding(const char *name) {
    return strcasestr(name, "embed") || has_part(name, "emb") || has_part(name, "tok_emb") ||
           has_part(name, "pos_emb") || has_part(name, "wte") || has_part(name, "wpe") ||
           has_part(name, "shared") || has_part(name, "relative_attention_bias");
}

static bool is_scale_or_bias(const char *name) {
    return fpg_ends_with(name, "scale") || fpg_ends_with(name, "scales") ||
           fpg_ends_with(name, "scale_inv") || has_part(name, "bias") ||
           fpg_ends_with(name, "_bias") || fpg_ends_with(name, "norm.weight");
}

static fpg_layer_role guess_role(const fpg_entry *entry, bool has_experts) {
    const char *name = entry->name;
    if (is_embedding(name) || has_part(name, "lm_head")) {
        return FPG_ROLE_EMBEDDING;
    }
    if (is_scale_or_bias(name)) {
        return FPG_ROLE_OTHER;
    }
    if (has_part(name, "router") ||
        (has_experts && (has_part(name, "gate") || has_part(name, "shared_expert_gate")))) {
        return FPG_ROLE_ROUTER;
    }
    return entry->rank == 2                                ? FPG_ROLE_LINEAR
           : entry->rank == 3 && has_part(name, "experts") ? FPG_ROLE_EXPERTS
                                                           : FPG_ROLE_OTHER;
}

// ---- Choosing ----

const char *fpg_choice_reason(fpg_choice choice) {
    static const char *const words[FPG_CHOICES] = {
        [FPG_LEFT_INTEGERS] = "not floating point",
        [FPG_LEFT_VECTOR] = "bias, norm or other vector",
        [FPG_LEFT_EMBEDDING] = "embedding or output layer",
        [FPG_LEFT_ROUTER] = "router of experts",
        [FPG_LEFT_OTHER] = "not the weight of a linear layer",
        [FPG_LEFT_UNKNOWN] = "no part of this model type",
        [FPG_LEFT_SCALES] = "scales",
        [FPG_LEFT_EXCLUDED] = "excluded",
        [FPG_LEFT_EMPTY] = "empty",
        [FPG_LEFT_ALIKE] = "already in this format",
        [FPG_LEFT_UNQUANTISED] = "unquantised in this quantised model; --include takes it",
        [FPG_LEFT_STACK] = "stacked experts, which only --layout fpgen holds",
        [FPG_LEFT_UNLOADABLE] = "no layer that the reader can load",
        [FPG_LEFT_PARTIAL_BLOCK] = "rows end inside a block, which the reader cannot load",
        [FPG_DROPPED] = "scale of activations, which is dropped",
    };
    return words[choice];
}

// Whether the glob matches the name, or consecutive dotted parts of it.
static fpg_status match(const char *pattern, const char *name, bool *fits) {
    static const char *const around[][2] = {{"", ""}, {"*.", ""}, {"", ".*"}, {"*.", ".*"}};
    *fits = strcmp(pattern, name) == 0;
    for (size_t i = 0; !*fits && i < FPG_COUNT(around); i++) {
        char *glob = NULL;
        if (asprintf(&glob, "%s%s%s", around[i][0], pattern, around[i][1]) < 0) {
            return FPG_NO_MEMORY();
        }
        *fits = fnmatch(glob, name, 0) == 0;
        free(glob);
    }
    return FPG_OK;
}

// Matches the name that the layer has in a loaded model with a head.
static fpg_status match_layer(const fpg_model *model, const char *pattern, const fpg_layer *layer,
                              bool *fits) {
    const char *prefix = json_string_value(json_array_get(fpg_base_prefixes(model->config), 0));
    const bool is_in_base = prefix && layer->role != FPG_ROLE_OUTPUT;
    const fpg_phrase name =
        is_in_base ? fpg_phrase_of("%s.%s", prefix, layer->name) : fpg_phrase_of("%s", layer->name);
    return match(pattern, name.text, fits);
}

static fpg_choice usual_choice(const fpg_weight *w, fpg_layer_role role, bool leaves_stacks) {
    static const fpg_choice by_role[FPG_ROLES] = {
        [FPG_ROLE_UNKNOWN] = FPG_LEFT_UNKNOWN,     [FPG_ROLE_ROUTER] = FPG_LEFT_ROUTER,
        [FPG_ROLE_EMBEDDING] = FPG_LEFT_EMBEDDING, [FPG_ROLE_OUTPUT] = FPG_LEFT_EMBEDDING,
        [FPG_ROLE_OTHER] = FPG_LEFT_OTHER,
    };
    const bool is_left_stack = leaves_stacks && w->entry.rank > 2 && by_role[role] == FPG_SELECTED;
    return w->scale || w->recorded  ? FPG_SELECTED
           : w->is_activation_scale ? FPG_LEFT_SCALES
           : w->entry.rank < 2      ? FPG_LEFT_VECTOR
           : is_left_stack          ? FPG_LEFT_STACK
                                    : by_role[role];
}

static fpg_status apply_patterns(const fpg_model *model, const fpg_selection *selection,
                                 const fpg_weight *w, fpg_choice *choice) {
    for (size_t i = 0; i < selection->count; i++) {
        fpg_name_pattern *p = &selection->patterns[i];
        bool fits = false;
        FPG_TRY(match(p->text, w->entry.name, &fits));
        FPG_TRY(!fits && w->layer.role ? match_layer(model, p->text, &w->layer, &fits) : FPG_OK);
        p->has_matched |= fits;
        *choice = !fits ? *choice : p->includes ? FPG_SELECTED : FPG_LEFT_EXCLUDED;
    }
    return FPG_OK;
}

fpg_status fpg_select_weights(const fpg_model *model, const fpg_selection *selection,
                              fpg_choice *choices) {
    const bool is_known = !fpg_unknown_model_type(model->config);
    const bool has_experts = !is_known && seems_to_have_experts(model);
    for (size_t i = 0; i < model->count; i++) {
        const fpg_weight *w = &model->weights[i];
        const fpg_layer_role role =
            is_known || w->layer.role ? w->layer.role : guess_role(&w->entry, has_experts);
        choices[i] = selection->takes_all    ? FPG_SELECTED
                     : selection->takes_none ? FPG_LEFT_EXCLUDED
                                             : usual_choice(w, role, selection->leaves_stacks);
        FPG_TRY(apply_patterns(model, selection, w, &choices[i]));
        choices[i] = w->element ? choices[i] : FPG_LEFT_INTEGERS;
    }
    return FPG_OK;
}

typedef struct {
    const fpg_model *model;
    const char *pattern;
    bool fits;
} tied_search;

static fpg_status match_tied(void *context, const fpg_layer *layer) {
    tied_search *s = context;
    return layer->is_tied && !s->fits ? match_layer(s->model, s->pattern, layer, &s->fits) : FPG_OK;
}

// A file holds a tied weight under only one of its names, but a pattern may use any of them.
static fpg_status matches_tied_layer(const fpg_model *model, const char *pattern, bool *fits) {
    tied_search s = {model, pattern, false};
    FPG_TRY(fpg_unknown_model_type(model->config) ? match(pattern, "lm_head.weight", &s.fits)
                                                  : FPG_OK);
    FPG_TRY(fpg_visit_layers(model->config, match_tied, &s));
    *fits = s.fits;
    return FPG_OK;
}

fpg_status fpg_check_patterns(const fpg_model *model, const fpg_selection *selection) {
    for (size_t i = 0; i < selection->count; i++) {
        const fpg_name_pattern *p = &selection->patterns[i];
        bool fits = p->has_matched;
        FPG_TRY(fits || selection->has_module_names ? FPG_OK
                                                    : matches_tied_layer(model, p->text, &fits));
        if (!fits) {
            return FPG_INVALID("the pattern `%.200s` to %s fits no tensor; a pattern fits a whole "
                               "name, or a run of its dotted parts",
                               p->text, p->includes ? "include" : "exclude");
        }
    }
    return FPG_OK;
}

bool fpg_is_inputs_by_outputs(const fpg_weight *weight) {
    const fpg_layer_role role = weight->layer.role;
    return weight->entry.rank >= 2 &&
           (role == FPG_ROLE_CONV1D || role == FPG_ROLE_TRANSPOSED_EXPERTS);
}

bool fpg_is_stack_of_experts(const fpg_weight *weight) {
    const fpg_layer_role role = weight->layer.role;
    return weight->entry.rank == 3 && fpg_is_expert(role ? role : guess_role(&weight->entry, true));
}

fpg_phrase fpg_fusion_key(const fpg_weight *weight) {
    const fpg_layer *layer = &weight->layer;
    const bool is_one_expert = fpg_is_expert(layer->role) && weight->entry.rank == 2;
    if (!layer->fused_group && !is_one_expert) {
        return (fpg_phrase){{0}};
    }
    // An expert's gate and up projections are loaded into one parameter, whose name is their group.
    return fpg_phrase_of("%s %s", fpg_parent_of(fpg_parent_of(weight->entry.name).text).text,
                         layer->fused_group ? layer->fused_group : strrchr(layer->name, '.'));
}
