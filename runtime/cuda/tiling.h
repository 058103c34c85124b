// The shape of the generated GEMM for one product on one GPU.
#pragma once

#include "cuda/carrier.h"
#include "tiles.h"

enum {
    FPG_LEAST_SHARED_BYTES = 99 * 1024 // that a block may have, on any GPU from sm_80 on
};

typedef struct fpg_tiling {
    int tile_columns;
    int threads;
    int stages;
    int shared_bytes;
} fpg_tiling;

fpg_tiling fpg_choose_tiling(const fpg_carriers *carriers, fpg_shape shape, int processors,
                             int most_shared_bytes);
