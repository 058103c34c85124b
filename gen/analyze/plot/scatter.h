// Draws a labelled point for each format, with the labels moved clear of each other.
#pragma once

#include "analyze/plot/svg.h"
#include "emit/describe.h"

typedef struct fpg_point {
    size_t series; // chooses the colour
    double bits;
    double value; // one that is not finite is drawn hollow, at the edge
    fpg_phrase label;
    double x, y;                // fpg_draw_scatter sets these and the rest
    double left, right, middle; // of the label
} fpg_point;

enum {
    FPG_SCATTER_HEIGHT = 420
};

// Draws the values against bits, from the coordinate `top` down. Of `y`, the caller gives only the
// title and `counts_decades`. The axis spans at least `least_span`. The points are reordered.
void fpg_draw_scatter(FILE *page, fpg_point *points, size_t count, fpg_axis y, double least_span,
                      double top);
