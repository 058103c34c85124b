// The reference for `scale_rule: search`.
#pragma once

#include "verify/rule_reference.h"

fpg_reference_entry fpg_reference_searched_entry(const fpg_reference_block *b);
