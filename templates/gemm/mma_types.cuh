// The MMA types: the types in which the mma.sync kernels multiply. Operands of any format are
// decoded exactly into one of them, which runtime/cuda/gemm/types/mma_type.c chooses. Each has:
//
//     bits        the width of an element
//     k           the elements of K that one `multiply` covers
//     accumulator float, or int32_t for int8
//     multiply    acc += a x b, for a warp's 16 x 8 tile
//     pack        (16-bit types) makes a pair from two floats, given as bits, that it holds exactly
//     widen       (16-bit types) the value of a register's low half
//     ones        (16 and 32 bits) a register of ones
//     half2_ops   (16-bit types) arithmetic on such pairs
//
// The 32 lanes hold a matrix of 16 rows in pairs of neighbouring elements. The accumulators of
// mma.sync and wgmma have this layout, and so has a 16-bit A operand, whose columns are K. An 8-bit
// operand has four elements where a 16-bit one has a pair.
//
//     columns         0, 1      2, 3      4, 5      6, 7     | 8 to 15, likewise
//     row 0           lane 0    lane 1    lane 2    lane 3   |
//     ...                      (each lane's pair 0)          | pair 2
//     row 7           lane 28   lane 29   lane 30   lane 31  |
//     -------------------------------------------------------+------------------
//     rows 8 to 15, likewise         pair 1                  | pair 3
#pragma once

#include "fpgen/kernels/convert/float_ops.cuh"
#include "fpgen/kernels/ptx/ampere.cuh"

// The row of one of this lane's pairs, and the column of the pair's first element.
FPG_DEVICE uint32_t fpg_pair_row(uint32_t pair) {
    return fpg_thread_idx() % 32 / 4 + pair % 2 * 8;
}

FPG_DEVICE uint32_t fpg_pair_column(uint32_t pair) {
    return pair / 2 * 8 + fpg_thread_idx() % 4 * 2;
}

struct fpg_fp16_mma {
    using accumulator = float;
    using half2_ops = fpg_fp16x2_ops;
    static constexpr uint32_t ones = half2_ops::power_of_two(0);
    static constexpr int bits = 16;
    static constexpr int k = 16;

    static FPG_DEVICE uint32_t pack(uint32_t low, uint32_t high) {
        return fpg_pack_fp16(low, high);
    }

    static FPG_DEVICE float widen(uint32_t half) {
        return fpg_widen_fp16(half);
    }

    static FPG_DEVICE void multiply(float (&acc)[4], const uint32_t (&a)[4], uint32_t b0,
                                    uint32_t b1) {
        fpg_mma_fp16(acc, a, b0, b1);
    }
};

struct fpg_bf16_mma {
    using accumulator = float;
    using half2_ops = fpg_bf16x2_ops;
    static constexpr uint32_t ones = half2_ops::power_of_two(0);
    static constexpr int bits = 16;
    static constexpr int k = 16;

    static FPG_DEVICE uint32_t pack(uint32_t low, uint32_t high) {
        return low >> 16 | (high & 0xFFFF0000u);
    }

    static FPG_DEVICE float widen(uint32_t half) {
        return fpg_float_of(half << 16);
    }

    static FPG_DEVICE void multiply(float (&acc)[4], const uint32_t (&a)[4], uint32_t b0,
                                    uint32_t b1) {
        fpg_mma_bf16(acc, a, b0, b1);
    }
};

struct fpg_tf32_mma {
    using accumulator = float;
    static constexpr uint32_t ones = fpg_f32_ops::power_of_two(0);
    static constexpr int bits = 32;
    static constexpr int k = 8;

    static FPG_DEVICE void multiply(float (&acc)[4], const uint32_t (&a)[4], uint32_t b0,
                                    uint32_t b1) {
        fpg_mma_tf32(acc, a, b0, b1);
    }
};

// The name of an FP8 pairing has A's type first.
#define FPG_8_BIT_MMA(types, Accumulator)                                              \
    struct fpg_##types##_mma {                                                         \
        using accumulator = Accumulator;                                               \
        static constexpr int bits = 8;                                                 \
        static constexpr int k = 32;                                                   \
                                                                                       \
        static FPG_DEVICE void multiply(accumulator (&acc)[4], const uint32_t (&a)[4], \
                                        uint32_t b0, uint32_t b1) {                    \
            fpg_mma_##types(acc, a, b0, b1);                                           \
        }                                                                              \
    }

FPG_8_BIT_MMA(int8, int32_t);
FPG_8_BIT_MMA(e4m3_e4m3, float);
FPG_8_BIT_MMA(e4m3_e5m2, float);
FPG_8_BIT_MMA(e5m2_e4m3, float);
FPG_8_BIT_MMA(e5m2_e5m2, float);

// f32 uses FMAs and no tensor cores. Each lane loads its own two rows of A and two columns of B.
struct fpg_f32_mma {
    using accumulator = float;
    static constexpr int bits = 32;
    static constexpr int k = 1;

    static FPG_DEVICE void multiply(float (&acc)[4], const uint32_t (&a)[4], uint32_t b0,
                                    uint32_t b1) {
        FPG_UNROLL
        for (int i = 0; i < 4; i++) {
            acc[i] += fpg_float_of(a[i / 2]) * fpg_float_of(i % 2 ? b1 : b0);
        }
    }
};
