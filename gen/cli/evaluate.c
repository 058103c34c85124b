// fpgen evaluate: the perplexity of a language model in each format, and its KL divergence from the
// original. Python runs the models, and this file checks the arguments and reports.
#include <math.h>
#include <stdlib.h>

#include "analyze/plot/plots.h"
#include "checkpoint/selection.h"
#include "cli/model_options.h"
#include "cli/outputs.h"
#include "cli/run_options.h"
#include "spec/names.h"

static const fpg_keyword dtype_words[] = {
    {"float32", 0}, {"bfloat16", 1}, {"float16", 2}, {NULL, 0}};

static const fpg_option calibrate_option = {
    "calibrate", .help = "Quantise as `fpgen quantize` does, instead of rounding to nearest."};
static const fpg_option bits_option = {
    "bits", "B", .help = "Also try what `fpgen quantize --bits B` finds. It may be repeated."};
static const fpg_option text_option = {
    "text", "FILE", .help = "Measure on this text, instead of on Python's language reference."};
static const fpg_option windows_option = {
    "windows", "N", .help = "Take N windows of 1024 tokens from the text. The default is 16."};
static const fpg_option dtype_option = {
    "dtype", "NAME", .words = dtype_words,
    .help = "Keep activations and other weights in float32 (the default), bfloat16 or float16."};
static const fpg_option plot_option = {"plot", "OUT.svg",
                                       .help = "Draw KL divergence and perplexity against bits."};

static const fpg_column columns[] = {
    {"name", "weights", FPG_CELL_TEXT, 0},
    {"method", "method", FPG_CELL_TEXT, 0},
    {"bits", "bits", FPG_CELL_FIXED, 2},
    {"bytes", "bytes", FPG_CELL_BYTES, 0},
    {"perplexity", "perplexity", FPG_CELL_FIXED, 3},
    {"rise_percent", "rise %", FPG_CELL_FIXED, 1},
    {"kl_divergence", "KL divergence", FPG_CELL_FIXED, 4},
    {"same_top_token", "same top token", FPG_CELL_SHARE, 0},
    {0},
};

// A shipped name wins over a folder of that name, which is then spelt ./NAME.
static bool names_a_folder(const char *operand) {
    return !fpg_find_shipped(operand) && fpg_is_folder(operand);
}

// A folder's size is read from its files, since a loader may decode the weights.
static bool pass_folder(fpg_python_call *call, const char *role, const fpg_model *model,
                        const fpg_selection *selection) {
    fpg_choice *choices = calloc(model->count + 1, sizeof *choices);
    const fpg_status status =
        choices ? fpg_select_weights(model, selection, choices) : FPG_NO_MEMORY();
    long long bytes = 0;
    long long elements = 0;
    for (size_t i = 0; status == FPG_OK && i < model->count; i++) {
        const fpg_weight *w = &model->weights[i];
        bytes += choices[i] == FPG_SELECTED ? w->entry.bytes : 0;
        elements += choices[i] == FPG_SELECTED ? w->rows * w->columns : 0;
    }
    free(choices);
    fpg_pass_to_python(call, "--%s=%lld:%lld:%s", role, bytes, elements, model->path);
    return status == FPG_OK || !fpg_failure("%s", fpg_last_error());
}

static bool pass_model(fpg_python_call *call, const char *role, const char *name,
                       const fpg_selection *selection) {
    char *folder = NULL;
    fpg_model model;
    const bool is_passed =
        fpg_open_named_model(name, &folder, &model) && pass_folder(call, role, &model, selection);
    fpg_close_model(&model);
    free(folder);
    return is_passed;
}

// The original comes last, so that nothing is downloaded for a command that has a mistake.
static bool pass_operands(fpg_python_call *call, const fpg_arguments *a,
                          const fpg_selection *selection) {
    bool are_good = true;
    for (int i = 1; i < a->operand_count; i++) {
        const fpg_format *format = NULL;
        if (names_a_folder(a->operands[i])) {
            are_good &= pass_model(call, "folder", a->operands[i], selection);
        } else {
            are_good &= fpg_load_format(a->operands[i], &format);
            fpg_pass_to_python(call, "--format=%s", a->operands[i]);
        }
    }
    return are_good && pass_model(call, "model", a->operands[0], selection);
}

// As in pack_linears, a pattern that includes wins, so those come last.
static fpg_selection selection_of(const fpg_arguments *a) {
    fpg_selection s = {.patterns = calloc((size_t)a->option_count + 1, sizeof(fpg_name_pattern))};
    const fpg_option *const options[] = {&fpg_keep_layers_option, &fpg_take_layers_option};
    for (size_t includes = 0; s.patterns && includes < FPG_COUNT(options); includes++) {
        for (const fpg_given_option *o = a->options; o < a->options + a->option_count; o++) {
            if (o->option == options[includes]) {
                s.patterns[s.count++] = (fpg_name_pattern){o->value, includes != 0, false};
            }
        }
    }
    return s;
}

static json_t *measure(const fpg_arguments *a) {
    fpg_python_call call = fpg_begin_python_call("evaluate");
    const fpg_selection selection = selection_of(a);
    const bool is_ready = pass_operands(&call, a, &selection);
    call.is_out_of_memory |= !selection.patterns;
    free(selection.patterns);
    if (!is_ready) {
        fpg_free_python_call(&call);
        return NULL;
    }
    const fpg_option *const options[] = {&bits_option, &text_option, &windows_option};
    for (size_t i = 0; i < FPG_COUNT(options); i++) {
        fpg_pass_option(&call, a, options[i]);
    }
    fpg_pass_to_python(&call, "--dtype=%s", dtype_words[fpg_option_keyword(a, &dtype_option)].word);
    if (fpg_is_given(a, &calibrate_option) || fpg_is_given(a, &fpg_calibration_option)) {
        fpg_pass_to_python(&call, "--calibrate");
    }
    fpg_pass_run_options(&call, a);
    return fpg_run_python(&call);
}

// Python sends a figure that is not finite as a word.
static double figure(const json_t *result, const char *key) {
    const json_t *cell = json_object_get(result, key);
    return json_is_number(cell) ? json_number_value(cell) : INFINITY;
}

static fpg_exit write_plot(const char *path, const char *title, const json_t *results) {
    const size_t count = json_array_size(results);
    fpg_quality *models = calloc(count + 1, sizeof *models);
    for (size_t i = 0; models && i < count; i++) {
        const json_t *r = json_array_get(results, i);
        models[i] = (fpg_quality){json_string_value(json_object_get(r, "name")), figure(r, "bits"),
                                  figure(r, "perplexity"), figure(r, "kl_divergence")};
    }
    char *text = NULL;
    const bool is_drawn = models && fpg_plot_quality(title, models, count, &text) == FPG_OK;
    free(models);
    return fpg_write_output(path, is_drawn ? text : NULL);
}

static json_t *result_at(const void *results, size_t index) {
    return json_copy(json_array_get(results, index));
}

static fpg_exit report(const fpg_arguments *a, const json_t *reply) {
    const json_t *results = json_object_get(reply, "results");
    const fpg_style style = fpg_style_of(a);
    json_t *tokens = json_object_get(reply, "tokens");
    if (style == FPG_AS_JSON &&
        !fpg_open_json_object(
            json_pack("{so sO}", "input", fpg_text_cell(a->operands[0]), "tokens", tokens),
            "results")) {
        return fpg_failure("out of memory");
    }
    if (style == FPG_AS_TABLE) {
        printf("Over %lld tokens:\n", json_integer_value(tokens));
    }
    const fpg_exit status = fpg_print_listing(
        &(fpg_listing){columns, json_array_size(results), result_at, results, 0}, style);
    fputs(style == FPG_AS_JSON ? "}\n" : "", stdout);
    return status;
}

static bool check_options(const fpg_arguments *a) {
    for (const fpg_given_option *o = a->options; o < a->options + a->option_count; o++) {
        char *end = NULL;
        if (o->option == &windows_option && (strtol(o->value, &end, 10) < 1 || *end)) {
            return !fpg_usage_error("--windows takes a count from 1, not `%s`", o->value);
        }
        if (o->option == &bits_option && !fpg_check_bits(o->value)) {
            return false;
        }
    }
    return a->operand_count > 0 ||
           !fpg_usage_error("name a model, as in `fpgen evaluate SmolLM2-135M nvfp4 mxfp4`");
}

static fpg_exit run(const fpg_arguments *a) {
    if (!check_options(a)) {
        return FPG_EXIT_USAGE;
    }
    const char *plot = fpg_option_value(a, &plot_option, NULL);
    json_t *reply = !plot || fpg_may_write_output(plot) ? measure(a) : NULL;
    if (!reply) {
        return FPG_EXIT_FAILED;
    }
    // The figures took minutes, so they are printed even if the plot cannot be written.
    const fpg_exit plotted =
        plot ? write_plot(plot, a->operands[0], json_object_get(reply, "results")) : FPG_EXIT_OK;
    const fpg_exit printed = report(a, reply);
    json_decref(reply);
    return plotted == FPG_EXIT_OK ? printed : plotted;
}

const fpg_verb fpg_evaluate_verb = {
    .name = "evaluate",
    .operands = "MODEL [FORMAT | FOLDER]...",
    .summary = "Measure a language model's perplexity and KL divergence in each format.",
    .description =
        "Run a causal language model, which is a folder or a name on the Hugging Face Hub, with "
        "its linear layers in each format. Report the perplexity, and the KL divergence from the "
        "original. A FOLDER holds a quantised copy of the model. This verb needs the Python "
        "package, with PyTorch and transformers.",
    .example = "HuggingFaceTB/SmolLM2-135M-Instruct nvfp4 iq4_nl smol-4.5 --plot smol.svg",
    .options = {&calibrate_option, &bits_option, &text_option, &windows_option, &dtype_option,
                &plot_option, FPG_RUN_OPTIONS, &fpg_csv_option, &fpg_json_option},
    .run = run,
};
