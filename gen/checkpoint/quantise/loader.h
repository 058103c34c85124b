// Loads a rectangle of a stored weight, in any layout, as a tensor that fpg_cast accepts.
#pragma once

#include "checkpoint/model.h"
#include "checkpoint/quantise/thread_pool.h"

// Buffers for a rectangle of a weight's scale matrix.
typedef struct fpg_scale_buffers {
    uint8_t *words;          // scratch, of 8 bytes for each block
    float *scales, *offsets; // `offsets` holds zero points too, and is needed only if there are any
} fpg_scale_buffers;

// One thread's buffers. A stored weight may have blocks that no format describes, or that cross a
// rectangle's edges. So the loader presents every scaled weight with one f32 scale, and any zero
// point or offset, for each `span` columns of each row.
typedef struct fpg_loader {
    const fpg_weight *weight;
    int64_t span;   // columns that always share a scale, or 0 for the whole row
    uint8_t *words; // as the file holds them
    fpg_scale_buffers blocks;
    float *span_scales, *tensor_scale;
    int32_t *group_index; // of each column, if they are permuted
    float *floats;        // f64 elements, rounded to f32
} fpg_loader;

// Takes buffers from the arena for rectangles up to this size.
fpg_loader fpg_loader_for(const fpg_weight *weight, fpg_rect size, fpg_arena *arena);

// Loads the elements and the scales. A cast from `values` gives the weight's real values.
fpg_status fpg_load_values(const fpg_loader *loader, fpg_rect rect, fpg_tensor *values);

// Rounds f64 values to f32, in which scales are computed. Other values stay as they are.
fpg_status fpg_narrow_values(const fpg_loader *loader, fpg_tensor *values);

// Loads the values and decodes them to f32. `amax`, which may be NULL, is as in fpg_cast_options.
fpg_status fpg_load_floats(const fpg_loader *loader, fpg_rect rect, float *floats, float *amax);

// The rectangle of the weight's scale matrix that covers a rectangle of its elements.
fpg_rect fpg_scales_under(const fpg_weight *weight, fpg_rect rect);

// Decodes a rectangle of the scale matrix to f32, without the tensor scale.
fpg_status fpg_load_scales(const fpg_weight *weight, fpg_rect under, const fpg_scale_buffers *into);

// The tensor scale as it is stored, or 1 if the weight has none.
fpg_status fpg_load_tensor_scale(const fpg_weight *weight, float *scale);
