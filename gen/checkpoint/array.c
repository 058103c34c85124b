// Reads and writes rectangles of an array, hiding how the file orders it: C or Fortran order,
// either byte order, transposed matrices, and rows that start inside a byte.
#include "checkpoint/array.h"

#include <string.h>

#include "fpgen/kernels/params/kernel_params.h"

enum {
    WINDOW_BYTES = 1 << 16
};

int64_t fpg_rows_of(const fpg_entry *entry) {
    int64_t rows = 1;
    for (int i = 0; i + 1 < entry->rank; i++) {
        rows *= entry->shape[i];
    }
    return rows;
}

int64_t fpg_columns_of(const fpg_entry *entry) {
    return entry->rank ? entry->shape[entry->rank - 1] : 1;
}

static fpg_status read_bytes(const fpg_array *array, int64_t offset, int64_t count, void *bytes) {
    if (array->memory) {
        memcpy(bytes, (const uint8_t *)array->memory + offset, (size_t)count);
        return FPG_OK;
    }
    return fpg_read_at(array->file, array->entry.offset + offset, (size_t)count, bytes);
}

static int64_t row_bits(const fpg_word_matrix *stored) {
    return fpg_round_up(stored->columns * stored->bits, stored->has_tight_rows ? 1 : 8);
}

static int64_t first_bit(const fpg_word_matrix *stored, int64_t row, int64_t column) {
    return row * row_bits(stored) + column * stored->bits;
}

// Full rows lie in the file as they do in memory, so one system call moves them all.
static int64_t rows_at_once(const fpg_word_matrix *stored, fpg_rect rect) {
    return rect.columns == stored->columns && row_bits(stored) % 8 == 0 ? rect.rows : 1;
}

// Reads `bits` bits from bit offset `first`, which is inside a byte.
static fpg_status read_shifted(const fpg_array *array, int64_t first, int64_t bits,
                               uint8_t *words) {
    const int64_t count = fpg_ceil_div(bits, 8);
    const int shift = (int)(first % 8);
    uint8_t last = 0;
    FPG_TRY(read_bytes(array, first / 8, count, words));
    FPG_TRY(shift + bits > 8 * count ? read_bytes(array, first / 8 + count, 1, &last) : FPG_OK);
    for (int64_t i = 0; i < count; i++) {
        words[i] =
            (uint8_t)(words[i] >> shift | (i + 1 < count ? words[i + 1] : last) << (8 - shift));
    }
    return FPG_OK;
}

static fpg_status read_rows(const fpg_word_matrix *stored, fpg_rect rect, uint8_t *words) {
    const int64_t row_count = rows_at_once(stored, rect);
    const int64_t bytes = row_count * fpg_packed_bytes(rect.columns, stored->bits);
    for (int64_t row = rect.row; row < rect.row + rect.rows; row += row_count, words += bytes) {
        const int64_t first = first_bit(stored, row, rect.column);
        FPG_TRY(first % 8 ? read_shifted(stored->array, first, rect.columns * stored->bits, words)
                          : read_bytes(stored->array, first / 8, bytes, words));
    }
    return FPG_OK;
}

// The position of a row (numbered in C order) within a column of a Fortran-order array.
static int64_t fortran_index(const fpg_entry *entry, int64_t row) {
    int64_t index = 0;
    for (int i = entry->rank - 2; i > 0; i--) {
        index = index * entry->shape[i] + row % entry->shape[i];
        row /= entry->shape[i];
    }
    return index * entry->shape[0] + row;
}

// Reads the file through a window, and takes from each window all the rows and columns that it
// spans.
static fpg_status read_fortran(const fpg_word_matrix *stored, fpg_rect rect, uint8_t *words) {
    const fpg_entry *entry = &stored->array->entry;
    const int64_t bytes = stored->bits / 8;
    const int64_t height = fpg_rows_of(entry);
    const int64_t capacity = WINDOW_BYTES / bytes;
    uint8_t window[WINDOW_BYTES];
    for (int64_t first = 0, end = 0; first < rect.rows; first = end) {
        int64_t low = INT64_MAX;
        int64_t high = 0;
        for (; end < rect.rows; end++) {
            const int64_t index = fortran_index(entry, rect.row + end);
            if (end > first && (index - low >= capacity || high - index >= capacity)) {
                break;
            }
            low = fpg_smaller(low, index);
            high = index > high ? index : high;
        }
        const int64_t columns_at_once = (capacity - (high - low + 1)) / height + 1;
        for (int64_t column = 0; column < rect.columns; column += columns_at_once) {
            const int64_t count = fpg_smaller(columns_at_once, rect.columns - column);
            FPG_TRY(read_bytes(stored->array, ((rect.column + column) * height + low) * bytes,
                               ((count - 1) * height + high - low + 1) * bytes, window));
            for (int64_t row = first; row < end; row++) {
                const int64_t index = fortran_index(entry, rect.row + row) - low;
                for (int64_t i = 0; i < count; i++) {
                    memcpy(words + (row * rect.columns + column + i) * bytes,
                           window + (i * height + index) * bytes, (size_t)bytes);
                }
            }
        }
    }
    return FPG_OK;
}

static void swap_bytes(uint8_t *words, int64_t count, int64_t bytes) {
    for (uint8_t *word = words; word < words + count * bytes; word += bytes) {
        for (int64_t i = 0; i < bytes / 2; i++) {
            const uint8_t low = word[i];
            word[i] = word[bytes - 1 - i];
            word[bytes - 1 - i] = low;
        }
    }
}

// The strides count words. When `bytes` is a constant, each memcpy becomes one instruction.
static inline void transpose_words(uint8_t *to, int64_t to_stride, const uint8_t *from,
                                   int64_t from_stride, fpg_rect size, int64_t bytes) {
    for (int64_t row = 0; row < size.rows; row++) {
        for (int64_t column = 0; column < size.columns; column++) {
            memcpy(to + (column * to_stride + row) * bytes,
                   from + (row * from_stride + column) * bytes, (size_t)bytes);
        }
    }
}

static void transpose(uint8_t *to, int64_t to_stride, const uint8_t *from, int64_t from_stride,
                      fpg_rect size, int64_t bytes) {
    if (bytes == 2) {
        transpose_words(to, to_stride, from, from_stride, size, 2);
    } else if (bytes == 4) {
        transpose_words(to, to_stride, from, from_stride, size, 4);
    } else {
        transpose_words(to, to_stride, from, from_stride, size, bytes);
    }
}

// Moves a tile that lies within one matrix and fits the window. Each of its columns is contiguous
// in the file.
static fpg_status move_tile(const fpg_word_matrix *stored, fpg_rect tile, uint8_t *into,
                            const uint8_t *from, int64_t stride) {
    const fpg_array *array = stored->array;
    const int64_t height = array->transposed_rows;
    const int64_t bytes = stored->bits / 8;
    const int64_t column_bytes = tile.rows * bytes;
    const int64_t top = (tile.row - tile.row % height) * stored->columns + tile.row % height;
    uint8_t window[WINDOW_BYTES];
    if (from) {
        transpose(window, tile.rows, from, stride, tile, bytes);
    }
    for (int64_t i = 0; i < tile.columns; i++) {
        const int64_t offset = (top + (tile.column + i) * height) * bytes;
        FPG_TRY(from ? fpg_write_at(array->file, array->entry.offset + offset, (size_t)column_bytes,
                                    window + i * column_bytes)
                     : read_bytes(array, offset, column_bytes, window + i * column_bytes));
    }
    if (into) {
        transpose(into, stride, window, tile.rows, (fpg_rect){0, 0, tile.columns, tile.rows},
                  bytes);
    }
    return FPG_OK;
}

// Reads the rectangle into `into`, or writes it from `from`. The other pointer is NULL.
static fpg_status move_transposed(const fpg_word_matrix *stored, fpg_rect rect, uint8_t *into,
                                  const uint8_t *from) {
    const int64_t height = stored->array->transposed_rows;
    const int64_t bytes = stored->bits / 8;
    for (int64_t row = 0, rows = 0; row < rect.rows; row += rows) {
        rows = fpg_smaller(fpg_smaller(height - (rect.row + row) % height, WINDOW_BYTES / bytes),
                           rect.rows - row);
        const int64_t columns_at_once = WINDOW_BYTES / bytes / rows;
        for (int64_t column = 0; column < rect.columns; column += columns_at_once) {
            const fpg_rect tile = {rect.row + row, rect.column + column, rows,
                                   fpg_smaller(columns_at_once, rect.columns - column)};
            const int64_t offset = (row * rect.columns + column) * bytes;
            FPG_TRY(move_tile(stored, tile, into ? into + offset : NULL,
                              from ? from + offset : NULL, rect.columns));
        }
    }
    return FPG_OK;
}

fpg_status fpg_read_rect(const fpg_word_matrix *stored, fpg_rect rect, void *words) {
    if (stored->packing.is_packed) {
        return fpg_read_packed_rect(stored, rect, words);
    }
    if (stored->array->transposed_rows) {
        return move_transposed(stored, rect, words, NULL);
    }
    FPG_TRY(stored->array->is_fortran ? read_fortran(stored, rect, words)
                                      : read_rows(stored, rect, words));
    if (stored->array->is_big_endian) {
        swap_bytes(words, rect.rows * rect.columns, stored->bits / 8);
    }
    return FPG_OK;
}

fpg_status fpg_write_rect(const fpg_word_matrix *stored, fpg_rect rect, const void *words) {
    if (stored->packing.is_packed) {
        return fpg_write_packed_rect(stored, rect, words);
    }
    if (stored->array->transposed_rows) {
        return move_transposed(stored, rect, NULL, words);
    }
    const int64_t row_count = rows_at_once(stored, rect);
    const int64_t row_bytes = fpg_packed_bytes(rect.columns, stored->bits);
    for (int64_t row = 0; row < rect.rows; row += row_count) {
        const int64_t offset = first_bit(stored, rect.row + row, rect.column) / 8;
        FPG_TRY(fpg_write_at(stored->array->file, stored->array->entry.offset + offset,
                             (size_t)(row_count * row_bytes),
                             (const uint8_t *)words + row * row_bytes));
    }
    return FPG_OK;
}
