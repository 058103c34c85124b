#include "train/contents.h"

#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "io/spec_json.h"

// The first walk over the trainer counts its tensors. Each later walk lists those whose elements
// have `bits` bits.
typedef struct {
    fpg_contents *contents;
    int bits;
    bool has_failed;
} listing;

FPG_PRINTF(4, 5)
static void add(listing *l, fpg_entry entry, fpg_entry_location location, const char *name, ...) {
    fpg_contents *c = l->contents;
    if (!c->entries) {
        c->count++;
        return;
    }
    if (entry.dtype->bits != l->bits) {
        return;
    }
    char *text = NULL;
    va_list arguments;
    va_start(arguments, name);
    const bool is_named = vasprintf(&text, name, arguments) >= 0;
    va_end(arguments);
    l->has_failed |= !is_named;
    entry.name = is_named ? text : NULL;
    fpg_measure_entry(&entry);
    c->entries[c->count] = entry;
    c->locations[c->count++] = location;
}

static fpg_entry bytes_entry(size_t bytes) {
    return (fpg_entry){.dtype = fpg_dtype_named("U8"), .rank = 1, .shape = {(int64_t)bytes}};
}

static fpg_entry matrix_entry(const fpg_format *format, int64_t rows, int64_t columns) {
    const fpg_dtype *own = fpg_dtype_of(format);
    return (fpg_entry){.dtype = own ? own : fpg_dtype_named("U8"),
                       .rank = 2,
                       .shape = {rows, own ? columns : fpg_row_bytes(format, columns)}};
}

// A scale and an offset may differ in format, so a matrix that has both is stored as bytes.
static fpg_entry scales_entry(const fpg_tensor *t) {
    const fpg_scales *s = &t->scales;
    return fpg_offset_of(t->format)
               ? (fpg_entry){.dtype = fpg_dtype_named("U8"),
                             .rank = 2,
                             .shape = {s->rows, s->columns * fpg_scale_entry_bytes(t->format)}}
               : matrix_entry(fpg_scale_of(t->format), s->rows, s->columns);
}

static void add_progress(listing *l, fpg_step_state *p) {
    const struct {
        const char *name, *dtype;
        void *data;
    } fields[] = {
        {"steps", "U64", &p->steps},
        {"skipped_steps", "U64", &p->skipped_steps},
        {"random_counter", "U64", &p->random_counter},
        {"scaler.scale", "F32", &p->scale},
        {"scaler.min_scale", "F32", &p->min_scale},
        {"scaler.max_scale", "F32", &p->max_scale},
        {"scaler.growth_factor", "F64", &p->growth_factor},
        {"scaler.backoff_factor", "F64", &p->backoff_factor},
        {"scaler.growth_interval", "U64", &p->growth_interval},
        {"scaler.good_steps", "U64", &p->good_steps},
        {"latest.gradient_norm", "F32", &p->gradient_norm},
        {"latest.was_skipped", "U32", &p->is_skipped},
        {"latest.is_at_floor", "U32", &p->is_at_floor},
    };
    for (size_t i = 0; i < FPG_COUNT(fields); i++) {
        add(l, (fpg_entry){.dtype = fpg_dtype_named(fields[i].dtype)},
            (fpg_entry_location){.data = fields[i].data}, "%s", fields[i].name);
    }
}

static void add_part(listing *l, const char *part, const char *name,
                     const fpg_trainer_tensor *stored) {
    const fpg_tensor *t = &stored->tensor;
    if (t->data) {
        add(l, matrix_entry(fpg_element_of(t->format), t->rows, t->columns),
            (fpg_entry_location){.data = t->data}, "%s/%s", part, name);
    }
    if (t->scales.data) {
        const bool is_added = fpg_without_added_scale(t->format) != t->format;
        add(l, scales_entry(t),
            (fpg_entry_location){.data = t->scales.data,
                                 .if_absent = is_added ? FPG_ABSENT_IS_ONE : FPG_ABSENT_IS_REFUSED},
            "%s.scales/%s", part, name);
    }
    if (t->scale) {
        add(l, (fpg_entry){.dtype = fpg_dtype_named("F32")}, (fpg_entry_location){.data = t->scale},
            "%s.tensor_scale/%s", part, name);
    }
    if (stored->history) {
        add(l, bytes_entry(fpg_history_bytes(stored->history)),
            (fpg_entry_location){.history = stored->history}, "%s.history/%s", part, name);
    }
}

static void add_layer_history(listing *l, const char *part, const fpg_linear *layer,
                              fpg_history *history) {
    if (history) {
        add(l, bytes_entry(fpg_history_bytes(history)), (fpg_entry_location){.history = history},
            "%s%d.history/%s", part, layer->ordinal, layer->weight->name);
    }
}

static void walk(const fpg_trainer *t, listing *l) {
    add_progress(l, t->progress);
    for (const fpg_parameter *p = t->parameters; p; p = p->next) {
        add_part(l, "master", p->name, &p->master);
        add_part(l, "weights", p->name, &p->copy);
        add_part(l, "mean", p->name, &p->mean);
        add_part(l, fpg_keeps_roots(p) ? "root" : "square", p->name, &p->square);
        add_part(l, "average", p->name, &(fpg_trainer_tensor){.tensor = p->average});
        if (p->lists_steps) {
            add(l, (fpg_entry){.dtype = fpg_dtype_named("U64")},
                (fpg_entry_location){.data = p->steps, .if_absent = FPG_ABSENT_IS_STEPS},
                "steps/%s", p->name);
        }
    }
    for (const fpg_linear *layer = t->layers; layer; layer = layer->next) {
        add_layer_history(l, "input", layer, layer->input_history);
        add_layer_history(l, "gradient", layer, layer->gradient_history);
    }
    add(l, bytes_entry(sizeof(uint64_t)), (fpg_entry_location){0}, "checksum");
}

static json_t *format_json(const fpg_format *format) {
    return fpg_spec_json(fpg_without_added_scale(format));
}

static json_t *policy_json(const fpg_policy *p) {
    return json_pack("{so so so so so sb}", "weights", format_json(p->weights), "activations",
                     format_json(p->activations), "gradients", format_json(p->gradients), "master",
                     p->no_master ? json_string("none") : format_json(p->master), "moments",
                     format_json(p->moments), "loss_scaling",
                     p->loss_scaling == FPG_LOSS_SCALING_ON);
}

static fpg_status list_contents(const fpg_trainer *t, fpg_contents *c) {
    *c = (fpg_contents){.policy = policy_json(&t->precision.policy), .shapes = json_object()};
    listing l = {.contents = c, .has_failed = !c->policy || !c->shapes};
    for (const fpg_parameter *p = t->parameters; p; p = p->next) {
        json_t *shape =
            json_pack("[II]", (json_int_t)p->gradient.rows, (json_int_t)p->gradient.columns);
        l.has_failed |= json_object_set_new(c->shapes, p->name, shape) != 0;
    }
    walk(t, &l);
    c->entries = calloc(c->count, sizeof *c->entries);
    c->locations = calloc(c->count, sizeof *c->locations);
    c->count = 0;
    l.has_failed |= !c->entries || !c->locations;
    for (l.bits = 64; l.bits >= 8 && !l.has_failed; l.bits /= 2) {
        walk(t, &l);
    }
    return l.has_failed ? FPG_NO_MEMORY() : FPG_OK;
}

static void free_contents(fpg_contents *c) {
    for (size_t i = 0; i < c->count; i++) {
        free((char *)c->entries[i].name);
    }
    free(c->entries);
    free(c->locations);
    json_decref(c->policy);
    json_decref(c->shapes);
}

static fpg_status choose_listed_steps(fpg_trainer *t, bool is_saving) {
    uint64_t all = 0;
    FPG_TRY(fpg_copy(t->device, &t->progress->steps, FPG_CPU, &all, sizeof all, t->stream));
    for (fpg_parameter *p = t->parameters; p; p = p->next) {
        uint64_t own = 0;
        FPG_TRY(fpg_copy(t->device, p->steps, FPG_CPU, &own, sizeof own, t->stream));
        p->lists_steps = !is_saving || own != all;
    }
    return FPG_OK;
}

fpg_status fpg_with_contents(fpg_trainer *t, const char *path, fpg_stream stream, bool is_saving,
                             fpg_file_work *work) {
    if (!path) {
        return FPG_INVALID("path is NULL");
    }
    FPG_TRY(fpg_enter_trainer(t, stream));
    fpg_contents contents = {0};
    fpg_status status = choose_listed_steps(t, is_saving);
    status = status == FPG_OK ? list_contents(t, &contents) : status;
    status = status == FPG_OK ? work(t, &contents, path) : status;
    free_contents(&contents);
    return fpg_leave_trainer(t, status);
}

uint64_t fpg_hash_of(const fpg_entry *entry, const void *bytes) {
    return XXH64(bytes, (size_t)entry->bytes, XXH64(entry->name, strlen(entry->name), 0));
}
