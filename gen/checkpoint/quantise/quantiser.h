// Quantises a weight that may be larger than memory, one rectangle at a time. The result has the
// same bytes as one fpg_cast of the whole weight. `fpgen convert` writes each rectangle to a file,
// and `fpgen analyze` measures its error.
#pragma once

#include "checkpoint/quantise/amax.h"

typedef struct fpg_quantised_rect {
    fpg_rect place; // within the weight
    fpg_tensor source, result;
    int partition;
    fpg_arena arena; // free for the visitor to use
} fpg_quantised_rect;

typedef struct fpg_weight_quantiser {
    const fpg_weight *weight;
    const fpg_format *format; // it is replaced by its variant with the rule of `modes`
    fpg_cast_options modes;   // the rounding, saturation, seed, and any scales' rule
    fpg_amax_stats *stats; // the weight's; filled in if the format needs them and they are unknown
    int64_t matrix_rows;   // if this is not 0, blocks restart after this many rows
    bool must_round;       // never transcode
    bool wants_tiles;      // use square tiles instead of full rows, for a transposed output

    // Called from several threads with each finished rectangle.
    fpg_status (*visit)(void *context, const fpg_quantised_rect *rect);
    void *context;
    int64_t arena_bytes_per_element, arena_bytes_per_scale; // that `visit` may take
    double work;                                            // as in fpg_pass

    // Results.
    float tensor_scale;
    float amax;         // as fpg_cast reports it
    bool is_transcoded; // the weight kept its scales and its values
} fpg_weight_quantiser;

// Refuses a format whose blocks are too large for one rectangle.
fpg_status fpg_check_streamable(const fpg_format *format);

fpg_status fpg_quantise_weight(const fpg_thread_pool *pool, fpg_weight_quantiser *quantiser);
