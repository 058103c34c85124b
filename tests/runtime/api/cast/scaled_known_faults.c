// Faults that other libraries have shipped in their scaled formats, each with the right result.
#include "runtime/api/cast/row.h"

#include <math.h>

static const fpg_format *mx_with(const char *element, fpg_scale_rule rule) {
    return scaled_of((fpg_scaled_spec){.element = shipped(element),
                                       .scale = shipped("e8m0"),
                                       .block_rows = 1,
                                       .block_columns = 32,
                                       .scale_rule = rule});
}

static void expect_block(const fpg_format *format, float first, int scale, uint64_t code) {
    float values[32] = {first};
    FOR_EACH_PATH(path) {
        const fpg_test_tensor q = quantised(path, format, row_of(values, 32), NULL);
        report_unless_equal(scale_byte(&q, 0), scale);
        report_unless_equal(code_at(&q, 0), code);
        free(q.block);
    }
}

TEST(the_maximum_is_not_narrowed_first) {
    expect_block(shipped("mxfp8"), 0x1.FFFFFEp0f, 119, 0x7E);
}

TEST(rules_differ_on_clipping) {
    const fpg_format *round_up = mx_with("e4m3", FPG_SCALE_ROUND_UP);
    const fpg_format *even = mx_with("e2m1", FPG_SCALE_EVEN);
    expect_block(shipped("mxfp8"), 500, 127, 0x7E);
    expect_block(round_up, 500, 128, 0x78);
    expect_block(round_up, 448, 127, 0x7E);
    expect_block(even, 0x1.BFFFFEp2f, 127, 7);
    expect_block(even, 7, 128, 6);
}

TEST(the_maximum_keeps_a_nan_and_an_infinity) {
    FOR_EACH_PATH(path) {
        for (int place = 0; place < 64; place++) {
            float values[64];
            for (int i = 0; i < 64; i++) {
                values[i] = i != place % 32 ? 1 : place < 32 ? NAN : -INFINITY;
            }
            const fpg_test_tensor row = row_of(values, 64);
            const fpg_test_tensor q = quantised(path, shipped("mxfp4"), row, NULL);
            assert_int_equal(scale_byte(&q, 0), 0xFF);
            MUST(fpg_cast_on(path, &q, &row, NULL));
            for (int i = 0; i < 64; i++) {
                assert_int_equal(bits_of(values[i]), i < 32 ? 0x7FC00000 : bits_of(1));
            }
            free(q.block);
        }
    }
}

// The emulator compiles slowly, so here it takes few formats. scaled_formats.c gives it zeros in
// the others.
TEST(zeros_give_finite_scales_and_come_back) {
    for (size_t f = 0; shipped_formats[f]; f++) {
        const fpg_format *format = shipped_formats[f]();
        const bool lacks_zero = format == shipped("iq4_nl"); // so its scale must be zero
        if (!fpg_is_scaled(format) ||
            (is_emulator() && format != shipped("nvfp4") && !lacks_zero)) {
            continue;
        }
        FOR_EACH_PATH(path) {
            float values[128] = {0};
            const fpg_test_tensor row = row_of(values, 128);
            const fpg_test_tensor q = quantised(path, format, row, NULL);
            memset(values, 0xFF, sizeof values);
            MUST(fpg_cast_on(path, &q, &row, NULL));
            for (int i = 0; i < 128; i++) {
                const double scale = scale_at(&q, i);
                assert_true(lacks_zero ? scale == 0 : isfinite(scale) && scale > 0);
                assert_int_equal(bits_of(values[i]), 0);
            }
            assert_true(!q.tensor.scale || isnormal(*q.tensor.scale));
            free(q.block);
        }
    }
}

TEST(a_tiny_maximum_does_not_overflow_the_scale) {
    float values[] = {0x1p-120f, 0};
    FOR_EACH_PATH(path) {
        const fpg_test_tensor q = quantised(path, shipped("fp8_tensor"), row_of(values, 2), NULL);
        assert_true(scale_at(&q, 0) == 0x1p-126);
        assert_memory_equal(q.block, "\x68\x00", 2);
        free(q.block);
    }
}

static const fpg_cast_options given = {.size = sizeof given, .given_scales = FPG_GIVEN_ALL};

static fpg_test_tensor row_under(const fpg_format *format, int64_t count, float scale) {
    fpg_test_tensor held;
    MUST(fpg_alloc_test_tensor(format, 1, count, &held));
    *(float *)held.tensor.scales.data = scale;
    return held;
}

TEST(e4m3_becomes_fnuz_under_twice_the_scale) {
    const fpg_format *fnuz = scaled_of((fpg_scaled_spec){.element = shipped("e4m3fnuz"),
                                                         .scale = fpg_f32(),
                                                         .block_rows = FPG_WHOLE,
                                                         .block_columns = FPG_WHOLE});
    FOR_EACH_PATH(path) {
        const fpg_test_tensor from = row_under(shipped("fp8_tensor"), 5, 0.3f);
        const fpg_test_tensor to = row_under(fnuz, 5, 0.6f);
        memcpy(from.block, (const uint8_t[]){0x38, 0x7E, 0x80, 0x7F, 0x01}, 5);
        MUST(fpg_cast_on(path, &from, &to, &given));
        assert_memory_equal(to.block, "\x38\x7E\x00\x80\x01", 5);
        assert_true(scale_at(&to, 0) == 0.6f);
        free(from.block);
        free(to.block);
    }
}

// The block's other value makes its scale 7.
TEST(it_divides_and_takes_no_reciprocal) {
    float values[128] = {0x1.5ep3f, 7 * 448};
    FOR_EACH_PATH(path) {
        const fpg_test_tensor q = quantised(path, shipped("fp8_group"), row_of(values, 128), NULL);
        assert_true(scale_at(&q, 0) == 7);
        assert_int_equal(code_at(&q, 0), 0x3C);
        free(q.block);
    }
}

TEST(a_ragged_block_reads_no_junk) {
    float values[64];
    for (int i = 0; i < 64; i++) {
        values[i] = i < 32 ? 6 : i == 32 ? 0.5f : 1e30f;
    }
    fpg_test_tensor row = row_of(values, 64);
    row.tensor.columns = 33;
    FOR_EACH_PATH(path) {
        const fpg_test_tensor q = quantised(path, shipped("mxfp4"), row, NULL);
        assert_memory_equal(q.tensor.scales.data, "\x7F\x7C", 2);
        assert_int_equal(q.block[16], 6);
        free(q.block);
    }
}

// g = 2688 / (6 x 448) = 1, and the second block's scale is e4m3(10 / 6) = 1.625.
TEST(nvfp4_has_two_levels_and_a_nan_spoils_one_block) {
    float values[48] = {[0] = -2688, [16] = 10, [17] = 2.4375f, [32] = NAN};
    FOR_EACH_PATH(path) {
        const fpg_test_tensor q = quantised(path, shipped("nvfp4"), row_of(values, 48), NULL);
        assert_true(*q.tensor.scale == 1);
        assert_memory_equal(q.tensor.scales.data, "\x7E\x3D\x7F", 3);
        assert_true(code_at(&q, 0) == 15 && code_at(&q, 16) == 7 && code_at(&q, 17) == 3);
        free(q.block);
    }
}

// 1.125 lies a quarter of the way from 1 to 1.5, under a scale of 1.
TEST(stochastic_rounding_is_unbiased) {
    enum {
        COUNT = 1 << 16
    };
    static float values[COUNT];
    for (int i = 0; i < COUNT; i++) {
        values[i] = i % 32 ? 1.125f : 6;
    }
    const fpg_cast_options options = {
        .size = sizeof options, .rounding = FPG_ROUND_STOCHASTIC, .seed = 7};
    FOR_EACH_PATH(path) {
        const fpg_test_tensor q =
            quantised(path, shipped("mxfp4"), row_of(values, COUNT), &options);
        const double samples = COUNT * 31.0 / 32;
        double ups = 0;
        for (int i = 0; i < COUNT; i++) {
            assert_in_range(code_at(&q, i), i % 32 ? 2 : 7, i % 32 ? 3 : 7);
            ups += code_at(&q, i) == 3;
        }
        assert_true(fabs(ups - samples / 4) < 5 * sqrt(samples * 3 / 16));
        free(q.block);
    }
}

// The tensors are large enough for several threads, and for several tiles for each thread block.
TEST(large_tensors_and_casts_in_place) {
    static const char *const names[] = {"mxfp4",     "nvfp4",   "fp8_tensor",
                                        "fp8_block", "fp8_row", "flex16_5"};
    const bool is_gpu = test_device() == FPG_CUDA;
    for (size_t i = 0; i < (is_emulator() ? 1 : FPG_COUNT(names)); i++) {
        const fpg_format *format = shipped(names[i]);
        fpg_path paths[FPG_MAX_PATHS];
        const fpg_path *path = &paths[test_paths(paths) - 1];
        fpg_test_tensor values;
        fpg_test_tensor q;
        float scale = 0;
        char fault[256] = "";
        MUST(fpg_alloc_test_tensor(fpg_f32(), is_emulator() ? 3 : 130, is_gpu ? 17000 : 2100,
                                   &values));
        MUST(fpg_alloc_test_tensor(format, values.tensor.rows, values.tensor.columns, &q));
        MUST(fpg_fill_patches(&values, FPG_ORDINARY, i));
        fpg_cast_options options = {.size = sizeof options};
        MUST(fpg_try_cast(path, &values, &q, &options, NULL, fault, sizeof fault));
        options.through = format;
        options.through_scale =
            format->rule.has_tensor_scale || !format->rule.block_rows ? &scale : NULL;
        MUST(fpg_try_cast(path, &values, &values, &options, NULL, fault, sizeof fault));
        assert_string_equal(fault, "");
        free(values.block);
        free(q.block);
    }
}

// On the CPU, row chunks start inside blocks of 48, and this much memory takes non-temporal stores.
TEST(a_long_row_is_the_same_as_its_parts) {
    const fpg_format *format = scaled_of((fpg_scaled_spec){.element = shipped("e2m1"),
                                                           .scale = shipped("e8m0"),
                                                           .block_rows = 1,
                                                           .block_columns = 48});
    const int64_t part = 192;
    const int64_t parts = is_emulator() ? 50 : 40000;
    fpg_path paths[FPG_MAX_PATHS];
    const fpg_path *path = &paths[test_paths(paths) - 1];
    fpg_test_tensor values[2];
    fpg_test_tensor q[2];
    MUST(fpg_alloc_test_tensor(fpg_f32(), 1, part, values));
    MUST(fpg_alloc_test_tensor(fpg_f32(), 1, part * parts, values + 1));
    for (int64_t i = 0; i < part * parts; i++) {
        ((float *)values[1].tensor.data)[i] =
            (float)((i % part * 37 % 101 - 50) * (1 << i / 48 % 4));
    }
    memcpy(values->tensor.data, values[1].tensor.data, (size_t)part * sizeof(float));
    for (int i = 0; i < 2; i++) {
        q[i] = quantised(path, format, values[i], NULL);
        memset(values[i].block, 0, values[i].bytes);
        MUST(fpg_cast_on(path, q + i, values + i, NULL));
    }
    assert_true(*(float *)values->tensor.data == -48); // 6 x 2^3 is the nearest to -50
    for (int64_t i = 0; i < parts; i++) {
        assert_memory_equal((float *)values[1].tensor.data + i * part, values->tensor.data,
                            (size_t)part * sizeof(float));
    }
    for (int i = 0; i < 2; i++) {
        free(values[i].block);
        free(q[i].block);
    }
}

int main(void) {
    RUN_TESTS(
        CASE(the_maximum_is_not_narrowed_first), CASE(rules_differ_on_clipping),
        CASE(the_maximum_keeps_a_nan_and_an_infinity), CASE(zeros_give_finite_scales_and_come_back),
        CASE(a_tiny_maximum_does_not_overflow_the_scale),
        CASE(e4m3_becomes_fnuz_under_twice_the_scale), CASE(it_divides_and_takes_no_reciprocal),
        CASE(a_ragged_block_reads_no_junk), CASE(nvfp4_has_two_levels_and_a_nan_spoils_one_block),
        CASE(stochastic_rounding_is_unbiased), CASE(large_tensors_and_casts_in_place),
        CASE(a_long_row_is_the_same_as_its_parts));
}
