// Zero points, offsets and signed scales, on blocks whose results are worked out in the comments.
#include "runtime/api/cast/row.h"

#include <math.h>

static const fpg_format *uint8(void) {
    const fpg_int_spec spec = {
        .size = sizeof spec, .name = "uint8", .bits = 8, .is_unsigned = true};
    const fpg_format *format = NULL;
    MUST(fpg_int_format(&spec, &format));
    return format;
}

static const fpg_format *uint4(void) {
    return fpg_element_of(shipped("q4_1"));
}

typedef struct {
    float values[4];
    double scale, offset;
    uint64_t codes[4];
    float decoded[4];
} worked_block;

static void expect(const fpg_format *format, worked_block block) {
    FOR_EACH_PATH(path) {
        const fpg_test_tensor q = quantised(path, format, row_of(block.values, 4), NULL);
        float decoded[4];
        round_trip(path, format, block.values, 4, NULL, decoded);
        assert_true(scale_at(&q, 0) == block.scale);
        assert_true(offset_at(&q, 0) == block.offset);
        for (int i = 0; i < 4; i++) {
            assert_int_equal(code_at(&q, i), block.codes[i]);
            assert_true(decoded[i] == block.decoded[i]);
        }
        free(q.block);
    }
}

// From -1 to 2.75 is 15 steps of 0.25, and 0.3 lies 5.2 steps up.
TEST(the_element_spans_the_block) {
    worked_block block = {{0.3f, -1, 2.75f, 0}, 0.25, -1, {5, 0, 15, 4}, {0.25f, -1, 2.75f, 0}};
    expect(shipped("q4_1"), block);
    block.offset = 4;
    expect(shipped("uint4_group"), block);
}

TEST(an_offset_follows_its_scale_in_memory) {
    float values[] = {-1, 2.75f};
    FOR_EACH_PATH(path) {
        const fpg_test_tensor a = quantised(path, shipped("q4_1"), row_of(values, 2), NULL);
        const fpg_test_tensor b = quantised(path, shipped("uint4_group"), row_of(values, 2), NULL);
        assert_memory_equal(a.tensor.scales.data, ((uint16_t[]){0x3400, 0xBC00}), 4);
        assert_memory_equal(b.tensor.scales.data, ((uint16_t[]){0x3400, 4}), 4);
        free(a.block);
        free(b.block);
    }
}

TEST(a_zero_point_keeps_zero_in_range_and_an_offset_does_not) {
    expect(shipped("uint4_group"),
           (worked_block){{6, 7, 7.5f, 5.6f}, 0.5, 0, {12, 14, 15, 11}, {6, 7, 7.5f, 5.5f}});
    expect(shipped("uint4_group"),
           (worked_block){{-6, -7, -7.5f, -5.6f}, 0.5, 15, {3, 1, 0, 4}, {-6, -7, -7.5f, -5.5f}});
    expect(
        shipped("q4_1"),
        (worked_block){{6, 7, 7.5f, 5.625f}, 0.125, 5.625, {3, 11, 15, 0}, {6, 7, 7.5f, 5.625f}});
}

// The scale is fp16's smallest, and the offset or the element carries the value.
TEST(constant_blocks_come_back_exactly) {
    expect(shipped("q4_1"), (worked_block){{0}, 0x1p-24, 0, {0}, {0}});
    expect(shipped("uint4_group"), (worked_block){{0}, 0x1p-24, 0, {0}, {0}});
    expect(shipped("q4_0"), (worked_block){{0}, 0x1p-24, 0, {8, 8, 8, 8}, {0}});
    expect(shipped("q4_1"), (worked_block){{-3, -3, -3, -3}, 0x1p-24, -3, {0}, {-3, -3, -3, -3}});
}

// Under int4, -8 stands for -1. So the offset is -1 + 8 x 0.25, and the zero point is -8 + 4.
TEST(a_signed_element_starts_at_its_lowest_value) {
    fpg_scaled_spec spec = {
        .element = shipped("int4"), .scale = shipped("fp16"), .block_rows = 1, .block_columns = 4};
    worked_block block = {{0.3f, -1, 2.75f, 0}, 0.25, 1, {13, 8, 7, 12}, {0.25f, -1, 2.75f, 0}};
    spec.offset = shipped("e4m3");
    expect(scaled_of(spec), block);
    spec.offset = NULL;
    spec.zero_point = shipped("int4");
    block.offset = -4;
    expect(scaled_of(spec), block);
}

// A width of 4 needs more than 15 steps of 0.25.
TEST(a_power_of_two_rounds_up_with_an_offset) {
    expect(scaled_of((fpg_scaled_spec){.element = uint4(),
                                       .scale = shipped("e8m0"),
                                       .zero_point = uint4(),
                                       .block_rows = 1,
                                       .block_columns = 4}),
           (worked_block){{0.3f, -1, 3, 0}, 0.5, 2, {3, 0, 8, 2}, {0.5f, -1, 3, 0}});
}

// The zero point goes up to 15, so -30 needs steps of 2, although uint8 has 255 of them.
TEST(a_narrow_zero_point_widens_the_scale) {
    expect(scaled_of((fpg_scaled_spec){.element = uint8(),
                                       .scale = shipped("fp16"),
                                       .zero_point = uint4(),
                                       .block_rows = 1,
                                       .block_columns = 4}),
           (worked_block){{-30, 0, 10, 3.5f}, 2, 15, {0, 15, 20, 17}, {-30, 0, 10, 4}});
}

// fp16 ends at 65504, and 80864 lies 15 x 1024 beyond that.
TEST(a_block_beyond_the_largest_offset_widens_the_scale) {
    expect(shipped("q4_1"), (worked_block){{80864, 80860, 79800, 80000},
                                           1024,
                                           65504,
                                           {15, 15, 14, 14},
                                           {80864, 80864, 79840, 79840}});
}

TEST(the_ends_of_f32_are_in_range) {
    fpg_scaled_spec spec = {.element = uint4(),
                            .scale = shipped("bf16"),
                            .zero_point = uint4(),
                            .block_rows = 1,
                            .block_columns = 4};
    const float units[] = {0x1.8p124f,
                           0x1p-133f}; // 15 of the first overflow; the second is subnormal
    for (size_t i = 0; i < FPG_COUNT(units); i++) {
        const float u = units[i];
        expect(scaled_of(spec),
               (worked_block){{-7 * u, 8 * u, 0, u}, u, 7, {0, 15, 7, 8}, {-7 * u, 8 * u, 0, u}});
    }
}

// q4_0's code is its element plus 8. The other side clips at 7 steps, as in ggml.
TEST(a_signed_scale_puts_amax_at_the_far_end) {
    const fpg_format *q4_0 = shipped("q4_0");
    expect(q4_0, (worked_block){{4, -3.9f, 1, 0}, -0.5, 0, {0, 15, 6, 8}, {4, -3.5f, 1, 0}});
    expect(q4_0, (worked_block){{-4, 3.9f, 1, 0}, 0.5, 0, {0, 15, 10, 8}, {-4, 3.5f, 1, 0}});
    expect(q4_0, (worked_block){{4, -4, 1, 0}, 0.5, 0, {15, 0, 10, 8}, {3.5f, -4, 1, 0}});
    expect(scaled_of((fpg_scaled_spec){.element = shipped("int4"),
                                       .scale = shipped("e4m3"),
                                       .signed_scale = true,
                                       .block_rows = 1,
                                       .block_columns = 4}),
           (worked_block){{8, -7, 1, 0}, -1, 0, {8, 7, 15, 0}, {8, -7, 1, 0}});
}

TEST(a_value_that_is_not_finite_spoils_only_its_block) {
    static const char *const names[] = {"q4_0", "q4_1", "uint4_group", "iq4_nl", "ternary"};
    const float specials[] = {NAN, INFINITY, -INFINITY};
    FOR_EACH_PATH(path) {
        for (size_t i = 0; i < FPG_COUNT(names) * FPG_COUNT(specials); i++) {
            const fpg_format *format = shipped(names[i % FPG_COUNT(names)]);
            const int64_t length = format->rule.block_columns;
            float values[512] = {1, -1, specials[i / FPG_COUNT(names)]};
            float decoded[512];
            round_trip(path, format, values, 2 * length, NULL, decoded);
            for (int64_t j = 0; j < 2 * length; j++) {
                assert_true(j < length ? isnan(decoded[j]) : fabsf(decoded[j]) < 1e-6f);
            }
        }
    }
}

// e4m3 alone holds neither these scales nor these offsets.
TEST(a_tensor_scale_covers_the_offset_too) {
    const fpg_format *format = scaled_of((fpg_scaled_spec){.element = uint4(),
                                                           .scale = shipped("e4m3"),
                                                           .offset = shipped("e4m3"),
                                                           .tensor_scale = true,
                                                           .block_rows = 1,
                                                           .block_columns = 4});
    for (int exponent = -60; exponent <= 60; exponent += 120) {
        const float g = ldexpf(1, exponent); // amax / 448, e4m3's largest offset
        expect(format, (worked_block){{-448 * g, 32 * g, 0, -60 * g},
                                      32,
                                      -448,
                                      {0, 15, 14, 12},
                                      {-448 * g, 32 * g, 0, -64 * g}});
    }
}

int main(void) {
    RUN_TESTS(
        CASE(the_element_spans_the_block), CASE(an_offset_follows_its_scale_in_memory),
        CASE(a_zero_point_keeps_zero_in_range_and_an_offset_does_not),
        CASE(constant_blocks_come_back_exactly), CASE(a_signed_element_starts_at_its_lowest_value),
        CASE(a_power_of_two_rounds_up_with_an_offset), CASE(a_narrow_zero_point_widens_the_scale),
        CASE(a_block_beyond_the_largest_offset_widens_the_scale),
        CASE(the_ends_of_f32_are_in_range), CASE(a_signed_scale_puts_amax_at_the_far_end),
        CASE(a_value_that_is_not_finite_spoils_only_its_block),
        CASE(a_tensor_scale_covers_the_offset_too));
}
