// Fuzzes `fpgen convert`. Any input must give an error message, or else a checkpoint that converts
// to one that opens again. The input is one file, unless it starts with a brace: then it is a
// folder's config, index and shard, with form feeds between them.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "checkpoint/convert/convert.h"
#include "checkpoint/formats.h"
#include "emit/describe.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char scratch[] = "/tmp/fpgen-fuzz-XXXXXX";
static fpg_thread_pool pool;

static fpg_phrase path_of(const char *name) {
    return fpg_phrase_of("%s/%s", scratch, name);
}

static void remove_scratch(void) {
    static const char *const names[] = {"config.json", "model.safetensors.index.json",
                                        "1.safetensors", "out.safetensors", ""};
    for (size_t i = 0; i < FPG_COUNT(names); i++) {
        remove(path_of(names[i]).text);
    }
}

static void put(const char *name, const uint8_t *data, size_t size) {
    remove(path_of(name).text); // which is quicker than emptying it
    FILE *file = fopen(path_of(name).text, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0) {
        abort();
    }
}

static void try_model(const char *path, const fpg_format *stored, const char *target) {
    const fpg_phrase out = path_of("out.safetensors");
    fpg_model model;
    fpg_conversion c = {.model = &model,
                        .path = out.text,
                        .format = fpg_shipped_format(target),
                        .modes.size = sizeof c.modes,
                        .takes_any_value = true};
    remove(out.text);
    fpg_status status = fpg_open_model(path, &(fpg_model_options){.stored = stored}, &model);
    status =
        status == FPG_OK ? fpg_plan_conversion(&(fpg_selection){.takes_all = true}, &c) : status;
    if (status != FPG_OK && (!*fpg_last_error() || strchr(fpg_last_error(), '\x1B'))) {
        abort();
    }
    fpg_safetensors written = {0};
    if (status == FPG_OK && (fpg_run_conversion(&pool, &c) != FPG_OK ||
                             fpg_open_safetensors(out.text, &written) != FPG_OK)) {
        fprintf(stderr, "%s\n", fpg_last_error());
        abort();
    }
    fpg_close_safetensors(&written);
    fpg_free_conversion(&c);
    fpg_close_model(&model);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const targets[] = {"bf16", "fp8_row", "nvfp4", "mxfp6_e2m3", "q4_0"};
    if (!pool.memory && (!mkdtemp(scratch) || atexit(remove_scratch) != 0 ||
                         fpg_open_thread_pool(&pool) != FPG_OK)) {
        abort();
    }
    const char *target = targets[size ? data[size - 1] % FPG_COUNT(targets) : 0];
    const uint8_t *end = data + size;
    const uint8_t *index = size && *data == '{' ? memchr(data, '\f', size) : NULL;
    const uint8_t *shard = index ? memchr(index + 1, '\f', (size_t)(end - index - 1)) : NULL;
    if (shard) {
        put("config.json", data, (size_t)(index - data));
        put("model.safetensors.index.json", index + 1, (size_t)(shard - index - 1));
        put("1.safetensors", shard + 1, (size_t)(end - shard - 1));
        try_model(scratch, NULL, target);
        return 0;
    }
    put("1.safetensors", data, size);
    try_model(path_of("1.safetensors").text, NULL, target);
    if (size && *data == 0x93) {
        try_model(path_of("1.safetensors").text, fpg_shipped_format("e3m2"), target);
    }
    return 0;
}
