// Derives the constants with which templates/numeric/scale_rule.h chooses a scaled format's scales.
#pragma once

#include "format/description.h"
#include "fpgen/kernels/numeric/scale_rule.h"

fpg_rule fpg_derive_rule(const fpg_scaling *scaling, const fpg_scaled_parts *parts);

// The rule of a spec that names none. It is also where `search` starts.
fpg_scale_rule fpg_usual_rule(const fpg_description *scale, bool has_offset);
