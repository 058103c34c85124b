// One stage of a GEMM operand in shared memory, in its carrier type, and the way into registers.
//
// "Outer" is M for A and N for B. A tile keeps the orientation that the operand has in memory.
#pragma once

#include "carriers.cuh"
#include "group.cuh"

// A warp's operands for one `multiply` on each of its 16-wide bands.
struct fpg_fragments {
    uint32_t bands[FPG_WARP_SIDE / 16][4];
};

template <class Carrier, int OUTER, bool K_MAJOR, bool IS_A>
struct fpg_tile {
    static constexpr int lines = K_MAJOR ? OUTER : FPG_TILE_DEPTH;
    static constexpr int along = K_MAJOR ? FPG_TILE_DEPTH : OUTER;
    static constexpr int line_bytes = along * Carrier::bits / 8;
    static constexpr int bytes = lines * line_bytes;

    // A line's 16-byte pieces are shuffled, so that one piece of eight lines covers all the banks.
    static FPG_DEVICE uint32_t offset(uint32_t line, uint32_t byte) {
        const uint32_t shuffle = line_bytes == 64 ? line / 2 % 4 : line % 8;
        return line * line_bytes + (byte ^ shuffle * 16);
    }

    static FPG_DEVICE uint32_t element(const uint8_t *tile, uint32_t outer, uint32_t k) {
        fpg_group<32, 1> one;
        one.load_aligned(tile + (K_MAJOR ? offset(outer, 4 * k) : offset(k, 4 * outer)));
        return one.parts[0];
    }

    // A band is four 8-wide quarters. A's registers go down the outer side first, and B's along K.
    static FPG_DEVICE uint32_t quarter_outer(uint32_t quarter) {
        return 8 * (IS_A ? quarter % 2 : quarter / 2);
    }

    static FPG_DEVICE uint32_t quarter_k(uint32_t quarter) {
        return Carrier::depth / 2 * (IS_A ? quarter / 2 : quarter % 2);
    }

    static FPG_DEVICE void load_band(uint32_t (&band)[4], const uint8_t *tile, uint32_t outer,
                                     uint32_t k) {
        const uint32_t lane = fpg_thread() % 32;
        if constexpr (Carrier::depth == 1) {
            FPG_UNROLL
            for (uint32_t i = 0; i < (IS_A ? 2 : 4); i++) {
                const uint32_t mine = IS_A ? lane / 4 : lane % 4 * 2 + i % 2;
                band[i] = element(tile, outer + quarter_outer(i) + mine, k);
            }
        } else if constexpr (K_MAJOR) {
            const uint32_t byte = (k + quarter_k(lane / 8)) * (Carrier::bits / 8);
            fpg_load_matrices<false>(
                band, tile + offset(outer + quarter_outer(lane / 8) + lane % 8, byte));
        } else if constexpr (Carrier::bits == 16) {
            const uint32_t byte = 2 * (outer + quarter_outer(lane / 8));
            fpg_load_matrices<true>(band, tile + offset(k + quarter_k(lane / 8) + lane % 8, byte));
        } else { // ldmatrix cannot transpose 32-bit elements
            FPG_UNROLL
            for (uint32_t i = 0; i < 4; i++) {
                band[i] =
                    element(tile, outer + quarter_outer(i) + lane / 4, k + quarter_k(i) + lane % 4);
            }
        }
    }

    static FPG_DEVICE void load(fpg_fragments &fragments, const uint8_t *tile, uint32_t outer,
                                uint32_t k) {
        FPG_UNROLL
        for (uint32_t band = 0; band < FPG_WARP_SIDE / 16; band++) {
            load_band(fragments.bands[band], tile, outer + 16 * band, k);
        }
    }

    // `values` are binary32 bits that the carrier holds exactly.
    static FPG_DEVICE void store(uint8_t *tile, uint32_t line, uint32_t first,
                                 const uint32_t (&values)[FPG_GROUP]) {
        FPG_UNROLL
        for (uint32_t piece = 0; piece < Carrier::bits / 16; piece++) {
            fpg_group<32, 4> words;
            FPG_UNROLL
            for (size_t i = 0; i < 4; i++) {
                if constexpr (Carrier::bits == 16) {
                    words.parts[i] = Carrier::pack(values[2 * i], values[2 * i + 1]);
                } else {
                    words.parts[i] = values[4 * (size_t)piece + i];
                }
            }
            words.store_aligned(tile + offset(line, first * (Carrier::bits / 8) + 16 * piece));
        }
    }
};
