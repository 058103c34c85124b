// fpgen analyze: measures the error and the size of each format on real data. The measuring is in
// gen/analyze, and findings.c prints the results.
#include <float.h>
#include <stdlib.h>

#include "analyze/plot/plots.h"
#include "cli/findings.h"
#include "cli/model_options.h"
#include "cli/outputs.h"
#include "cli/progress.h"

// The default formats: for a model, with --scale, and with --range.
#define USUAL_FORMATS "e4m3,e5m2,fp8_row,mxfp8,int8_row,mxfp6_e2m3,nf4,nvfp4,int4_group,mxfp4"
#define USUAL_ELEMENTS "e4m3,e5m2,int8,e2m3,e3m2,int4,e2m1"
#define USUAL_FLOATS "fp16,bf16,e4m3,e5m2"

static const fpg_option formats_option = {"formats", "A,B,...",
                                          .help = "Try these formats instead of the common ones."};
static const fpg_option range_option = {"range", "LOW:HIGH",
                                        .help = "Take evenly spread values instead of a file."};
static const fpg_option search_option = {
    "search", "BITS",
    .help = "Rank every exponent width and bias for a float of this width, from 2 to 24."};
static const fpg_option output_option = {
    "output", "SPEC", .letter = 'o',
    .help = "Write the search's winner here. The default is bestBITS.yaml."};
static const fpg_option plot_option = {"plot", "OUT.svg",
                                       .help = "Draw error against bits, and the ranges against "
                                               "the data. With --range, draw error against value."};
static const fpg_option matrices_option = {
    "matrices", .help = "Take only the tensors that `fpgen convert` would."};
static const fpg_option summary_option = {"summary", .help = "Print only the overall figures."};

typedef struct {
    fpg_model_arguments shared;
    char *names[FPG_MAX_NAMED_FORMATS];
    size_t count;
    const char *path, *plot, *spec;
    int search_bits;
    double low, high; // both are 0 without --range
    bool is_summary;
} request;

// Splits `list` in place at its commas, and appends the names to the request.
static bool read_names(char *list, request *r) {
    for (char *name = NULL; (name = strsep(&list, ","));) {
        name += strspn(name, " ");
        for (size_t end = strlen(name); end > 0 && name[end - 1] == ' '; end--) {
            name[end - 1] = '\0';
        }
        if (*name && r->count == FPG_MAX_NAMED_FORMATS) {
            return !fpg_usage_error("--formats takes at most %d", FPG_MAX_NAMED_FORMATS);
        }
        if (*name) {
            r->names[r->count++] = name;
        }
    }
    return r->count || !fpg_usage_error("--formats takes names such as e4m3,mxfp4");
}

static bool read_range(const char *word, request *r) {
    char *colon = NULL;
    char *end = NULL;
    r->low = strtod(word, &colon);
    r->high = colon != word && *colon == ':' ? strtod(colon + 1, &end) : 0;
    return (end && r->low >= -FLT_MAX && r->high <= FLT_MAX && (float)r->low < (float)r->high &&
            end != colon + 1 && !*end) ||
           !fpg_usage_error("--range takes two rising numbers that f32 tells apart, such as "
                            "-10:10, not `%s`",
                            word);
}

static bool read_width(const char *word, request *r) {
    char *end = NULL;
    const long bits = strtol(word, &end, 10);
    r->search_bits = (int)bits;
    return (!*end && bits >= FPG_NARROWEST_SEARCH && bits <= FPG_WIDEST_SEARCH) ||
           !fpg_usage_error("--search takes a width from %d to %d bits, not `%s`",
                            FPG_NARROWEST_SEARCH, FPG_WIDEST_SEARCH, word);
}

static bool read_options(const fpg_arguments *a, request *r) {
    r->plot = fpg_option_value(a, &plot_option, NULL);
    r->spec = fpg_option_value(a, &output_option, NULL);
    r->is_summary = fpg_is_given(a, &summary_option);
    r->shared.selection.takes_all = !fpg_is_given(a, &matrices_option);
    for (const fpg_given_option *o = a->options; o < a->options + a->option_count; o++) {
        if ((o->option == &formats_option && !read_names(o->value, r)) ||
            (o->option == &range_option && !read_range(o->value, r)) ||
            (o->option == &search_option && !read_width(o->value, r))) {
            return false;
        }
    }
    return true;
}

static fpg_exit write_files(const request *r, const fpg_study *study, const fpg_sweep *sweep) {
    char *text = NULL;
    if (r->plot &&
        (r->path ? fpg_plot_study(study, &text) : fpg_plot_sweep(study, sweep, &text)) != FPG_OK) {
        return fpg_failure("%s", fpg_last_error());
    }
    if (r->plot && fpg_write_output(r->plot, text) != FPG_EXIT_OK) {
        return FPG_EXIT_FAILED;
    }
    const fpg_errors *best = &study->overall[study->named_count];
    return r->spec
               ? fpg_write_output(r->spec, fpg_winner_spec(study->formats[study->named_count],
                                                           fpg_decibels(best->signal, best->noise)))
               : FPG_EXIT_OK;
}

static fpg_exit study_model(const request *r, fpg_study *study, const fpg_sweep *sweep) {
    double work = 0;
    fpg_status status = fpg_plan_study(&r->shared.selection, study, &work);
    for (size_t i = 0; i < r->shared.selection.count; i++) {
        const fpg_name_pattern *p = &r->shared.selection.patterns[i];
        if (!p->has_matched) {
            fpg_warning("--%s `%s` fits no tensor", p->includes ? "include" : "exclude", p->text);
        }
    }
    if (status == FPG_OK) {
        fpg_progress_bar progress;
        status = fpg_start_progress("analysing", work, &progress);
        status = status == FPG_OK ? fpg_run_study(&progress.pool, study) : status;
        fpg_end_progress(&progress);
    }
    if (status != FPG_OK) {
        return fpg_failure("%s", fpg_last_error());
    }
    return write_files(r, study, sweep) == FPG_EXIT_OK
               ? fpg_print_findings(study, r->spec, r->shared.style, r->is_summary || !r->path)
               : FPG_EXIT_FAILED;
}

static fpg_exit analyze(const request *r) {
    fpg_model model = {0};
    fpg_sweep sweep = {0};
    fpg_study study = {.model = r->path ? &model : &sweep.model,
                       .modes = r->shared.modes,
                       .format_count = r->count,
                       .search_bits = r->search_bits,
                       .block_rows = r->shared.block_rows,
                       .block_columns = r->shared.block_columns,
                       .wants_histogram = r->plot && r->path};
    bool is_ready =
        (!r->plot || fpg_may_write_output(r->plot)) && (!r->spec || fpg_may_write_output(r->spec));
    for (size_t i = 0; i < r->count; i++) {
        is_ready &= fpg_load_target(r->names[i], &r->shared, &study.formats[i]);
    }
    if (is_ready) {
        is_ready = r->path ? fpg_load_model(r->path, &r->shared, &model)
                           : fpg_make_sweep(r->low, r->high, &sweep) == FPG_OK ||
                                 !fpg_failure("out of memory");
    }
    const fpg_exit status = is_ready ? study_model(r, &study, &sweep) : FPG_EXIT_FAILED;
    fpg_free_study(&study);
    fpg_close_model(&model);
    free(sweep.values);
    return status;
}

// Checks that the options agree with each other, fills in the defaults, and runs the analysis.
static fpg_exit check_and_analyze(const fpg_arguments *a, const fpg_model_arguments *shared) {
    request r = {.shared = *shared};
    if (!read_options(a, &r)) {
        return FPG_EXIT_USAGE;
    }
    const bool has_range = r.low < r.high;
    if (a->operand_count != (has_range ? 0 : 1)) {
        return fpg_usage_error("name one file or a --range, as in `fpgen analyze model.safetensors "
                               "--formats e4m3,mxfp4`");
    }
    if (r.spec && !r.search_bits) {
        return fpg_usage_error("-o names the spec that --search writes");
    }
    if (r.search_bits && (r.shared.modes.rounding || r.shared.modes.saturation)) {
        return fpg_usage_error("--search rounds to nearest and saturates, so it takes no mode");
    }
    if (r.search_bits && r.shared.modes.scale_rule) {
        return fpg_usage_error(
            "--search ranks floats under the rule amax, so it takes no --scale-rule");
    }
    r.path = has_range ? NULL : a->operands[0];
    const fpg_phrase usual_spec = fpg_phrase_of("best%d.yaml", r.search_bits);
    r.spec = r.search_bits && !r.spec ? usual_spec.text : r.spec;
    fpg_phrase usual = fpg_phrase_of("%s", r.shared.block_rows ? USUAL_ELEMENTS
                                           : has_range         ? USUAL_FLOATS
                                                               : USUAL_FORMATS);
    return r.count || r.search_bits || read_names(usual.text, &r) ? analyze(&r) : FPG_EXIT_USAGE;
}

static fpg_exit run(const fpg_arguments *a) {
    fpg_model_arguments shared;
    fpg_exit status = fpg_read_model_arguments(a, &shared);
    status = status == FPG_EXIT_OK ? check_and_analyze(a, &shared) : status;
    free(shared.selection.patterns);
    return status;
}

const fpg_verb fpg_analyze_verb = {
    .name = "analyze",
    .operands = "(FILE | --range LOW:HIGH)",
    .summary = "Measure what each format would cost on a model's weights.",
    .description = "Round every floating-point tensor of a .safetensors file, a model folder or a "
                   ".npy file to each format. Report the signal-to-noise ratio, the largest error, "
                   "the shares of values that are clipped and flushed to zero, and the bytes.",
    .example = "model.safetensors --formats fp8_row,mxfp4,e2m3 --scale 32 --summary",
    .options = {&formats_option, &range_option, &search_option, &output_option, &plot_option,
                &matrices_option, FPG_MODEL_OPTIONS, &summary_option, &fpg_csv_option,
                &fpg_json_option},
    .run = run,
};
