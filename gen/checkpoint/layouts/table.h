// The table of checkpoint layouts.
#pragma once

#include "checkpoint/layouts/support/layout.h"

// NULL ends the table.
extern const fpg_checkpoint_layout *const fpg_checkpoint_layouts[];

// Finds the layout that has this `quant_method` and holds the format. If `name` is NULL, it is the
// first layout of another tool that holds the format and is not opt-in, or else fpgen's own.
fpg_status fpg_find_layout(const char *name, const fpg_format *format,
                           const fpg_checkpoint_layout **layout);

// Whether a file of this name beside the model's weights would be the layout's config.
bool fpg_is_config_file_of(const fpg_checkpoint_layout *layout, const fpg_model *model,
                           const char *name);
