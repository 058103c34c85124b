// Tests GEMMs on the CPU in which M or N is small.
#include "runtime/api/gemm/extremes.h"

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

// 64 products of 2^exponent and 64, under scales of 2^-20.
static fpg_gemm_case huge_products(const char *weights, int exponent) {
    uint64_t state = 1;
    const gemm_signature r = {shipped("bf16"), shipped(weights), fpg_f32(),
                              .transpositions = TRANSPOSE_B};
    const fpg_gemm_case p =
        make_gemm_case(&r, (gemm_shape){1, 1, 21, 64}, DENSE, FPG_ROUTE_AUTO, &state);
    set_equal_elements(&p.a, ldexp(1, exponent));
    set_equal_elements(&p.b, 64);
    set_equal_scales(&p.b, -20);
    assert_gemm_right(&p);
    return p;
}

// The limit in docs/scaled-formats.md: without its row's scale, the sum must be a float too.
TEST(a_row_scale_cannot_undo_an_overflow_but_a_block_scale_can) {
    const struct {
        const char *weights;
        int exponent;
        double result;
    } cases[] = {{"int8_row", 115, 0x1p107}, {"int8_row", 116, INFINITY}, {"q8_0", 127, 0x1p119}};
    for (size_t i = 0; i < FPG_COUNT(cases); i++) {
        const fpg_gemm_case p = huge_products(cases[i].weights, cases[i].exponent);
        assert_true(value_at(&p.d, 0, 0) == cases[i].result);
        fpg_free_gemm_case(&p);
    }
}

static bool accepts(const fpg_gemm_case *p, double result) {
    char fault[256];
    set_value(&p->d, 0, 0, result);
    return fpg_is_gemm_right(p, 0x1p-16, INT64_MAX, fault, sizeof fault);
}

TEST(the_reference_excuses_only_that_overflow) {
    const fpg_gemm_case within = huge_products("int8_row", 115);
    const fpg_gemm_case beyond = huge_products("int8_row", 116);
    const fpg_gemm_case blocks = huge_products("q8_0", 127);
    assert_true(accepts(&beyond, 0x1p108) && accepts(&beyond, NAN) && !accepts(&beyond, 0x1p107));
    assert_false(accepts(&within, INFINITY) || accepts(&blocks, INFINITY));
    fpg_free_gemm_case(&within);
    fpg_free_gemm_case(&beyond);
    fpg_free_gemm_case(&blocks);
}

TEST(random_formats) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        check_weights(seed % 4 ? random_scaled(seed) : random_element(seed),
                      seed % 3 ? random_element(seed + 1) : random_scaled(seed + 100),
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
              CASE(many_lines_keep_their_scales),
              CASE(a_row_scale_cannot_undo_an_overflow_but_a_block_scale_can),
              CASE(the_reference_excuses_only_that_overflow), CASE(random_formats),
              CASE(the_route_is_reported_and_can_be_declined),
              CASE(fewer_rows_never_need_more_workspace));
}
