// Lays out the candidates of `scale_rule: search`, which templates/numeric/scale_search.h tries.
#pragma once

#include "format/description.h"
#include "fpgen/kernels/numeric/scale_rule.h"

// Adds the search's constants to a rule that has all its others.
void fpg_derive_search(const fpg_scaled_parts *parts, fpg_rule *rule);
