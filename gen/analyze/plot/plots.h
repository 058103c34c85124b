// The SVG plots of `fpgen analyze` and `fpgen evaluate`. The caller frees the text that each
// returns.
#pragma once

#include "analyze/study.h"
#include "analyze/sweep.h"

// For a model: SNR against bits, and below that each format's range over the data's histogram.
fpg_status fpg_plot_study(const fpg_study *study, char **text);

// For --range: error against value.
fpg_status fpg_plot_sweep(const fpg_study *study, const fpg_sweep *sweep, char **text);

typedef struct fpg_quality {
    const char *name;
    double bits, perplexity, divergence;
} fpg_quality;

// KL divergence and perplexity against bits. The first of the models is the original.
fpg_status fpg_plot_quality(const char *title, const fpg_quality *models, size_t count,
                            char **text);

// The upper half of fpg_plot_study, which is drawn from the coordinate `top` down.
void fpg_draw_snr_plot(FILE *page, const fpg_study *study, double top);
