// An array in a file, which is read and written one rectangle at a time.
#pragma once

#include "checkpoint/packing.h"
#include "io/safetensors.h"

typedef struct fpg_array {
    fpg_entry entry; // its offset counts from the start of the file
    const fpg_open_file *file;
    const void *memory; // if this is not NULL, the bytes are here and not in a file
    size_t shard;       // the index of its file in the model
    bool is_big_endian, is_fortran;
    // If this is not 0, the array is viewed as a stack of matrices of this many rows, each of which
    // the file holds transposed. The elements must then be whole bytes.
    int64_t transposed_rows;
    bool is_claimed; // it has become a part of some weight
} fpg_array;

// An array viewed as a matrix of words of `bits` bits each. Every row starts on a byte boundary,
// unless `has_tight_rows` (as in safetensors' F4) or it has a packing.
typedef struct fpg_word_matrix {
    const fpg_array *array;
    int64_t columns, bits;
    bool has_tight_rows;
    fpg_packing packing;
} fpg_word_matrix;

static inline fpg_word_matrix fpg_words_in(const fpg_array *array, int64_t columns, int64_t bits) {
    return (fpg_word_matrix){.array = array, .columns = columns, .bits = bits};
}

// A rectangle within a matrix. Its first column lies on a byte boundary of its row.
typedef struct fpg_rect {
    int64_t row, column, rows, columns;
} fpg_rect;

// `words` holds the rectangle densely: bit-packed rows, little-endian, in C order.
fpg_status fpg_read_rect(const fpg_word_matrix *stored, fpg_rect rect, void *words);
fpg_status fpg_write_rect(const fpg_word_matrix *stored, fpg_rect rect, const void *words);

// What those two do if the matrix has a packing. Threads write side by side, so a rectangle that is
// written must not share an integer with another.
fpg_status fpg_read_packed_rect(const fpg_word_matrix *stored, fpg_rect rect, uint8_t *words);
fpg_status fpg_write_packed_rect(const fpg_word_matrix *stored, fpg_rect rect,
                                 const uint8_t *words);

// Any tensor is treated as a matrix: [2, 3, 4] has 6 rows of 4 columns, and a scalar is 1 x 1.
int64_t fpg_rows_of(const fpg_entry *entry);
int64_t fpg_columns_of(const fpg_entry *entry);
