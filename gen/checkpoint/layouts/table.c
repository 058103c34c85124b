// The table of checkpoint layouts. To add one, write a file beside this one and list it here.
#include "checkpoint/layouts/table.h"

#include <string.h>

#include "checkpoint/layouts/fpgen.h"

extern const fpg_checkpoint_layout fpg_compressed_tensors_layout, fpg_gpt_oss_layout,
    fpg_modelopt_layout, fpg_fp8_layout, fpg_deepseek_layout, fpg_comfyui_layout,
    fpg_compressed_integers_layout, fpg_gptq_layout, fpg_awq_layout, fpg_auto_round_layout;

// An array goes to the first layout that detects it.
const fpg_checkpoint_layout *const fpg_checkpoint_layouts[] = {
    &fpg_own_layout,                 // as its record says
    &fpg_compressed_integers_layout, // weight_packed (I32) or weight (I8) + weight_scale + ...
    &fpg_compressed_tensors_layout,  // weight_packed (U8) + weight_scale
    &fpg_gpt_oss_layout,             // NAME_blocks + NAME_scales
    &fpg_modelopt_layout,            // weight (FP4 in U8) + weight_scale
    &fpg_fp8_layout,                 // weight + weight_scale
    &fpg_deepseek_layout,            // weight + weight_scale_inv
    &fpg_gptq_layout,                // qweight + qzeros + scales
    &fpg_awq_layout,                 // the same names
    &fpg_auto_round_layout,          // a config for either of those
    &fpg_comfyui_layout,             // only a config
    NULL,
};

fpg_status fpg_find_layout(const char *name, const fpg_format *format,
                           const fpg_checkpoint_layout **layout) {
    fpg_phrase formats = {{0}};
    for (const fpg_checkpoint_layout *const *l = fpg_checkpoint_layouts; *l; l++) {
        *layout = *l;
        if ((*l)->find_format &&
            (name ? strcmp(name, (*l)->quant_method) == 0 : !(*l)->is_opt_in)) {
            if ((*l)->find_format(format)) {
                return FPG_OK;
            }
            formats =
                fpg_phrase_of("%s%s%s", (*l)->formats, *formats.text ? "; and " : "", formats.text);
        }
    }
    *layout = &fpg_own_layout;
    if (!name || strcmp(name, fpg_own_layout.quant_method) == 0) {
        return FPG_OK;
    }
    return *formats.text ? FPG_INVALID("the %s layout cannot hold %s. It holds only %s", name,
                                       format->description.name, formats.text)
                         : FPG_INVALID("fpgen writes no layout called `%.80s`", name);
}

bool fpg_is_config_file_of(const fpg_checkpoint_layout *layout, const fpg_model *model,
                           const char *name) {
    return name && layout->config_file && strcmp(name, layout->config_file) == 0 &&
           (!layout->config_file_suffix || fpg_has_array_ending(model, layout->config_file_suffix));
}
