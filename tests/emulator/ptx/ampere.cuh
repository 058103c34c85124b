// Host stubs of the wrappers in templates/ptx/ampere.cuh.
#pragma once

#include "fpgen/kernels/ptx/common.cuh"

inline uint32_t fpg_shared_address(const uint8_t *shared) {
    return EMULATOR_SHARED_BASE + (uint32_t)(shared - fpg_shared_memory());
}

inline uint8_t *fpg_opaque_shared(const uint8_t *shared) {
    return const_cast<uint8_t *>(shared);
}

template <int BYTES>
void fpg_cp_async(uint8_t *shared, const uint8_t *global, uint32_t present) {
    static_assert(BYTES == 4 || BYTES == 8 || BYTES == 16);
    emulator_copy_async(shared, global, BYTES, present);
}

inline void fpg_cp_async_commit() {
    emulator_commit_copies();
}

template <int PENDING>
void fpg_cp_async_wait() {
    emulator_wait_for_copies(PENDING);
}

template <bool TRANSPOSED>
void fpg_ldmatrix(uint32_t (&m)[4], const uint8_t *row) {
    emulator_lane lane = {row, {}, {}, {}};
    emulator_join_warp(TRANSPOSED ? EMULATOR_LOAD_TRANSPOSED : EMULATOR_LOAD_MATRICES, &lane);
    __builtin_memcpy(m, lane.a, sizeof m);
}

template <emulator_operation OPERATION, class Accumulator>
void emulator_mma(Accumulator (&acc)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    emulator_lane lane = {nullptr, {a[0], a[1], a[2], a[3]}, {b0, b1}, {}};
    __builtin_memcpy(lane.acc, acc, sizeof acc);
    emulator_join_warp(OPERATION, &lane);
    __builtin_memcpy(acc, lane.acc, sizeof acc);
}

template <emulator_operation OPERATION>
void emulator_fp8_mma(float (&acc)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    if (FPG_ARCHITECTURE < 89) {
        __builtin_trap();
    }
    emulator_mma<OPERATION>(acc, a, b0, b1);
}

inline void fpg_mma_short_tf32(float (&acc)[4], uint32_t a0, uint32_t a1, uint32_t b) {
    emulator_mma<EMULATOR_MMA_TF32>(acc, {a0, a1, 0, 0}, b, 0);
}

#define fpg_mma_fp16 emulator_mma<EMULATOR_MMA_FP16, float>
#define fpg_mma_bf16 emulator_mma<EMULATOR_MMA_BF16, float>
#define fpg_mma_tf32 emulator_mma<EMULATOR_MMA_TF32, float>
#define fpg_mma_int8 emulator_mma<EMULATOR_MMA_INT8, int32_t>
#define fpg_mma_e4m3_e4m3 emulator_fp8_mma<EMULATOR_MMA_E4M3_E4M3>
#define fpg_mma_e4m3_e5m2 emulator_fp8_mma<EMULATOR_MMA_E4M3_E5M2>
#define fpg_mma_e5m2_e4m3 emulator_fp8_mma<EMULATOR_MMA_E5M2_E4M3>
#define fpg_mma_e5m2_e5m2 emulator_fp8_mma<EMULATOR_MMA_E5M2_E5M2>
