// fpgen quantize: calibrates and packs a model with fpgen.torch.quantize. Python writes the weights
// and the config into a staging folder, and the rest is done as in a conversion.
#include <stdlib.h>
#include <sys/stat.h>

#include "base/files.h"
#include "checkpoint/convert/companions.h"
#include "checkpoint/convert/staging.h"
#include "cli/model_options.h"
#include "cli/progress.h"
#include "cli/run_options.h"

static const fpg_option to_option = {"to", "FORMAT", .help = "Give every layer this format."};
static const fpg_option bits_option = {
    "bits", "B",
    .help = "Fit formats to the model, within this average of bits for each weight, with scales."};

static const fpg_column columns[] = {
    {"name", "format", FPG_CELL_TEXT, 0},    {"layer_count", "layers", FPG_CELL_NUMBER, 9},
    {"bits", "bits", FPG_CELL_FIXED, 2},     {"bytes", "bytes", FPG_CELL_BYTES, 0},
    {"spec_file", "spec", FPG_CELL_TEXT, 0}, {0},
};

static json_t *format_at(const void *formats, size_t index) {
    return json_incref(json_array_get(formats, index));
}

static fpg_exit report(const fpg_arguments *a, const fpg_conversion *c, json_t *reply) {
    if (fpg_style_of(a) == FPG_AS_JSON) {
        json_object_set_new(reply, "input", fpg_text_cell(a->operands[0]));
        json_object_set_new(reply, "output", fpg_text_cell(c->path));
        json_object_set(reply, "skipped_files", c->skipped);
        return fpg_print_json(json_incref(reply));
    }
    const json_t *formats = json_object_get(reply, "formats");
    const size_t layers = (size_t)json_integer_value(json_object_get(reply, "layer_count"));
    printf("Quantised %zu layer%s to %.2f bits for each weight: %s -> %s.\n", layers,
           fpg_plural(layers), json_number_value(json_object_get(reply, "bits")),
           fpg_bytes_phrase(json_number_value(json_object_get(reply, "bytes_in"))).text,
           fpg_bytes_phrase(json_number_value(json_object_get(reply, "bytes_out"))).text);
    const fpg_exit status = fpg_print_listing(
        &(fpg_listing){columns, json_array_size(formats), format_at, formats, 0}, FPG_AS_TABLE);
    for (size_t i = 0; i < json_array_size(c->skipped); i++) {
        printf("%s    %s\n", i ? "" : "Not copied:\n",
               json_string_value(json_array_get(c->skipped, i)));
    }
    return status;
}

static json_t *quantise_into(const fpg_arguments *a, const fpg_model *model, const char *folder) {
    fpg_python_call call = fpg_begin_python_call("quantize");
    fpg_pass_to_python(&call, "--model=%s", model->path);
    fpg_pass_to_python(&call, "--output=%s", folder);
    fpg_pass_option(&call, a, &to_option);
    fpg_pass_option(&call, a, &bits_option);
    fpg_pass_run_options(&call, a);
    return fpg_run_python(&call);
}

// Returns Python's report, or NULL once the cause has been printed.
static json_t *write_output(const fpg_arguments *a, const fpg_conversion *c) {
    fpg_progress_bar progress;
    fpg_staging staging = {.lock = -1};
    fpg_status status = fpg_start_progress("writing", 0, &progress);
    status = status == FPG_OK ? fpg_open_staging(c->path, &staging) : status;
    json_t *reply = status == FPG_OK ? quantise_into(a, c->model, staging.staged_path) : NULL;
    if (reply) {
        status = fpg_copy_companions(&progress.pool, c, staging.staged_path);
        status = status == FPG_OK ? fpg_commit_staging(&progress.pool, &staging) : status;
    }
    fpg_close_staging(&staging);
    fpg_end_progress(&progress);
    if (status != FPG_OK) {
        fpg_failure("%s", fpg_last_error());
        json_decref(reply);
        return NULL;
    }
    return reply;
}

// The model's other files are copied, so they must not take the place of the fitted specs.
static bool has_specs(const fpg_model *model) {
    char *path = fpg_join_path(model->path, "specs");
    struct stat about;
    const bool exists = path && lstat(path, &about) == 0;
    free(path);
    return exists;
}

// Whatever can be refused is refused here, before minutes are spent on calibration.
static fpg_exit quantise(const fpg_arguments *a, const fpg_model *model) {
    if (model->declared.is_quantised) {
        return fpg_failure("%s is already quantised. Start from the original, or restore this one "
                           "with `fpgen convert --to bf16`",
                           a->operands[0]);
    }
    if (fpg_is_given(a, &bits_option) && has_specs(model)) {
        return fpg_failure("%s already has `specs`, which is where the output holds the formats "
                           "that --bits finds. Rename it, or move it away",
                           model->path);
    }
    const fpg_conversion c = {.model = model,
                              .path = a->operands[1],
                              .container = FPG_MODEL_FOLDER,
                              .skipped = json_array()};
    json_t *reply = NULL;
    if (fpg_check_output(model, c.path, true) == FPG_OK && fpg_list_skipped_files(&c) == FPG_OK) {
        reply = write_output(a, &c);
    } else {
        fpg_failure("%s", fpg_last_error());
    }
    const fpg_exit status = reply ? report(a, &c, reply) : FPG_EXIT_FAILED;
    json_decref(reply);
    json_decref(c.skipped);
    return status;
}

static fpg_exit run(const fpg_arguments *a) {
    const char *target = fpg_option_value(a, &to_option, NULL);
    const char *bits = fpg_option_value(a, &bits_option, NULL);
    if (a->operand_count != 2 || !target == !bits) {
        return fpg_usage_error("name a model, an output and either --to or --bits, as in `fpgen "
                               "quantize SmolLM2-135M smol-4.5 --bits 4.5`");
    }
    if (bits && !fpg_check_bits(bits)) {
        return FPG_EXIT_USAGE;
    }
    const fpg_format *format = NULL;
    if (target && !fpg_load_format(target, &format)) {
        return FPG_EXIT_FAILED;
    }
    char *folder = NULL;
    fpg_model model;
    const fpg_exit status = fpg_open_named_model(a->operands[0], &folder, &model)
                                ? quantise(a, &model)
                                : FPG_EXIT_FAILED;
    fpg_close_model(&model);
    free(folder);
    return status;
}

const fpg_verb fpg_quantize_verb = {
    .name = "quantize",
    .operands = "MODEL OUT (--to FORMAT | --bits B)",
    .summary = "Quantise a language model with calibration, or fit formats to it.",
    .description =
        "Quantise the linear layers of a model, which is a folder or a name on the Hugging Face "
        "Hub, with searched scales and error feedback (GPTQ). With --bits, also choose each "
        "layer's format, and write those specs beside the weights. OUT is a folder in fpgen's "
        "layout. This verb needs the Python package, with PyTorch and transformers.",
    .example = "HuggingFaceTB/SmolLM2-135M-Instruct smol-4.5 --bits 4.5",
    .options = {&to_option, &bits_option, FPG_RUN_OPTIONS, &fpg_json_option},
    .run = run,
};
