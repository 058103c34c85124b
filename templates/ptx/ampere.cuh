// Wrappers for the GEMM instructions of sm_80 and later: cp.async, ldmatrix and mma.sync.
#pragma once

#include "fpgen/kernels/ptx/common.cuh"

FPG_DEVICE uint32_t fpg_shared_address(const uint8_t *shared) {
    return (uint32_t)__cvta_generic_to_shared(shared);
}

// The same pointer, but the compiler cannot merge the arithmetic before this with what comes after.
FPG_DEVICE uint8_t *fpg_opaque_shared(const uint8_t *shared) {
    uint32_t address = fpg_shared_address(shared);
    asm("" : "+r"(address));
    return static_cast<uint8_t *>(__cvta_shared_to_generic(address));
}

// Starts to copy `present` bytes to shared memory, and fills the rest of BYTES (4, 8 or 16) with
// zeros. Both addresses must be aligned to BYTES.
template <int BYTES>
FPG_DEVICE void fpg_cp_async(uint8_t *shared, const uint8_t *global, uint32_t present) {
    if constexpr (BYTES == 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :
                     : "r"(fpg_shared_address(shared)), "l"(global), "r"(present)
                     : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                     :
                     : "r"(fpg_shared_address(shared)), "l"(global), "n"(BYTES), "r"(present)
                     : "memory");
    }
}

FPG_DEVICE void fpg_cp_async_commit() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most PENDING of this thread's committed groups are still in flight.
template <int PENDING>
FPG_DEVICE void fpg_cp_async_wait() {
    asm volatile("cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
}

// Loads four 8 x 8 matrices of 16-bit elements. Lanes 8 i to 8 i + 7 give the addresses of the rows
// of matrix i. Lane l receives in m[i] pair l % 4 of row l / 4, or of that column if TRANSPOSED.
template <bool TRANSPOSED>
FPG_DEVICE void fpg_ldmatrix(uint32_t (&m)[4], const uint8_t *row) {
    if constexpr (TRANSPOSED) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                     : "r"(fpg_shared_address(row))
                     : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                     : "r"(fpg_shared_address(row))
                     : "memory");
    }
}

// acc += a x b for a warp's 16 x 8 tile, over 32 bytes of K. gemm/mma_types.cuh draws the fragment
// layout.
#define FPG_MMA(name, shape_and_types)                                                      \
    FPG_DEVICE void name(float(&acc)[4], const uint32_t(&a)[4], uint32_t b0, uint32_t b1) { \
        asm volatile("mma.sync.aligned." shape_and_types                                    \
                     " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"     \
                     : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])               \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));       \
    }

FPG_MMA(fpg_mma_fp16, "m16n8k16.row.col.f32.f16.f16.f32")
FPG_MMA(fpg_mma_bf16, "m16n8k16.row.col.f32.bf16.bf16.f32")
FPG_MMA(fpg_mma_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32")

// The same in tf32 over 4 elements of K. A lane has element lane % 4 of rows lane / 4 and 8
// further, and of column lane / 4.
FPG_DEVICE void fpg_mma_short_tf32(float (&acc)[4], uint32_t a0, uint32_t a1, uint32_t b) {
    asm volatile("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32"
                 " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
                 : "r"(a0), "r"(a1), "r"(b));
}

// These need sm_89, and name A's type first. They are single instructions only on sm_89 and sm_12x.
// For sm_90 to sm_110, ptxas converts both operands to fp16 and emits two fp16 MMAs and four adds.
#if 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1204
#define FPG_FP8_MMA(a_type, b_type) \
    FPG_MMA(fpg_mma_##a_type##_##b_type, "m16n8k32.row.col.f32." #a_type "." #b_type ".f32")
#else
// Earlier compilers lack the instruction, so these convert too. One fp16 MMA takes the low half of
// each register, and another the high half.
#define FPG_WIDEN_FP8(type, pair) \
    asm("cvt.rn.f16x2." #type "x2 %0, %1;" : "=r"(pair) : "h"((uint16_t)(pair)))

#define FPG_FP8_MMA(a_type, b_type)                                                    \
    FPG_DEVICE void fpg_mma_##a_type##_##b_type(float(&acc)[4], const uint32_t(&a)[4], \
                                                uint32_t b0, uint32_t b1) {            \
        FPG_UNROLL                                                                     \
        for (int shift = 0; shift < 32; shift += 16) {                                 \
            uint32_t a_pairs[4], b_pairs[] = {b0 >> shift, b1 >> shift};               \
            FPG_UNROLL                                                                 \
            for (int i = 0; i < 4; i++) {                                              \
                a_pairs[i] = a[i] >> shift;                                            \
                FPG_WIDEN_FP8(a_type, a_pairs[i]);                                     \
            }                                                                          \
            FPG_WIDEN_FP8(b_type, b_pairs[0]);                                         \
            FPG_WIDEN_FP8(b_type, b_pairs[1]);                                         \
            fpg_mma_fp16(acc, a_pairs, b_pairs[0], b_pairs[1]);                        \
        }                                                                              \
    }
#endif

FPG_FP8_MMA(e4m3, e4m3)
FPG_FP8_MMA(e4m3, e5m2)
FPG_FP8_MMA(e5m2, e4m3)
FPG_FP8_MMA(e5m2, e5m2)

// The accumulators wrap around if they overflow, so the caller must bound K.
FPG_DEVICE void fpg_mma_int8(int32_t (&acc)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+r"(acc[0]), "+r"(acc[1]), "+r"(acc[2]), "+r"(acc[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
