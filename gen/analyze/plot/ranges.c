// Draws a bar for each format's range, above the histogram of the data's magnitudes.
#include <math.h>
#include <string.h>

#include "analyze/plot/plots.h"
#include "analyze/plot/scatter.h"
#include "emit/describe.h"

enum {
    BINS = FPG_BINADES * FPG_BINS_PER_BINADE,
    HISTOGRAM_HEIGHT = 120,
    MARGINS = 130 // for the heading and the axis
};

static double count_in(const fpg_profile *profile, int bin) {
    return profile->binades[bin / FPG_BINS_PER_BINADE].counts[bin % FPG_BINS_PER_BINADE];
}

static double decades_at(int bin) {
    return log10(2) * ((double)bin / FPG_BINS_PER_BINADE + FPG_LOWEST_BINADE);
}

// The axis leaves out the smallest 0.01% of the values, which would only stretch it. It shows every
// large value, since outliers decide the range that a format needs.
static void fit_axis(const fpg_profile *profile, fpg_axis *x, double *tallest) {
    double total = 0;
    for (int bin = 0; bin < BINS; bin++) {
        total += count_in(profile, bin);
        *tallest = fmax(*tallest, count_in(profile, bin));
    }
    double below = 0;
    x->low = x->high = 0;
    for (int bin = 0; bin < BINS; bin++) {
        if (count_in(profile, bin) > 0) {
            x->low = below <= total / 10000 ? decades_at(bin) : x->low;
            x->high = decades_at(bin + 1);
            below += count_in(profile, bin);
        }
    }
    x->low -= 1;
    x->high += 2;
}

static void draw_range(FILE *page, const fpg_study *study, size_t format, const fpg_axis *x,
                       double top) {
    const fpg_errors *e = &study->overall[format];
    const char *colour = fpg_series_colour(format);
    fpg_format_info info = {.size = sizeof info};
    fpg_format_get_info(study->formats[format], &info);
    const double scale = e->nonzero > 0 ? log10(2) * e->log_scales / e->nonzero : 0;
    const double least = fpg_place_on(x, log10(info.min_positive) + scale);
    const double normal = fpg_place_on(
        x, log10(fpg_element_of(study->formats[format])->description.kind == FPG_FORMAT_FLOAT
                     ? info.min_normal
                     : info.min_positive) +
               scale);
    fpg_draw_box(page, least, top + 3, normal, top + FPG_LINE_HEIGHT - 3, colour, 0.35);
    fpg_draw_box(page, normal, top + 3, fpg_place_on(x, log10(info.max) + scale),
                 top + FPG_LINE_HEIGHT - 3, colour, 1);
    fpg_draw_text(page, x->start - 8, top + 12,
                  fpg_phrase_of("text-anchor=\"end\" fill=\"%s\"", colour).text, info.name);
}

static void draw_ranges(FILE *page, const fpg_study *study, double top, double bottom) {
    double left = 130;
    for (size_t i = 0; i < study->format_count; i++) {
        left =
            fmax(left, 16 + FPG_LETTER_WIDTH * (double)strlen(study->formats[i]->description.name));
    }
    fpg_axis x = {
        .start = left, .end = FPG_PAGE_WIDTH - 30, .counts_decades = true, .title = "magnitude"};
    const fpg_axis y = {.start = bottom - 50, .end = top + 58};
    double tallest = 1;
    fit_axis(&study->profile, &x, &tallest);
    fpg_draw_heading(page, top + 24, "Ranges against the data",
                     "Pale parts are subnormal. A scaled format is drawn at its typical scale, and "
                     "moves with each block.");
    fpg_draw_axes(page, &x, &y);
    for (size_t i = 0; i < study->format_count; i++) {
        draw_range(page, study, i, &x, y.end + FPG_LINE_HEIGHT * (double)i);
    }
    for (int bin = 0; bin < BINS; bin++) {
        const double count = count_in(&study->profile, bin);
        if (count > 0 && decades_at(bin) >= x.low) { // even a rare value gets a visible bar
            fpg_draw_box(page, fpg_place_on(&x, decades_at(bin)),
                         y.start - fmax(HISTOGRAM_HEIGHT * count / tallest, 1.5),
                         fpg_place_on(&x, decades_at(bin + 1)), y.start, FPG_FAINT_INK, 0.7);
        }
    }
    fpg_draw_text(page, x.start - 8, y.start - HISTOGRAM_HEIGHT / 2.0,
                  "text-anchor=\"end\" fill=\"" FPG_FAINT_INK "\"", "nonzero values");
}

fpg_status fpg_plot_study(const fpg_study *study, char **text) {
    const double height = FPG_SCATTER_HEIGHT + MARGINS + HISTOGRAM_HEIGHT +
                          FPG_LINE_HEIGHT * (double)study->format_count;
    fpg_page page;
    FPG_TRY(fpg_start_page(height, &page));
    fpg_draw_snr_plot(page.stream, study, 0);
    draw_ranges(page.stream, study, FPG_SCATTER_HEIGHT, height);
    return fpg_finish_page(&page, text);
}
