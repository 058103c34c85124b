// Model folders: which tensors change, and what becomes of the index, the config and the rest.
#include <unistd.h>

#include "emit/describe.h"
#include "gen/checkpoint/rig.h"

static const float ones[64] = {1, 1, 1, 1};
static const float threes[64] = {3};

static void start_folder(const char *config) {
    assert_int_equal(shell("rm -rf in && mkdir in"), 0);
    write_text("in/config.json", config);
}

static void check_json(const char *path, const char *key, const char *wanted) {
    json_t *whole = json_load_file(path, 0, NULL);
    assert_non_null(whole);
    char *text = json_dumps(json_object_get(whole, key), JSON_COMPACT | JSON_ENCODE_ANY);
    assert_true(!text == !wanted);
    if (text && wanted) {
        assert_contains(text, wanted);
    }
    free(text);
    json_decref(whole);
}

TEST(a_lone_files_tensors_are_chosen_by_rank_and_name) {
    static const struct {
        const char *name, *dtype, *shape;
        fpg_choice choice;
    } wanted[] = {
        {"a.conv.weight", "F32", "[2,1,32]", FPG_LEFT_OTHER},
        {"a.input_scale", "F32", "[2,32]", FPG_LEFT_OTHER},
        {"a.mlp.experts.0.gate_proj.weight", "F32", "[2,32]", FPG_SELECTED},
        {"a.mlp.gate.weight", "F32", "[2,32]", FPG_LEFT_ROUTER},
        {"a.mlp.shared_experts.up_proj.weight", "F32", "[2,32]", FPG_SELECTED},
        {"a.norm.weight", "F32", "[64]", FPG_LEFT_VECTOR},
        {"a.q.bias", "F32", "[2,32]", FPG_LEFT_OTHER},
        {"embed_tokens.weight", "F32", "[2,32]", FPG_LEFT_EMBEDDING},
        {"ids", "I32", "[2,32]", FPG_LEFT_INTEGERS},
        {"layers.1.weight", "F32", "[2,32]", FPG_LEFT_EXCLUDED},
        {"layers.11.weight", "F32", "[2,32]", FPG_SELECTED},
        {"lm_head.weight", "F32", "[2,32]", FPG_SELECTED},
        {"shared.weight", "F32", "[2,32]", FPG_LEFT_EMBEDDING},
    };
    fpg_name_pattern patterns[] = {{"lm_*", false, false},
                                   {"layers.1", false, false},
                                   {"lm_head", true, false},
                                   {"ids", true, false},
                                   {"layer", true, false}};
    tensor tensors[FPG_COUNT(wanted) + 1] = {{0}};
    fpg_choice choices[FPG_COUNT(wanted)];
    for (size_t i = 0; i < FPG_COUNT(wanted); i++) {
        tensors[i] = (tensor)TENSOR(wanted[i].name, wanted[i].dtype, wanted[i].shape, ones);
    }
    write_tensors("in.safetensors", tensors);
    fpg_model model;
    MUST(fpg_open_model("in.safetensors", NULL, &model));
    MUST(fpg_select_weights(
        &model, &(fpg_selection){.patterns = patterns, .count = FPG_COUNT(patterns)}, choices));
    for (size_t i = 0; i < FPG_COUNT(wanted); i++) {
        assert_int_equal(choices[i], wanted[i].choice);
    }
    assert_true(patterns[3].has_matched && !patterns[4].has_matched);
    fpg_close_model(&model);
}

TEST(scales_are_found_in_another_shard) {
    const uint8_t codes[] = {0x38, 0x40};
    start_folder(
        "\xEF\xBB\xBF{\"eps\": 1e-05,\r\n\"quantization_config\": {\"quant_method\": \"fp8\"}}");
    WRITE("in/1.safetensors", TENSOR("a.weight", "F8_E4M3", "[1,2]", codes));
    WRITE("in/2.safetensors", {"a.weight_scale_inv", "F32", "[1,1]", threes, 4});
    WRITE("in/3.safetensors", TENSOR("norm.weight", "F32", "[64]", ones));
    write_text("in/model.safetensors.index.json",
               "{\"metadata\": {\"total_size\": 1, \"kept\": 2}, \"weight_map\": {\"a.weight\": "
               "\"1.safetensors\", \"a.weight_scale_inv\": \"2.safetensors\", \"norm.weight\": "
               "\"3.safetensors\"}}");
    MUST(convert("in", "out", shipped("bf16"), NULL));
    assert_memory_equal(stored("out/1.safetensors", "a.weight", "BF16[1,2]", NULL),
                        ((uint16_t[]){0x4040, 0x40C0}), 4);
    assert_int_not_equal(access("out/2.safetensors", F_OK), 0);
    check_json("out/model.safetensors.index.json", "weight_map",
               "{\"a.weight\":\"1.safetensors\",\"norm.weight\":\"3.safetensors\"}");
    check_json("out/model.safetensors.index.json", "metadata", "{\"total_size\":260,\"kept\":2}");
    check_json("out/config.json", "quantization_config", NULL);
    assert_int_equal(shell("grep -q ': 1e-05,$' out/config.json"), 0);
    assert_true(values_of("in", "a.weight", "F32[1,2]")[1] == 6);
}

TEST(the_config_describes_what_was_written) {
    start_folder("{\"model_type\": \"llama\", \"torch_dtype\": \"float32\"}");
    WRITE("in/model.safetensors", TENSOR("layers.0.mlp.up_proj.weight", "F32", "[2,32]", ones),
          TENSOR("layers.0.mlp.down_proj.weight", "F32", "[4,16]", ones),
          TENSOR("embed_tokens.weight", "F32", "[2,32]", ones));
    MUST(convert("in", "out", shipped("mxfp4"), NULL));
    check_json("out/config.json", "quantization_config", "\"format\":\"mxfp4-pack-quantized\"");
    check_json("out/config.json", "quantization_config",
               "\"ignore\":[\"embed_tokens\",\"layers.0.mlp.down_proj\",");
    check_json("out/config.json", "quantization_config", ",\"lm_head\",");
    stored("out/model.safetensors", "layers.0.mlp.down_proj.weight", "F32[4,16]", NULL);

    fpg_name_pattern pattern = {.text = "up_proj"};
    assert_refused(convert("out", "again", shipped("fp8_row"),
                           &(request){.selection = {.patterns = &pattern, .count = 1}}),
                   FPG_INVALID_ARGUMENT, "up_proj.weight` is quantised and excluded");
    MUST(convert("out", "again", shipped("nf4"), NULL));
    check_json("again/config.json", "quantization_config", "{\"quant_method\":\"fpgen\"}");
    MUST(convert("again", "out", shipped("fp16"), NULL));
    check_json("out/config.json", "quantization_config", NULL);
    check_json("out/config.json", "torch_dtype", "float16");
}

TEST(other_files_come_along_but_not_other_weights) {
    start_folder("{}");
    WRITE("blob", TENSOR("a.weight", "F32", "[2,32]", ones));
    assert_int_equal(
        shell("cd in && ln -s ../blob model.safetensors && ln -s ../blob tokenizer.json && "
              "mkdir code .git && echo x | tee code/a.py .git/HEAD >pytorch_model.bin && "
              ": >empty && mkfifo pipe && ln -s . loop"),
        0);
    MUST(convert("in/", "out/", shipped("nf4"), NULL));
    assert_int_equal(shell("cmp blob out/tokenizer.json && cmp in/code/a.py out/code/a.py && "
                           "test \"$(ls -A out | xargs)\" = "
                           "'code config.json empty model.safetensors tokenizer.json'"),
                     0);
}

TEST(an_index_cannot_lead_outside_its_folder) {
    static const char *const faults[][2] = {
        {"../blob.safetensors", "not a .safetensors file in the folder itself"},
        {"/blob.safetensors", "not a .safetensors file in the folder itself"},
        {"config.json", "not a .safetensors file in the folder itself"},
        {"1.safetensors", "puts `b` in `1.safetensors`, which lacks it"},
    };
    start_folder("{}");
    WRITE("blob.safetensors", TENSOR("b", "F32", "[2,32]", ones));
    WRITE("in/1.safetensors", TENSOR("a", "F32", "[2,32]", ones));
    for (size_t i = 0; i < FPG_COUNT(faults); i++) {
        write_text("in/model.safetensors.index.json",
                   fpg_phrase_of("{\"weight_map\": {\"b\": \"%s\"}}", faults[i][0]).text);
        assert_refused(convert("in", "out", fpg_f32(), NULL), FPG_INVALID_ARGUMENT, faults[i][1]);
    }
}

TEST(an_unknown_method_is_refused) {
    start_folder("{\"quantization_config\": {\"quant_method\": \"hqq\"}}");
    WRITE("in/model.safetensors", TENSOR("a.qweight", "I32", "[2,32]", ones));
    assert_refused(convert("in", "out", fpg_f32(), NULL), FPG_INVALID_ARGUMENT,
                   "quantised by `hqq`");
}

int main(void) {
    enter_scratch();
    RUN_TESTS(CASE(a_lone_files_tensors_are_chosen_by_rank_and_name),
              CASE(scales_are_found_in_another_shard), CASE(the_config_describes_what_was_written),
              CASE(other_files_come_along_but_not_other_weights),
              CASE(an_index_cannot_lead_outside_its_folder), CASE(an_unknown_method_is_refused));
}
