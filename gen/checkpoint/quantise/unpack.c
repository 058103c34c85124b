#include "checkpoint/quantise/unpack.h"

#include <string.h>

#include "checkpoint/quantise/quantiser.h"

typedef struct {
    const fpg_weight *weight;
    fpg_tensor matrix;
} destination;

bool fpg_needs_unpacking(const fpg_weight *weight) {
    return weight->elements.packing.is_packed || weight->zero_points.array || weight->group_index;
}

static fpg_status keep_rect(void *context, const fpg_quantised_rect *rect) {
    const destination *d = context;
    const fpg_tensor *from = &rect->result;
    const fpg_tensor *to = &d->matrix;
    uint8_t *codes = (uint8_t *)to->data + fpg_row_bytes(to->format, rect->place.column);
    for (int64_t row = 0; row < from->rows; row++) {
        memcpy(codes + (rect->place.row + row) * to->row_stride,
               (const uint8_t *)from->data + row * from->row_stride, (size_t)from->row_stride);
    }
    const fpg_rect under = fpg_scales_under(d->weight, rect->place);
    // A scale that covers several rectangles is kept by the first of them.
    const bool is_first = rect->place.row % d->weight->block_rows == 0 &&
                          rect->place.column % d->weight->block_columns == 0;
    for (int64_t row = 0; to->scales.data && is_first && row < under.rows; row++) {
        memcpy((uint8_t *)to->scales.data + (under.row + row) * to->scales.row_stride +
                   under.column * to->scales.column_stride,
               (const uint8_t *)from->scales.data + row * from->scales.row_stride,
               (size_t)from->scales.row_stride);
    }
    return FPG_OK;
}

fpg_status fpg_unpack_weight(const fpg_weight *weight, const fpg_format *format, void *codes,
                             void *scales) {
    destination d = {
        weight, fpg_scaled_matrix(FPG_CPU, codes, scales, format, weight->rows, weight->columns)};
    fpg_weight_quantiser q = {.weight = weight,
                              .format = format,
                              .modes.size = sizeof q.modes,
                              .stats = &(fpg_amax_stats){0},
                              .visit = keep_rect,
                              .context = &d};
    fpg_thread_pool pool;
    fpg_status status = fpg_open_thread_pool(&pool);
    status = status == FPG_OK ? fpg_quantise_weight(&pool, &q) : status;
    fpg_close_thread_pool(&pool);
    return status == FPG_OK && scales && !q.is_transcoded
               ? FPG_INVALID("%s does not hold `%.200s`", format->description.name,
                             weight->entry.name)
               : status;
}
