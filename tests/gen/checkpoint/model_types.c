// How a model's type, known or unknown, changes what convert does.
#include <math.h>

#include "emit/describe.h"
#include "gen/checkpoint/rig.h"

#define LAYER "model.layers.0."
#define OUT "out/model.safetensors"

static const float ones[64] = {1, 1, 1, 1};
static const float threes[64] = {3};

static void start_folder(const char *config) {
    assert_int_equal(shell("rm -rf in && mkdir in"), 0);
    write_text("in/config.json", config);
}

// Whether the config, as compact JSON, holds the text.
static bool config_has(const char *text) {
    json_t *config = json_load_file("out/config.json", 0, NULL);
    char *whole = json_dumps(config, JSON_COMPACT);
    assert_non_null(whole);
    const bool has = strstr(whole, text);
    free(whole);
    json_decref(config);
    return has;
}

TEST(a_known_type_goes_by_its_modules_and_not_by_names) {
    start_folder("{\"model_type\": \"granitemoe\"}");
    WRITE("in/model.safetensors",
          TENSOR(LAYER "block_sparse_moe.input_linear.weight", "F32", "[2,1,32]", ones),
          TENSOR(LAYER "block_sparse_moe.router.layer.weight", "F32", "[2,32]", ones),
          TENSOR(LAYER "extra.weight", "F32", "[2,32]", ones),
          TENSOR(LAYER "self_attn.q_proj.weight", "F32", "[2,32]", ones),
          TENSOR("model.layers.12.self_attn.q_proj.weight", "F32", "[2,32]", ones));
    const fpg_choice wanted[] = {FPG_SELECTED, FPG_LEFT_ROUTER, FPG_LEFT_UNKNOWN, FPG_SELECTED,
                                 FPG_SELECTED};
    fpg_choice choices[FPG_COUNT(wanted)];
    fpg_model model;
    MUST(fpg_open_model("in", NULL, &model));
    MUST(fpg_select_weights(&model, &(fpg_selection){0}, choices));
    assert_memory_equal(choices, wanted, sizeof wanted);
    fpg_close_model(&model);
}

TEST(another_tools_layout_needs_a_known_type) {
    static const char *const faults[][2] = {
        {"{\"_class_name\": \"FluxTransformer2DModel\"}", "its config names no `model_type`"},
        {"{\"model_type\": \"novel\"}", "does not know the model type `novel`"},
        {"{\"model_type\": \"llava\", \"text_config\": {\"model_type\": \"novel\"}}", "`novel`"},
        {"{\"model_type\": \"gpt2\"}", "quantised `gpt2` models"},
    };
    for (size_t i = 0; i < FPG_COUNT(faults); i++) {
        start_folder(faults[i][0]);
        WRITE("in/model.safetensors", TENSOR("h.0.attn.c_attn.weight", "F32", "[2,32]", ones));
        assert_refused(convert("in", "out", shipped("nvfp4"), NULL), FPG_INVALID_ARGUMENT,
                       faults[i][1]);
        assert_refused(convert("in", "out", shipped("nvfp4"), &(request){.reader = "vllm"}),
                       FPG_INVALID_ARGUMENT, "Use `--layout fpgen`");
        MUST(convert("in", "out", shipped("nvfp4"), &(request){.layout = "fpgen"}));
        assert_true(config_has("\"quantization_config\":{\"quant_method\":\"fpgen\"}"));
        stored(OUT, "h.0.attn.c_attn.weight_tensor_scale", NULL, NULL);
        MUST(convert("in/model.safetensors", "out.safetensors", shipped("nvfp4"), NULL));
        stored("out.safetensors", "h.0.attn.c_attn.weight_packed", "U8[2,16]", NULL);
    }
    write_text("in/config.json", "{\"model_type\": \"llama\", \"dtype\": \"float64\"}");
    assert_refused(convert("in", "out", shipped("nvfp4"), NULL), FPG_INVALID_ARGUMENT,
                   "the dtype `float64`");
    remove("in/config.json");
    assert_refused(convert("in", "out", shipped("nvfp4"), NULL), FPG_INVALID_ARGUMENT,
                   "has no config.json");
    write_text("in/adapter_config.json", "{}");
    assert_refused(convert("in", "out", shipped("nf4"), NULL), FPG_INVALID_ARGUMENT,
                   "peft adapter");
    MUST(convert("in", "out", shipped("bf16"), NULL));
}

TEST(a_lone_files_stack_is_converted_if_asked) {
    fpg_name_pattern pattern = {.text = "experts", .includes = true};
    WRITE("in.safetensors", TENSOR("experts.up", "F32", "[2,1,32]", ones));
    MUST(convert("in.safetensors", "out.safetensors", shipped("mxfp4"), NULL));
    stored("out.safetensors", "experts.up", "F32[2,1,32]", NULL);
    MUST(convert("in.safetensors", "out.safetensors", shipped("mxfp4"),
                 &(request){.selection = {.patterns = &pattern, .count = 1}}));
    stored("out.safetensors", "experts.up", "U8[2,1,16]", NULL);
}

TEST(a_pattern_must_fit_a_tensor_or_a_tied_layer) {
    const request how = {
        .selection = {.patterns = &(fpg_name_pattern){.text = "lm_head"}, .count = 1}};
    start_folder("{\"model_type\": \"llama\"}");
    WRITE("in/model.safetensors", TENSOR(LAYER "mlp.up_proj.weight", "F32", "[2,32]", ones));
    assert_refused(convert("in", "out", shipped("nf4"), &how), FPG_INVALID_ARGUMENT,
                   "`lm_head` to exclude fits no tensor");
    write_text("in/config.json", "{\"model_type\": \"llama\", \"tie_word_embeddings\": true}");
    MUST(convert("in", "out", shipped("nf4"), &how));
}

static float global_scale(const char *layer) {
    const fpg_phrase name = fpg_phrase_of("%s.weight_global_scale", layer);
    return *(const float *)stored(OUT, name.text, NULL, NULL);
}

TEST(fused_layers_share_a_global_scale) {
    start_folder("{\"model_type\": \"llama\"}");
    WRITE("in/model.safetensors", TENSOR(LAYER "self_attn.q_proj.weight", "F32", "[2,32]", ones),
          TENSOR(LAYER "self_attn.k_proj.weight", "F32", "[2,32]", ones),
          TENSOR(LAYER "self_attn.v_proj.weight", "F32", "[2,32]", threes),
          TENSOR(LAYER "self_attn.o_proj.weight", "F32", "[2,32]", ones),
          TENSOR("model.layers.1.self_attn.v_proj.weight", "F32", "[2,32]", ones));
    MUST(convert("in", "out", shipped("nvfp4"), NULL));
    assert_true(global_scale(LAYER "self_attn.q_proj") == 1 / (3.0f / (6 * 448)));
    assert_true(global_scale(LAYER "self_attn.k_proj") == 1 / (3.0f / (6 * 448)));
    assert_true(global_scale(LAYER "self_attn.v_proj") == 1 / (3.0f / (6 * 448)));
    assert_true(global_scale(LAYER "self_attn.o_proj") == 1 / (1.0f / (6 * 448)));
    assert_true(global_scale("model.layers.1.self_attn.v_proj") == 1 / (1.0f / (6 * 448)));
}

// The values are 12 and 2 in the gate, and 6 and 1 times `up_scale` in the other.
static void write_nvfp4_mlp(float up_scale) {
    const uint8_t codes[8] = {0x27}; // 6 and 1
    const uint8_t scale[] = {0x38};  // 1
    start_folder("{\"model_type\": \"llama\"}");
    WRITE("in/model.safetensors", TENSOR(LAYER "mlp.gate_proj.weight", "U8", "[1,8]", codes),
          TENSOR(LAYER "mlp.gate_proj.weight_scale", "F8_E4M3", "[1,1]", scale),
          {LAYER "mlp.gate_proj.weight_scale_2", "F32", "[]", &(float){2}, 4},
          TENSOR(LAYER "mlp.up_proj.weight", "U8", "[1,8]", codes),
          TENSOR(LAYER "mlp.up_proj.weight_scale", "F8_E4M3", "[1,1]", scale),
          {LAYER "mlp.up_proj.weight_scale_2", "F32", "[]", &up_scale, 4},
          TENSOR(LAYER "mlp.down_proj.weight", "F32", "[2,32]", ones));
}

#define INCLUDE(pattern) \
    .selection = {.patterns = &(fpg_name_pattern){pattern, true, false}, .count = 1}

TEST(fused_layers_are_rounded_again_only_if_included) {
    write_nvfp4_mlp(2);
    MUST(convert("in", "out", shipped("nvfp4"), NULL));
    assert_true(global_scale(LAYER "mlp.gate_proj") == 0.5f);
    assert_true(global_scale(LAYER "mlp.up_proj") == 0.5f);
    write_nvfp4_mlp(8);
    const request refused[] = {{0}, {.reader = "vllm"}, {INCLUDE("gate_proj")}};
    for (size_t i = 0; i < FPG_COUNT(refused); i++) {
        assert_refused(convert("in", "out", shipped("nvfp4"), &refused[i]), FPG_INVALID_ARGUMENT,
                       "rounded again under one tensor scale");
    }
    MUST(convert("in", "out", shipped("nvfp4"), &(request){.reader = "transformers"}));
    assert_true(global_scale(LAYER "mlp.gate_proj") == 0.5f);
    assert_true(global_scale(LAYER "mlp.up_proj") == 0.125f);
    MUST(convert("in", "out", shipped("nvfp4"), &(request){INCLUDE("mlp")}));
    assert_true(global_scale(LAYER "mlp.gate_proj") == global_scale(LAYER "mlp.up_proj"));
    assert_true(fabsf(values_of("out", LAYER "mlp.gate_proj.weight", NULL)[0] - 12) < 1e-5f);
    assert_true(fabsf(values_of("out", LAYER "mlp.up_proj.weight", NULL)[1] - 8) < 1e-5f);
}

TEST(a_change_of_layout_leaves_unquantised_layers_alone) {
    write_nvfp4_mlp(2);
    MUST(convert("in", "own", shipped("nvfp4"), &(request){.layout = "fpgen"}));
    stored("own/model.safetensors", LAYER "mlp.down_proj.weight", "F32[2,32]", NULL);
    MUST(convert("own", "out", shipped("nvfp4"), NULL));
    stored(OUT, LAYER "mlp.down_proj.weight", "F32[2,32]", NULL);
    assert_true(config_has("\"" LAYER "mlp.down_proj\""));
    MUST(convert("own", "out", shipped("nvfp4"), &(request){INCLUDE("down_proj")}));
    stored(OUT, LAYER "mlp.down_proj.weight_packed", "U8[2,16]", NULL);
    // These are no mere change of layout.
    MUST(convert("own", "out", shipped("nvfp4"), &(request){.layout = "fpgen"}));
    stored(OUT, LAYER "mlp.down_proj.weight", "U8[2,16]", NULL);
    MUST(convert("own", "out", shipped("fp8_row"), NULL));
    stored(OUT, LAYER "mlp.down_proj.weight", "F8_E4M3[2,32]", NULL);
}

// bf16 holds the second scale, 2^-30, and int4_group's fp16 does not.
TEST(a_change_of_layout_keeps_every_quantised_weight_or_is_refused) {
    const uint32_t codes[4] = {0x76543210};
    const uint16_t scales[] = {0x3F80, 0x3080};
    const int64_t shape[] = {1, 32};
    start_folder("{\"model_type\": \"llama\", \"dtype\": \"bfloat16\"}");
    WRITE("in/model.safetensors",
          TENSOR(LAYER "mlp.down_proj.weight_packed", "I32", "[1,4]", codes),
          {LAYER "mlp.down_proj.weight_scale", "BF16", "[1,1]", &scales[0], 2},
          TENSOR(LAYER "mlp.down_proj.weight_shape", "I64", "[2]", shape),
          TENSOR(LAYER "mlp.up_proj.weight_packed", "I32", "[1,4]", codes),
          {LAYER "mlp.up_proj.weight_scale", "BF16", "[1,1]", &scales[1], 2},
          TENSOR(LAYER "mlp.up_proj.weight_shape", "I64", "[2]", shape));
    assert_refused(convert("in", "out", shipped("int4_group"), NULL), FPG_INVALID_ARGUMENT,
                   "up_proj.weight` would be rounded again");
    MUST(convert("in", "out", shipped("int4_group"),
                 &(request){INCLUDE("up_proj"), .takes_any_value = true}));
    assert_true(values_of("out", LAYER "mlp.down_proj.weight", NULL)[1] == -7);
}

TEST(the_config_describes_the_files) {
    const uint8_t codes[] = {0x38, 0x40};
    const uint16_t norm[] = {0x3F80, 0x3F80};
    start_folder(
        "{\"dtype\": \"bfloat16\", \"limit\": Infinity, \"text_config\": {\"torch_dtype\": "
        "\"bfloat16\", \"quantization_config\": {\"quant_method\": \"fp8\"}}}");
    WRITE("in/model.safetensors", TENSOR("a.weight", "F8_E4M3", "[1,2]", codes),
          {"a.weight_scale", "F32", "[]", threes, 4}, {"a.input_scale", "F32", "[]", threes, 4},
          TENSOR("b.weight", "BF16", "[1,2]", norm), TENSOR("norm.weight", "BF16", "[2]", norm));
    MUST(convert("in", "out", shipped("fp16"), NULL));
    assert_int_equal(
        shell("grep -q '\"limit\": Infinity' out/config.json && ! grep -q input_scale " OUT
              " && sed -i s/Infinity/0/ out/config.json"),
        0);
    assert_true(config_has(
        "{\"dtype\":\"float16\",\"limit\":0,\"text_config\":{\"torch_dtype\":\"float16\"}}"));
    MUST(convert(
        "in", "out", shipped("fp16"),
        &(request){.selection = {.patterns = &(fpg_name_pattern){.text = "b"}, .count = 1}}));
    assert_int_equal(shell("grep -q '\"dtype\": \"float32\"' out/config.json"), 0);

    start_folder("{\"model_type\": \"llama\"}");
    WRITE("in/model.safetensors", TENSOR(LAYER "mlp.up_proj.weight", "BF16", "[1,2]", norm));
    MUST(convert("in", "out", shipped("fp8_row"), NULL));
    assert_true(config_has("\"dtype\":\"bfloat16\""));
}

TEST(the_configs_type_holds_the_tensors_that_are_left) {
    const float mask = -1e9f;
    for (int is_large = 0; is_large < 2; is_large++) {
        const float embedding[] = {1, is_large ? -1e5f : -65504};
        start_folder("{\"model_type\": \"llama\", \"dtype\": \"bfloat16\"}");
        WRITE("in/model.safetensors", TENSOR(LAYER "mlp.up_proj.weight", "F32", "[2,32]", ones),
              TENSOR("model.embed_tokens.weight", "F32", "[1,2]", embedding),
              {LAYER "masked_bias", "F32", "[]", &mask, sizeof mask});
        MUST(convert("in", "out", shipped("fp16"), NULL));
        assert_true(config_has(is_large ? "\"float32\"" : "\"float16\""));
    }
}

// Each matrix of the stack is inputs x outputs, and must get the values of one cast of its
// transpose.
static void check_stack(const fpg_format *format, int64_t inputs, int64_t outputs) {
    uint64_t state = (uint64_t)inputs;
    const int64_t count = inputs * outputs;
    float *stack = random_weights(2 * count, &state);
    float *matrix = malloc((size_t)count * sizeof *matrix);
    uint8_t *memory = calloc((size_t)count, 8);
    start_folder("{\"model_type\": \"gpt_oss\"}");
    WRITE("in/model.safetensors",
          {LAYER "mlp.experts.down_proj", "F32",
           fpg_phrase_of("[2,%d,%d]", (int)inputs, (int)outputs).text, stack, (size_t)count * 8});
    MUST(convert("in", "out", format, &(request){.layout = "fpgen"}));
    const float *found = values_of("out", LAYER "mlp.experts.down_proj",
                                   fpg_phrase_of("F32[2,%d,%d]", (int)inputs, (int)outputs).text);
    const fpg_tensor floats = fpg_matrix(FPG_CPU, matrix, fpg_f32(), outputs, inputs);
    const fpg_tensor packed =
        fpg_scaled_matrix(FPG_CPU, memory, memory + 4 * count, format, outputs, inputs);
    for (int64_t first = 0; first < 2 * count; first += count) {
        for (int64_t i = 0; i < count; i++) {
            matrix[i] = stack[first + i % inputs * outputs + i / inputs];
        }
        MUST(fpg_cast(&floats, &packed, NULL));
        MUST(fpg_cast(&packed, &floats, NULL));
        for (int64_t i = 0; i < count; i++) {
            assert_true(found[first + i % inputs * outputs + i / inputs] == matrix[i]);
        }
    }
    free(memory);
    free(matrix);
    free(stack);
}

TEST(blocks_run_along_the_inputs_of_each_expert) {
    static const char *const names[] = {"fp8_tensor", "fp8_row", "fp8_block", "mxfp6_e2m3", "nf4"};
    for (size_t i = 0; i < FPG_COUNT(names); i++) {
        check_stack(shipped(names[i]), 37, 5);
        check_stack(shipped(names[i]), 131, 260);
        check_stack(shipped(names[i]), 1031, 1060);
    }
    check_stack(shipped("fp8_row"), 140000, 2);
}

int main(void) {
    enter_scratch();
    RUN_TESTS(CASE(a_known_type_goes_by_its_modules_and_not_by_names),
              CASE(another_tools_layout_needs_a_known_type),
              CASE(a_lone_files_stack_is_converted_if_asked),
              CASE(a_pattern_must_fit_a_tensor_or_a_tied_layer),
              CASE(fused_layers_share_a_global_scale),
              CASE(fused_layers_are_rounded_again_only_if_included),
              CASE(a_change_of_layout_leaves_unquantised_layers_alone),
              CASE(a_change_of_layout_keeps_every_quantised_weight_or_is_refused),
              CASE(the_config_describes_the_files),
              CASE(the_configs_type_holds_the_tensors_that_are_left),
              CASE(blocks_run_along_the_inputs_of_each_expert));
}
