// Benchmarks: each times the product beside its baseline, checks its results, and prints one row.
#pragma once

#include "check/paths.h"
#include "core/format.h"

typedef struct fpg_bench {
    bool is_quick; // small sizes, which show that it runs and nothing else
    int wrong;     // rows whose results were wrong
} fpg_bench;

// Something to time. `run` may only queue its work on the device's default stream.
typedef struct fpg_contender {
    fpg_status (*run)(const void *state);
    const void *state;
    double amount; // of one run, in the row's unit times seconds
    double rate;   // the result
} fpg_contender;

// In seconds, from any start.
double fpg_now(void);

// Takes turns between the two, and gives each the rate of its median turn.
fpg_status fpg_race(const fpg_bench *bench, fpg_device device, fpg_contender *product,
                    fpg_contender *baseline);

typedef struct fpg_bench_row {
    char work[160];
    char baseline[32];
    const char *unit;
    double target;    // 0 if there is none
    bool is_duration; // less is better
    char fault[256];
} fpg_bench_row;

void fpg_print_heading(void);
void fpg_print_row(fpg_bench *bench, const fpg_bench_row *row, double rate, double baseline_rate);

// The ratio that casts between f32 and this format should reach, or 0 if there is no target.
double fpg_cast_target(fpg_device device, const fpg_format *format);

// Casts to the format and back, plain and fused, beside a copy. The CPU uses one thread.
fpg_status fpg_bench_casts(fpg_bench *bench, fpg_device device, const fpg_format *format);

// An M x side x side product on the GPU, beside cuBLASLt called directly on the same values.
typedef struct fpg_gemm_bench {
    const fpg_format *a, *b;
    int64_t side;
    int64_t m; // 0 for a square product; any other makes B packed weights
    fpg_route route;
    fpg_accumulation accumulation;
    unsigned engines;        // that the plan is held to, or 0
    unsigned baseline_kinds; // that cuBLASLt may use, or 0 for all that the GPU has
    double target;           // on sm_90
} fpg_gemm_bench;

fpg_status fpg_bench_gemm(fpg_bench *bench, const fpg_gemm_bench *what);

// The products that have targets, and a few beside them.
fpg_status fpg_bench_standard_products(fpg_bench *bench);

// A format as both operands on either route, and as weights.
fpg_status fpg_bench_products_of(fpg_bench *bench, const fpg_format *format);

// How long a new format's first cast and first plan take, and a kernel from the disk cache.
fpg_status fpg_bench_first_use(fpg_bench *bench);
