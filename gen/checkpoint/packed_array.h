// fpg_read_rect and fpg_write_rect, for a matrix that has a packing.
#pragma once

#include "checkpoint/array.h"

fpg_status fpg_read_packed_rect(const fpg_word_matrix *stored, fpg_rect rect, uint8_t *words);

// Threads write side by side, so the rectangle must not share an integer with another.
fpg_status fpg_write_packed_rect(const fpg_word_matrix *stored, fpg_rect rect,
                                 const uint8_t *words);
