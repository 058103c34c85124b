// Draws what quantisation costs a language model, against bits for each weight.
#include <math.h>
#include <stdlib.h>

#include "analyze/plot/plots.h"
#include "analyze/plot/scatter.h"

static fpg_point divergence_point(const fpg_quality *model) {
    const double divergence = isnan(model->divergence) ? INFINITY : fmax(model->divergence, 0);
    const char *note = divergence == 0 ? " (exact)" : isinf(divergence) ? " (not finite)" : "";
    return (fpg_point){.bits = model->bits,
                       .value = log10(divergence),
                       .label = fpg_phrase_of("%.60s%s", model->name, note)};
}

// A model that is several times worse than the original is pinned to the top, so that it does not
// squash the others together.
static fpg_point perplexity_point(const fpg_quality *model, const fpg_quality *original) {
    const bool is_near = model->perplexity <= 3 * original->perplexity;
    return (fpg_point){.bits = model->bits,
                       .value = is_near ? model->perplexity : INFINITY,
                       .label =
                           is_near ? fpg_phrase_of("%.60s", model->name)
                                   : fpg_phrase_of("%.60s (%.3g)", model->name, model->perplexity)};
}

static void draw_panels(FILE *page, const char *title, const fpg_quality *models, size_t count,
                        fpg_point *points) {
    for (size_t i = 1; i < count; i++) {
        points[i] = divergence_point(&models[i]);
        points[i].series = i - 1;
    }
    fpg_draw_heading(page, 28, "KL divergence from the original",
                     fpg_phrase_of("%.80s. Lower and further left is better.", title).text);
    fpg_draw_scatter(page, points + 1, count - 1,
                     (fpg_axis){.title = "nats per token", .counts_decades = true}, 1, 0);

    for (size_t i = 1; i < count; i++) {
        points[i] = perplexity_point(&models[i], models);
        points[i].series = i - 1;
    }
    fpg_draw_heading(page, FPG_SCATTER_HEIGHT + 28, "Perplexity",
                     fpg_phrase_of("The original has %.4g.", models->perplexity).text);
    fpg_draw_scatter(page, points + 1, count - 1, (fpg_axis){.title = "perplexity"},
                     isfinite(models->perplexity) ? models->perplexity / 20 : 1,
                     FPG_SCATTER_HEIGHT);
}

fpg_status fpg_plot_quality(const char *title, const fpg_quality *models, size_t count,
                            char **text) {
    fpg_point *points = calloc(count, sizeof *points);
    fpg_page page;
    fpg_status status = points ? fpg_start_page(2 * FPG_SCATTER_HEIGHT, &page) : FPG_NO_MEMORY();
    if (status == FPG_OK) {
        draw_panels(page.stream, title, models, count, points);
        status = fpg_finish_page(&page, text);
    }
    free(points);
    return status;
}
