// A conversion *repacks* a folder if it moves quantised weights to or from another tool's layout
// with their values intact. The model may have been calibrated, and its maker chose which layers to
// quantise, so a repacking rounds only the weights that a pattern includes.
#pragma once

#include "checkpoint/convert/conversion.h"

// If the conversion repacks, leaves the unquantised weights as they are, and refuses to round a
// quantised one again. Each weight's `is_transcoded` must be set.
fpg_status fpg_plan_repacking(const fpg_selection *selection, fpg_conversion *conversion);

// Links the selected weights that must be rounded under one tensor scale, through `next_fused`.
fpg_status fpg_link_fused_weights(fpg_conversion *conversion);
