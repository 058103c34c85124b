// Draws the signal-to-noise ratio against bits per element, with a labelled point for each format.
#include <math.h>
#include <string.h>

#include "analyze/plot/plots.h"
#include "analyze/plot/scatter.h"

// Each bit is worth about 6 dB. A far higher SNR means that the format holds the data almost
// exactly. Such a point is pinned to the top, so that it does not squash the others together.
static fpg_point point_for(const fpg_study *study, size_t format) {
    const fpg_errors *e = &study->overall[format];
    const char *name = study->formats[format]->description.name;
    fpg_point p = {.series = format,
                   .bits = 8 * (double)e->bytes / (double)e->elements,
                   .value = fpg_decibels(e->signal, e->noise),
                   .label = fpg_phrase_of("%s", name)};
    if (!isfinite(p.value)) {
        p.label = fpg_phrase_of("%s (%s)", name, p.value > 0 ? "exact" : "not finite");
    } else if (p.value > 6 * p.bits + 30) {
        p.label = fpg_phrase_of("%s (%.0f dB)", name, p.value);
        p.value = INFINITY;
    }
    return p;
}

static fpg_phrase caption_of(const fpg_study *study) {
    const char *path = study->model->path;
    const char *name = path + strlen(path);
    while (name > path && name[-1] == '/') {
        name--;
    }
    const char *end = name;
    while (name > path && name[-1] != '/') {
        name--;
    }
    const double count = (double)study->overall->elements;
    return fpg_phrase_of(count < 1e6 ? "%.*s, %.0f values. %s" : "%.*s, %.1f million values. %s",
                         end - name < 60 ? (int)(end - name) : 60, name,
                         count < 1e6 ? count : count / 1e6, "Higher and further left is better.");
}

void fpg_draw_snr_plot(FILE *page, const fpg_study *study, double top) {
    const size_t count = study->format_count;
    fpg_point points[FPG_MAX_STUDIED_FORMATS];
    for (size_t i = 0; i < count; i++) {
        points[i] = point_for(study, i);
    }
    fpg_draw_heading(page, top + 28, "Error against bits", caption_of(study).text);
    fpg_draw_scatter(page, points, count, (fpg_axis){.title = "signal-to-noise ratio, dB"}, 10,
                     top);
}
