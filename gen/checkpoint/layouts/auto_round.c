// AutoRound's own `quant_method`, which fpgen only reads. Its `packing_format` names one of the
// packings of GPTQ and AWQ, so gptq.c detects the weights.
#include "checkpoint/layouts/support/layout.h"
#include "checkpoint/layouts/support/qweights.h"

static fpg_status read_config(fpg_declared *d, const fpg_config_place *at, const json_t *config) {
    const char *packing = json_string_value(json_object_get(config, "packing_format"));
    return packing ? fpg_read_qweight_config(d, at, config, fpg_ends_with(packing, "awq"))
                   : fpg_refuse_file(at->path, "%s gives no `packing_format`; " FPG_DEQUANTISE_HINT,
                                     at->source);
}

const fpg_checkpoint_layout fpg_auto_round_layout = {
    .quant_method = "auto-round",
    .config_file = "quantization_config.json",
    .config_file_suffix = FPG_QWEIGHT,
    .config_rules = fpg_qweight_rules,
    .read_config = read_config,
};
