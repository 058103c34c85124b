// What GPTQ and AWQ share: a layer's `qweight`, `qzeros` and `scales`, and most of their config.
#pragma once

#include "checkpoint/layouts/support/integer_weights.h"

#define FPG_QWEIGHT ".qweight"

// The keys of AutoGPTQ, AutoAWQ, GPTQModel, Optimum, AutoRound and transformers.
extern const fpg_config_rule fpg_qweight_rules[];

// Declares the config's format, its scheme, and those of its overrides for some layers.
fpg_status fpg_read_qweight_config(fpg_declared *d, const fpg_config_place *at,
                                   const json_t *config, bool is_awq);

// If `array` is a `qweight`, adds its weight as the declared format packs it.
fpg_status fpg_detect_qweight(fpg_model *model, const fpg_array *array);

extern const fpg_packing fpg_awq_packing, fpg_qweight_scale_packing;
