#include "analyze/sweep.h"

#include <math.h>
#include <stdlib.h>

enum {
    ROWS = 256,
    COLUMNS = 1024,
    COUNT = ROWS * COLUMNS
};

// The position of a value in the interval, from 0 to 1. Steps of the golden ratio never line up
// with a format's grid, and they spread the values of every block over the whole interval.
static double place_of(int index) {
    return fmod(index * 0.6180339887498949, 1);
}

fpg_status fpg_make_sweep(double low, double high, fpg_sweep *sweep) {
    *sweep = (fpg_sweep){.low = low, .high = high, .values = malloc(COUNT * sizeof(float))};
    if (!sweep->values) {
        return FPG_NO_MEMORY();
    }
    for (int i = 0; i < COUNT; i++) {
        sweep->values[i] = (float)(low + (high - low) * place_of(i));
    }
    sweep->array = (fpg_array){
        .entry = {"range", fpg_dtype_named("F32"), 2, {ROWS, COLUMNS}, 0, COUNT * sizeof(float)},
        .memory = sweep->values};
    sweep->weight = fpg_plain_weight(&sweep->array, fpg_f32());
    sweep->model = (fpg_model){.path = "range", .count = 1, .weights = &sweep->weight};
    return FPG_OK;
}

// `memory` has room for the scales, and then for the elements.
static fpg_status round_values(const fpg_sweep *sweep, const fpg_format *format,
                               fpg_cast_options options, uint8_t *memory, float *rounded) {
    const fpg_tensor from = fpg_matrix(FPG_CPU, sweep->values, fpg_f32(), ROWS, COLUMNS);
    const fpg_tensor to = fpg_matrix(FPG_CPU, rounded, fpg_f32(), ROWS, COLUMNS);
    fpg_tensor packed = fpg_scaled_matrix(FPG_CPU, memory + fpg_scale_bytes(format, ROWS, COLUMNS),
                                          memory, format, ROWS, COLUMNS);
    float scale = 1;
    packed.scale = format->rule.has_tensor_scale ? &scale : NULL;
    options.offset_counter = FPG_ZERO_COUNTER;
    options.scale_rule = fpg_is_scaled(format) ? options.scale_rule : FPG_SCALE_DEFAULT;
    FPG_TRY(fpg_cast(&from, &packed, &options));
    return fpg_cast(&packed, &to, NULL);
}

fpg_status fpg_sweep_errors(const fpg_sweep *sweep, const fpg_format *format,
                            const fpg_cast_options *modes, double largest[FPG_SWEEP_BINS]) {
    float *rounded = malloc(COUNT * sizeof(float));
    uint8_t *memory = malloc(
        (size_t)(fpg_scale_bytes(format, ROWS, COLUMNS) + ROWS * fpg_row_bytes(format, COLUMNS)));
    const fpg_status status =
        rounded && memory ? round_values(sweep, format, *modes, memory, rounded) : FPG_NO_MEMORY();
    free(memory);
    for (int bin = 0; bin < FPG_SWEEP_BINS; bin++) {
        largest[bin] = 0;
    }
    for (int i = 0; status == FPG_OK && i < COUNT; i++) {
        double *error = &largest[(int)(place_of(i) * FPG_SWEEP_BINS)];
        *error = isnan(rounded[i]) ? INFINITY
                                   : fmax(*error, fabs((double)rounded[i] - sweep->values[i]));
    }
    free(rounded);
    return status;
}
