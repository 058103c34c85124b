// With no feedback, GPTQ must give the values of a cast that searches its scales, in any format.
// tests/runtime/python/test_gptq.py checks the feedback itself.
#include "gptq/gptq.h"

#include "format/format.h"
#include "support/testing.h"

enum {
    ROWS = 70,
    COLUMNS = 96,
    FORMATS = 60
};

static float weights[ROWS][COLUMNS], pivots[COLUMNS];
static const float zeros[COLUMNS * COLUMNS];
static int64_t order[COLUMNS];

// The order is backward, which keeps each block together.
static fpg_gptq_problem fill_problem(uint64_t state, float importance[COLUMNS]) {
    for (int column = 0; column < COLUMNS; column++) {
        order[COLUMNS - 1 - column] = column;
        pivots[COLUMNS - 1 - column] = importance[column] = (float)(1 + below(&state, 9));
        for (int row = 0; row < ROWS; row++) {
            weights[row][column] = (float)below(&state, 1 << 20) / 0x1p18f - 1.5f;
        }
    }
    return (fpg_gptq_problem){order, pivots, zeros, zeros, .sweeps = 1};
}

// Uses the function if there is a problem, and otherwise a cast.
static void quantise(const fpg_format *format, const fpg_gptq_problem *problem,
                     const float *importance, float values[ROWS][COLUMNS]) {
    const fpg_tensor source = fpg_matrix(FPG_CPU, weights, fpg_f32(), ROWS, COLUMNS);
    const fpg_tensor decoded = fpg_matrix(FPG_CPU, values, fpg_f32(), ROWS, COLUMNS);
    fpg_test_tensor q;
    float tensor_scale = 0;
    MUST(fpg_alloc_test_tensor(format, ROWS, COLUMNS, &q));
    q.tensor.scale = format->rule.has_tensor_scale ? &tensor_scale : NULL;
    MUST(fpg_cast(&source, &q.tensor,
                  &(fpg_cast_options){.size = sizeof(fpg_cast_options),
                                      .rounding = FPG_ROUND_NEAREST_EVEN,
                                      .saturation = FPG_SATURATE_ON,
                                      .scale_rule = FPG_SCALE_SEARCH,
                                      .importance = importance}));
    if (problem) {
        memset(q.block, 0, q.bytes);
        MUST(fpg_gptq(&source, &q.tensor, problem));
    }
    MUST(fpg_cast(&q.tensor, &decoded, NULL));
    free(q.block);
}

TEST(no_feedback_is_a_cast) {
    static float wanted[ROWS][COLUMNS], found[ROWS][COLUMNS];
    for (uint64_t seed = 0; seed < FORMATS; seed++) {
        const fpg_format *format = seed % 2 ? random_ranged(seed) : random_scaled(seed);
        float importance[COLUMNS];
        const fpg_gptq_problem problem = fill_problem(seed, importance);
        quantise(format, NULL, importance, wanted);
        quantise(format, &problem, importance, found);
        int differences = 0;
        for (int row = 0; row < ROWS; row++) {
            for (int column = 0; column < COLUMNS; column++) {
                differences += found[row][column] != wanted[row][column];
            }
        }
        if (CHECKED(differences > 0)) {
            report_fault("%d values differ for seed %d", differences, (int)seed);
        }
    }
}

TEST(a_bad_problem_is_refused) {
    float importance[COLUMNS];
    fpg_gptq_problem problem = fill_problem(0, importance);
    const fpg_tensor source = fpg_matrix(FPG_CPU, weights, fpg_f32(), ROWS, COLUMNS);
    fpg_test_tensor q;
    MUST(fpg_alloc_test_tensor(shipped("fp8_block"), ROWS, COLUMNS, &q));
    problem.rechooses_scales = true;
    assert_int_equal(fpg_gptq(&source, &q.tensor, &problem), FPG_INVALID_ARGUMENT);
    problem.rechooses_scales = false;
    assert_int_equal(fpg_gptq(&source, &q.tensor, &problem), FPG_OK);
    order[5] = COLUMNS;
    assert_int_equal(fpg_gptq(&source, &q.tensor, &problem), FPG_INVALID_ARGUMENT);
    free(q.block);
}

int main(void) {
    RUN_TESTS(CASE(no_feedback_is_a_cast), CASE(a_bad_problem_is_refused));
}
