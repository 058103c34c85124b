// A matrix product, from the caller's arguments to a job for a device.
#pragma once

#include "core/tensor.h"

typedef struct fpg_gemm_formats {
    const fpg_format *a, *b, *d;
    const fpg_format *c, *bias; // NULL where the term is absent
} fpg_gemm_formats;

// If the caller's D is transposed, this is the transposed product: A and B have changed places.
typedef struct fpg_gemm_call {
    fpg_gemm_formats formats;
    fpg_gemm_job job;
    bool is_transposed;
    fpg_device device;
    fpg_device scalars;
    fpg_stream stream;
    uint8_t *workspace;
    size_t workspace_bytes;
} fpg_gemm_call;

enum {
    FPG_WORKSPACE_ALIGNMENT = 256
};

// What a device's planner reports.
typedef struct fpg_gemm_choice {
    fpg_route route;
    size_t workspace_bytes; // from an aligned start
    double error_bound;
    char reason[1024];
} fpg_gemm_choice;

fpg_status fpg_read_gemm(const fpg_gemm_args *args, fpg_purpose purpose, fpg_gemm_call *call);

// Refuses a run that the plan made for `planned` does not cover.
fpg_status fpg_check_covered(const fpg_gemm_call *planned, const fpg_gemm_call *call);

// The bound for a result that took `roundings` steps, each with this relative error at most.
double fpg_error_bound(int64_t roundings, double unit);

// Sums in f32 that round to nearest: one step for each term, and those of the epilogue.
double fpg_f32_error_bound(int64_t depth);
