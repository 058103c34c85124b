// Brings a whole weight from any layout into memory.
#pragma once

#include "checkpoint/model.h"

// Whether the file holds the weight's codes or scales in another order than memory does.
bool fpg_needs_unpacking(const fpg_weight *weight);

// Fills a dense matrix of `format`, which must hold the weight's values without rounding. `scales`
// is NULL for an unscaled format.
fpg_status fpg_unpack_weight(const fpg_weight *weight, const fpg_format *format, void *codes,
                             void *scales);
