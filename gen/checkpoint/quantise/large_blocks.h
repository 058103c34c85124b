// Chooses the scales that a cast of one rectangle cannot: a tensor scale, and those of blocks that
// are larger than a rectangle. Each comes out as one cast of the whole weight would choose it.
#pragma once

#include "checkpoint/quantise/amax.h"

// A search rounds the elements under each scale that it tries, so it needs the cast's modes.
typedef struct fpg_cast_target {
    const fpg_format *format;
    fpg_rounding rounding;
    fpg_saturation saturation;
} fpg_cast_target;

// `stats` are the weight's, and are filled in if they are unknown.
fpg_status fpg_choose_tensor_scale(const fpg_thread_pool *pool, const fpg_weight *weight,
                                   fpg_cast_target target, fpg_amax_stats *stats, float *scale);

// Writes the one entry of a matrix under `block: tensor`. `stats` are the matrix's, as above.
fpg_status fpg_choose_matrix_scale(const fpg_thread_pool *pool, const fpg_weight *weight,
                                   fpg_rect matrix, fpg_cast_target target, fpg_amax_stats *stats,
                                   void *entry);

// One thread's buffers for rows that each have one scale, and span several tiles.
typedef struct fpg_row_scanner {
    fpg_rect tile_size;
    float *floats;
    fpg_amax_stats *stats;
} fpg_row_scanner;

fpg_row_scanner fpg_row_scanner_for(fpg_rect tile_size, fpg_arena *arena);

// Writes an entry for each of these full rows, which are at most a tile high.
fpg_status fpg_choose_row_scales(const fpg_row_scanner *scanner, const fpg_loader *loader,
                                 fpg_rect rows, fpg_cast_target target, float tensor_scale,
                                 uint8_t *entries);
