// Chooses scales and offsets under the rules that need more than a block's amax: offsets, signed
// scales, `mean` and `search`. Any tensor scale must be known by then.
#pragma once

#include "cpu/cast/row_chunks.h"

// For the blocks of the reader's region, which are at most FPG_MAX_RANGES. It writes their entries
// densely, in row-major order.
void fpg_choose_region_by_range(fpg_chunk_reader *reader, uint8_t *entries);

// For the one block of a matrix under `block: tensor`. It needs the default floating-point
// environment.
void fpg_choose_matrix_by_range(const fpg_cpu_source *source, int threads, int64_t batch,
                                uint8_t *entry);
