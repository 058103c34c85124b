// Checks the casts of a scaled format on one path against scaled_reference.c.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fpgen/kernels/params/kernel_params.h"
#include "verify/samples.h"
#include "verify/scaled.h"

enum {
    MAX_ELEMENTS = 1 << 17,         // in a test matrix, since the reference is slow
    MAX_SEARCHED_ELEMENTS = 1 << 13 // the same, where it rounds each one dozens of times
};

static bool find_wrong_element(const fpg_tensor *got, const fpg_tensor *wanted, int64_t index,
                               char *fault, size_t bytes) {
    const int64_t batch = index / got->columns / got->rows;
    const int64_t row = index / got->columns % got->rows;
    const int64_t column = index % got->columns;
    const uint64_t words[] = {fpg_reference_word(got, batch, row, column),
                              fpg_reference_word(wanted, batch, row, column)};
    const float scales[] = {(float)fpg_reference_block_scale(got, batch, row, column),
                            (float)fpg_reference_block_scale(wanted, batch, row, column)};
    const float offsets[] = {(float)fpg_reference_block_offset(got, batch, row, column),
                             (float)fpg_reference_block_offset(wanted, batch, row, column)};
    if (fpg_same_bits(scales[0], scales[1]) && !fpg_same_bits(offsets[0], offsets[1])) {
        snprintf(fault, bytes,
                 "element [%" PRId64 "][%" PRId64 "][%" PRId64 "] of %s has the offset %a, not %a",
                 batch, row, column, got->format->description.name, offsets[0], offsets[1]);
        return true;
    }
    if (words[0] == words[1] && fpg_same_bits(scales[0], scales[1])) {
        return false;
    }
    snprintf(fault, bytes,
             "element [%" PRId64 "][%" PRId64 "][%" PRId64 "] of %s is 0x%" PRIX64
             " under the scale %a, not 0x%" PRIX64 " under %a",
             batch, row, column, got->format->description.name, words[0], scales[0], words[1],
             scales[1]);
    return true;
}

static void compare(const fpg_test_tensor *got, const fpg_test_tensor *wanted, char *fault,
                    size_t bytes) {
    const fpg_tensor *t = &got->tensor;
    if (got->bytes == 0 || memcmp(got->block, wanted->block, got->bytes) == 0) {
        return;
    }
    if (t->scale && !fpg_same_bits(*t->scale, *wanted->tensor.scale)) {
        snprintf(fault, bytes, "the tensor scale is %a, not %a", *t->scale, *wanted->tensor.scale);
        return;
    }
    for (int64_t i = 0; i < t->batches * t->rows * t->columns; i++) {
        if (find_wrong_element(t, &wanted->tensor, i, fault, bytes)) {
            return;
        }
    }
    snprintf(fault, bytes, "the padding, or a byte outside the %s tensor, is wrong",
             t->format->description.name);
}

// Gives the reference its own copies of the floats that a cast writes through its options. The
// returned array, which the caller frees, holds amax and then the floats of `through_scale`.
static float *copy_outputs(const fpg_cast_options *options, size_t scales,
                           fpg_cast_options *theirs) {
    float *outputs = calloc(1 + scales, sizeof *outputs);
    *theirs = *options;
    if (outputs && options->amax) {
        theirs->amax = memcpy(outputs, options->amax, sizeof *outputs);
    }
    if (outputs && options->through_scale) {
        theirs->through_scale =
            memcpy(outputs + 1, options->through_scale, scales * sizeof *outputs);
    }
    return outputs;
}

fpg_status fpg_try_cast(const fpg_path *path, const fpg_test_tensor *source,
                        const fpg_test_tensor *destination, const fpg_cast_options *options,
                        fpg_reference_history *history, char *fault, size_t bytes) {
    const size_t scales = fpg_count_through_scales(options, source->tensor.batches);
    fpg_cast_options theirs;
    fpg_test_tensor wanted;
    float *outputs = copy_outputs(options, scales, &theirs);
    fpg_status status = fpg_mirror(destination, FPG_CPU, &wanted);
    status = outputs ? status : FPG_NO_MEMORY();
    if (status == FPG_OK) {
        status = fpg_reference_scaled_cast(&source->tensor, &wanted.tensor, &theirs, history);
    }
    status = status == FPG_OK ? fpg_cast_on(path, source, destination, options) : status;
    if (status == FPG_OK && options->amax && !fpg_same_bits(*options->amax, *outputs)) {
        snprintf(fault, bytes, "amax is %a, not %a", *options->amax, *outputs);
    } else if (status == FPG_OK && options->through_scale &&
               memcmp((void *)options->through_scale, (void *)(outputs + 1),
                      scales * sizeof *outputs) != 0) {
        snprintf(fault, bytes, "through_scale is %a, not %a", *options->through_scale, outputs[1]);
    } else if (status == FPG_OK) {
        compare(destination, &wanted, fault, bytes);
    }
    fpg_free_mirror(&wanted);
    free(outputs);
    return status;
}

typedef struct {
    fpg_test_tensor values, quantised;
    float *importance; // under `search`
    fpg_history *history;
    fpg_reference_history expected;
} trial;

// Importances that span 16 binades, with some zeros.
static fpg_status make_importance(int64_t columns, float **importance) {
    uint64_t state = 0;
    *importance = malloc((size_t)columns * sizeof **importance);
    for (int64_t i = 0; *importance && i < columns; i++) {
        const uint64_t x = fpg_next_random(&state);
        (*importance)[i] = (float)(x % 32) / (float)(1 << (x / 32 % 12));
    }
    return *importance ? FPG_OK : FPG_NO_MEMORY();
}

// The matrix has at least two full blocks and a partial one each way, as far as MAX_ELEMENTS
// allows.
static fpg_status start(const fpg_format *format, const fpg_path *path, trial *t) {
    const int64_t limit = format->rule.candidates ? MAX_SEARCHED_ELEMENTS : MAX_ELEMENTS;
    const int64_t columns = fpg_smaller(2 * (int64_t)format->rule.block_columns + 301, limit / 4);
    const int64_t rows = fpg_smaller(2 * (int64_t)format->rule.block_rows + 19, limit / columns);
    FPG_TRY(format->rule.candidates ? make_importance(columns, &t->importance) : FPG_OK);
    FPG_TRY(fpg_alloc_test_tensor(fpg_f32(), rows, columns, &t->values));
    FPG_TRY(fpg_alloc_test_tensor(format, rows, columns, &t->quantised));
    return format->rule.history
               ? fpg_history_create(format, path->isa ? FPG_CPU : FPG_CUDA, NULL, &t->history)
               : FPG_OK;
}

static fpg_status take_round(const fpg_path *path, trial *t, int round, char *fault, size_t bytes) {
    const fpg_cast_options plain = {.size = sizeof plain};
    const fpg_cast_options options = {.size = sizeof options,
                                      .rounding =
                                          round % 4 == 3 ? FPG_ROUND_STOCHASTIC : FPG_ROUND_DEFAULT,
                                      .seed = (uint64_t)round,
                                      .history = t->history,
                                      .importance = round % 2 ? t->importance : NULL};
    FPG_TRY(fpg_fill_patches(&t->values, (fpg_patch_kind)(round % 3), (uint64_t)round));
    FPG_TRY(fpg_try_cast(path, &t->values, &t->quantised, &options,
                         t->history ? &t->expected : NULL, fault, bytes));
    return *fault ? FPG_OK
                  : fpg_try_cast(path, &t->quantised, &t->values, &plain, NULL, fault, bytes);
}

fpg_status fpg_verify_scaled(const fpg_format *format, const fpg_path *path, char *fault,
                             size_t bytes) {
    trial t = {0};
    fault[0] = '\0';
    fpg_status status = start(format, path, &t);
    for (int round = 0; round < 6 && status == FPG_OK && !*fault; round++) {
        status = take_round(path, &t, round, fault, bytes);
    }
    fpg_history_destroy(t.history);
    free(t.expected.entries);
    free(t.importance);
    free(t.values.block);
    free(t.quantised.block);
    return status;
}
