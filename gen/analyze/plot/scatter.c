#include "analyze/plot/scatter.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void fit_axes(const fpg_point *points, size_t count, double least_span, fpg_axis *x,
                     fpg_axis *y) {
    x->low = y->low = INFINITY;
    x->high = y->high = -INFINITY;
    for (const fpg_point *p = points; p < points + count; p++) {
        x->low = fmin(x->low, p->bits);
        x->high = fmax(x->high, p->bits);
        y->low = isfinite(p->value) ? fmin(y->low, p->value) : y->low;
        y->high = isfinite(p->value) ? fmax(y->high, p->value) : y->high;
    }
    const double width = fmax(x->high - x->low, 4);
    const double height = y->low <= y->high ? fmax(y->high - y->low, least_span) : least_span;
    x->low = fmax(x->low - 0.2 * width, 0);
    x->high += 0.2 * width;
    y->low = (isfinite(y->low) ? y->low : 0) - 0.12 * height;
    y->high = (isfinite(y->high) ? y->high : least_span) + 0.12 * height;
    if (y->counts_decades) { // so that it has at least two ticks
        y->low = floor(y->low);
        y->high = ceil(y->high);
    }
}

static bool is_clear(const fpg_point *p, const fpg_point *points, size_t count) {
    for (const fpg_point *other = points; other < points + count; other++) {
        const bool hides_label = other < p && fabs(other->middle - p->middle) < 14 &&
                                 other->left < p->right + 4 && p->left < other->right + 4;
        const bool hides_point =
            fabs(other->y - p->middle) < 10 && other->x + 5 > p->left && other->x - 5 < p->right;
        if (hides_label || hides_point) {
            return false;
        }
    }
    return true;
}

// Finds a free place for a label. It tries both sides of the point, ever farther above and below.
static void place_label(fpg_point *p, const fpg_point *points, size_t count, const fpg_axis *x,
                        const fpg_axis *y) {
    const double width = FPG_LETTER_WIDTH * (double)strlen(p->label.text);
    for (int attempt = 0; attempt < 4 * 2 * FPG_SCATTER_HEIGHT / FPG_LINE_HEIGHT; attempt++) {
        const int distance = attempt / 4;
        const double gap = distance > 1 ? 22 : 9;
        p->left = attempt % 2 ? p->x - gap - width : p->x + gap;
        p->right = p->left + width;
        p->middle = p->y + (attempt & 2 ? -7.0 : 7.0) * distance;
        if (p->left > x->start && p->right < FPG_PAGE_WIDTH && p->middle < y->start - 6 &&
            p->middle >= y->end - 1 && is_clear(p, points, count)) {
            return;
        }
    }
    p->left = p->x + 9;
    p->right = p->left + width;
    p->middle = p->y;
}

static void draw_point(FILE *page, const fpg_point *p) {
    const char *colour = fpg_series_colour(p->series);
    const bool is_on_left = p->left < p->x;
    if (fabs(p->middle - p->y) > 8) {
        fpg_draw_line(page, p->x, p->y, is_on_left ? p->right + 3 : p->left - 3, p->middle, colour);
    }
    fprintf(page, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"4\" fill=\"%s\" stroke=\"%s\"/>\n", p->x,
            p->y, isfinite(p->value) ? colour : "#ffffff", colour);
    fpg_draw_text(
        page, is_on_left ? p->right : p->left, p->middle + 4,
        fpg_phrase_of("fill=\"%s\" text-anchor=\"%s\"", colour, is_on_left ? "end" : "start").text,
        p->label.text);
}

static int from_the_top(const void *first, const void *second) {
    const fpg_point *a = first;
    const fpg_point *b = second;
    return a->y != b->y ? (a->y > b->y) - (a->y < b->y) : (int)a->series - (int)b->series;
}

void fpg_draw_scatter(FILE *page, fpg_point *points, size_t count, fpg_axis y, double least_span,
                      double top) {
    fpg_axis x = {
        .start = 130, .end = FPG_PAGE_WIDTH - 30, .title = "bits per element, with scales"};
    y.start = top + FPG_SCATTER_HEIGHT - 56;
    y.end = top + 66;
    fit_axes(points, count, least_span, &x, &y);
    fpg_draw_axes(page, &x, &y);
    for (fpg_point *p = points; p < points + count; p++) {
        p->x = fpg_place_on(&x, p->bits);
        p->y = fmin(fpg_place_on(&y, p->value), y.start - 8);
    }
    qsort(points, count, sizeof *points, from_the_top);
    for (fpg_point *p = points; p < points + count; p++) {
        place_label(p, points, count, &x, &y);
        draw_point(page, p);
    }
}
