// Which route and carriers the planner takes, for the host model's architecture.
#include "support/products.h"

static long architecture(void) {
    const char *setting = getenv("FPGEN_MODEL_ARCH");
    return setting ? strtol(setting, NULL, 10) : 0;
}

static fpg_product product_of(const char *a, const char *b, unsigned flips, fpg_route route) {
    uint64_t state = 1;
    const recipe r = {shipped(a), shipped(b), fpg_f32(), .flips = flips};
    return make_product(&r, (extent){1, 8, 16, 32}, DENSE, route, &state);
}

static void expect_plan(const char *a, const char *b, unsigned flips, fpg_route route,
                        const char *reason) {
    const fpg_product p = product_of(a, b, flips, FPG_ROUTE_AUTO);
    fpg_placed_product placed;
    MUST(fpg_place_product(&p, FPG_CUDA, &placed));
    assert_int_equal(placed.info.route, route);
    assert_contains(placed.info.reason, reason);
    fpg_release_product(&placed);
    assert_product_right(&p);
    fpg_free_product(&p);
}

TEST(hardware_formats_go_straight_to_cublaslt) {
    expect_plan("fp16", "fp16", 0, FPG_ROUTE_VENDOR,
                "fp16 x fp16, on the operands as they are, writing D itself");
    expect_plan("e4m3", "e5m2", FLIP_B, FPG_ROUTE_VENDOR,
                architecture() >= 89 ? "e4m3 x e5m2, on the operands as they are" : "fp16 x fp16");
}

TEST(others_are_cast_to_their_carrier) {
    expect_plan("e3m4", "e3m4", FLIP_B, FPG_ROUTE_VENDOR,
                "fp16 x fp16, on exact copies of both operands");
    expect_plan("fp16", "bf16", FLIP_B, FPG_ROUTE_VENDOR,
                architecture() >= 80 ? "tf32 x tf32" : "f32 x f32");
}

TEST(a_refusal_takes_the_other_route) {
    setenv("FPGEN_MODEL_LT_REFUSES", "1", 1);
    if (architecture() >= 80) {
        expect_plan("fp16", "fp16", 0, FPG_ROUTE_GENERATED, "cuBLASLt has no algorithm");
    }
    const fpg_product p = product_of("fp16", "fp16", 0, FPG_ROUTE_VENDOR);
    char fault[256];
    assert_refused(fpg_try_product(&p, FPG_CUDA, fault, sizeof fault), FPG_UNSUPPORTED,
                   "cuBLASLt has no algorithm");
    unsetenv("FPGEN_MODEL_LT_REFUSES");
    fpg_free_product(&p);
}

// Two operands of 32 bits that need decoding take the most shared memory.
TEST(the_generated_kernel_fits_every_gpu_from_sm_80) {
    const fpg_product p = product_of("tf32", "tf32", FLIP_A, FPG_ROUTE_GENERATED);
    fpg_product wide = p;
    MUST(fpg_float_format(&(fpg_float_spec){.size = sizeof(fpg_float_spec),
                                            .name = "wide",
                                            .exponent_bits = 8,
                                            .mantissa_bits = 12,
                                            .storage_bits = 32,
                                            .align_high = true},
                          &wide.a.tensor.format));
    wide.b.tensor.format = wide.a.tensor.format;
    char fault[256];
    if (architecture() >= 80) {
        assert_product_right(&wide);
    } else {
        assert_refused(fpg_try_product(&wide, FPG_CUDA, fault, sizeof fault), FPG_UNSUPPORTED,
                       "needs sm_80");
    }
    fpg_free_product(&p);
}

int main(void) {
    RUN_TESTS(CASE(hardware_formats_go_straight_to_cublaslt),
              CASE(others_are_cast_to_their_carrier), CASE(a_refusal_takes_the_other_route),
              CASE(the_generated_kernel_fits_every_gpu_from_sm_80));
}
