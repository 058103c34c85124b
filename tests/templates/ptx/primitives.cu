// One warp runs each wrapper of ptx/ampere.cuh once. primitives.c repeats these structs.
#include <fpgen/kernels/kernels.cuh>

struct lane_data {
    uint32_t a[4], b[2];
    float acc[8][4]; // the fourth holds the bits of int32s
    float short_acc[4];
    uint32_t loaded[2][4];
    uint32_t floats[2], packed;
    uint32_t copied[7];
};

struct test_params {
    lane_data *lanes;
    const uint8_t *bytes; // 16 for each lane
};

FPG_KERNEL(fpg_kernel, 32, test_params) {
    const size_t lane = fpg_thread_idx();
    lane_data mine = params.lanes[lane];
    uint8_t *rows = fpg_shared_memory();
    uint8_t *copies = fpg_opaque_shared(rows + 512 + 32 * lane);
    const uint8_t *bytes = params.bytes + 16 * lane;
    fpg_cp_async<16>(rows + 16 * lane, bytes, 16);
    fpg_cp_async_commit();
    fpg_cp_async<16>(copies, bytes, lane % 17);
    fpg_cp_async<8>(copies + 16, bytes, lane % 9);
    fpg_cp_async<4>(copies + 24, bytes, lane % 5);
    fpg_cp_async_commit();
    fpg_cp_async_wait<1>();
    fpg_sync_block();
    fpg_ldmatrix<false>(mine.loaded[0], rows + 16 * (lane * 5 % 32));
    fpg_ldmatrix<true>(mine.loaded[1], rows + 16 * (lane * 5 % 32));
    fpg_mma_fp16(mine.acc[0], mine.a, mine.b[0], mine.b[1]);
    fpg_mma_bf16(mine.acc[1], mine.a, mine.b[0], mine.b[1]);
    fpg_mma_tf32(mine.acc[2], mine.a, mine.b[0], mine.b[1]);
    fpg_mma_short_tf32(mine.short_acc, mine.a[0], mine.a[1], mine.b[0]);
    int32_t sums[4];
    for (int i = 0; i < 4; i++) {
        sums[i] = (int32_t)fpg_bits_of(mine.acc[3][i]);
    }
    fpg_mma_int8(sums, mine.a, mine.b[0], mine.b[1]);
    for (int i = 0; i < 4; i++) {
        mine.acc[3][i] = fpg_float_of((uint32_t)sums[i]);
    }
#if FPG_ARCHITECTURE >= 89
    fpg_mma_e4m3_e4m3(mine.acc[4], mine.a, mine.b[0], mine.b[1]);
    fpg_mma_e4m3_e5m2(mine.acc[5], mine.a, mine.b[0], mine.b[1]);
    fpg_mma_e5m2_e4m3(mine.acc[6], mine.a, mine.b[0], mine.b[1]);
    fpg_mma_e5m2_e5m2(mine.acc[7], mine.a, mine.b[0], mine.b[1]);
#endif
    mine.packed = fpg_pack_fp16(mine.floats[0], mine.floats[1]);
    fpg_cp_async_wait<0>();
    for (int i = 0; i < 7; i++) {
        mine.copied[i] = reinterpret_cast<const uint32_t *>(copies)[i];
    }
    params.lanes[lane] = mine;
}
