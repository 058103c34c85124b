// Checks that the reader of a folder (transformers or vLLM) will load it correctly in another
// tool's layout. A reader that lacks support often gives wrong numbers instead of an error.
#pragma once

#include "checkpoint/layouts/support/layout.h"

// Deselects the weights that the reader needs unquantised. If the reader would still misread the
// folder, this refuses it and names the alternatives.
fpg_status fpg_fit_to_reader(const fpg_layout_request *request);

// Whether the reader runs the weights with one fpg_fusion_key as one GEMM.
bool fpg_reader_fuses_layers(const char *reader);
