// Reads a cast's source as row chunks: parts of the destination's rows, decoded to floats and
// multiplied by the source's scales. Every function here needs the floating-point environment of
// cpu/kernels/fp_mode.h.
#pragma once

#include <stdalign.h>

#include "cpu/cast/fused_ops.h"
#include "cpu/cast/tasks.h"

enum {
    // The length of an array for a chunk's floats or scales, which vector loops may overrun.
    FPG_ROW_CHUNK_PADDED = FPG_ROW_CHUNK + 2 * FPG_STEP
};

// Up to FPG_ROW_CHUNK neighbouring elements of one row.
typedef struct fpg_row_chunk {
    int64_t batch, row, column, count;
} fpg_row_chunk;

// Says how blocks cut a chunk that starts at `column`. A `length` of 0 means one block for the row.
fpg_blocks fpg_blocks_in_chunk(uint32_t length, int64_t column, int64_t count);

static inline size_t fpg_count_blocks(fpg_blocks blocks) {
    return blocks.count <= blocks.first ? 1 : 2 + (blocks.count - blocks.first - 1) / blocks.length;
}

// Decodes stored block scales into factors. A block's factor is its scale in f32, times the tensor
// scale if there is one.
void fpg_factors_from(const fpg_kernels *kernels, const fpg_format *scaled, const uint8_t *words,
                      const float *tensor_scale, size_t count, uint32_t *factors);

// Copies `count` words of 1, 2 or 4 bytes between two arrays, which have strides in bytes.
void fpg_copy_words(uint8_t *to, int64_t to_stride, const uint8_t *from, int64_t from_stride,
                    int64_t bytes, size_t count);

// Decodes up to FPG_ROW_CHUNK entries of a matrix of scales, `stride` bytes apart, into factors and
// into offsets as fpg_applied_offset gives them. `offsets` may be NULL, and is unused if the format
// has none.
void fpg_decode_entries(const fpg_kernels *kernels, const fpg_format *scaled,
                        const uint8_t *entries, int64_t stride, const float *tensor_scale,
                        size_t count, uint32_t *factors, uint32_t *offsets);

// Loads the factors of the blocks that a chunk of a stored row touches, and returns how those
// blocks cut the chunk.
fpg_blocks fpg_load_factors(const fpg_kernels *kernels, const fpg_format *scaled,
                            const fpg_block_scales *scales, const float *tensor_scale,
                            const fpg_row_chunk *chunk, uint32_t factors[FPG_ROW_CHUNK_PADDED]);

// The same, and it also loads any zero points or offsets.
fpg_blocks fpg_load_entries(const fpg_kernels *kernels, const fpg_format *scaled,
                            const fpg_block_scales *scales, const float *tensor_scale,
                            const fpg_row_chunk *chunk, uint32_t *factors, uint32_t *offsets);

typedef struct fpg_cpu_source {
    const fpg_kernels *kernels;
    const fpg_cast_call *call;
    fpg_access access;
} fpg_cpu_source;

// Whether the source is unscaled f32, which is read in place with no decoding.
static inline bool fpg_holds_floats(const fpg_cpu_source *s) {
    return fpg_is_binary32(s->call->from) && !s->call->from_scaled &&
           !s->call->params.source.quant.tensor_scale;
}

// Decodes a chunk of a stored row, which is a column if the source is transposed.
void fpg_decode_chunk(const fpg_cpu_source *source, const fpg_row_chunk *chunk, uint8_t *floats,
                      bool streams);

// An iterator over the chunks of a region:
//
//     for (fpg_start_chunks(&r, source, region); fpg_next_chunk(&r);) { use r.chunk and r.floats }
//
// The reader decodes one tile at a time. A tile is a single chunk, or a square of FPG_TILE chunks
// if the source is transposed. In that case the region's first row must be a multiple of 8.
typedef struct fpg_chunk_reader {
    fpg_row_chunk chunk;
    const uint8_t *floats;
    const fpg_cpu_source *source;
    fpg_region region;
    fpg_region tile; // the part of the region that was decoded last
    const uint8_t *tile_floats;
    int64_t rows_read; // in the tile
    alignas(64) union {
        uint32_t chunk[FPG_ROW_CHUNK_PADDED];
        uint32_t square[FPG_TILE][FPG_TILE];
    } buffer;
} fpg_chunk_reader;

// Decodes the next tile, going along the region and then down it. Returns false at its end.
bool fpg_next_tile(fpg_chunk_reader *r);

static inline void fpg_start_chunks(fpg_chunk_reader *r, const fpg_cpu_source *source,
                                    const fpg_region *region) {
    r->source = source;
    r->region = *region;
    r->tile = (fpg_region){region->batch, region->row, region->column, 0, 0};
    r->rows_read = 0;
}

static inline bool fpg_next_chunk(fpg_chunk_reader *r) {
    if (r->rows_read == r->tile.rows && !fpg_next_tile(r)) {
        return false;
    }
    r->chunk =
        (fpg_row_chunk){r->tile.batch, r->tile.row + r->rows_read, r->tile.column, r->tile.columns};
    r->floats = r->tile_floats + r->rows_read * FPG_TILE * (int64_t)sizeof(float);
    r->rows_read++;
    return true;
}

// The index, in row-major order among the region's blocks, of the first one that the chunk touches.
static inline size_t fpg_block_in_region(const fpg_rule *rule, const fpg_chunk_reader *r,
                                         size_t blocks_across) {
    const size_t row = (size_t)(r->chunk.row - r->region.row);
    const size_t column = (size_t)(r->chunk.column - r->region.column);
    return row / rule->block_rows * blocks_across +
           (rule->block_columns ? column / rule->block_columns : 0);
}

// Goes back to the first chunk. A region that is a single tile is not decoded again.
static inline void fpg_rewind_chunks(fpg_chunk_reader *r) {
    if (r->tile.rows < r->region.rows || r->tile.columns < r->region.columns) {
        fpg_start_chunks(r, r->source, &r->region);
    }
    r->rows_read = 0;
}
