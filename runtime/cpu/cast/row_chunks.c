#include "cpu/cast/row_chunks.h"

#include <string.h>

fpg_blocks fpg_blocks_in_chunk(uint32_t length, int64_t column, int64_t count) {
    return length ? (fpg_blocks){(size_t)count, length - (size_t)column % length, length}
                  : (fpg_blocks){(size_t)count, (size_t)count, (size_t)count};
}

FPG_INLINE void copy_each(uint8_t *to, int64_t to_stride, const uint8_t *from, int64_t from_stride,
                          size_t bytes, size_t count) {
    for (int64_t i = 0; i < (int64_t)count; i++) {
        memcpy(to + i * to_stride, from + i * from_stride, bytes);
    }
}

// With a constant size, each copy is one move.
void fpg_copy_words(uint8_t *to, int64_t to_stride, const uint8_t *from, int64_t from_stride,
                    int64_t bytes, size_t count) {
    if (to_stride == bytes && from_stride == bytes) {
        memcpy(to, from, count * (size_t)bytes);
    } else if (bytes == 1) {
        copy_each(to, to_stride, from, from_stride, 1, count);
    } else if (bytes == 2) {
        copy_each(to, to_stride, from, from_stride, 2, count);
    } else {
        copy_each(to, to_stride, from, from_stride, 4, count);
    }
}

static void decode_words(const fpg_kernels *kernels, const fpg_format *format, const uint8_t *words,
                         int64_t stride, const float *tensor_scale, size_t count,
                         uint32_t *floats) {
    const int64_t bytes = fpg_storage_bits(format) / 8;
    alignas(64) uint8_t gathered[4 * FPG_ROW_CHUNK];
    if (count > 1 && stride != bytes) {
        fpg_copy_words(gathered, bytes, words, stride, bytes, count);
        words = gathered;
    }
    const fpg_cpu_ops decoding = {.kernels = kernels,
                                  .from = format,
                                  .to = fpg_f32(),
                                  .source_scale = fpg_read_scale(tensor_scale)};
    fpg_convert_elements(&decoding, words, (uint8_t *)floats, (int64_t)count, (fpg_chunk_rng){0});
    memset(floats + count, 0, FPG_STEP * sizeof *floats);
}

void fpg_factors_from(const fpg_kernels *kernels, const fpg_format *scaled, const uint8_t *words,
                      const float *tensor_scale, size_t count, uint32_t *factors) {
    decode_words(kernels, fpg_scale_of(scaled), words, fpg_scale_word_bytes(scaled), tensor_scale,
                 count, factors);
}

void fpg_decode_entries(const fpg_kernels *kernels, const fpg_format *scaled,
                        const uint8_t *entries, int64_t stride, const float *tensor_scale,
                        size_t count, uint32_t *factors, uint32_t *offsets) {
    decode_words(kernels, fpg_scale_of(scaled), entries, stride, tensor_scale, count, factors);
    if (offsets && scaled->rule.has_offset) {
        decode_words(kernels, fpg_offset_of(scaled), entries + fpg_scale_word_bytes(scaled), stride,
                     scaled->rule.is_zero_point ? NULL : tensor_scale, count, offsets);
    }
}

fpg_blocks fpg_load_entries(const fpg_kernels *kernels, const fpg_format *scaled,
                            const fpg_block_scales *scales, const float *tensor_scale,
                            const fpg_row_chunk *chunk, uint32_t *factors, uint32_t *offsets) {
    const fpg_rule *rule = &scaled->rule;
    const fpg_blocks blocks = fpg_blocks_in_chunk(
        rule->block_columns, scales->first_column + chunk->column, chunk->count);
    const uint8_t *entries = fpg_scale_address(scales, rule->block_rows, rule->block_columns,
                                               chunk->batch, chunk->row, chunk->column);
    fpg_decode_entries(kernels, scaled, entries, scales->column_stride, tensor_scale,
                       fpg_count_blocks(blocks), factors, offsets);
    return blocks;
}

fpg_blocks fpg_load_factors(const fpg_kernels *kernels, const fpg_format *scaled,
                            const fpg_block_scales *scales, const float *tensor_scale,
                            const fpg_row_chunk *chunk, uint32_t factors[FPG_ROW_CHUNK_PADDED]) {
    return fpg_load_entries(kernels, scaled, scales, tensor_scale, chunk, factors, NULL);
}

// Whether a plain multiplication by these factors is right: no product can overflow, and none is
// Inf x 0.
static bool products_are_safe(const fpg_cpu_source *s, const uint32_t *factors, size_t count) {
    const fpg_rule *rule = &s->call->from_scaled->rule;
    const bool may_be_zero =
        s->call->params.source.quant.tensor_scale ||
        fpg_scale_of(s->call->from_scaled)->description.kind != FPG_FORMAT_FLOAT ||
        fpg_scale_of(s->call->from_scaled)->codec.has_zero;
    const uint32_t amax = s->kernels->find_amax((const uint8_t *)factors, count);
    return amax < 0x7F800000u && (amax >> 23) + (rule->element_max >> 23) < 127 + 253 &&
           !(may_be_zero && s->call->from->codec.has_infinity);
}

void fpg_decode_chunk(const fpg_cpu_source *s, const fpg_row_chunk *chunk, uint8_t *floats,
                      bool streams) {
    const fpg_cast_call *call = s->call;
    const fpg_view *view = &call->params.source;
    const uint8_t *words =
        fpg_row_address(view, chunk->batch, chunk->row) + fpg_bytes_of(call->from, chunk->column);
    fpg_cpu_ops decoding = {.kernels = s->kernels,
                            .from = call->from,
                            .to = fpg_f32(),
                            .source_scale =
                                fpg_read_scale(call->from_scaled ? NULL : view->quant.tensor_scale),
                            .access = {.prefetches = s->access.prefetches, .streams = streams}};
    if (!call->from_scaled) {
        fpg_convert_elements(&decoding, words, floats, chunk->count, (fpg_chunk_rng){0});
        return;
    }
    alignas(64) uint32_t factors[FPG_ROW_CHUNK_PADDED];
    alignas(64) uint32_t offsets[FPG_ROW_CHUNK_PADDED];
    const fpg_rule *rule = &call->from_scaled->rule;
    const fpg_blocks blocks = fpg_load_entries(s->kernels, call->from_scaled, &view->quant.blocks,
                                               view->quant.tensor_scale, chunk, factors, offsets);
    if (rule->has_offset) {
        decoding.access.streams = false;
        fpg_convert_elements(&decoding, words, floats, chunk->count, (fpg_chunk_rng){0});
        s->kernels->from_element_units(rule, floats, blocks, factors, offsets, floats);
        return;
    }
    const fpg_block_operation operation = products_are_safe(s, factors, fpg_count_blocks(blocks))
                                              ? FPG_MULTIPLY_UNCHECKED
                                              : FPG_MULTIPLY;
    if (!fpg_convert_blocks(&decoding, words, floats, operation, blocks, factors)) {
        decoding.access.streams = false;
        fpg_convert_elements(&decoding, words, floats, chunk->count, (fpg_chunk_rng){0});
        s->kernels->scale_blocks(operation, floats, blocks, factors, floats);
    }
}

// Returns the chunk's floats, which are in `buffer` or in the source itself.
static const uint8_t *read_chunk(const fpg_cpu_source *s, const fpg_row_chunk *chunk,
                                 uint32_t buffer[FPG_ROW_CHUNK_PADDED]) {
    if (fpg_holds_floats(s)) {
        return fpg_row_address(&s->call->params.source, chunk->batch, chunk->row) +
               4 * chunk->column;
    }
    fpg_decode_chunk(s, chunk, (uint8_t *)buffer, false);
    return (const uint8_t *)buffer;
}

static void load_tile(fpg_chunk_reader *r) {
    const fpg_region *tile = &r->tile;
    if (!r->source->call->params.source.transposed) {
        const fpg_row_chunk chunk = {tile->batch, tile->row, tile->column, tile->columns};
        r->tile_floats = read_chunk(r->source, &chunk, r->buffer.chunk);
        return;
    }
    alignas(64) uint32_t buffer[FPG_ROW_CHUNK_PADDED];
    const int64_t rows = tile->rows;
    for (int64_t j = 0; j < tile->columns; j++) {
        const fpg_row_chunk stored = {tile->batch, tile->column + j, tile->row, rows};
        const uint8_t *floats = read_chunk(r->source, &stored, buffer);
        for (int64_t i = 0; i < rows; i++) {
            memcpy(&r->buffer.square[i][j], floats + 4 * i, sizeof(float));
        }
    }
    r->tile_floats = (const uint8_t *)r->buffer.square;
}

bool fpg_next_tile(fpg_chunk_reader *r) {
    const fpg_region *region = &r->region;
    const bool transposes = r->source->call->params.source.transposed;
    const int64_t right = region->column + region->columns;
    const int64_t bottom = region->row + region->rows;
    const bool wraps = r->tile.column + r->tile.columns == right;
    const int64_t row = wraps ? r->tile.row + r->tile.rows : r->tile.row;
    const int64_t column = wraps ? region->column : r->tile.column + r->tile.columns;
    if (row == bottom) {
        return false;
    }
    r->tile = (fpg_region){region->batch, row, column,
                           fpg_smaller(transposes ? FPG_TILE : 1, bottom - row),
                           fpg_smaller(transposes ? FPG_TILE : FPG_ROW_CHUNK, right - column)};
    r->rows_read = 0;
    load_tile(r);
    return true;
}
