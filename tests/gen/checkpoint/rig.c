#include "gen/checkpoint/rig.h"

#include <math.h>
#include <unistd.h>

#include "emit/describe.h"

static char scratch[] = "/tmp/fpgen-weights-XXXXXX";

static void remove_scratch(void) {
    shell("rm -rf %s", scratch);
}

void enter_scratch(void) {
    if (!mkdtemp(scratch) || chdir(scratch) != 0 || atexit(remove_scratch) != 0) {
        exit(1);
    }
}

void write_tensors(const char *path, const tensor *tensors) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    uint64_t length = 0;
    size_t offset = 0;
    fwrite(&length, sizeof length, 1, file);
    for (const tensor *t = tensors; t->name; offset += t++->bytes) {
        length += (uint64_t)fprintf(
            file, "%c\"%s\":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%zu,%zu]}%s",
            t == tensors ? '{' : ',', t->name, t->dtype, t->shape, offset, offset + t->bytes,
            t[1].name ? "" : "}");
    }
    for (const tensor *t = tensors; t->name; t++) {
        fwrite(t->data, 1, t->bytes, file);
    }
    rewind(file);
    fwrite(&length, sizeof length, 1, file);
    assert_int_equal(fclose(file), 0);
}

void write_text(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

void write_json(const char *path, const char *text) {
    char *json = strdup(text);
    for (char *c = json; (c = strchr(c, '\''));) {
        *c = '"';
    }
    write_text(path, json);
    free(json);
}

void write_npy(const char *path, int version, const char *dictionary, const void *data,
               size_t bytes) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    const uint32_t length = (uint32_t)strlen(dictionary) + 1;
    fprintf(file, "\x93NUMPY%c%c", version, 0);
    fwrite(&length, version == 1 ? 2 : 4, 1, file);
    fprintf(file, "%s\n", dictionary);
    fwrite(data, 1, bytes, file);
    assert_int_equal(fclose(file), 0);
}

fpg_status convert(const char *in, const char *out, const fpg_format *to, const request *how) {
    request r = how ? *how : (request){0};
    r.modes.size = sizeof r.modes;
    fpg_model model;
    fpg_thread_pool pool;
    fpg_conversion c = {.model = &model,
                        .path = out,
                        .format = to,
                        .modes = r.modes,
                        .reader = r.reader,
                        .layout_name = r.layout,
                        .takes_any_value = r.takes_any_value};
    if (remove(out) != 0 && access(out, F_OK) == 0) {
        shell("rm -r %s", out);
    }
    MUST(fpg_open_thread_pool(&pool));
    fpg_status status = fpg_open_model(in, &(fpg_model_options){.stored = r.from}, &model);
    status = status == FPG_OK ? fpg_plan_conversion(&r.selection, &c) : status;
    status = status == FPG_OK ? fpg_run_conversion(&pool, &c) : status;
    fpg_free_conversion(&c);
    fpg_close_model(&model);
    fpg_close_thread_pool(&pool);
    assert_int_equal(access(out, F_OK) == 0, status == FPG_OK);
    return status;
}

const void *stored(const char *path, const char *name, const char *type, size_t *bytes) {
    static void *data;
    fpg_safetensors file;
    MUST(fpg_open_safetensors(path, &file));
    const fpg_entry *e = fpg_find_entry(&file, name);
    if (CHECKED(!e)) {
        fail_msg("%s lacks `%s`", path, name);
        abort();
    }
    json_t *list = fpg_shape_json(e);
    char *shape = json_dumps(list, JSON_COMPACT);
    const fpg_phrase found = fpg_phrase_of("%s%s", e->dtype->name, shape);
    free(shape);
    json_decref(list);
    assert_string_equal(found.text, type ? type : found.text);
    assert_int_equal((file.data_start + e->offset) * 8 % e->dtype->bits, 0);
    free(data);
    data = malloc((size_t)e->bytes + 1);
    MUST(fpg_read_safetensors(&file, e->offset, (size_t)e->bytes, data));
    if (bytes) {
        *bytes = (size_t)e->bytes;
    }
    fpg_close_safetensors(&file);
    return data;
}

const float *values_of(const char *path, const char *name, const char *type) {
    MUST(convert(path, "values.safetensors", fpg_f32(),
                 &(request){.selection.takes_all = true, .takes_any_value = true}));
    return stored("values.safetensors", name, type, NULL);
}

float *random_weights(int64_t count, uint64_t *state) {
    float *values = malloc((size_t)count * sizeof *values + 1);
    float spread = 1;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t bits = fpg_next_random(state);
        spread = i % 97 ? spread : ldexpf(1, -(int)(bits >> 61));
        const int sum =
            (int)(bits & 0xFFFFF) + (int)(bits >> 20 & 0xFFFFF) + (int)(bits >> 40 & 0xFFFFF);
        values[i] = spread * ((float)sum * 0x1p-20f - 1.5f);
    }
    return values;
}
