// Checks cp.async, ldmatrix, mma.sync and cvt against the layouts that the kernels assume. A kernel
// and the emulator could share a misreading of the PTX manual, and on a real GPU this test shows
// it.
#include "support/testing.h"

#include "base/files.h"
#include "cuda/jit/jit.h"
#include "emulator/emulator.h"

typedef struct {
    uint32_t a[4], b[2];
    float acc[8][4];
    float short_acc[4];
    uint32_t loaded[2][4];
    float floats[2];
    uint32_t packed;
    uint8_t copied[28];
} lane_data;

typedef struct {
    uint8_t bytes[32][16];
    lane_data lanes[32];
} warp_data;

static warp_data before, after;
static int architecture;

// Numbers from 2 to 6 with few significant bits, so that every accumulation is exact. A register
// holds two as fp16 or bf16, or one as tf32 with low bits set that the instruction must ignore.
// Or it holds four of FP8, or any four int8s.
static uint32_t exact_operand(emulator_operation operation, uint64_t *state) {
    const uint32_t bits = (uint32_t)fpg_next_random(state);
    if (operation >= EMULATOR_MMA_INT8) {
        return operation == EMULATOR_MMA_INT8 ? bits : 0x40404040 | (bits & 0x86868686);
    }
    return operation == EMULATOR_MMA_TF32 ? 0x40000000 | (bits & 0x80C01FFF)
                                          : 0x40004000 | (bits & 0x80C080C0);
}

static fpg_status run_warp(const fpg_gpu *gpu) {
    if (gpu->architecture < 80) {
        exit(SKIPPED);
    }
    architecture = gpu->architecture;
    char *source = NULL;
    size_t bytes = 0;
    void *memory = NULL;
    fpg_kernel kernel;
    MUST(fpg_read_file(TESTS "/templates/ptx/primitives.cu", 1 << 16, &source, &bytes)
             ? FPG_OK
             : FPG_UNAVAILABLE);
    MUST(fpg_load_kernel(gpu, source, 32, 512 + 32 * 32, &kernel));
    MUST(fpg_alloc(FPG_CUDA, sizeof before, &memory));
    MUST(fpg_copy(FPG_CPU, &before, FPG_CUDA, memory, sizeof before, NULL));
    const void *const params[] = {((warp_data *)memory)->lanes, memory};
    MUST(fpg_launch(gpu, &kernel, (fpg_grid){1, 1, 1}, params));
    MUST(fpg_copy(FPG_CUDA, memory, FPG_CPU, &after, sizeof after, NULL));
    return fpg_free(FPG_CUDA, memory);
}

static void run_on_random_data(emulator_operation operation) {
    uint64_t state = 1;
    for (size_t lane = 0; lane < 32; lane++) {
        lane_data *mine = &before.lanes[lane];
        for (size_t i = 0; i < 16; i++) {
            before.bytes[lane][i] = (uint8_t)(1 + below(&state, 255));
        }
        for (size_t i = 0; i < 32; i++) {
            mine->a[i % 4] = exact_operand(operation, &state);
            mine->b[i % 2] = exact_operand(operation, &state);
            mine->acc[i / 4][i % 4] = (float)below(&state, 100);
        }
        memcpy(mine->short_acc, mine->acc, sizeof mine->short_acc);
        mine->floats[0] = (float)below(&state, 4096) * 0x1p-25f;
        mine->floats[1] = (float)below(&state, 140000) - 70000;
    }
    ON_GPU(run_warp(&gpu));
}

static void emulate(emulator_operation operation, emulator_lane lanes[32]) {
    emulator_lane *pointers[32];
    for (size_t lane = 0; lane < 32; lane++) {
        const lane_data *mine = &before.lanes[lane];
        lanes[lane].row = before.bytes[lane * 5 % 32];
        memcpy(lanes[lane].a, mine->a, sizeof mine->a);
        memcpy(lanes[lane].b, mine->b, sizeof mine->b);
        memcpy(lanes[lane].acc,
               mine->acc[operation < EMULATOR_MMA_FP16 ? 0 : operation - EMULATOR_MMA_FP16],
               sizeof lanes->acc);
        pointers[lane] = &lanes[lane];
    }
    emulator_compute(operation, pointers);
}

TEST(cp_async_fills_with_zeros) {
    for (size_t lane = 0; lane < 32; lane++) {
        uint8_t wanted[28] = {0};
        memcpy(wanted, before.bytes[lane], lane % 17);
        memcpy(wanted + 16, before.bytes[lane], lane % 9);
        memcpy(wanted + 24, before.bytes[lane], lane % 5);
        assert_memory_equal(after.lanes[lane].copied, wanted, sizeof wanted);
    }
}

TEST(ldmatrix) {
    for (int transposed = 0; transposed < 2; transposed++) {
        emulator_lane lanes[32];
        emulate(transposed ? EMULATOR_LOAD_TRANSPOSED : EMULATOR_LOAD_MATRICES, lanes);
        for (size_t lane = 0; lane < 32; lane++) {
            assert_memory_equal(after.lanes[lane].loaded[transposed], lanes[lane].a,
                                sizeof lanes->a);
        }
    }
}

TEST(mma) {
    const emulator_operation last = architecture >= 89 ? EMULATOR_MMA_E5M2_E5M2 : EMULATOR_MMA_INT8;
    for (emulator_operation operation = EMULATOR_MMA_FP16; operation <= last; operation++) {
        emulator_lane lanes[32];
        run_on_random_data(operation);
        emulate(operation, lanes);
        for (size_t lane = 0; lane < 32; lane++) {
            assert_memory_equal(after.lanes[lane].acc[operation - EMULATOR_MMA_FP16],
                                lanes[lane].acc, sizeof lanes->acc);
        }
    }
}

static float tf32_of(uint32_t bits) {
    return (float)emulator_decode(bits >> 13, 8, 10);
}

TEST(mma_over_four_elements) {
    run_on_random_data(EMULATOR_MMA_TF32);
    for (size_t lane = 0; lane < 32; lane++) {
        for (size_t i = 0; i < 4; i++) {
            float wanted = before.lanes[lane].short_acc[i];
            for (size_t k = 0; k < 4; k++) {
                wanted += tf32_of(before.lanes[lane / 4 * 4 + k].a[i / 2]) *
                          tf32_of(before.lanes[(lane % 4 * 2 + i % 2) * 4 + k].b[0]);
            }
            assert_true(after.lanes[lane].short_acc[i] == wanted);
        }
    }
}

TEST(cvt) {
    for (size_t lane = 0; lane < 32; lane++) {
        const float *floats = before.lanes[lane].floats;
        assert_int_equal(after.lanes[lane].packed, emulator_encode(floats[0], 5, 10) |
                                                       emulator_encode(floats[1], 5, 10) << 16);
    }
}

int main(void) {
    test_device();
    run_on_random_data(EMULATOR_MMA_FP16);
    RUN_TESTS(CASE(cp_async_fills_with_zeros), CASE(ldmatrix), CASE(mma),
              CASE(mma_over_four_elements), CASE(cvt));
}
