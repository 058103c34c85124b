#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/bench.h"
#include "check/samples.h"
#include "core/cast.h"
#include "cpu/cast.h"

enum {
    PATTERN = 1 << 18, // random values, which repeat to fill the arrays
    WINDOW = 1 << 12,  // elements that are checked in each of several places
    WINDOWS = 8
};

typedef struct {
    fpg_device device;
    int64_t count;
    void *floats, *words, *decoded;
} arrays;

typedef struct {
    fpg_tensor source, destination;
} cast;

static fpg_status run_cast(const void *state) {
    const cast *c = state;
    if (c->source.device == FPG_CUDA) {
        return fpg_cast(&c->source, &c->destination, NULL);
    }
    fpg_cast_call call;
    fpg_cpu cpu;
    FPG_TRY(fpg_read_cast(&c->source, &c->destination, NULL, FPG_TO_RUN, &call));
    FPG_TRY(fpg_cpu_get(&cpu));
    cpu.threads = 1;
    fpg_cpu_cast(&cpu, &call);
    return FPG_OK;
}

static fpg_status run_copy(const void *state) {
    const arrays *a = state;
    return fpg_copy(a->device, a->floats, a->device, a->decoded, (size_t)a->count * sizeof(float),
                    NULL);
}

static fpg_status fetch_window(const fpg_tensor *t, int64_t first, uint8_t *window) {
    return fpg_copy(t->device, (uint8_t *)t->data + fpg_row_bytes(t->format, first), FPG_CPU,
                    window, (size_t)fpg_row_bytes(t->format, WINDOW), NULL);
}

static fpg_status check_windows(const cast *c, fpg_bench_row *row) {
    const fpg_format *from = c->source.format;
    const fpg_format *to = c->destination.format;
    for (int64_t w = 0; w < WINDOWS; w++) {
        uint8_t source[4 * WINDOW];
        uint8_t result[4 * WINDOW];
        const int64_t first = (c->source.columns - WINDOW) / 8 * w / (WINDOWS - 1) * 8;
        FPG_TRY(fetch_window(&c->source, first, source));
        FPG_TRY(fetch_window(&c->destination, first, result));
        for (int64_t i = 0; i < WINDOW && !row->fault[0]; i++) {
            const uint64_t word = fpg_reference_load(source, i, fpg_storage_bits(from));
            const uint32_t random = fpg_reference_random(0, (uint64_t)(first + i));
            if (fpg_reference_load(result, i, fpg_storage_bits(to)) !=
                fpg_reference_convert(from, to, word, random)) {
                snprintf(row->fault, sizeof row->fault, "element %" PRId64 " is wrong", first + i);
            }
        }
    }
    return FPG_OK;
}

double fpg_cast_target(fpg_device device, const fpg_format *format) {
    const int64_t bits = fpg_storage_bits(format);
    if (format->description.rounding != FPG_ROUND_NEAREST_EVEN && device == FPG_CPU) {
        return 0;
    }
    return device == FPG_CPU ? 0.6 * (bits <= 8) : 0.85 * (bits == 8 || bits == 16);
}

static fpg_status time_cast(fpg_bench *bench, const arrays *a, const cast *c, double target) {
    const fpg_format *from = c->source.format;
    const fpg_format *to = c->destination.format;
    const double bytes = (double)(fpg_row_bytes(from, a->count) + fpg_row_bytes(to, a->count));
    fpg_contender product = {run_cast, c, bytes / 1e9, 0};
    fpg_contender baseline = {run_copy, a, 8 * (double)a->count / 1e9, 0};
    fpg_bench_row row = {.unit = "GB/s", .target = target};
    snprintf(row.work, sizeof row.work, "%s cast %s -> %s", a->device == FPG_CPU ? "CPU" : "GPU",
             from->description.name, to->description.name);
    snprintf(row.baseline, sizeof row.baseline, a->device == FPG_CPU ? "memcpy" : "device copy");
    FPG_TRY(fpg_race(bench, a->device, &product, &baseline));
    FPG_TRY(run_cast(c)); // the baseline has written over the floats
    FPG_TRY(check_windows(c, &row));
    fpg_print_row(bench, &row, product.rate, baseline.rate);
    return FPG_OK;
}

static fpg_status fill(const arrays *a, const fpg_held *pattern) {
    FPG_TRY(fpg_fill_random(pattern, 1));
    FPG_TRY(fpg_copy(FPG_CPU, pattern->block, a->device, a->floats, pattern->bytes, NULL));
    for (size_t done = pattern->bytes; done < (size_t)a->count * sizeof(float); done *= 2) {
        FPG_TRY(fpg_copy(a->device, a->floats, a->device, (uint8_t *)a->floats + done, done, NULL));
    }
    return FPG_OK;
}

static fpg_status time_both_ways(fpg_bench *bench, arrays *a, fpg_held *pattern,
                                 const fpg_format *format) {
    FPG_TRY(fpg_hold(fpg_f32(), 1, fpg_smaller(PATTERN, a->count), pattern));
    FPG_TRY(fpg_alloc(a->device, (size_t)a->count * sizeof(float), &a->floats));
    FPG_TRY(fpg_alloc(a->device, (size_t)a->count * sizeof(float), &a->decoded));
    FPG_TRY(fpg_alloc(a->device, (size_t)fpg_row_bytes(format, a->count), &a->words));
    FPG_TRY(fill(a, pattern));
    const fpg_tensor words = fpg_matrix(a->device, a->words, format, 1, a->count);
    const cast encode = {fpg_matrix(a->device, a->floats, fpg_f32(), 1, a->count), words};
    const cast decode = {words, fpg_matrix(a->device, a->decoded, fpg_f32(), 1, a->count)};
    FPG_TRY(time_cast(bench, a, &encode, fpg_cast_target(a->device, format)));
    return time_cast(bench, a, &decode, fpg_cast_target(a->device, format));
}

fpg_status fpg_bench_casts(fpg_bench *bench, fpg_device device, const fpg_format *format) {
    const int full_size = device == FPG_CPU ? 26 : 28;
    arrays a = {.device = device, .count = INT64_C(1) << (bench->is_quick ? 15 : full_size)};
    fpg_held pattern = {0};
    const fpg_status status = time_both_ways(bench, &a, &pattern, format);
    free(pattern.block);
    fpg_free(device, a.floats);
    fpg_free(device, a.words);
    fpg_free(device, a.decoded);
    return status;
}
