// fpgen convert: the options and the report of the checkpoint converter in gen/checkpoint/convert.
#include "checkpoint/convert/convert.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoint/convert/companions.h"
#include "checkpoint/convert/staging.h"
#include "checkpoint/formats.h"
#include "cli/model_options.h"
#include "cli/progress.h"

static const fpg_option to_option = {
    "to", "FORMAT", .help = "Convert to this format. `--to bf16` restores a quantised checkpoint."};
static const fpg_keyword layouts[] = {{"fpgen", 0}, {"compressed-tensors", 1}, {"awq", 2}, {0}};
static const fpg_option layout_option = {
    "layout", "LAYOUT", .help = "Write this layout, instead of the format's usual one.",
    .words = layouts};
static const fpg_option reader_option = {
    "reader", "NAME", .help = "Say what will load the folder: transformers (the default) or vllm."};
static const fpg_option dry_run_option = {
    "dry-run", .help = "List what would become of each tensor, and write nothing."};

static const fpg_column columns[] = {
    {"name", "tensor", FPG_CELL_TEXT, 0},
    {"shape", "shape", FPG_CELL_TEXT, 0},
    {"from", "from", FPG_CELL_TEXT, 0},
    {"to", "to", FPG_CELL_TEXT, 0},
    {"converted", NULL, FPG_CELL_TEXT, 0},
    {"bytes_in", "bytes in", FPG_CELL_BYTES, 0},
    {"bytes_out", "out", FPG_CELL_BYTES, 0},
    {"reason", "left as", FPG_CELL_TEXT, 0},
    {0},
};

typedef struct {
    const fpg_conversion *conversion;
    fpg_style style;
    bool is_dry;
    int64_t bytes_in;
} report;

static json_t *describe(const void *context, size_t index) {
    const report *r = context;
    const fpg_conversion *c = r->conversion;
    const fpg_weight *w = &c->model->weights[index];
    const bool is_selected = c->choices[index] == FPG_SELECTED;
    char buffer[FPG_NAME_BYTES];
    const char *from = fpg_format_label(w, buffer);
    return json_pack("{ss so ss ss sb sI sI ss*}", "name", w->entry.name, "shape",
                     fpg_shape_cell(&w->entry, r->style), "from", from, "to",
                     is_selected ? c->format->description.name : from, "converted", is_selected,
                     "bytes_in", (json_int_t)w->entry.bytes, "bytes_out",
                     (json_int_t)fpg_planned_arrays(c, index).bytes, "reason",
                     fpg_choice_reason(c->choices[index]));
}

static fpg_exit print_tensors(const report *r) {
    return fpg_print_listing(&(fpg_listing){columns, r->conversion->model->count, describe, r, 0},
                             r->style);
}

static fpg_exit print_json(const report *r) {
    const fpg_conversion *c = r->conversion;
    json_t *head = json_pack("{so so ss ss? sb sI sI sO}", "input", fpg_text_cell(c->model->path),
                             "output", fpg_text_cell(c->path), "format",
                             c->format->description.name, "layout", fpg_planned_layout_name(c),
                             "dry_run", r->is_dry, "bytes_in", (json_int_t)r->bytes_in, "bytes_out",
                             (json_int_t)c->bytes, "skipped_files", c->skipped);
    if (!fpg_open_json_object(head, "tensors")) {
        return fpg_failure("out of memory");
    }
    const fpg_exit status = print_tensors(r);
    puts("}");
    return status;
}

static void print_summary(const report *r) {
    const fpg_conversion *c = r->conversion;
    const char *layout = fpg_planned_layout_name(c);
    size_t counts[FPG_CHOICES] = {0};
    size_t transcoded = 0;
    size_t requantised = 0;
    for (size_t i = 0; i < c->model->count; i++) {
        counts[c->choices[i]]++;
        transcoded += c->outcomes[i].is_transcoded;
        requantised += c->choices[i] == FPG_SELECTED && c->model->weights[i].scale &&
                       !c->outcomes[i].is_transcoded;
    }
    printf("%s %zu of %zu tensor%s to %s", r->is_dry ? "Would convert" : "Converted",
           c->selected_count, c->model->count, fpg_plural(c->model->count),
           c->format->description.name);
    if (layout) {
        printf(", in the %s layout", layout);
    }
    printf(": %s -> %s.\n", fpg_bytes_phrase((double)r->bytes_in).text,
           fpg_bytes_phrase((double)c->bytes).text);
    if (transcoded) {
        printf(r->is_dry ? "%zu would keep %s scales, and no value would change.\n"
                         : "%zu kept %s scales, and no value changed.\n",
               transcoded, transcoded == 1 ? "its" : "their");
    }
    if (requantised && fpg_is_scaled(c->format)) {
        printf("%zu %s already quantised, and %s to be rounded again.\n", requantised,
               requantised == 1 ? "was" : "were", r->is_dry ? "would have" : "had");
    }
    if (counts[FPG_DROPPED]) {
        printf("Dropped %zu scale%s of activations, which are no longer quantised.\n",
               counts[FPG_DROPPED], fpg_plural(counts[FPG_DROPPED]));
    }
    if (c->has_config && fpg_unknown_model_type(c->model->config)) {
        puts("fpgen does not know this model type, so it chose tensors by their shapes and names.");
    }
    fputs(c->selected_count + counts[FPG_DROPPED] < c->model->count ? "Left alone:\n" : "", stdout);
    for (fpg_choice choice = FPG_SELECTED + 1; choice < FPG_DROPPED; choice++) {
        if (counts[choice]) {
            printf("%7zu  %s\n", counts[choice], fpg_choice_reason(choice));
        }
    }
    for (size_t i = 0; i < json_array_size(c->skipped); i++) {
        fputs(i ? "" : "Not copied:\n", stdout);
        printf("         %s\n", json_string_value(json_array_get(c->skipped, i)));
    }
}

static void warn_of_values(const fpg_conversion *c) {
    const char *name = c->format->description.name;
    const double max = fpg_is_scaled(c->format) ? INFINITY : fpg_max_value(&c->format->description);
    size_t counts[2] = {0};
    const char *first[2] = {NULL};
    for (size_t i = c->model->count; i-- > 0;) {
        const float amax = c->outcomes[i].amax;
        if (!isfinite(amax) || amax > max) {
            const size_t kind = isfinite(amax) ? 1 : 0;
            counts[kind]++;
            first[kind] = c->model->weights[i].entry.name;
        }
    }
    if (counts[0]) {
        fpg_warning("NaN or Inf is in %zu tensor%s, first `%.200s`%s", counts[0],
                    fpg_plural(counts[0]), first[0],
                    fpg_is_scaled(c->format) ? "; it spoils all that share its scale" : "");
    }
    if (counts[1]) {
        fpg_warning("values beyond %g, the largest of %s, are in %zu tensor%s, first `%.200s`", max,
                    name, counts[1], fpg_plural(counts[1]), first[1]);
    }
}

static void warn_of_plan(const fpg_conversion *c) {
    const fpg_description *d = &c->format->description;
    if (c->selected_count && !fpg_is_scaled(c->format) && d->storage_bits <= 8 &&
        c->container != FPG_NPY_FILE) {
        fpg_warning("%s has no scale, and its least value is %g; weights usually need --scale",
                    d->name, fpg_min_positive(d));
    }
    if (!c->selected_count && c->model->count) {
        fpg_warning("no tensor is converted; --dry-run says why, and --include takes more");
    }
}

static fpg_exit carry_out(const fpg_conversion *c, const fpg_model_arguments *options,
                          bool is_dry) {
    report r = {c, options->style, is_dry, 0};
    for (size_t i = 0; i < c->model->count; i++) {
        r.bytes_in += c->model->weights[i].entry.bytes;
    }
    fpg_status status = fpg_check_output(c->model, c->path, c->container == FPG_MODEL_FOLDER);
    status = status == FPG_OK ? fpg_list_skipped_files(c) : status;
    if (status == FPG_OK && !is_dry) {
        fpg_progress_bar progress;
        status = fpg_start_progress("converting", (double)r.bytes_in, &progress);
        status = status == FPG_OK ? fpg_run_conversion(&progress.pool, c) : status;
        fpg_end_progress(&progress);
    }
    if (status != FPG_OK) {
        return fpg_failure("%s", fpg_last_error());
    }
    warn_of_plan(c);
    if (c->takes_any_value) {
        warn_of_values(c);
    }
    if (r.style == FPG_AS_JSON) {
        return print_json(&r);
    }
    const fpg_exit printed = is_dry ? print_tensors(&r) : FPG_EXIT_OK;
    fputs(is_dry ? "\n" : "", stdout);
    print_summary(&r);
    return printed;
}

static bool can_take_scale_rule(const fpg_conversion *c) {
    return !c->modes.scale_rule || fpg_is_scaled(c->format) ||
           !fpg_failure("%s has no scales for --scale-rule to choose; give it some with --scale",
                        c->format->description.name);
}

static fpg_exit convert(const fpg_arguments *a, const fpg_model_arguments *options) {
    const char *target = fpg_option_value(a, &to_option, NULL);
    if (!target || a->operand_count != 2) {
        return fpg_usage_error("name an input, an output and a format, as in `fpgen convert "
                               "in.safetensors out.safetensors --to fp8_row`");
    }
    fpg_model model = {0};
    fpg_conversion c = {.model = &model,
                        .path = a->operands[1],
                        .modes = options->modes,
                        .takes_any_value = options->modes.saturation != FPG_SATURATE_DEFAULT,
                        .layout_name = fpg_option_value(a, &layout_option, NULL),
                        .reader = fpg_option_value(a, &reader_option, NULL)};
    fpg_exit status = FPG_EXIT_FAILED;
    if (fpg_load_target(target, options, &c.format) && can_take_scale_rule(&c) &&
        fpg_load_model(a->operands[0], options, &model)) {
        status = fpg_plan_conversion(&options->selection, &c) == FPG_OK
                     ? carry_out(&c, options, fpg_is_given(a, &dry_run_option))
                     : fpg_failure("%s", fpg_last_error());
    }
    fpg_free_conversion(&c);
    fpg_close_model(&model);
    return status;
}

static fpg_exit run(const fpg_arguments *a) {
    fpg_model_arguments options;
    fpg_exit status = fpg_read_model_arguments(a, &options);
    status = status == FPG_EXIT_OK ? convert(a, &options) : status;
    free(options.selection.patterns);
    return status;
}

const fpg_verb fpg_convert_verb = {
    .name = "convert",
    .operands = "IN OUT --to FORMAT",
    .summary = "Quantise or restore a .safetensors file, a model folder or a .npy file.",
    .description =
        "Convert a .safetensors file, a model folder or a .npy file. Floating-point matrices are "
        "rounded, as is anything already quantised. Biases, norms, embeddings and integers are "
        "left alone. fp8_tensor, fp8_row, fp8_block, mxfp8, mxfp4 and nvfp4 are written in the "
        "compressed-tensors layout, if the reader is known to load the model that way. Any other "
        "format gets fpgen's layout, which holds any model. For W4A16 and W8A16, name a --layout "
        "with int4_group, uint4_group or int8_row. Values that the format cannot hold are "
        "refused, unless --saturation is given.",
    .example = "SmolLM2-135M SmolLM2-135M-FP8 --to fp8_row --exclude layers.0",
    .options = {&to_option, &layout_option, &reader_option, &dry_run_option, FPG_MODEL_OPTIONS,
                &fpg_json_option},
    .run = run,
};
