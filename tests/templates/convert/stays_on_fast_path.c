// Ordinary data must pass the fast path's guard. A cast that always fell back to the slow path
// would still be right, so no other test would notice.
#include "support/testing.h"

#include "cuda/cast/source.h"
#include "cuda/jit/jit.h"

enum {
    THREADS = 256
};

// This replaces the cast's kernel, and writes for each vector whether the guard failed.
static const char kernel_text[] =
    "FPG_KERNEL(fpg_kernel, 256, fpg_cast_params) {\n"
    "    const fpg_coord at = {0, 0, 8 * fpg_thread_idx(), 8};\n"
    "    const auto words = fpg_read<call::from, 8, false>(params.source, at);\n"
    "    fpg_cast_amax notes;\n"
    "    fpg_guard guard;\n"
    "    fpg_fused_ops<call>(params).apply<true>(words, at, notes, guard);\n"
    "    params.destination.data[fpg_thread_idx()] = guard.failed;\n"
    "}\n";

static fpg_kernel load(const fpg_gpu *gpu, const fpg_cast_key *key) {
    char *cast = NULL;
    char *source = NULL;
    fpg_kernel kernel;
    MUST(fpg_cast_source(key, &cast));
    const int kept = (int)(strstr(cast, "FPG_KERNEL_MIN_BLOCKS(fpg_kernel") - cast);
    assert_true(asprintf(&source, "%.*s%s", kept, cast, kernel_text) > 0);
    free(cast);
    MUST(fpg_load_kernel(gpu, source, THREADS, 0, &kernel));
    return kernel;
}

// The first vector holds a NaN, to show that a failure would be seen. The second holds a zero.
static fpg_status check(const fpg_gpu *gpu, const fpg_cast_key *key) {
    const fpg_kernel kernel = load(gpu, key);
    float scale = 0.75f; // the benchmark's, as is the data
    if (key->scaled) {   // an entry for every block: an fp16 scale of 0.75 or -0.75, and the code 2
        memcpy(&scale, (uint16_t[]){key->scaled->rule.has_signed_scale ? 0xBA00 : 0x3A00, 2}, 4);
    }
    fpg_test_tensor held[2];
    fpg_test_tensor mirrors[2];
    MUST(fpg_alloc_test_tensor(key->from, 1, 8 * THREADS, &held[0]));
    MUST(fpg_alloc_test_tensor(shipped("e4m3"), 1, THREADS, &held[1]));
    MUST(fpg_fill_random(&held[0], 1));
    set_word(&held[0], 0, 0, 0, key->from->codec.nan_code);
    set_word(&held[0], 0, 0, 8, 0);
    held[0].tensor.scale = &scale;
    MUST(fpg_mirror(&held[0], FPG_CUDA, &mirrors[0]));
    MUST(fpg_mirror(&held[1], FPG_CUDA, &mirrors[1]));
    float *on_gpu = mirrors[0].tensor.scale;
    const fpg_cast_params params = {
        .source = {.data = mirrors[0].tensor.data, .quant.tensor_scale = on_gpu},
        .destination = {.data = mirrors[1].tensor.data,
                        .quant = {on_gpu, {.data = (uint8_t *)on_gpu}}},
        .through.tensor_scale = on_gpu};
    MUST(fpg_launch(gpu, &kernel, (fpg_grid){1, 1, 1}, &params));
    MUST(fpg_fetch_mirror(&mirrors[1], &held[1]));
    const uint8_t only_the_first[THREADS] = {1};
    assert_memory_equal(held[1].block, only_the_first, THREADS);
    for (size_t i = 0; i < FPG_COUNT(held); i++) {
        fpg_free_mirror(&mirrors[i]);
        free(held[i].block);
    }
    return FPG_OK;
}

TEST(only_a_nan_fails_the_guard) {
    const fpg_format *bf16 = shipped("bf16");
    const unsigned quantises = FPG_CAST_DESTINATION_SCALE | FPG_CAST_AMAX;
    fpg_cast_key keys[] = {
        {fpg_f32(), NULL, shipped("e3m4"), .flags = 0},
        {fpg_f32(), NULL, shipped("dlfloat16"), .flags = 0},
        {fpg_f32(), NULL, with_mode(shipped("e5m2"), FPG_ROUND_STOCHASTIC, 0), .flags = 0},
        {bf16, NULL, shipped("e4m3fnuz"), .flags = 0},
        {shipped("fp16"), NULL, shipped("e5m2"), .flags = 0},
        {shipped("e4m3fnuz"), NULL, shipped("fp16"), .flags = 0},
        {shipped("e3m4"), NULL, bf16, .flags = FPG_CAST_SOURCE_SCALE},
        {bf16, NULL, shipped("e4m3"), .flags = quantises},
        {bf16, shipped("e2m1"), bf16, .flags = FPG_CAST_THROUGH_SCALE},
        {bf16, NULL, shipped("e4m3fnuz"), .flags = quantises},
        {bf16, NULL, shipped("e2m1"), .flags = quantises},
        // Half of the data is negative, which these formats make zero or NaN.
        {bf16, NULL, shipped("uf11"), .flags = 0},
        {bf16, NULL, shipped("e8m0"), .flags = quantises},
        {bf16, shipped("e8m0"), bf16, .flags = FPG_CAST_THROUGH_SCALE},
        {fpg_f32(), shipped("e8m0"), fpg_f32(), .flags = FPG_CAST_THROUGH_SCALE},
    };
    for (size_t i = 0; i < FPG_COUNT(keys); i++) {
        ON_GPU(check(&gpu, &keys[i]));
    }
}

TEST(nor_do_negative_scales_or_offsets) {
    static const char *const names[] = {"q4_0", "q4_1", "uint4_group"};
    for (size_t i = 0; i < FPG_COUNT(names); i++) {
        const fpg_format *format = shipped(names[i]);
        const fpg_cast_key key = {shipped("bf16"), NULL, fpg_element_of(format), .scaled = format};
        ON_GPU(check(&gpu, &key));
    }
}

int main(void) {
    RUN_TESTS(CASE(only_a_nan_fails_the_guard), CASE(nor_do_negative_scales_or_offsets));
}
