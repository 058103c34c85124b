// What the two files of the compressed-tensors layout share.
#pragma once

#include "checkpoint/layouts/support/layout.h"

#define FPG_COMPRESSED_TENSORS "compressed-tensors"

// A weight-only config with one group. It takes over `weights`, and is NULL if memory has run out.
json_t *fpg_compressed_tensors_config(const fpg_layout_request *request, const char *format,
                                      json_t *weights);
