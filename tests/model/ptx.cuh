// templates/ptx.cuh once more, for the host.
#pragma once

#include "geometry.h"
#include "model.h"

#define FPG_DEVICE inline
#define FPG_UNROLL
#define FPG_UNROLL_TWICE
#define FPG_NO_UNROLL

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FPG_KERNEL(name, threads, Job)                                                     \
    static void name##_body(const Job &job);                                               \
    extern "C" const model_kernel name = {threads, sizeof(Job), [](const void *job) {      \
                                              name##_body(*static_cast<const Job *>(job)); \
                                          }};                                              \
    static void name##_body(const Job &job)
// NOLINTEND(bugprone-macro-parentheses)

inline uint32_t fpg_thread() {
    return model_where()->thread;
}

inline fpg_grid fpg_block() {
    const uint32_t *block = model_where()->block;
    return {block[0], block[1], block[2]};
}

inline fpg_grid fpg_blocks() {
    const uint32_t *blocks = model_where()->blocks;
    return {blocks[0], blocks[1], blocks[2]};
}

inline uint8_t *fpg_shared_memory() {
    return model_where()->shared;
}

inline void fpg_sync_block() {
    model_sync_block();
}

inline void fpg_sync_warp() {
    model_lane lane = {};
    model_join_warp(MODEL_SYNC_WARP, &lane);
}

inline float fpg_float_of(uint32_t bits) {
    return __builtin_bit_cast(float, bits);
}

inline uint32_t fpg_bits_of(float value) {
    return __builtin_bit_cast(uint32_t, value);
}

inline double fpg_double_of(uint64_t bits) {
    return __builtin_bit_cast(double, bits);
}

inline uint64_t fpg_bits_of(double value) {
    return __builtin_bit_cast(uint64_t, value);
}

template <int BYTES>
void fpg_copy_async(uint8_t *shared, const uint8_t *global, uint32_t present) {
    static_assert(BYTES == 4 || BYTES == 8 || BYTES == 16);
    model_copy_async(shared, global, BYTES, present);
}

inline void fpg_commit_copies() {
    model_commit_copies();
}

template <int PENDING>
void fpg_wait_for_copies() {
    model_wait_for_copies(PENDING);
}

template <bool TRANSPOSED>
void fpg_load_matrices(uint32_t (&m)[4], const uint8_t *row) {
    model_lane lane = {row, {}, {}, {}};
    model_join_warp(TRANSPOSED ? MODEL_LOAD_TRANSPOSED : MODEL_LOAD_MATRICES, &lane);
    __builtin_memcpy(m, lane.a, sizeof m);
}

inline uint32_t fpg_pack_fp16(uint32_t low, uint32_t high) {
    return model_encode(fpg_float_of(low), 5, 10) | model_encode(fpg_float_of(high), 5, 10) << 16;
}

template <model_operation OPERATION>
void model_mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    model_lane lane = {
        nullptr, {a[0], a[1], a[2], a[3]}, {b0, b1}, {sums[0], sums[1], sums[2], sums[3]}};
    model_join_warp(OPERATION, &lane);
    __builtin_memcpy(sums, lane.sums, sizeof sums);
}

#define fpg_mma_fp16 model_mma<MODEL_MMA_FP16>
#define fpg_mma_bf16 model_mma<MODEL_MMA_BF16>
#define fpg_mma_tf32 model_mma<MODEL_MMA_TF32>
