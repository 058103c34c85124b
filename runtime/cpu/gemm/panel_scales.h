// The scales and offsets of one k-block of a panel. panels.h shows where they lie.
#pragma once

#include "call/gemm.h"
#include "cpu/gemm/b_block.h"
#include "cpu/gemm/config.h"

typedef struct fpg_panel_scales {
    uint8_t *scale_words, *offset_words; // FPG_PANEL words for each block
} fpg_panel_scales;

// Copies them from a view to a panel if `prepacks` is set, and otherwise back. Where several
// columns share a scale, the panel has a copy for each. An unscaled format has nothing to copy.
void fpg_copy_panel_scales(const fpg_format *format, const fpg_view *view, const fpg_b_block *b,
                           fpg_panel_scales in_panel, bool prepacks);

// Whether one of them is NaN, Inf or so large that the k-block needs the slow path.
bool fpg_has_extreme_scales(const fpg_cpu *cpu, const fpg_format *format, const fpg_b_block *b,
                            fpg_panel_scales in_panel);

// Turns the k-block's decoded elements, which are K-major, into its values.
void fpg_apply_panel_scales(const fpg_cpu *cpu, fpg_gemm_operand operand, const fpg_b_block *b,
                            fpg_panel_scales in_panel, float *floats, int64_t stride);
