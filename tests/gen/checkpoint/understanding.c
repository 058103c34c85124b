// A quantised weight is read only if every tensor and config entry that belongs to it is known.
#include "emit/describe.h"
#include "gen/checkpoint/rig.h"

#define IN "in.safetensors"
#define MODEL "in/model.safetensors"

static const uint8_t codes[1024] = {0x38, 0x40}; // 1 and 2 in e4m3
static const float threes[64] = {3, 3, 3, 3, 3, 3, 3, 3};

#define CODES(name, dtype) \
    { name, dtype, "[2,2]", codes, 4 }
#define ONE(name) \
    { name, "F32", "[]", threes, 4 }
#define PAIR(name) \
    { name, "F32", "[2]", threes, 8 }

static fpg_status try_opening(const char *path, const char *unrelated) {
    fpg_model model;
    const fpg_status status =
        fpg_open_model(path, &(fpg_model_options){.unrelated = unrelated}, &model);
    fpg_close_model(&model);
    return status;
}

#define assert_unread(path, cause) \
    assert_refused(try_opening(path, NULL), FPG_INVALID_ARGUMENT, cause)

static void start_folder(const char *config) {
    assert_int_equal(shell("rm -rf in && mkdir in"), 0);
    write_json("in/config.json", config);
    WRITE(MODEL, CODES("L.weight", "F8_E4M3"), ONE("L.weight_scale"));
}

TEST(an_unknown_tensor_in_a_quantised_layer_is_refused) {
    static const char *const names[] = {
        "L.scale_weight",      "L.pre_quant_scale", "L.scale",
        "L.qscale_weight",     "L.g_idx",           "L.weight_g_idx",
        "L.weight_zero_point", "L.weight_scale_2",  "L.weight_bias",
        "L.weight.absmax",     "L.svdquant_lora_a", "L.input_quantizer._amax",
        "L.input_scale",       "L.never_heard_of"};
    for (size_t i = 0; i < FPG_COUNT(names); i++) {
        const fpg_phrase cause =
            fpg_phrase_of("`%s` lies beside the quantised `L.weight`", names[i]);
        WRITE(IN, CODES("L.weight", "F8_E4M3"), PAIR(names[i]));
        assert_unread(IN, cause.text);
        WRITE(IN, CODES("L.weight", "F8_E4M3"), ONE("L.weight_scale"), PAIR(names[i]));
        assert_unread(IN, cause.text);
        WRITE(IN, CODES("L.weight", "I8"), PAIR(names[i]));
        assert_unread(IN, cause.text);
        WRITE(IN, {"L.weight", "F16", "[2,2]", codes, 8}, PAIR(names[i]));
        MUST(try_opening(IN, NULL));
    }
    WRITE(IN, CODES("L.weight", "F8_E4M3"), ONE("L.weight_scale"), ONE("L.weight_scale_inv"));
    assert_unread(IN, "`L.weight_scale_inv` lies beside");
    WRITE(IN, CODES("weight", "F8_E4M3"), ONE("scale"));
    assert_unread(IN, "`scale` lies beside");
    WRITE(IN, CODES("experts.w1", "F8_E5M2"), ONE("experts.s1"));
    assert_unread(IN, "`experts.s1` lies beside the quantised `experts.w1`");
    WRITE(IN, {"L.qweight", "I32", "[2,2]", codes, 16}, PAIR("L.scales"));
    assert_unread(IN, "`L.scales` lies beside the quantised `L.qweight`");
}

TEST(a_model_that_was_only_cast_to_fp8_is_read) {
    WRITE(IN, CODES("L.weight", "F8_E4M3"), PAIR("L.bias"), PAIR("L.norm.weight"),
          PAIR("L.norm.running_mean"), PAIR("L2.scale"), PAIR("L_2.scale"),
          CODES("m.in_proj_weight", "F8_E4M3"), PAIR("m.in_proj_bias"), CODES("m.table", "F8_E4M3"),
          CODES("attn.bias", "U8"), ONE("attn.masked_bias"), {"ids", "I32", "[2,2]", codes, 16},
          ONE("logit_scale"));
    assert_true(values_of(IN, "L.weight", "F32[2,2]")[1] == 2);
}

TEST(a_parameter_beside_a_weight_survives_a_round_trip) {
    WRITE(IN, CODES("L.weight", "F8_E4M3"), ONE("L.weight_scale"), PAIR("L.gamma"), PAIR("L.beta"));
    assert_unread(IN, "`--unrelated beta`");
    assert_refused(try_opening(IN, "beta,amma"), FPG_INVALID_ARGUMENT, "`L.gamma` lies beside");
    MUST(try_opening(IN, "beta, L.gamma"));

    WRITE(IN, {"L.weight", "F32", "[2,2]", threes, 16}, PAIR("L.gamma"), ONE("L.output_scale"));
    MUST(convert(IN, "once.safetensors", shipped("fp8_row"), NULL));
    MUST(convert("once.safetensors", "twice.safetensors", shipped("fp8_tensor"), NULL));
    assert_true(values_of("twice.safetensors", "L.gamma", "F32[2]")[1] == 3);
    assert_true(values_of("twice.safetensors", "L.output_scale", "F32[]")[0] == 3);
}

// The names of the tensors that are marked as activation scales, each after a space.
static fpg_phrase activation_scales(void) {
    fpg_model model;
    fpg_phrase names = {""};
    MUST(fpg_open_model("in", NULL, &model));
    for (const fpg_weight *w = model.weights; w < model.weights + model.count; w++) {
        names = w->is_activation_scale ? fpg_phrase_of("%s %s", names.text, w->entry.name) : names;
    }
    fpg_close_model(&model);
    return names;
}

TEST(only_sure_scales_of_activations_are_marked) {
    start_folder("{'quantization_config': {'quant_method': 'fp8'}}");
    WRITE(MODEL, CODES("L.weight", "F8_E4M3"), ONE("L.weight_scale"), ONE("L.input_scale"),
          ONE("L.k_scale"), PAIR("L.bias"), ONE("attn.v_scale"), ONE("block.output_scale"),
          {"e.up", "F8_E4M3", "[2,1,2]", codes, 4}, {"e.up_scale_inv", "F32", "[2,1,1]", threes, 8},
          PAIR("e.up_activation_scale"), PAIR("e.up_bias"));
    assert_string_equal(activation_scales().text, " L.input_scale L.k_scale e.up_activation_scale");
    write_json("in/hf_quant_config.json", "{'quantization': {'kv_cache_quant_algo': 'FP8'}}");
    assert_string_equal(activation_scales().text,
                        " L.input_scale L.k_scale attn.v_scale e.up_activation_scale");
}

#define CONFIG(method, rest) "{'quantization_config': {'quant_method': '" method "', " rest "}}"
#define GROUP(weights) \
    CONFIG("compressed-tensors", "'config_groups': {'g': {'weights': {" weights "}}}")
#define TRANSFORM(location)                                                              \
    CONFIG("compressed-tensors", "'transform_config': {'config_groups': {'R': {'type': " \
                                 "'hadamard', 'apply': [{'location': '" location "'}]}}}")

TEST(the_configs_that_writers_give_are_understood) {
    static const char *const configs[] = {
        "{'quantization_config': null, 'quantization_bit': 0, 'compression_config': {'ratio': 4}}",
        CONFIG("fp8", "'activation_scheme': 'dynamic', 'fmt': 'e4m3', 'scale_fmt': 'ue8m0', "
                      "'weight_block_size': [128, 128], 'added_later': null"),
        CONFIG("fbgemm_fp8", "'activation_scale_ub': 1200.0, 'modules_to_not_convert': ['a']"),
        CONFIG("mxfp4", "'modules_to_not_convert': ['model.layers.*.self_attn']"),
        CONFIG("fpgen", "'format': {'bias': 7}, 'exclude': ['a'], 'include': ['b'], "
                        "'activations': {'bias': 7}, 'may_round': true, 'low_latency': true, "
                        "'batch_invariant': true"),
        CONFIG("modelopt", "'quant_algo': 'MIXED_PRECISION', 'producer': {'name': 'modelopt'}, "
                           "'quantized_layers': {'L': {'quant_algo': 'NVFP4', 'group_size': 16}}"),
        CONFIG("compressed-tensors", "'sparsity_config': {'format': 'dense', 'targets': ['a']}"),
        GROUP("'num_bits': 8, 'type': 'float', 'symmetric': true, 'actorder': 'static', "
              "'group_size': -1, 'block_structure': '128x128', 'observer_kwargs': {'a': 1}"),
        TRANSFORM("weight_input"),
    };
    for (size_t i = 0; i < FPG_COUNT(configs); i++) {
        start_folder(configs[i]);
        assert_true(values_of("in", "L.weight", "F32[2,2]")[1] == 6);
    }
}

TEST(any_other_key_or_value_is_refused) {
    static const char *const faults[][2] = {
        {CONFIG("fp8", "'rotated': false"), "`quantization_config.rotated: false`"},
        {CONFIG("fp8", "'fmt': 'e4m3 e5m2'"), "fmt: e4m3 e5m2`"},
        {CONFIG("fp8", "'expert_dtype': 'fp4'"), "expert_dtype: fp4`"},
        {CONFIG("fp8", "'weight_block_size': [128]"), "weight_block_size: ...`"},
        {CONFIG("fpgen", "'rotation': 1"), "rotation: 1`"},
        {CONFIG("modelopt", "'quant_algo': 'NVFP4_AWQ'"), "quant_algo: NVFP4_AWQ`"},
        {CONFIG("compressed-tensors", "'format': 'marlin-24'"), "format: marlin-24`"},
        {CONFIG("compressed-tensors", "'sparsity_config': {'format': 'sparse-24-bitmask'}"),
         "sparsity_config.format: sparse-24-bitmask`"},
        {GROUP("'type': 'float', 'symmetric': false"), "config_groups.g.weights.symmetric: false`"},
        {GROUP("'type': 'float', 'actorder': 'group'"), "actorder: group`"},
        {GROUP("'type': 'codebook'"), "type: codebook`"},
        {TRANSFORM("input"), "R.apply.0.location: input`"},
        {"{'a': {'text_config': " CONFIG("hqq", "'bits': 4") "}}", "quantised by `hqq`"},
        {"{'compression_config': {'quant_method': 'sparseml'}}", "quantised by `sparseml`"},
        {"{'quantization_config': {'load_in_8bit': true}}", "load_in_8bit: true`"},
        {"{'quantization_config': 'int4'}", "`quantization_config: int4`"},
        {"{'quantization_bit': 4}", "`quantization_bit: 4`"},
    };
    for (size_t i = 0; i < FPG_COUNT(faults); i++) {
        start_folder(faults[i][0]);
        assert_unread("in", faults[i][1]);
        assert_unread(MODEL, faults[i][1]);
    }
    start_folder("{}");
    write_json("in/hf_quant_config.json", "{'quantization': {'pre_quant_scale': true}}");
    assert_unread("in", "hf_quant_config.json has `quantization.pre_quant_scale: true`");
    assert_unread(MODEL, "hf_quant_config.json has");
}

static void write_with_metadata(const char *key, const char *value) {
    const fpg_entry entry = {.name = "w", .dtype = fpg_dtype_named("F8_E4M3"), .bytes = 1};
    json_t *metadata = json_pack("{ss}", key, value);
    fpg_safetensors_writer writer;
    MUST(fpg_begin_safetensors(IN, &entry, 1, metadata, &writer));
    MUST(fpg_end_safetensors(&writer, fpg_append_to_safetensors(&writer, "", 1)));
    json_decref(metadata);
}

TEST(a_file_may_describe_itself) {
    write_with_metadata("_quantization_metadata",
                        "{\"layers\": {\"L\": {\"format\": \"float8_e4m3fn\"}}}");
    MUST(try_opening(IN, NULL));
    write_with_metadata("_quantization_metadata", "{\"layers\": {\"L\": {\"format\": \"nvfp4\"}}}");
    assert_unread(IN, "layers.L.format: nvfp4`");
    write_with_metadata("quantization_config", "{\"quant_method\": \"hqq\"}");
    assert_unread(IN, "quantised by `hqq`");
    write_with_metadata("quantization_config", "w4");
    assert_unread(IN, "`quantization_config: w4`");
}

TEST(the_tensors_must_agree_with_the_config) {
    start_folder(GROUP("'type': 'int'"));
    WRITE(MODEL, CODES("L.weight", "I8"), ONE("L.weight_scale"));
    assert_true(values_of("in", "L.weight", "F32[2,2]")[1] == 3 * 0x40);
    write_json("in/config.json", CONFIG("fp8", "'fmt': 'e4m3'"));
    assert_unread("in", "nothing says that it holds integers");
    WRITE(IN, CODES("L.weight", "I8"), {"L.weight_scale", "F8_E8M0", "[2,1]", codes, 2});
    assert_unread(IN, "nothing says that it holds integers");
    WRITE(MODEL, {"L.weight", "BF16", "[2,2]", codes, 8}, ONE("L.weight_scale_inv"));
    assert_unread("in", "cannot tell whether it has been applied");
    WRITE(MODEL, CODES("L.weight", "U8"));
    assert_unread("in", "the scales of `L.weight` are missing");
    WRITE(MODEL, {"experts.up", "F8_E4M3", "[2,1,2]", codes, 4});
    assert_unread("in", "the scales of `experts.up` are missing");
}

#define TWO_GROUPS(first, second)                                                           \
    CONFIG("compressed-tensors", "'config_groups': {'a': {'weights': {'group_size': " first \
                                 "}}, 'b': {'weights': {'group_size': " second "}}}")

TEST(blocks_come_from_the_config) {
    const uint8_t ones[] = {0x38, 0x38, 0x38, 0x38, 0x38, 0x38};
    const float scales[] = {2, 5};
    start_folder(TWO_GROUPS("2", "4"));
    WRITE(MODEL, TENSOR("L.weight", "F8_E4M3", "[1,6]", ones),
          TENSOR("L.weight_scale", "F32", "[1,2]", scales));
    assert_memory_equal(values_of("in", "L.weight", NULL), ((float[]){2, 2, 2, 2, 5, 5}), 24);
    assert_memory_equal(values_of(MODEL, "L.weight", NULL), ((float[]){2, 2, 2, 2, 5, 5}), 24);
    write_json("in/config.json", TWO_GROUPS("3", "4"));
    assert_unread("in", "that the config gives, or several");
    write_json("in/config.json", TWO_GROUPS("2", "128"));
    assert_unread("in", "that the config gives, or several");
}

int main(void) {
    enter_scratch();
    RUN_TESTS(CASE(an_unknown_tensor_in_a_quantised_layer_is_refused),
              CASE(a_model_that_was_only_cast_to_fp8_is_read),
              CASE(a_parameter_beside_a_weight_survives_a_round_trip),
              CASE(only_sure_scales_of_activations_are_marked),
              CASE(the_configs_that_writers_give_are_understood),
              CASE(any_other_key_or_value_is_refused), CASE(a_file_may_describe_itself),
              CASE(the_tensors_must_agree_with_the_config), CASE(blocks_come_from_the_config));
}
