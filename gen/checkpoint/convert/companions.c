#include "checkpoint/convert/companions.h"

#include <errno.h>
#include <fts.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "checkpoint/convert/staging.h"
#include "checkpoint/convert/transfer.h"
#include "checkpoint/folder.h"
#include "checkpoint/layouts/table.h"

// ---- Duplicates ----

// A folder may hold more copies of the weights, for another framework or in another precision. They
// are left out of the output, since a loader might open one instead of ours.

// What follows the stem, as in model.fp16-00001-of-00002.safetensors or consolidated.00.pth.
#define VARIANT "([.](fp16|bf16|fp32|[0-9]+)|-[0-9]+-of-[0-9]+)*"
#define EXTENSION                                                                  \
    "[.](safetensors|bin|pt|pth|ckpt|h5|msgpack|ot|onnx|onnx[._]data|gguf|tflite)" \
    "([.]index" VARIANT "[.]json)?$"

// The stems that the libraries of the Hugging Face Hub, and Meta and Mistral, give a whole model.
#define WHOLE_MODEL "^((diffusion_)?(pytorch_|tf_|flax_|rust_)?model|consolidated)"

// Where the Hub's repositories keep the model for other runtimes.
#define EXPORT "^((onnx|openvino|coreml|metal|original)/.*" EXTENSION "|[^/]*[.]gguf$)"

static bool matches(const char *pattern, const char *text) {
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0) {
        return false;
    }
    const bool is_match = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return is_match;
}

// A file with the model's stem may still hold a separate part, which the index does not list.
static bool holds_only_other_tensors(const fpg_model *model, const char *path) {
    fpg_safetensors file;
    if (!fpg_ends_with(path, ".safetensors") || fpg_open_safetensors(path, &file) != FPG_OK) {
        return false;
    }
    bool shares_one = false;
    for (size_t i = 0; i < model->count && !shares_one; i++) {
        shares_one = fpg_find_entry(&file, model->weights[i].entry.name) != NULL;
    }
    fpg_close_safetensors(&file);
    return !shares_one;
}

// `name` is the file's path within the model's folder, and `path` its full path. A file that is
// not clearly a duplicate is kept.
static bool is_duplicate(const fpg_model *model, const char *name, const char *path) {
    const char *own = model->index_name ? model->index_name : fpg_file_name(model->shards[0].path);
    const size_t stem = strcspn(own, ".");
    if (strncmp(name, own, stem) == 0 && matches("^" VARIANT EXTENSION, name + stem)) {
        return !holds_only_other_tensors(model, path);
    }
    return matches(WHOLE_MODEL VARIANT EXTENSION, own) &&
           matches(WHOLE_MODEL VARIANT EXTENSION "|" EXPORT, name);
}

// ---- The walk ----

typedef struct walk {
    const fpg_conversion *conversion;
    // Called for each file and folder that is kept. `name` is its path within the model's folder.
    fpg_status (*keep)(struct walk *walk, const FTSENT *item, const char *name);
    json_t *skipped; // or NULL
    int64_t bytes;
    const fpg_thread_pool *pool;
    const char *staged_path;
} walk;

static bool is_converted(const fpg_model *model, const char *name) {
    for (size_t i = 0; i < model->shard_count; i++) {
        if (strcmp(name, fpg_file_name(model->shards[i].path)) == 0) {
            return true;
        }
    }
    return strcmp(name, FPG_CONFIG_NAME) == 0 ||
           (model->index_name && strcmp(name, model->index_name) == 0);
}

// Whether a link leads to a folder above the model's, from which everything would be copied.
static bool leads_back(const FTSENT *item, const char *root) {
    char *above = realpath(root, NULL);
    bool is_above = false;
    for (char *slash = NULL; above && !is_above && (slash = strrchr(above, '/'));) {
        *slash = '\0';
        is_above = fpg_is_file_at(item->fts_statp, *above ? above : "/");
    }
    free(above);
    return is_above;
}

static bool is_layout_config(const fpg_model *model, const char *name) {
    for (const fpg_checkpoint_layout *const *l = fpg_checkpoint_layouts; *l; l++) {
        if (fpg_is_config_file_of(*l, model, name)) {
            return true;
        }
    }
    return false;
}

static bool is_skipped(const fpg_conversion *c, const FTSENT *item, const char *name) {
    if (c->container != FPG_MODEL_FOLDER || item->fts_name[0] == '.' ||
        strcmp(name, FPG_RECOVERY_FOLDER) == 0) {
        return true;
    }
    if (item->fts_info == FTS_D) {
        return leads_back(item, c->model->path);
    }
    const bool describes_old_weights =
        c->selected_count && !c->keeps_quantization_config && is_layout_config(c->model, name);
    return item->fts_info == FTS_DC || item->fts_info == FTS_DEFAULT || describes_old_weights ||
           is_duplicate(c->model, name, item->fts_path);
}

static fpg_status list_skipped(json_t *skipped, const char *name) {
    char *visible = fpg_visible_text(name);
    const bool is_listed = json_array_append_new(skipped, json_string(visible)) == 0;
    free(visible);
    return is_listed ? FPG_OK : FPG_NO_MEMORY();
}

static fpg_status visit(walk *w, FTS *tree, FTSENT *item) {
    const fpg_conversion *c = w->conversion;
    const char *name = item->fts_path + strlen(c->model->path);
    name += strspn(name, "/");
    const bool is_output = item->fts_info == FTS_D && fpg_is_file_at(item->fts_statp, c->path);
    if (is_output || is_converted(c->model, name)) {
        fts_set(tree, item, FTS_SKIP);
        return FPG_OK;
    }
    if (is_skipped(c, item, name)) {
        fts_set(tree, item, FTS_SKIP);
        return w->skipped ? list_skipped(w->skipped, name) : FPG_OK;
    }
    if (item->fts_info == FTS_SLNONE) {
        return fpg_cannot_read(item->fts_path, "the link leads nowhere; restore or remove it");
    }
    return item->fts_info == FTS_D || item->fts_info == FTS_F
               ? w->keep(w, item, name)
               : fpg_cannot_read(item->fts_path, strerror(item->fts_errno));
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

// Links are followed, since the output must stand alone.
static fpg_status walk_folder(walk *w) {
    const char *root = w->conversion->model->path;
    FTS *tree = fts_open((char *[]){(char *)root, NULL}, FTS_LOGICAL, by_name);
    FPG_TRY(tree ? FPG_OK : fpg_cannot_read(root, strerror(errno)));
    fpg_status status = FPG_OK;
    for (FTSENT *item = NULL; status == FPG_OK && (item = fts_read(tree));) {
        if (item->fts_level != FTS_ROOTLEVEL && item->fts_info != FTS_DP) {
            status = visit(w, tree, item);
        }
    }
    if (status == FPG_OK && errno != 0) { // fts_read clears it at the end
        status = fpg_cannot_read(root, strerror(errno));
    }
    fts_close(tree);
    return status;
}

static fpg_status measure(walk *w, const FTSENT *item, const char *name) {
    (void)name;
    if (item->fts_info == FTS_F) {
        fpg_open_file file;
        FPG_TRY(fpg_open_input(item->fts_path, &file));
        w->bytes += file.bytes;
        fpg_close_input(&file);
    }
    return FPG_OK;
}

fpg_status fpg_list_skipped_files(const fpg_conversion *conversion) {
    return conversion->model->container == FPG_MODEL_FOLDER
               ? walk_folder(&(walk){conversion, measure, .skipped = conversion->skipped})
               : FPG_OK;
}

// As with cp, a private file or folder stays private.
static mode_t mode_of_copy(const FTSENT *item) {
    return item->fts_statp->st_mode | S_IRWXU;
}

static fpg_status copy_file(const fpg_thread_pool *pool, const FTSENT *item,
                            const char *staged_path, const char *path) {
    fpg_open_file from;
    fpg_open_file to;
    FPG_TRY(fpg_open_input(item->fts_path, &from));
    fpg_status status = fpg_create_output(staged_path, path, &to);
    if (status == FPG_OK) {
        struct stat made;
        if (fstat(to.descriptor, &made) == 0) { // some file systems have no modes
            fchmod(to.descriptor, made.st_mode & mode_of_copy(item) & ACCESSPERMS);
        }
        const fpg_array contents = {.entry.bytes = from.bytes, .file = &from};
        status = fpg_reserve_output(&to, from.bytes);
        if (status == FPG_OK) {
            status = fpg_copy_array(pool, &contents, &(fpg_array){.file = &to}, (double)from.bytes);
        }
        status = fpg_close_output(&to, status);
    }
    fpg_close_input(&from);
    return status;
}

// Empty folders are copied too: sentence-transformers needs one for each module without weights.
static fpg_status copy(walk *w, const FTSENT *item, const char *name) {
    char *staged_path = fpg_join_path(w->staged_path, name);
    char *path = fpg_join_path(w->conversion->path, name);
    fpg_status status = FPG_OK;
    if (!staged_path || !path) {
        status = FPG_NO_MEMORY();
    } else if (item->fts_info == FTS_F) {
        status = copy_file(w->pool, item, staged_path, path);
    } else if (mkdir(staged_path, mode_of_copy(item) & ACCESSPERMS) != 0) {
        status = fpg_cannot_write(path, strerror(errno));
    }
    free(staged_path);
    free(path);
    return status;
}

fpg_status fpg_copy_companions(const fpg_thread_pool *pool, const fpg_conversion *conversion,
                               const char *staged_path) {
    walk sizes = {conversion, measure, .bytes = 0};
    FPG_TRY(walk_folder(&sizes));
    fpg_begin_phase(pool, "copying other files", (double)sizes.bytes);
    return walk_folder(&(walk){conversion, copy, .pool = pool, .staged_path = staged_path});
}
