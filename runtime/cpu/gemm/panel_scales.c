#include "cpu/gemm/panel_scales.h"

#include <stdalign.h>
#include <string.h>

#include "cpu/cast/row_chunks.h"
#include "cpu/gemm/operands.h"

// An integer accumulator of up to 2^30 is multiplied by B's scale before A's, and must stay finite.
#define MAX_SCALE_BITS ((127u + 96) << 23)

FPG_INLINE void copy_words(size_t bytes, uint8_t *in_view, const int64_t distances[FPG_PANEL],
                           uint8_t *in_panel, int64_t columns, bool prepacks) {
    UNROLLED for (int64_t i = 0; i < columns; i++, in_panel += bytes) {
        memcpy(prepacks ? in_panel : in_view + distances[i],
               prepacks ? in_view + distances[i] : in_panel, bytes);
    }
}

// Gathers each scale and its offset in one move, and parts them in a loop that can use vectors.
FPG_INLINE void gather_pairs(size_t bytes, uint8_t *in_view, const int64_t distances[FPG_PANEL],
                             uint8_t *restrict scale_words, uint8_t *restrict offset_words) {
    alignas(64) uint8_t pairs[2 * sizeof(uint32_t) * FPG_PANEL];
    copy_words(2 * bytes, in_view, distances, pairs, FPG_PANEL, true);
    for (size_t i = 0; i < FPG_PANEL; i++) {
        memcpy(scale_words + i * bytes, pairs + 2 * i * bytes, bytes);
        memcpy(offset_words + i * bytes, pairs + (2 * i + 1) * bytes, bytes);
    }
}

// `in_panel` has no offset_words if the format has no offsets.
FPG_INLINE void copy_entries(size_t bytes, uint8_t *in_view, const int64_t distances[FPG_PANEL],
                             fpg_panel_scales in_panel, int64_t columns, bool prepacks) {
    if (prepacks && in_panel.offset_words) {
        gather_pairs(bytes, in_view, distances, in_panel.scale_words, in_panel.offset_words);
        return;
    }
    copy_words(bytes, in_view, distances, in_panel.scale_words, columns, prepacks);
    if (in_panel.offset_words) {
        copy_words(bytes, in_view + bytes, distances, in_panel.offset_words, columns, prepacks);
    }
}

// A constant size makes each copy one move.
FPG_INLINE void copy_block(size_t bytes, uint8_t *in_view, const int64_t distances[FPG_PANEL],
                           fpg_panel_scales in_panel, int64_t columns, bool prepacks) {
    if (bytes == 1) {
        copy_entries(1, in_view, distances, in_panel, columns, prepacks);
    } else if (bytes == 2) {
        copy_entries(2, in_view, distances, in_panel, columns, prepacks);
    } else {
        copy_entries(4, in_view, distances, in_panel, columns, prepacks);
    }
}

FPG_INLINE void copy_scales(const fpg_format *format, const fpg_view *view, const fpg_b_block *b,
                            fpg_panel_scales in_panel, bool prepacks) {
    const size_t bytes = (size_t)fpg_scale_word_bytes(format);
    const fpg_block_scales *s = &view->quant.blocks;
    const uint32_t width = fpg_scale_block_k(format, !view->transposed);
    const int64_t along_k = view->transposed ? s->column_stride : s->row_stride;
    const int64_t along_n = view->transposed ? s->row_stride : s->column_stride;
    const int64_t first = b->column + (view->transposed ? s->first_row : s->first_column);
    const int64_t columns = prepacks ? FPG_PANEL : b->columns;
    int64_t distances[FPG_PANEL];
    for (int64_t i = 0; i < FPG_PANEL; i++) {
        const int64_t column = first + fpg_smaller(i, b->columns - 1);
        distances[i] = (width > 1 ? column / width : column * width) * along_n;
    }
    for (int64_t block = 0; block < b->scales; block++) {
        const size_t at = (size_t)block * FPG_PANEL * bytes;
        uint8_t *entries =
            s->data + (b->batch * s->batch_stride + (b->first_scale + block) * along_k);
        const fpg_panel_scales words = {
            in_panel.scale_words + at, format->rule.has_offset ? in_panel.offset_words + at : NULL};
        copy_block(bytes, entries, distances, words, columns, prepacks);
    }
}

void fpg_copy_panel_scales(const fpg_format *format, const fpg_view *view, const fpg_b_block *b,
                           fpg_panel_scales in_panel, bool prepacks) {
    if (!fpg_is_scaled(format)) {
        return;
    }
    if (prepacks) {
        copy_scales(format, view, b, in_panel, true);
    } else {
        copy_scales(format, view, b, in_panel, false);
    }
}

static bool has_extreme_word(const fpg_cpu *cpu, const fpg_format *format, const fpg_b_block *b,
                             const uint8_t *words) {
    alignas(64) float floats[FPG_MAX_BLOCK_SCALES];
    const size_t count = (size_t)b->scales * FPG_PANEL;
    fpg_decode_words(cpu, format, words, count, floats);
    return cpu->isa->kernels->find_amax((const uint8_t *)floats, count) > MAX_SCALE_BITS;
}

bool fpg_has_extreme_scales(const fpg_cpu *cpu, const fpg_format *format, const fpg_b_block *b,
                            fpg_panel_scales in_panel) {
    return has_extreme_word(cpu, fpg_scale_of(format), b, in_panel.scale_words) ||
           (fpg_needs_search_of_offsets(format) &&
            has_extreme_word(cpu, fpg_offset_of(format), b, in_panel.offset_words));
}

// Decodes the scales or the offsets of one column, whose first word is at `words`.
static void decode_column(const fpg_cpu *cpu, const fpg_format *format, const uint8_t *words,
                          int64_t count, uint32_t *floats) {
    const int64_t bytes = fpg_storage_bits(format) / 8;
    alignas(64) uint8_t own[4 * FPG_MAX_BLOCK_SCALES / FPG_PANEL];
    fpg_copy_words(own, bytes, words, bytes * FPG_PANEL, bytes, (size_t)count);
    fpg_decode_words(cpu, format, own, (size_t)count, (float *)floats);
}

void fpg_apply_panel_scales(const fpg_cpu *cpu, fpg_gemm_operand operand, const fpg_b_block *b,
                            fpg_panel_scales in_panel, float *floats, int64_t stride) {
    const fpg_kernels *kernels = cpu->isa->kernels;
    const fpg_format *format = operand.format;
    const uint32_t block = fpg_scale_block_k(format, operand.is_k_major);
    const fpg_blocks blocks = fpg_blocks_in_chunk(block, b->k, b->k_count);
    alignas(64) uint32_t scales[FPG_K_BLOCK + 2 * FPG_STEP] = {0};
    alignas(64) uint32_t offsets[FPG_K_BLOCK + 2 * FPG_STEP] = {0};
    for (int64_t column = 0; column < b->columns; column++) {
        const int64_t at = column * fpg_scale_word_bytes(format);
        uint8_t *row = (uint8_t *)(floats + column * stride);
        decode_column(cpu, fpg_scale_of(format), in_panel.scale_words + at, b->scales, scales);
        if (format->rule.has_offset) {
            decode_column(cpu, fpg_offset_of(format), in_panel.offset_words + at, b->scales,
                          offsets);
            kernels->from_element_units(&format->rule, row, blocks, scales, offsets, row);
        } else {
            kernels->scale_blocks(FPG_MULTIPLY, row, blocks, scales, row);
        }
    }
}
