// The layout of AutoGPTQ and GPTQModel, which fpgen only reads. A weight of [N, K] with codes of B
// bits, in G groups, is (code - zero point) x scale:
//
//     qweight  I32 [K x B/32, N]
//     qzeros   I32 [G, N x B/32]; the format `gptq` stores each less 1, and `gptq_v2` does not
//     scales   [G, N]
//     g_idx    I32 [K], the group of each column, which `desc_act` permutes
#include "checkpoint/layouts/support/layout.h"
#include "checkpoint/layouts/support/qweights.h"

static fpg_status read_config(fpg_declared *d, const fpg_config_place *at, const json_t *config) {
    return fpg_read_qweight_config(d, at, config, false);
}

const fpg_checkpoint_layout fpg_gptq_layout = {
    .quant_method = "gptq",
    .config_file = "quantize_config.json",
    .config_file_suffix = FPG_QWEIGHT,
    .config_rules = fpg_qweight_rules,
    .read_config = read_config,
    .detect_weight = fpg_detect_qweight,
};
