// The ways in which GPTQ, AWQ and compressed-tensors pack a matrix of codes into a matrix of wider
// integers. Codes fill each integer from its lowest bit, and may straddle two. For 4-bit codes of
// [N, K] in I32:
//
//                        packs_rows  is_transposed  the file holds
//     weight_packed                                 [N, K/8]
//     GPTQ's qweight                 yes            [K/8, N]
//     weight_zero_point  yes                        [N/8, K]
//     AWQ's qweight      yes         yes            [K, N/8]
#pragma once

#include <stdbool.h>
#include <stdint.h>

// GPTQ's first format stores each zero point less 1. Its writers differ in what 0 becomes.
typedef enum fpg_decrement {
    FPG_NOT_DECREMENTED,
    FPG_CODES_DECREMENTED,   // each code wraps around by itself
    FPG_INTEGERS_DECREMENTED // one subtraction from the whole integer, so 0 borrows from the next
} fpg_decrement;

typedef struct fpg_packing {
    bool is_packed;
    bool packs_rows;         // an integer holds codes of consecutive rows, and not of one row
    bool is_transposed;      // the file holds the matrix of integers transposed
    bool is_interleaved;     // AWQ's order: an integer holds its codes 0, 2, 4, 6, 1, 3, 5 and 7
    bool flips_sign;         // the file has offset binary where memory has two's complement
    fpg_decrement decrement; // only for reading
} fpg_packing;

// These two take codes of up to 8 bits, in a row that is packed from the lowest bit of each byte.
static inline unsigned fpg_packed_code(const uint8_t *row, int64_t index, int64_t bits) {
    const uint8_t *at = row + (index * bits >> 3);
    const int shift = (int)(index * bits & 7);
    return (unsigned)(at[0] | (shift + bits > 8 ? at[1] << 8 : 0)) >> shift & ((1u << bits) - 1);
}

// The code's place must be zero beforehand.
static inline void fpg_pack_code(uint8_t *row, int64_t index, int64_t bits, unsigned code) {
    uint8_t *at = row + (index * bits >> 3);
    const int shift = (int)(index * bits & 7);
    at[0] |= (uint8_t)(code << shift);
    if (shift + bits > 8) {
        at[1] |= (uint8_t)(code >> (8 - shift));
    }
}
