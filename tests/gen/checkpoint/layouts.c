// Other tools' layouts, and fpgen's own, against values worked out by hand.
#include "gen/checkpoint/rig.h"

#define IN "in.safetensors"
#define OUT "out.safetensors"

#define assert_floats(found, ...) \
    assert_memory_equal(found, ((const float[]){__VA_ARGS__}), sizeof((const float[]){__VA_ARGS__}))

static const uint8_t fp8[] = {0x38, 0x40, 0xB0, 0x7E};                // 1, 2, -0.5, 448
static const uint8_t fp4[32] = {0x21, 0xF7, [8] = 0x03, [16] = 0x04}; // 0.5, 1, 6, -6; 1.5; 2

TEST(fp8_with_a_scale_for_the_tensor_or_each_row) {
    const float three[] = {3};
    const uint16_t halves[] = {0x4000, 0x3F00}; // 2 and 0.5 in bf16
    WRITE(IN, TENSOR("a.weight", "F8_E4M3", "[2,2]", fp8),
          TENSOR("a.weight_scale", "F32", "[]", three), TENSOR("b.weight", "F8_E4M3", "[2,2]", fp8),
          TENSOR("b.weight_scale", "BF16", "[2,1]", halves),
          TENSOR("c.weight", "F8_E4M3", "[2,2]", fp8),
          TENSOR("c.weight_scale", "BF16", "[2]", halves));
    assert_floats(values_of(IN, "a.weight", "F32[2,2]"), 3, 6, -1.5f, 1344);
    assert_floats(values_of(IN, "b.weight", "F32[2,2]"), 2, 4, -0.25f, 224);
    assert_floats(values_of(IN, "c.weight", "F32[2,2]"), 2, 4, -0.25f, 224);
}

TEST(deepseek_blocks_multiply_and_are_ragged) {
    static uint8_t ones[130 * 200];
    const float scales[] = {2, 3, 5, 7};
    memset(ones, 0x38, sizeof ones);
    WRITE(IN, TENSOR("weight", "F8_E4M3", "[130,200]", ones),
          TENSOR("weight_scale_inv", "F32", "[2,2]", scales));
    const float *values = values_of(IN, "weight", "F32[130,200]");
    for (int i = 0; i < 130 * 200; i++) {
        assert_true(values[i] == scales[2 * (i / 200 >= 128) + (i % 200 >= 128)]);
    }
    fpg_safetensors file;
    MUST(convert(IN, OUT, shipped("bf16"), NULL));
    MUST(fpg_open_safetensors(OUT, &file));
    assert_int_equal(file.count, 1);
    fpg_close_safetensors(&file);
    assert_int_equal(*(const uint16_t *)stored(OUT, "weight", "BF16[130,200]", NULL), 0x4000);
}

TEST(mx_scales_are_powers_of_two) {
    const uint8_t elements[64] = {0x38, [32] = 0x40};
    const uint8_t scales[] = {128, 125};
    WRITE(IN, TENSOR("a.weight", "F8_E4M3", "[1,64]", elements),
          TENSOR("a.weight_scale", "U8", "[1,2]", scales),
          TENSOR("b.weight_packed", "U8", "[1,32]", fp4),
          TENSOR("b.weight_scale", "U8", "[1,2]", scales),
          TENSOR("c_blocks", "U8", "[2,1,1,16]", fp4), TENSOR("c_scales", "U8", "[2,1,1]", scales));
    const float *values = values_of(IN, "a.weight", "F32[1,64]");
    assert_true(values[0] == 2 && values[32] == 0.5f);
    for (int i = 0; i < 2; i++) {
        values = values_of(IN, i ? "c" : "b.weight", i ? "F32[2,1,32]" : "F32[1,64]");
        assert_floats(values, 1, 2, 12, -12);
        assert_true(values[16] == 3 && values[32] == 0.5f);
    }
}

TEST(one_nvfp4_layout_divides_and_the_other_multiplies) {
    const float global[] = {8};
    WRITE(IN, TENSOR("a.weight_packed", "U8", "[2,16]", fp4),
          TENSOR("a.weight_scale", "F8_E4M3", "[2,2]", fp8),
          TENSOR("a.weight_global_scale", "F32", "[1]", global),
          TENSOR("b.weight", "U8", "[2,16]", fp4),
          TENSOR("b.weight_scale", "F8_E4M3", "[2,2]", fp8),
          TENSOR("b.weight_scale_2", "F32", "[]", global));
    const float *values = values_of(IN, "a.weight", "F32[2,32]");
    assert_true(values[2] == 0.75f && values[16] == 0.375f && values[32] == -0.125f);
    values = values_of(IN, "b.weight", "F32[2,32]");
    assert_true(values[2] == 48 && values[16] == 24 && values[32] == -8);

    MUST(convert(IN, OUT, shipped("nvfp4"), NULL));
    assert_memory_equal(stored(OUT, "b.weight_packed", "U8[2,16]", NULL), fp4, sizeof fp4);
    assert_memory_equal(stored(OUT, "b.weight_scale", "F8_E4M3[2,2]", NULL), fp8, sizeof fp8);
    assert_floats(stored(OUT, "a.weight_global_scale", "F32[1]", NULL), 8);
    assert_floats(stored(OUT, "b.weight_global_scale", "F32[1]", NULL), 0.125f);
}

TEST(compressed_tensors_shapes_are_written) {
    static const char *const wanted[][4] = {
        {"fp8_tensor", "weight", "F8_E4M3[130,64]", "F32[1]"},
        {"fp8_row", "weight", "F8_E4M3[130,64]", "F32[130,1]"},
        {"fp8_block", "weight", "F8_E4M3[130,64]", "F32[2,1]"},
        {"mxfp8", "weight", "F8_E4M3[130,64]", "U8[130,2]"},
        {"mxfp4", "weight_packed", "U8[130,32]", "U8[130,2]"},
        {"nvfp4", "weight_packed", "U8[130,32]", "F8_E4M3[130,4]"},
        {"mxfp6_e2m3", "weight", "U8[130,48]", "F8_E8M0[130,2]"},
    };
    static const float zeros[130 * 64];
    WRITE(IN, TENSOR("weight", "F32", "[130,64]", zeros));
    for (size_t i = 0; i < FPG_COUNT(wanted); i++) {
        MUST(convert(IN, OUT, shipped(wanted[i][0]), NULL));
        stored(OUT, wanted[i][1], wanted[i][2], NULL);
        stored(OUT, "weight_scale", wanted[i][3], NULL);
        assert_memory_equal(values_of(OUT, "weight", "F32[130,64]"), zeros, sizeof zeros);
    }
}

TEST(e4m3_goes_to_e4m3fnuz_without_loss) {
    const uint8_t codes[] = {0x7E, 0x01, 0x80, 0xFF};
    const float scale[] = {3};
    const fpg_format *fnuz = NULL;
    MUST(fpg_format_under_scale(shipped("e4m3fnuz"), FPG_WHOLE, FPG_WHOLE, &fnuz));
    WRITE(IN, TENSOR("weight", "F8_E4M3", "[2,2]", codes),
          TENSOR("weight_scale", "F32", "[1]", scale));
    MUST(convert(IN, OUT, fnuz, NULL));
    assert_memory_equal(stored(OUT, "weight", NULL, NULL), ((uint8_t[]){0x7E, 0x01, 0, 0x80}), 4);
    assert_floats(stored(OUT, "weight_scale", NULL, NULL), 6);
}

TEST(rows_of_the_f4_type_need_not_start_on_a_byte) {
    const uint8_t six[] = {0x21, 0x43, 0x65};
    WRITE(IN, TENSOR("w", "F4", "[2,3]", six));
    assert_floats(values_of(IN, "w", "F32[2,3]"), 0.5f, 1, 1.5f, 2, 3, 4);
}

TEST(a_weight_is_never_read_without_its_scales) {
    const float scales[] = {1, 2, 3};
    WRITE(IN, TENSOR("a.weight_packed", "U8", "[1,32]", fp4));
    assert_refused(convert(IN, OUT, fpg_f32(), NULL), FPG_INVALID_ARGUMENT,
                   "the scales of `a.weight_packed` are missing");
    WRITE("model-1-of-2.safetensors", TENSOR("a.weight", "F8_E4M3", "[2,2]", fp8));
    assert_refused(convert("model-1-of-2.safetensors", OUT, fpg_f32(), NULL), FPG_INVALID_ARGUMENT,
                   "name the model's folder");
    WRITE(IN, TENSOR("w", "F8_E4M3", "[2,2]", fp8), TENSOR("w_scale", "F32", "[3]", scales));
    assert_refused(convert(IN, OUT, fpg_f32(), NULL), FPG_INVALID_ARGUMENT,
                   "the shape of `w_scale` fits no blocks of `w`");
    WRITE(IN, TENSOR("w_packed", "U8", "[2,16]", fp4), TENSOR("w_scale", "F8_E4M3", "[2,2]", fp8));
    assert_refused(convert(IN, OUT, fpg_f32(), NULL), FPG_INVALID_ARGUMENT,
                   "lacks its global scale");
    WRITE(IN, TENSOR("w", "I8", "[4,1]", fp8), {"w_scale", "F32", "[1]", scales, 4},
          {"w_zero_point", "I8", "[1]", fp8, 1});
    assert_refused(convert(IN, OUT, fpg_f32(), NULL), FPG_INVALID_ARGUMENT, "`w_zero_point`");
}

TEST(no_tensor_takes_the_name_of_another) {
    const float values[] = {1, 2};
    WRITE(IN, TENSOR("w", "F32", "[1,2]", values), TENSOR("w_scale", "F32", "[2]", values));
    assert_refused(convert(IN, OUT, shipped("fp8_row"), NULL), FPG_INVALID_ARGUMENT,
                   "both be written as `w_scale`");
}

TEST(what_is_excluded_keeps_its_format) {
    const float values[] = {1, -2, 4, 0.5f};
    fpg_name_pattern pattern = {.text = "a"};
    const request how = {.selection = {.patterns = &pattern, .count = 1}};
    WRITE(IN, TENSOR("a.weight", "F32", "[2,2]", values),
          TENSOR("b.weight", "F32", "[2,2]", values));
    MUST(convert(IN, "six.safetensors", shipped("mxfp6_e3m2"), NULL));
    MUST(convert("six.safetensors", OUT, shipped("bf16"), &how));
    stored(OUT, "a.weight", "U8[2,2,1]", NULL);
    assert_floats(values_of(OUT, "a.weight", "F32[2,2]"), 1, -2, 4, 0.5f);

    WRITE(IN, TENSOR("a.weight", "F8_E4M3", "[2,2]", fp8),
          TENSOR("b.weight", "F32", "[2,2]", values));
    MUST(convert(IN, OUT, shipped("fp8_row"), &how));
    assert_floats(values_of(OUT, "a.weight", "F32[2,2]"), 1, 2, -0.5f, 448);
}

// The file stands for those that users have stored, and is never made again.
TEST(version_1_of_the_record_opens) {
    const char *path = TESTS "/gen/checkpoint/version_1.safetensors";
    assert_floats(values_of(path, "float", "F32[2,3]"), 1, -2, 0.5f, 4, 0, -0.25f);
    assert_floats(values_of(path, "int", "F32[2,3]"), 1, -2, 0, 4, 0, 0);
    assert_floats(values_of(path, "table", "F32[2,3]"), 1, -2, 0, 4, 0, 0);
    assert_floats(values_of(path, "scaled", "F32[2,3]"), 1, -2, 0.5f, 4, 0, -0.25f);
    assert_floats(values_of(path, "two_levels", "F32[2,3]"), 1, -2, 0.5f, 4, 0, -0.25f);
}

TEST(a_damaged_record_is_refused) {
    static const char *const faults[][2] = {
        {"s/version\\\\\":1/version\\\\\":4/", "a later fpgen wrote it"},
        {"s/\\\\\"shape\\\\\":\\[2,3/\\\\\"shape\\\\\":[9,3/", "does not fit its recorded format"},
        {"s/mantissa_bits/mantissa_bats/", "unknown key `mantissa_bats`"},
        {"s/scaled_scale\"/scaled_scalf\"/", "`scaled_scale` is recorded, but missing"},
    };
    for (size_t i = 0; i < FPG_COUNT(faults); i++) {
        assert_int_equal(shell("LC_ALL=C sed '%s' '" TESTS
                               "/gen/checkpoint/version_1.safetensors' >" IN,
                               faults[i][0]),
                         0);
        assert_refused(convert(IN, OUT, fpg_f32(), NULL), FPG_INVALID_ARGUMENT, faults[i][1]);
    }
}

int main(void) {
    enter_scratch();
    RUN_TESTS(CASE(fp8_with_a_scale_for_the_tensor_or_each_row),
              CASE(deepseek_blocks_multiply_and_are_ragged), CASE(mx_scales_are_powers_of_two),
              CASE(one_nvfp4_layout_divides_and_the_other_multiplies),
              CASE(compressed_tensors_shapes_are_written), CASE(e4m3_goes_to_e4m3fnuz_without_loss),
              CASE(rows_of_the_f4_type_need_not_start_on_a_byte),
              CASE(a_weight_is_never_read_without_its_scales),
              CASE(no_tensor_takes_the_name_of_another), CASE(what_is_excluded_keeps_its_format),
              CASE(version_1_of_the_record_opens), CASE(a_damaged_record_is_refused));
}
