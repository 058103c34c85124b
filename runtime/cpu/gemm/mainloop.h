// One thread's mainloop along K, for some rows of A and one panel of B.
#pragma once

#include "cpu/gemm/activations.h"
#include "cpu/gemm/panels.h"

enum {
    FPG_MAX_TILE_ROWS = 256,
    FPG_ROW_GROUP = 8 // a multiple of 8 rows starts on a byte, however A is stored
};

// One thread's buffers. Most GEMMs touch only the first few.
typedef struct fpg_mainloop_buffers {
    uint32_t tile[FPG_K_BLOCK * FPG_PANEL];
    float b_scales[FPG_MAX_BLOCK_SCALES + FPG_STEP];
    float b_offsets[FPG_MAX_BLOCK_SCALES + FPG_STEP];
    fpg_prepack_buffers prepack;
    float decoded_b[FPG_K_BLOCK * FPG_PANEL];
    float decoded_a[FPG_ROW_GROUP * FPG_K_BLOCK];
} fpg_mainloop_buffers;

typedef struct fpg_mainloop {
    const fpg_gemm_call *call;
    fpg_b_source b;
    fpg_activations a;
    bool takes_dot_products; // use gemm_dot.inc: B is plain and K-major, and has no kernel
    int64_t first_row;       // where the staged rows lie in A
} fpg_mainloop;

// The accumulators for one panel. `row` counts from the first staged row. If A is transposed, it is
// a multiple of FPG_ROW_GROUP.
typedef struct fpg_panel_acc {
    int64_t batch, row, rows, column;
    float *floats; // FPG_PANEL for each row, even at the edge of N
} fpg_panel_acc;

// Overwrites the accumulators. It applies the scales along K, and leaves the rest to the epilogue.
void fpg_run_mainloop(const fpg_mainloop *loop, const fpg_panel_acc *acc_tile,
                      fpg_mainloop_buffers *buffers);
