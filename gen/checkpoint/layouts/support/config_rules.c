// Walks a config beside its table of rules, and collects the block sizes that it names.
#include "checkpoint/layouts/support/config_rules.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const fpg_config_rule weight_rules[] = {
    FPG_ONE_OF("num_bits", "2 3 4 5 6 7 8"),
    FPG_ONE_OF("type", "float int"),
    FPG_ONE_OF("symmetric", "true false"),
    FPG_ONE_OF("strategy", "tensor channel group block tensor_group"),
    FPG_ONE_OF("dynamic", "false"),
    FPG_ONE_OF("actorder", "false weight static true group dynamic"),
    FPG_ANY("group_size"),
    FPG_ANY("block_structure"),
    FPG_ANY("scale_dtype"),
    FPG_ANY("zp_dtype"),
    FPG_ANY("observer"),
    FPG_ANY("observer_kwargs"),
    {0},
};

const fpg_config_rule fpg_config_group_rules[] = {
    FPG_FORMAT_RULE,
    FPG_ALGORITHM_RULES,
    FPG_ANY("targets"),
    FPG_FIELDS("weights", weight_rules),
    FPG_ANY("input_activations"),
    FPG_ANY("output_activations"),
    {0},
};

fpg_config_place fpg_place_inside(const fpg_config_place *outer, const char *key) {
    return (fpg_config_place){
        outer->path, outer->source,
        fpg_phrase_of("%s%s%s", outer->keys.text, *outer->keys.text ? "." : "", key)};
}

bool fpg_is_empty_json(const json_t *value) {
    return !value || json_is_null(value) || (json_is_object(value) && !json_object_size(value)) ||
           (json_is_array(value) && !json_array_size(value));
}

fpg_phrase fpg_json_phrase(const json_t *value) {
    return json_is_string(value)    ? fpg_phrase_of("%.80s", json_string_value(value))
           : json_is_number(value)  ? fpg_phrase_of("%g", json_number_value(value))
           : json_is_boolean(value) ? fpg_phrase_of("%s", json_is_true(value) ? "true" : "false")
                                    : fpg_phrase_of("...");
}

fpg_status fpg_refuse_config(const fpg_config_place *at, const json_t *value) {
    return fpg_refuse_file(at->path,
                           "%s has `%s: %s`, which fpgen does not understand and which may change "
                           "what the weights mean; " FPG_DEQUANTISE_HINT,
                           at->source, at->keys.text, fpg_json_phrase(value).text);
}

static bool is_rule_for(const fpg_config_rule *r, const char *key) {
    return r->lists_keys ? !strchr(key, ' ') && strstr(r->key, fpg_phrase_of(" %.80s ", key).text)
                         : strcmp(r->key, key) == 0 || strcmp(r->key, "*") == 0;
}

static fpg_status check_value(const fpg_config_place *outer, const char *key, json_t *value,
                              const fpg_config_rule *r) {
    while (r->key && !is_rule_for(r, key)) {
        r++;
    }
    if (fpg_is_empty_json(value) || (r->key && !r->values && !r->fields)) {
        return FPG_OK;
    }
    const fpg_config_place at = fpg_place_inside(outer, key);
    if (r->fields) {
        return fpg_check_config(&at, value, r->fields);
    }
    const fpg_phrase words = fpg_json_phrase(value);
    return r->values && !strchr(words.text, ' ') &&
                   strcasestr(r->values, fpg_phrase_of(" %s ", words.text).text)
               ? FPG_OK
               : fpg_refuse_config(&at, value);
}

fpg_status fpg_check_config(const fpg_config_place *at, json_t *container,
                            const fpg_config_rule *fields) {
    const char *key = NULL;
    json_t *value = NULL;
    size_t index = 0;
    json_object_foreach (container, key, value) {
        FPG_TRY(check_value(at, key, value, fields));
    }
    json_array_foreach(container, index, value) {
        FPG_TRY(check_value(at, fpg_phrase_of("%zu", index).text, value, fields));
    }
    return json_is_object(container) || json_is_array(container) ? FPG_OK
                                                                 : fpg_refuse_config(at, container);
}

fpg_status fpg_add_declared_block(fpg_declared *d, const fpg_config_place *at, const json_t *value,
                                  int64_t rows, int64_t columns) {
    if (rows < 1 || columns < 1) {
        return fpg_refuse_config(at, value);
    }
    for (size_t i = 0; i < d->block_count; i++) {
        if (d->blocks[i].rows == rows && d->blocks[i].columns == columns) {
            return FPG_OK;
        }
    }
    if (d->block_count == FPG_COUNT(d->blocks)) {
        return fpg_refuse_file(at->path, "%s gives more than %zu sizes of block", at->source,
                               FPG_COUNT(d->blocks));
    }
    d->blocks[d->block_count++] = (fpg_matrix_shape){rows, columns};
    return FPG_OK;
}

fpg_status fpg_declare_block(fpg_declared *d, const fpg_config_place *outer, const json_t *fields,
                             const char *key) {
    const json_t *block = json_object_get(fields, key);
    fpg_matrix_shape shape = {0};
    if (fpg_is_empty_json(block)) {
        return FPG_OK;
    }
    if (json_is_string(block)) {
        char *end = NULL;
        shape.rows = strtoll(json_string_value(block), &end, 10);
        shape.columns = *end == 'x' ? strtoll(end + 1, NULL, 10) : 0;
    } else if (json_array_size(block) == 2) {
        shape.rows = json_integer_value(json_array_get(block, 0));
        shape.columns = json_integer_value(json_array_get(block, 1));
    }
    const fpg_config_place at = fpg_place_inside(outer, key);
    return fpg_add_declared_block(d, &at, block, shape.rows, shape.columns);
}

fpg_status fpg_declare_integers(fpg_declared *d, const fpg_config_place *at,
                                fpg_integer_scheme scheme) {
    for (const fpg_integer_scheme *s = d->schemes; s < d->schemes + d->scheme_count; s++) {
        if (s->bits == scheme.bits && s->group == scheme.group &&
            s->is_symmetric == scheme.is_symmetric && s->may_permute == scheme.may_permute &&
            s->needs_index == scheme.needs_index) {
            return FPG_OK;
        }
    }
    if (d->scheme_count == FPG_COUNT(d->schemes)) {
        return fpg_refuse_file(at->path, "%s gives more than %zu kinds of integer weight",
                               at->source, FPG_COUNT(d->schemes));
    }
    d->schemes[d->scheme_count++] = scheme;
    return FPG_OK;
}

static fpg_status declare_group(fpg_declared *d, const fpg_config_place *at, const json_t *weights,
                                bool takes_any_integers) {
    const json_t *bits = json_object_get(weights, "num_bits");
    const json_t *symmetric = json_object_get(weights, "symmetric");
    const json_t *order = json_object_get(weights, "actorder");
    const int64_t group = json_integer_value(json_object_get(weights, "group_size"));
    const bool is_permuted = fpg_json_starts_with(weights, "actorder", "group") ||
                             fpg_json_starts_with(weights, "actorder", "dynamic") ||
                             json_is_true(order);
    const bool is_symmetric = fpg_is_empty_json(symmetric) || json_is_true(symmetric);
    if (takes_any_integers && !fpg_json_starts_with(weights, "type", "float")) {
        return fpg_declare_integers(d, at,
                                    (fpg_integer_scheme){group > 0 ? group : 0,
                                                         bits ? (int)json_integer_value(bits) : 8,
                                                         is_symmetric, is_permuted, is_permuted});
    }
    const fpg_config_place key = fpg_place_inside(at, is_permuted ? "actorder" : "symmetric");
    return is_symmetric && !is_permuted ? FPG_OK
                                        : fpg_refuse_config(&key, is_permuted ? order : symmetric);
}

fpg_status fpg_declare_config_groups(fpg_declared *d, const fpg_config_place *at,
                                     const json_t *config, bool takes_any_integers) {
    const char *name = NULL;
    json_t *group = NULL;
    json_object_foreach (json_object_get(config, "config_groups"), name, group) {
        const json_t *weights = json_object_get(group, "weights");
        const fpg_config_place inside =
            fpg_place_inside(at, fpg_phrase_of("config_groups.%.80s.weights", name).text);
        FPG_TRY(json_is_object(weights) ? declare_group(d, &inside, weights, takes_any_integers)
                                        : FPG_OK);
    }
    return FPG_OK;
}

bool fpg_json_starts_with(const json_t *object, const char *key, const char *prefix) {
    const char *text = json_string_value(json_object_get(object, key));
    return text && strncasecmp(text, prefix, strlen(prefix)) == 0;
}
