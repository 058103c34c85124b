// Reads and writes rectangles of a matrix that has a packing.
//
// A *line* is a row or a column of the matrix, whichever its integers run along. A tile of the
// rectangle passes through a window, which holds each of its lines as one stream of bits.
#include <string.h>

#include "checkpoint/array.h"
#include "fpgen/kernels/params/kernel_params.h"

enum {
    WINDOW_BYTES = 1 << 15,
    ALIGNED_CODES = 32, // so many codes of any width fill whole integers
    LONG_LINE_CODES = WINDOW_BYTES / 4,
    MAX_LINES = 1024
};

typedef struct {
    int64_t first, count;
} range;

typedef struct {
    const fpg_word_matrix *stored;
    fpg_rect rect;
    uint8_t *words; // the rectangle in memory, which is only read if `writes`
    bool writes;
    range lines, codes; // of this tile, whose first code starts an integer
    int64_t integer_bytes, line_bytes;
    uint8_t window[WINDOW_BYTES];
} tile;

static bool has_contiguous_lines(fpg_packing packing) {
    return packing.packs_rows == packing.is_transposed;
}

// Moves bytes that start at this row and column of the file's matrix of integers.
static fpg_status move_bytes(const tile *t, int64_t row, int64_t column, int64_t count,
                             uint8_t *bytes) {
    const fpg_array *a = t->stored->array;
    const int64_t offset =
        a->entry.offset + (row * fpg_columns_of(&a->entry) + column) * t->integer_bytes;
    return t->writes ? fpg_write_at(a->file, offset, (size_t)count, bytes)
                     : fpg_read_at(a->file, offset, (size_t)count, bytes);
}

// One row of the file holds one I32 of each line.
static fpg_status move_across_lines(tile *t, int64_t row, uint8_t *first) {
    uint32_t integers[MAX_LINES];
    for (int64_t i = 0; t->writes && i < t->lines.count; i++) {
        memcpy(&integers[i], first + i * t->line_bytes, sizeof *integers);
    }
    FPG_TRY(move_bytes(t, row, t->lines.first, t->lines.count * 4, (uint8_t *)integers));
    for (int64_t i = 0; !t->writes && i < t->lines.count; i++) {
        memcpy(first + i * t->line_bytes, &integers[i], sizeof *integers);
    }
    return FPG_OK;
}

static fpg_status move_window(tile *t) {
    const int64_t first = t->codes.first * t->stored->bits / 8 / t->integer_bytes;
    if (has_contiguous_lines(t->stored->packing)) {
        for (int64_t i = 0; i < t->lines.count; i++) {
            FPG_TRY(move_bytes(t, t->lines.first + i, first, t->line_bytes,
                               t->window + i * t->line_bytes));
        }
        return FPG_OK;
    }
    for (int64_t i = 0; i < t->line_bytes / 4; i++) {
        FPG_TRY(move_across_lines(t, first + i, t->window + i * 4));
    }
    return FPG_OK;
}

// The lowest bit of each code in an I32, for a width that divides 32.
static uint32_t ones(int64_t bits) {
    return UINT32_MAX / ((1u << bits) - 1);
}

static void increment_integers(tile *t) {
    for (int64_t i = 0; i < t->lines.count * t->line_bytes; i += 4) {
        uint32_t integer = 0;
        memcpy(&integer, t->window + i, sizeof integer);
        integer += ones(t->stored->bits);
        memcpy(t->window + i, &integer, sizeof integer);
    }
}

// The fast path, for lines that are rows and whose codes already lie in bytes as memory has them.
static bool move_whole_bytes(tile *t) {
    const fpg_packing packing = t->stored->packing;
    const int64_t bits = t->stored->bits;
    if (packing.packs_rows || 8 % bits || t->codes.first < t->rect.column ||
        t->codes.count * bits % 8 || t->rect.column * bits % 8) {
        return false;
    }
    const uint8_t signs = (uint8_t)(packing.flips_sign ? ones(bits) << (bits - 1) : 0);
    const int64_t count = t->codes.count * bits / 8;
    for (int64_t line = 0; line < t->lines.count; line++) {
        const int64_t offset =
            (t->lines.first + line - t->rect.row) * fpg_packed_bytes(t->rect.columns, bits) +
            (t->codes.first - t->rect.column) * bits / 8;
        const uint8_t *from = t->writes ? t->words + offset : t->window + line * t->line_bytes;
        uint8_t *to = t->writes ? t->window + line * t->line_bytes : t->words + offset;
        for (int64_t i = 0; i < count; i++) {
            to[i] = from[i] ^ signs;
        }
    }
    return true;
}

static inline void move_code(uint8_t *to, int64_t to_index, const uint8_t *from, int64_t index,
                             int64_t bits, fpg_packing packing) {
    if (bits > 8) {
        memcpy(to + to_index * bits / 8, from + index * bits / 8, (size_t)bits / 8);
        return;
    }
    const unsigned code =
        fpg_packed_code(from, index, bits) + (packing.decrement == FPG_CODES_DECREMENTED);
    const unsigned sign = (unsigned)packing.flips_sign << (bits - 1);
    fpg_pack_code(to, to_index, bits, (code ^ sign) & ((1u << bits) - 1));
}

static void move_codes(tile *t) {
    const fpg_packing packing = t->stored->packing;
    const int64_t bits = t->stored->bits;
    const int64_t row_bytes = fpg_packed_bytes(t->rect.columns, bits);
    const int64_t start = (packing.packs_rows ? t->rect.row : t->rect.column) - t->codes.first;
    const int64_t first_line = t->lines.first - (packing.packs_rows ? t->rect.column : t->rect.row);
    for (int64_t i = start > 0 ? start : 0; i < t->codes.count; i++) {
        const int64_t place = packing.is_interleaved ? (i & ~7) | (i & 1) << 2 | (i & 7) >> 1 : i;
        for (int64_t j = 0; j < t->lines.count; j++) {
            const int64_t row = packing.packs_rows ? i - start : first_line + j;
            const int64_t column = packing.packs_rows ? first_line + j : i - start;
            uint8_t *line = t->window + j * t->line_bytes;
            if (t->writes) {
                move_code(line, place, t->words + row * row_bytes, column, bits, packing);
            } else {
                move_code(t->words + row * row_bytes, column, line, place, bits, packing);
            }
        }
    }
}

static fpg_status move_tile(tile *t) {
    if (t->writes) {
        memset(t->window, 0, (size_t)(t->lines.count * t->line_bytes));
    } else {
        FPG_TRY(move_window(t));
    }
    if (t->stored->packing.decrement == FPG_INTEGERS_DECREMENTED) {
        increment_integers(t);
    }
    if (!move_whole_bytes(t)) {
        move_codes(t);
    }
    return t->writes ? move_window(t) : FPG_OK;
}

static fpg_status move_rect(const fpg_word_matrix *stored, fpg_rect rect, uint8_t *words,
                            bool writes) {
    const range rows = {rect.row, rect.rows};
    const range columns = {rect.column, rect.columns};
    const range codes = stored->packing.packs_rows ? rows : columns;
    const range lines = stored->packing.packs_rows ? columns : rows;
    const int64_t integer_bits = stored->array->entry.dtype->bits;
    const int64_t length = has_contiguous_lines(stored->packing) ? LONG_LINE_CODES : ALIGNED_CODES;
    const bool is_aligned = codes.first * stored->bits % integer_bits == 0;
    if (writes && !is_aligned) {
        return FPG_INVALID("a tile of `%.200s` starts inside an integer",
                           stored->array->entry.name);
    }
    tile t = {stored, rect, .writes = writes, .integer_bytes = integer_bits / 8};
    t.words = words;
    t.codes.first = codes.first - (is_aligned ? 0 : codes.first % ALIGNED_CODES);
    for (; t.codes.first < codes.first + codes.count; t.codes.first += length) {
        t.codes.count = fpg_smaller(length, codes.first + codes.count - t.codes.first);
        t.line_bytes = fpg_round_up(t.codes.count * stored->bits, integer_bits) / 8;
        for (int64_t done = 0; done < lines.count; done += t.lines.count) {
            const int64_t fitting = fpg_smaller(MAX_LINES, WINDOW_BYTES / t.line_bytes);
            t.lines = (range){lines.first + done, fpg_smaller(fitting, lines.count - done)};
            FPG_TRY(move_tile(&t));
        }
    }
    return FPG_OK;
}

fpg_status fpg_read_packed_rect(const fpg_word_matrix *stored, fpg_rect rect, uint8_t *words) {
    memset(words, 0, (size_t)(rect.rows * fpg_packed_bytes(rect.columns, stored->bits)));
    return move_rect(stored, rect, words, false);
}

fpg_status fpg_write_packed_rect(const fpg_word_matrix *stored, fpg_rect rect,
                                 const uint8_t *words) {
    return move_rect(stored, rect, (uint8_t *)words, true);
}
