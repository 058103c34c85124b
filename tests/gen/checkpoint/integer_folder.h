// The folder "in", with one linear layer of a Llama, for the tests of integer layouts.
#pragma once

#include "gen/checkpoint/rig.h"

#define MODEL "in/model.safetensors"
#define MODULE "model.layers.0.mlp.up_proj"
#define L(suffix) MODULE "." suffix
#define COMPRESSED(keys) \
    "'quant_method': 'compressed-tensors', 'config_groups': {'g': {'weights': {" keys "}}}"

// `quantisation` is the inside of its `quantization_config`, with ' for each quotation mark.
static inline void start_folder(const char *quantisation) {
    assert_int_equal(shell("rm -rf in && mkdir in"), 0);
    char config[1024];
    snprintf(config, sizeof config,
             "{'model_type': 'llama', 'architectures': ['LlamaForCausalLM'], "
             "'dtype': 'float16', 'quantization_config': {%s}}",
             quantisation);
    write_json("in/config.json", config);
}
