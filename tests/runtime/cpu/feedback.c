// GPTQ's feedback kernel on each instruction set. Small integers make every sum exact.
#include <stdio.h>

#include "support/formats.h"
#include "support/paths.h"

enum {
    STRIDE = 150,
    MAX_TARGETS = 9
};

static void fill(float *floats, size_t count, uint64_t *state) {
    for (size_t i = 0; i < count; i++) {
        floats[i] = (float)below(state, 33) - 16;
    }
}

static int count_faults(const fpg_isa *isa, size_t depth, size_t count, uint64_t *state) {
    static float coefficients[MAX_TARGETS * STRIDE];
    static fpg_tile_column errors[STRIDE], before[MAX_TARGETS], targets[MAX_TARGETS];
    fill(coefficients, FPG_COUNT(coefficients), state);
    for (size_t i = 0; i < STRIDE; i++) {
        fill(errors[i].rows, FPG_TILE_ROWS, state);
    }
    for (size_t j = 0; j < MAX_TARGETS; j++) {
        fill(before[j].rows, FPG_TILE_ROWS, state);
        targets[j] = before[j];
    }
    isa->feedback(coefficients, STRIDE, errors, depth, targets, count);
    int faults = 0;
    for (size_t j = 0; j < MAX_TARGETS; j++) {
        for (size_t row = 0; row < FPG_TILE_ROWS; row++) {
            float wanted = before[j].rows[row];
            for (size_t i = 0; j < count && i < depth; i++) {
                wanted += coefficients[j * STRIDE + i] * errors[i].rows[row];
            }
            faults += targets[j].rows[row] != wanted;
        }
    }
    return faults;
}

int main(void) {
    static const size_t depths[] = {0, 1, 63, 64, 65, STRIDE};
    fpg_path paths[FPG_MAX_PATHS];
    uint64_t state = 1;
    int faults = 0;
    for (size_t p = 0, count = test_paths(paths); p < count; p++) {
        for (size_t d = 0; d < FPG_COUNT(depths); d++) {
            for (size_t targets = 0; targets <= MAX_TARGETS; targets++) {
                faults += count_faults(paths[p].isa, depths[d], targets, &state);
            }
        }
        printf("%s: %d wrong sums so far\n", paths[p].name, faults);
    }
    return faults != 0;
}
