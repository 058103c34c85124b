// Tests GEMMs on the CPU in which M or N is small.
#include "support/gemm.h"

enum {
    SMALL_SIDE = 16,
    LONG_DEPTH = 8192
};

static void check(const gemm_signature *r, gemm_shape e, uint64_t seed) {
    uint64_t state = seed;
    fpg_gemm_case p = make_gemm_case(r, e, (layout)(seed % 3), FPG_ROUTE_AUTO, &state);
    p.alpha = -0.75f;
    assert_gemm_right(&p);
    fpg_free_gemm_case(&p);
}

// With the weights on either side, and the other operand either way round.
static void check_weights(const fpg_format *weights, const fpg_format *other, gemm_shape e,
                          uint64_t seed) {
    const fpg_format *f32 = fpg_f32();
    const unsigned flip_d = seed % 4 == 3 ? TRANSPOSE_D : 0;
    check(&(gemm_signature){other, weights, f32, f32, f32,
                            TRANSPOSE_B | (seed % 2 ? TRANSPOSE_A : 0) | flip_d},
          e, seed);
    check(&(gemm_signature){weights, other, f32, f32, f32, (seed % 2 ? TRANSPOSE_B : 0) | flip_d},
          (gemm_shape){e.batches, e.n, e.m, e.k}, seed);
}

TEST(every_shipped_format_as_weights) {
    for (size_t i = 0; shipped_formats[i]; i++) {
        check_weights(shipped_formats[i](), shipped("bf16"),
                      (gemm_shape){1 + (int64_t)i % 2, 1 + (int64_t)i % SMALL_SIDE, 131, 300}, i);
    }
}

TEST(long_lines_keep_their_scales) {
    const fpg_format *const formats[] = {shipped("nvfp4"), shipped("fp8_block"),
                                         shipped("int8_row"), shipped("e3m2"),
                                         scaled_of((fpg_scaled_spec){.element = shipped("e2m3"),
                                                                     .scale = shipped("bf16"),
                                                                     .block_rows = 3,
                                                                     .block_columns = 100})};
    for (size_t i = 0; i < FPG_COUNT(formats); i++) {
        check_weights(formats[i], formats[i], (gemm_shape){1, 2, 18, LONG_DEPTH + 77}, i);
    }
}

TEST(many_lines_keep_their_scales) {
    check_weights(shipped("fp8_block"), shipped("mxfp8"), (gemm_shape){1, 2, 1160, 260}, 0);
    check_weights(shipped("int8_row"), shipped("fp8_row"), (gemm_shape){1, 3, 1030, 40}, 1);
}

// A scale for a whole row waits for the epilogue, and until then the accumulator overflows as f32
// does. A random table's values are drawn from all of its range.
static bool may_overflow(const fpg_format *weights, const fpg_format *other, double k) {
    return fpg_is_scaled(weights) && !weights->rule.block_columns && other->description.lookup &&
           fpg_max_value(&fpg_element_of(weights)->description) *
                   fpg_max_value(&other->description) * k >
               0x1p128;
}

TEST(random_formats) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        const fpg_format *weights = seed % 4 ? random_scaled(seed) : random_element(seed);
        const fpg_format *other = seed % 3 ? random_element(seed + 1) : random_scaled(seed + 100);
        check_weights(weights, may_overflow(weights, other, 270) ? shipped("bf16") : other,
                      (gemm_shape){1, 1 + (int64_t)seed % 5, 21, 270}, seed);
    }
}

static fpg_gemm_plan_info info_for(gemm_shape e, unsigned transpositions, fpg_route route) {
    uint64_t state = 1;
    const gemm_signature r = {shipped("bf16"), shipped("mxfp4"), fpg_f32(),
                              .transpositions = transpositions};
    const fpg_gemm_case p = make_gemm_case(&r, e, DENSE, route, &state);
    fpg_planned_case placed;
    const fpg_status status = fpg_plan_gemm_case(&p, FPG_CPU, &placed);
    const fpg_gemm_plan_info info = placed.info;
    fpg_release_planned_case(&placed);
    fpg_free_gemm_case(&p);
    if (status == FPG_UNAVAILABLE) { // there is no CBLAS
        skip();
    }
    MUST(status);
    return info;
}

TEST(the_route_is_reported_and_can_be_declined) {
    const gemm_shape few_rows = {1, SMALL_SIDE, 64, 32};
    assert_int_equal(info_for(few_rows, TRANSPOSE_B, FPG_ROUTE_AUTO).route, FPG_ROUTE_GENERATED);
    assert_int_equal(info_for(few_rows, TRANSPOSE_B, FPG_ROUTE_VENDOR).route, FPG_ROUTE_VENDOR);
    assert_int_equal(info_for(few_rows, 0, FPG_ROUTE_AUTO).route, FPG_ROUTE_VENDOR);
    assert_int_equal(
        info_for((gemm_shape){1, few_rows.m + 1, 64, 32}, TRANSPOSE_B, FPG_ROUTE_AUTO).route,
        FPG_ROUTE_VENDOR);
}

// A plan for many rows also runs few. Under a transposed D, those swap A and B, and so make work
// for more threads.
TEST(fewer_rows_never_need_more_workspace) {
    fpg_cpu cpu;
    MUST(fpg_cpu_get(&cpu));
    fpg_cpu_set((fpg_cpu){cpu.isa, 16});
    for (int i = 0; i < 4; i++) {
        const unsigned transpositions = TRANSPOSE_B | (i % 2 ? TRANSPOSE_D : 0);
        size_t before = 0;
        for (int64_t m = 1; m <= SMALL_SIDE + 2; m++) {
            const gemm_shape e =
                i < 2 ? (gemm_shape){1, m, 17, 2000} : (gemm_shape){1, m, 8192, 32};
            const size_t bytes = info_for(e, transpositions, FPG_ROUTE_GENERATED).workspace_bytes;
            assert_true(bytes >= before);
            before = bytes;
        }
    }
    fpg_cpu_set(cpu);
}

int main(void) {
    RUN_TESTS(CASE(every_shipped_format_as_weights), CASE(long_lines_keep_their_scales),
              CASE(many_lines_keep_their_scales), CASE(random_formats),
              CASE(the_route_is_reported_and_can_be_declined),
              CASE(fewer_rows_never_need_more_workspace));
}
