#include "cuda/tiling.h"

enum {
    MOST_STAGES = 4,
    NARROW = 128,
    WIDE = 256
};

// As templates/operand.cuh lays them out; the kernel asserts that this is enough.
static int operand_bytes(const fpg_carried *operand, int outer, int stages) {
    const int64_t tile_bits = operand->is_carrier ? 0 : fpg_storage_bits(operand->carrier);
    return outer * FPG_TILE_DEPTH * (int)(stages * fpg_storage_bits(operand->scaled) + tile_bits) /
           8;
}

static fpg_tiling tiling_with(const fpg_carriers *carriers, int columns, int stages) {
    const int warps = FPG_TILE_ROWS / FPG_WARP_SIDE * (columns / FPG_WARP_SIDE);
    const int slabs = warps * FPG_SLAB_ROWS * FPG_SLAB_PITCH * (int)sizeof(float);
    const int rings = operand_bytes(&carriers->a, FPG_TILE_ROWS, stages) +
                      operand_bytes(&carriers->b, columns, stages);
    return (fpg_tiling){columns, 32 * warps, stages, rings > slabs ? rings : slabs};
}

fpg_tiling fpg_choose_tiling(const fpg_carriers *carriers, fpg_shape shape, int processors,
                             int most_shared_bytes) {
    // A wide tile reads a quarter less for each product, but must not leave processors idle.
    const bool is_wide = shape.columns > NARROW && fpg_tile_count(shape, WIDE) >= processors &&
                         tiling_with(carriers, WIDE, 3).shared_bytes <= most_shared_bytes;
    fpg_tiling tiling = tiling_with(carriers, is_wide ? WIDE : NARROW, MOST_STAGES);
    while (tiling.shared_bytes > most_shared_bytes && tiling.stages > 2) {
        tiling = tiling_with(carriers, tiling.tile_columns, tiling.stages - 1);
    }
    return tiling;
}
