// Stores and decodes 4-bit weights for an 8-bit MMA type. A stored word has the eight codes of two
// registers, a and b. `Layout::byte_decoding` chooses how, from the bytes that the codes stand for.
//
//     nibble of the word       7    6    5    4    3    2    1    0
//     FPG_BYTES_LOOKUP         b3   b2   b1   b0   a3   a2   a1   a0     any 16 bytes
//     FPG_BYTES_SIGNED         the same, but the top bits are as below    eight bytes and a sign
//     FPG_BYTES_INTEGER        b3   a3   b2   a2   b1   a1   b0   a0     an int in int8
#pragma once

#include "fpgen/kernels/params/gemm_tiles.h"
#include "fpgen/kernels/ptx/lop3.cuh"

template <class Layout>
class fpg_byte_decoder {
    static constexpr fpg_byte_decoding decoding = Layout::byte_decoding;

    uint32_t table_[4] = {}; // a byte for each code

    // A permute selects among eight bytes, by the low three bits of each code.
    FPG_DEVICE uint32_t look_up(uint32_t word, int reg, int first) const {
        return fpg_permute(table_[first], table_[first + 1], (word & 0x77777777u) >> 16 * reg);
    }

public:
    // The bits that element `i` of register `reg`, which is 0 or 1, sets in its word.
    static FPG_DEVICE uint32_t stored_bits(uint32_t code, uint32_t reg, uint32_t i) {
        const uint32_t in_order = 16 * reg + 4 * i;
        const uint32_t interleaved = 8 * i + 4 * reg;
        return decoding == FPG_BYTES_LOOKUP   ? code << in_order
               : decoding == FPG_BYTES_SIGNED ? (code & 7) << in_order | (code & 8) << interleaved
                                              : (code ^ Layout::flip) << interleaved;
    }

    // Undoes stored_bits.
    static FPG_DEVICE uint32_t code_of(uint32_t word, uint32_t reg, uint32_t i) {
        const uint32_t in_order = word >> (16 * reg + 4 * i) & 15;
        const uint32_t interleaved = word >> (8 * i + 4 * reg) & 15;
        return decoding == FPG_BYTES_LOOKUP   ? in_order
               : decoding == FPG_BYTES_SIGNED ? (in_order & 7) | (interleaved & 8)
                                              : interleaved ^ Layout::flip;
    }

    // Each lane reads its own copy of the table. Given constants, ptxas would move them into
    // registers anew before every permute.
    FPG_DEVICE fpg_byte_decoder() {
        if constexpr (Layout::mma_type::bits == 8 && decoding != FPG_BYTES_INTEGER) {
            FPG_UNROLL
            for (uint32_t i = 0; i < (decoding == FPG_BYTES_SIGNED ? 2 : 4); i++) {
                table_[i] = Layout::codebook()[fpg_thread_idx() % 2 * 4 + i];
            }
        }
    }

    // Each nibble is an integer plus its excess. Adding this byte cannot carry, and makes the
    // excess 128. A zero point is subtracted from it beforehand.
    static constexpr uint32_t addend = (0x80 - Layout::excess) & 0xFF;

    FPG_DEVICE uint32_t decode(uint32_t word, int reg, uint32_t addends) const {
        if constexpr (decoding == FPG_BYTES_INTEGER) {
            return ((word >> 4 * reg & 0x0F0F0F0Fu) + addends) ^ 0x80808080u;
        } else if constexpr (decoding == FPG_BYTES_SIGNED) {
            return fpg_and_or(word << (4 - 4 * reg), 0x80808080u, look_up(word, reg, 0));
        } else { // the top bit of each code selects between the two halves of the table
            const uint32_t sides = fpg_and_or(word >> 1, 0x44444444u, 0x32103210u) >> 16 * reg;
            return fpg_permute(look_up(word, reg, 0), look_up(word, reg, 2), sides);
        }
    }
};
