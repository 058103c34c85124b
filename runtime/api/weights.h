// What planning and precompiling need to know of weights that have not been made.
#pragma once

#include "call/weights.h"
#include "cuda/driver/context.h"

// The format in which fpg_weights_pack copies block scales. A scale and its offset have different
// formats, so their entries are copied as bytes.
fpg_status fpg_format_of_copied_scales(const fpg_format *scaled, const fpg_format **format);

// Describes what fpg_weights_pack would make of a B with no rare codes, and allocates nothing. The
// GPU may be absent.
fpg_status fpg_describe_gpu_weights(const fpg_gpu *gpu, const fpg_tensor *b,
                                    const fpg_format *activations, fpg_operands operands,
                                    fpg_weights *weights);
