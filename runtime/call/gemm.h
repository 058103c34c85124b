// Checks the arguments of a GEMM and turns them into an fpg_gemm_call, which the CPU and the GPU
// both take. Also splits a call into panels, and computes error bounds.
#pragma once

#include "call/tensor.h"

typedef struct fpg_gemm_formats {
    const fpg_format *a, *b, *d;
    const fpg_format *c, *bias; // NULL if the GEMM has no such term
} fpg_gemm_formats;

// Kernels write only a row-major D. If the caller's D is transposed, the call describes D^T = B^T x
// A^T instead, so A and B have changed places, and `is_transposed` is set.
typedef struct fpg_gemm_call {
    fpg_gemm_formats formats;
    fpg_gemm_params params;
    bool is_transposed;
    bool is_gpu_prepacked;           // B is in the GPU's prepacked layout
    bool needs_fixups;               // see fpg_weights
    int max_scale_exponent;          // likewise
    bool has_rounded_weights;        // the weights were prepacked with FPG_OPERANDS_MAY_ROUND
    bool has_weights;                // B comes from an fpg_weights, in any layout
    bool is_unseeded;                // the caller has not chosen the random bits
    const struct fpg_panels *panels; // B, if the CPU has prepacked it
    fpg_accumulation accumulation;
    fpg_operands operands;
    bool is_batch_invariant;
    fpg_device device;
    fpg_device scalars;
    fpg_stream stream;
    uint8_t *workspace;
    size_t workspace_bytes;
} fpg_gemm_call;

enum {
    FPG_WORKSPACE_ALIGNMENT = 256,
    FPG_MAX_GROUPS = 1 << 16,
    FPG_EPILOGUE_ROUNDINGS = 8, // the most roundings that one term meets in the epilogue
    FPG_SCALE_ROUNDINGS = 4     // further roundings if an operand has block scales
};

// How many elements along K share one of an operand's block scales, or 0 if all of K does.
static inline uint32_t fpg_scale_block_k(const fpg_format *scaled, bool is_k_major) {
    return is_k_major ? scaled->rule.block_columns : scaled->rule.block_rows;
}

// Where a kernel applies an operand's block scales, unless it applies them while it promotes its
// accumulator. A scale that spans all of K can wait for the epilogue, unless it has an offset.
static inline fpg_scale_place fpg_default_scale_place(const fpg_format *format, bool is_k_major) {
    if (!fpg_is_scaled(format)) {
        return FPG_UNSCALED;
    }
    return fpg_scale_block_k(format, is_k_major) || format->rule.scales_each_element ||
                   format->rule.has_offset
               ? FPG_AT_DECODING
               : FPG_AT_EPILOGUE;
}

// Whether an operand's tensor scale is multiplied into each block scale before decoding, instead of
// being applied in the epilogue.
static inline bool fpg_joins_scales(const fpg_format *format) {
    return format->rule.scales_each_element && format->rule.has_tensor_scale;
}

// For a GEMM whose K is 0, which has no blocks and so no scales to read.
static inline void fpg_drop_block_scales(fpg_gemm_call *call) {
    call->formats.a = fpg_element_of(call->formats.a);
    call->formats.b = fpg_element_of(call->formats.b);
    call->is_gpu_prepacked = false;
}

// What the CPU's or the GPU's planner reports about a plan.
typedef struct fpg_plan_report {
    fpg_route route;
    size_t workspace_bytes; // for a workspace that starts at FPG_WORKSPACE_ALIGNMENT
    double error_bound;
    char reason[2048];
} fpg_plan_report;

// Copies the caller's options, which may be NULL, and checks them. The copy's padding is zero.
fpg_status fpg_read_gemm_options(const fpg_gemm_options *theirs, fpg_gemm_options *ours);

// The tensors need no data, and nothing is checked for overlap.
fpg_status fpg_read_gemm_to_plan(const fpg_gemm_args *args, fpg_gemm_call *call);

// The run uses only the first `workspace_bytes` of the caller's workspace, so the overlap check
// lets other operands lie after those.
fpg_status fpg_read_gemm_to_run(const fpg_gemm_args *args, size_t workspace_bytes,
                                fpg_gemm_call *call);

// Refuses a run that the plan made for `planned` does not cover.
fpg_status fpg_check_covered(const fpg_gemm_call *planned, const fpg_gemm_call *call);

// Where a part of a matrix starts. The row and the column are multiples of 8, so that the part
// starts on a byte in every format.
typedef struct fpg_origin {
    int64_t batch, row, column;
} fpg_origin;

// A view of the same tensor and scales that starts at `origin`.
fpg_view fpg_view_from(fpg_view view, const fpg_format *format, fpg_origin origin);

// The GEMM for the panel of D that starts at `origin`. The panel is cut short at D's edges.
fpg_gemm_call fpg_gemm_panel(const fpg_gemm_call *call, fpg_origin origin, fpg_shape panel);

// Moves `origin` to the next panel, in row-major order. Returns false after the last one.
bool fpg_next_panel(fpg_origin *origin, fpg_shape panel, fpg_shape shape);

// The relative error bound after `roundings` roundings, each of which is off by at most `unit`.
double fpg_error_bound(int64_t roundings, double unit);

// The bound for an f32 accumulator that rounds to nearest: K roundings, and then the epilogue's.
double fpg_f32_error_bound(int64_t k);

// The bound after one more rounding, whose relative error is at most `error`.
static inline double fpg_compound_error(double bound, double error) {
    return bound + error + bound * error;
}

// Adds the roundings of applying the operands' scales, if they have any.
static inline double fpg_scaled_error_bound(const fpg_gemm_formats *formats, double bound) {
    return fpg_is_scaled(formats->a) || fpg_is_scaled(formats->b)
               ? fpg_compound_error(bound, fpg_error_bound(FPG_SCALE_ROUNDINGS, 0x1p-24))
               : bound;
}

double fpg_activated_error_bound(double bound, fpg_activation activation);
