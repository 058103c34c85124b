#include "cli/run_options.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "cli/model_options.h"

enum {
    MAX_BITS = 32
};

const fpg_option fpg_calibration_option = {
    "calibration", "FILE",
    .help = "Calibrate on this text, instead of on text that the model samples."};
const fpg_option fpg_keep_layers_option = {
    "exclude", "PATTERN",
    .help = "Leave these layers as they are. A pattern may hold * and ?, and matches a whole name "
            "or some of its dotted parts."};
const fpg_option fpg_take_layers_option = {
    "include", "PATTERN",
    .help = "Take these layers too, even if they are excluded. Both options may be repeated."};
const fpg_option fpg_device_option = {
    "device", "NAME", .help = "Run the model on this PyTorch device. The default is any GPU."};

void fpg_pass_run_options(fpg_python_call *call, const fpg_arguments *arguments) {
    const fpg_option *const options[] = {FPG_RUN_OPTIONS};
    for (size_t i = 0; i < FPG_COUNT(options); i++) {
        fpg_pass_option(call, arguments, options[i]);
    }
}

bool fpg_check_bits(const char *word) {
    char *end = NULL;
    const double bits = strtod(word, &end);
    return (!*end && bits > 0 && bits <= MAX_BITS && !word[strspn(word, "0123456789.")]) ||
           !fpg_usage_error("--bits takes a number up to %d, such as 4.5, not `%s`", MAX_BITS,
                            word);
}

bool fpg_is_folder(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

static char *download(const char *name) {
    fpg_python_call call = fpg_begin_python_call("download");
    fpg_pass_to_python(&call, "--model=%s", name);
    json_t *reply = fpg_run_python(&call);
    const char *path = json_string_value(json_object_get(reply, "folder"));
    char *folder = path ? strdup(path) : NULL;
    json_decref(reply);
    return folder;
}

bool fpg_open_named_model(const char *name, char **folder, fpg_model *model) {
    struct stat about;
    *model = (fpg_model){0};
    const bool is_path = stat(name, &about) == 0 || strchr("./~", name[0]);
    *folder = is_path ? strdup(name) : download(name);
    if (!*folder) {
        return is_path && !fpg_failure("out of memory");
    }
    return fpg_load_model(*folder, &(fpg_model_arguments){0}, model) &&
           (model->config ||
            !fpg_failure("%s is not a model's folder with a config.json, so it cannot be run. "
                         "`fpgen convert` and `fpgen analyze` need only the weights",
                         name));
}
