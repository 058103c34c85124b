// GPTQ's, AWQ's and compressed-tensors' integers: values worked out by hand, and damage that must
// be refused.
#include "gen/checkpoint/integer_folder.h"

static void assert_unread(const char *path, const char *cause) {
    assert_refused(convert(path, "out.safetensors", fpg_f32(), NULL), FPG_INVALID_ARGUMENT, cause);
}

// ---- By hand: 8 x 8, under scales of 1 except for a 2 in row 1 ----

#define GPTQ(keys) "'quant_method': 'gptq', 'bits': 4, " keys
#define AWQ(keys) "'quant_method': 'awq', 'bits': 4, 'group_size': 8" keys
#define AUTO_ROUND(packing, keys) \
    "'quant_method': 'auto-round', 'packing_format': '" packing "', 'group_size': 128, " keys

static const uint32_t counting[8] = {0x76543210, 0xFEDCBA98};
static const uint16_t halves[16] = {0x3C00, 0x4000, 0x3C00, 0x3C00, 0x3C00, 0x3C00, 0x3C00, 0x3C00,
                                    0x4400, 0x4400, 0x4400, 0x4400, 0x4400, 0x4400, 0x4400, 0x4400};
static const uint32_t sevens[2] = {0x77777777, 0x77777777};
static const int64_t eight_by_eight[] = {8, 8};

#define QWEIGHT TENSOR(L("qweight"), "I32", "[1,8]", counting)
#define SCALES(groups) \
    { L("scales"), "F16", "[" #groups ",8]", halves, (size_t)16 * (groups) }
#define QZEROS(groups, data) \
    { L("qzeros"), "I32", "[" #groups ",1]", data, (size_t)4 * (groups) }
#define G_IDX(...) \
    { L("g_idx"), "I32", "[8]", (const int32_t[8]){__VA_ARGS__}, 32 }
#define PACKED TENSOR(L("weight_packed"), "I32", "[8,1]", counting)
#define ROW_SCALES \
    { L("weight_scale"), "F16", "[8,1]", halves, 16 }
#define SHAPE TENSOR(L("weight_shape"), "I64", "[2]", eight_by_eight)

#define assert_starts_with(...)                                                                   \
    assert_memory_equal(values_of("in", L("weight"), "F32[8,8]"), ((const float[]){__VA_ARGS__}), \
                        sizeof((const float[]){__VA_ARGS__}))

TEST(gptq_by_hand) {
    start_folder(GPTQ("'group_size': -1, 'sym': true"));
    WRITE(MODEL, QWEIGHT, SCALES(1), QZEROS(1, sevens));
    assert_starts_with(-8, -7, -6, -5, -4, -3, -2, -1, 0, 2, 4);
    start_folder(GPTQ("'group_size': 8, 'sym': false, 'checkpoint_format': 'gptq_v2'"));
    WRITE(MODEL, QWEIGHT, SCALES(1), QZEROS(1, sevens));
    assert_starts_with(-7, -6, -5, -4, -3, -2, -1, 0, 2, 4);
    start_folder(GPTQ("'group_size': 4, 'desc_act': true"));
    WRITE(MODEL, QWEIGHT, SCALES(2), QZEROS(2, sevens), G_IDX(1, 0, 0, 1, 1, 0, 1, 0));
    assert_starts_with(-32, -7, -6, -20, -16, -3, -8, -1, 0, 2, 4, 12);
}

// Rows 0 and 1 have the zero points 0 and 5.
TEST(a_zero_point_of_0_is_read_as_its_writer_meant) {
    start_folder(GPTQ("'group_size': 8, 'meta': {'quantizer': ['optimum:2', 'gptqmodel:4.0']}"));
    WRITE(MODEL, QWEIGHT, SCALES(1), QZEROS(1, (const uint32_t[]){0x88888850 - 0x11111111}));
    assert_starts_with(0, 1, 2, 3, 4, 5, 6, 7, 6, 8);
    start_folder(GPTQ("'group_size': 8"));
    WRITE(MODEL, QWEIGHT, SCALES(1), QZEROS(1, (const uint32_t[]){0x7777774F}));
    assert_starts_with(0, 1, 2, 3, 4, 5, 6, 7, 6, 8);
}

TEST(awq_by_hand) {
    start_folder(AWQ(", 'version': 'GEMM', 'zero_point': true, 'modules_to_not_convert': ['x']"));
    WRITE(MODEL, TENSOR(L("qweight"), "I32", "[8,1]", counting), SCALES(1),
          QZEROS(1, (const uint32_t[]){0x00030001}));
    assert_starts_with(-1, 7, -1, -1, -1, -1, -1, -1, 2, 18, -6, -6, -6, -6, -6, -6, 1, 9);
}

TEST(compressed_tensors_by_hand) {
    start_folder(COMPRESSED("'num_bits': 4, 'strategy': 'channel'"));
    WRITE(MODEL, PACKED, ROW_SCALES, SHAPE);
    assert_starts_with(-8, -7, -6, -5, -4, -3, -2, -1, 0, 2, 4);
    start_folder(COMPRESSED("'num_bits': 4, 'strategy': 'tensor', 'symmetric': false"));
    WRITE(MODEL, PACKED, {L("weight_scale"), "F16", "[1]", halves + 1, 2}, SHAPE,
          {L("weight_zero_point"), "I8", "[1]", (const int8_t[]){-3}, 1});
    assert_starts_with(-10, -8, -6, -4, -2, 0, 2, 4, 6, 8);
    const int8_t bytes[64] = {-128, 127, [8] = 5};
    start_folder(COMPRESSED("'num_bits': 8, 'symmetric': false"));
    WRITE(MODEL, TENSOR(L("weight"), "I8", "[8,8]", bytes), ROW_SCALES,
          {L("weight_zero_point"), "I8", "[8,1]", bytes, 8});
    assert_starts_with(0, 255, 128, 128, 128, 128, 128, 128, -244);
}

TEST(a_config_may_lie_in_a_file_of_its_own_and_override_layers) {
    start_folder("");
    WRITE(MODEL, QWEIGHT, SCALES(1), QZEROS(1, sevens));
    write_json("in/quantize_config.json", "{'bits': 8, 'group_size': 4, 'dynamic': {'-:x': {}, "
                                          "'+:.*up_proj': {'bits': 4, 'group_size': 8}}}");
    assert_starts_with(-8, -7);
    MUST(convert("in", "out", shipped("fp16"), NULL));
    assert_int_equal(shell("test ! -e out/quantize_config.json && ! grep -q quant out/config.json"),
                     0);
    start_folder("");
    WRITE(MODEL, TENSOR(L("qweight"), "I32", "[8,1]", counting), SCALES(1), QZEROS(1, sevens));
    write_json("in/quant_config.json", "{'w_bit': 4, 'q_group_size': 8, 'version': 'GEMM'}");
    assert_starts_with(-7, 1);
}

TEST(a_config_file_is_copied_while_its_weights_stay) {
    start_folder("");
    WRITE(MODEL, QWEIGHT, SCALES(1), QZEROS(1, sevens),
          {"model.layers.0.mlp.down_proj.weight", "F16", "[2,8]", halves, 32});
    write_json("in/quantize_config.json", "{'bits': 4, 'group_size': 8}");
    fpg_name_pattern left = {.text = "up_proj"};
    MUST(convert("in", "out", fpg_f32(), &(request){.selection = {.patterns = &left, .count = 1}}));
    assert_true(values_of("out", L("weight"), NULL)[0] == -8);
}

// The keys are spelt as in published models. Row 0 has the codes 0, 1, ... and stores a 7.
TEST(the_usual_tools_configs_are_understood) {
    static const struct {
        const char *config;
        float first;
    } cases[] = {
        // AutoGPTQ
        {GPTQ("'group_size': 128, 'damp_percent': 0.1, 'desc_act': true, 'sym': true, "
              "'static_groups': false, 'true_sequential': true, 'model_name_or_path': null, "
              "'model_file_base_name': 'model', 'is_marlin_format': false"),
         -8},
        // Optimum
        {GPTQ(
             "'group_size': 128, 'batch_size': 1, 'cache_block_outputs': true, 'dataset': 'c4', "
             "'exllama_config': {'version': 1}, 'modules_in_block_to_quantize': [['mlp.up_proj']], "
             "'sym': true, 'use_cuda_fp16': false, 'use_exllama': true"),
         -8},
        // GPTQModel 5
        {GPTQ("'group_size': 128, 'desc_act': false, 'sym': true, 'lm_head': false, "
              "'checkpoint_format': 'gptq', 'pack_dtype': 'int32', 'pack_impl': 'cpu', "
              "'format': 'gptq', 'meta': {'quantizer': ['gptqmodel:5.6.12'], 'mse': 0.0}"),
         -8},
        // AutoRound, exporting to GPTQ and in its own method
        {GPTQ("'group_size': 128, 'act_bits': 16, 'act_data_type': 'int', 'act_dynamic': true, "
              "'autoround_version': '0.5.1', 'data_type': 'int', 'iters': 1000, 'lr': 0.001, "
              "'scale_dtype': 'torch.float16', 'super_bits': null, 'sym': true"),
         -8},
        {AUTO_ROUND("auto_round:auto_gptq", "'bits': 4, 'sym': true, 'data_type': 'int'"), -8},
        {AUTO_ROUND("auto_round:gptqmodel", "'bits': 4, 'sym': false"), -7},
        {AUTO_ROUND("auto_round",
                    "'bits': 8, 'sym': false, 'extra_config': {'up_proj': {'bits': 4}, "
                    "'gate': {'bits': 16, 'data_type': 'float'}}"),
         -7},
    };
    for (size_t i = 0; i < FPG_COUNT(cases); i++) {
        start_folder(cases[i].config);
        WRITE(MODEL, QWEIGHT, SCALES(1), QZEROS(1, sevens));
        assert_starts_with(cases[i].first, cases[i].first + 1);
    }
    start_folder(AUTO_ROUND("auto_round:auto_awq", "'bits': 4, 'sym': false"));
    WRITE(MODEL, TENSOR(L("qweight"), "I32", "[8,1]", counting), SCALES(1), QZEROS(1, sevens));
    assert_starts_with(-7, 1);
    start_folder(COMPRESSED("'num_bits': 4, 'group_size': 128, 'actorder': 'static', "
                            "'observer': 'minmax', 'zp_dtype': null") ", 'provider': 'auto-round'");
    WRITE(MODEL, PACKED, ROW_SCALES, SHAPE);
    assert_starts_with(-8, -7);
}

TEST(a_conv1d_is_restored_as_the_model_holds_it) {
    start_folder("");
    write_json("in/config.json",
               "{'model_type': 'gpt2', 'quantization_config': {" GPTQ("'group_size': -1") "}}");
    WRITE(MODEL, TENSOR("h.0.mlp.c_fc.qweight", "I32", "[1,8]", counting),
          {"h.0.mlp.c_fc.scales", "F16", "[1,8]", halves, 16},
          {"h.0.mlp.c_fc.qzeros", "I32", "[1,1]", sevens, 4});
    const float *values = values_of("in", "h.0.mlp.c_fc.weight", "F32[8,8]");
    assert_true(values[0] == -8 && values[1] == 0 && values[8] == -7 && values[9] == 2);
}

// ---- Refusals ----

TEST(a_config_that_is_unknown_or_contradicts_the_tensors_is_refused) {
    static const char *const cases[][2] = {
        {"", "lacks a config that says how"},
        {GPTQ("'group_size': 8, 'checkpoint_format': 'marlin'"), "checkpoint_format: marlin`"},
        {GPTQ("'group_size': 8, 'is_marlin_format': true"), "is_marlin_format: true`"},
        {GPTQ("'group_size': 8, 'rotation': 'hadamard'"), "rotation: hadamard`"},
        {GPTQ("'group_size': 8, 'pack_dtype': 'int16'"), "pack_dtype: int16`"},
        {GPTQ("'group_size': 8, 'dynamic': {'x': {'bits': 5}}"), "dynamic.x.bits: 5`"},
        {GPTQ("'group_size': 8, 'format': 'gptq', 'checkpoint_format': 'gptq_v2'"), "contradicts"},
        {GPTQ("'group_size': 8, 'sym': true, 'format': 'gptq_v2'"), "zero point of 7 and not 8"},
        {GPTQ("'group_size': 4"), "fits none of the config's schemes"},
        {GPTQ("'group_size': 0"), "no valid `group_size`"},
        {"'quant_method': 'gptq', 'bits': 8, 'group_size': 8", "do not fit GPTQ's packing"},
        {AUTO_ROUND("auto_round:llm_compressor", "'bits': 4"), "auto_round:llm_compressor`"},
        {AUTO_ROUND("auto_round", "'bits': 4, 'extra_config': {'x': {'data_type': 'mx_fp'}}"),
         "extra_config.x.data_type: mx_fp`"},
        {"'quant_method': 'auto-round', 'bits': 4, 'group_size': 8", "no `packing_format`"},
        {AWQ(", 'version': 'gemv'"), "version: gemv`"},
        {AWQ(", 'format': 'llm-awq'"), "format: llm-awq`"},
        {AWQ(""), "do not fit AWQ's GEMM packing"},
        {"'quant_method': 'awq', 'bits': 8, 'group_size': 8", "gives AWQ 8 bits"},
    };
    for (size_t i = 0; i < FPG_COUNT(cases); i++) {
        start_folder(cases[i][0]);
        WRITE(MODEL, QWEIGHT, SCALES(1), QZEROS(1, sevens));
        assert_unread("in", cases[i][1]);
    }
}

TEST(a_damaged_gptq_layer_is_refused) {
    start_folder(GPTQ("'group_size': 4, 'desc_act': true"));
    WRITE(MODEL, QWEIGHT, SCALES(2), QZEROS(2, sevens));
    assert_unread("in", "its `g_idx` is missing");
    WRITE(MODEL, QWEIGHT, SCALES(2), QZEROS(2, sevens), G_IDX(0));
    assert_unread("in", "does not sort the columns into 2 groups of 4");
    WRITE(MODEL, QWEIGHT, SCALES(2), QZEROS(2, sevens), G_IDX(0, 0, 0, 0, 1, 1, 1, 2));
    assert_unread("in", "is damaged");
    WRITE(MODEL, QWEIGHT, SCALES(2), QZEROS(2, sevens), G_IDX(-1, -1, -1, -1, -1, -1, -1, -1));
    assert_unread("in", "is damaged");
    WRITE(MODEL, QWEIGHT, SCALES(2), QZEROS(1, sevens));
    assert_unread("in", "do not fit");
    WRITE(MODEL, QWEIGHT, SCALES(2));
    assert_unread("in", "lacks its `qzeros`");
    WRITE(MODEL, SCALES(2));
    assert_unread("in", "has no `qweight` beside it");
    start_folder(GPTQ("'group_size': 4, 'desc_act': false"));
    WRITE(MODEL, QWEIGHT, SCALES(2), QZEROS(2, sevens), G_IDX(1, 0, 0, 0, 0, 1, 1, 1));
    assert_unread("in", "the config says that nothing does");
    WRITE(MODEL, QWEIGHT, SCALES(2), QZEROS(2, sevens), {L("smooth"), "F16", "[8]", halves, 16});
    assert_unread("in", "smooth` lies beside the quantised");
    start_folder(GPTQ("'group_size': 4, 'dynamic': {'x': {'group_size': 5}}"));
    WRITE(MODEL, QWEIGHT, SCALES(2), QZEROS(2, sevens));
    assert_unread("in", "fits several");
}

TEST(a_damaged_compressed_tensors_layer_is_refused) {
    start_folder(COMPRESSED("'num_bits': 4, 'symmetric': false"));
    WRITE(MODEL, PACKED, ROW_SCALES, SHAPE);
    assert_unread("in", "and no zero points, which fits none");
    WRITE(MODEL, {L("weight"), "I8", "[8,4]", counting, 32}, ROW_SCALES);
    assert_unread("in", "and no zero points, which fits none");
    WRITE(MODEL, PACKED, ROW_SCALES, SHAPE, {L("weight_zero_point"), "I32", "[2,1]", sevens, 8});
    assert_unread("in", "does not fit its scales");
    start_folder(COMPRESSED("'num_bits': 4"));
    WRITE(MODEL, PACKED, ROW_SCALES, SHAPE, {L("weight_zero_point"), "I8", "[8,1]", sevens, 8});
    assert_unread("in", "is not zero, and the config says `symmetric`");
    WRITE(MODEL, PACKED, ROW_SCALES, SHAPE,
          {L("weight_zero_point"), "I8", "[8,1]", counting + 2, 8});
    assert_starts_with(-8, -7);
    WRITE(MODEL, PACKED, ROW_SCALES);
    assert_unread("in", "with a `weight_shape` of two integers");
    WRITE(MODEL, PACKED, ROW_SCALES, {L("weight_shape"), "I32", "[2]", (const int32_t[]){8, 9}, 8});
    assert_unread("in", "does not fit its `weight_shape`");
    WRITE(MODEL, PACKED, {L("weight_scale"), "F16", "[4,2]", halves, 16}, SHAPE);
    assert_unread("in", "fits no groups");
}

int main(void) {
    enter_scratch();
    RUN_TESTS(CASE(gptq_by_hand), CASE(a_zero_point_of_0_is_read_as_its_writer_meant),
              CASE(awq_by_hand), CASE(compressed_tensors_by_hand),
              CASE(a_config_may_lie_in_a_file_of_its_own_and_override_layers),
              CASE(a_config_file_is_copied_while_its_weights_stay),
              CASE(the_usual_tools_configs_are_understood),
              CASE(a_conv1d_is_restored_as_the_model_holds_it),
              CASE(a_config_that_is_unknown_or_contradicts_the_tensors_is_refused),
              CASE(a_damaged_gptq_layer_is_refused),
              CASE(a_damaged_compressed_tensors_layer_is_refused));
}
