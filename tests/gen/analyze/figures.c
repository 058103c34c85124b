// The figures of `fpgen analyze`, against values worked out by hand and against each other.
#include <math.h>

#include "analyze/study.h"
#include "gen/checkpoint/rig.h"

typedef struct {
    fpg_array array;
    fpg_weight weight;
    fpg_model model;
    fpg_thread_pool pool;
} data;

static void open_data(const float *values, int64_t rows, int64_t columns, data *d) {
    d->array = (fpg_array){
        .entry = {"w", fpg_dtype_named("F32"), 2, {rows, columns}, 0, 4 * rows * columns},
        .memory = values};
    d->weight = fpg_plain_weight(&d->array, fpg_f32());
    d->model = (fpg_model){.path = "w", .count = 1, .weights = &d->weight};
    MUST(fpg_open_thread_pool(&d->pool));
}

static fpg_errors errors_in(const data *d, const fpg_format *format) {
    fpg_errors errors;
    MUST(fpg_measure_errors(&d->pool, &d->weight, false, format,
                            &(fpg_cast_options){.size = sizeof(fpg_cast_options)},
                            &(fpg_amax_stats){0}, &errors));
    return errors;
}

static void run_study(const data *d, fpg_study *study) {
    double work = 0;
    study->model = &d->model;
    study->modes.size = sizeof study->modes;
    MUST(fpg_plan_study(&(fpg_selection){.takes_all = true}, study, &work));
    MUST(fpg_run_study(&d->pool, study));
}

TEST(each_figure_is_as_defined) {
    const float values[] = {8, -6, 0.125f, 0, 1.25f, NAN, INFINITY, 2};
    data d;
    open_data(values, 2, 4, &d);
    fpg_errors e = errors_in(&d, shipped("e2m1")); // 6, -6, 0, 0, 1, -, -, 2
    assert_true(e.elements == 8 && e.bytes == 4 && e.nonfinite == 2);
    assert_true(e.clipped == 1 && e.flushed == 1 && e.largest == 2);
    assert_true(e.signal == 105.578125 && e.noise == 4.078125);
    e = errors_in(&d, shipped("uf11")); // -6 is below its range
    assert_true(e.clipped == 1 && e.flushed == 1 && e.noise == 36);
    e = errors_in(&d, shipped("fp8_row")); // the NaN spoils its row
    assert_true(e.bytes == 16 && e.clipped == 0 && isinf(e.largest));
    assert_true(fpg_decibels(e.signal, e.noise) == -INFINITY);
    assert_true(fpg_decibels(100, 1) == 20 && fpg_decibels(0, 0) == INFINITY);
    fpg_close_thread_pool(&d.pool);
}

TEST(clipping_is_judged_under_each_scale) {
    const float values[96] = {7, 6, [32] = 0.875f, -0.875f, 0.01f, [64] = 1.5f};
    data d;
    open_data(values, 1, 96, &d);
    const fpg_errors e = errors_in(&d, shipped("mxfp4"));
    assert_true(e.clipped == 3 && e.flushed == 1 && e.largest == 1 && e.bytes == 48 + 3);
    fpg_close_thread_pool(&d.pool);
}

TEST(clipping_is_judged_under_offsets_and_negative_scales) {
    // The scale is -1, so the range is -7 to 8.
    const float lopsided[] = {8, -7.5f, -7, 0.25f};
    // The zero point rounds from 2.25 to 2, so the range is -2 to 13.
    const float around_zero[] = {-2.25f, 12.75f, 0.25f, 1};
    const float far_away[] = {100, 130, 102.5f, 104};
    const struct {
        const char *name;
        const float *values;
        int64_t clipped, flushed;
        double noise;
    } cases[] = {{"q4_0", lopsided, 1, 1, 0.3125},
                 {"uint4_group", around_zero, 1, 1, 0.1875},
                 {"q4_1", far_away, 0, 0, 0.25}};
    for (size_t i = 0; i < FPG_COUNT(cases); i++) {
        data d;
        open_data(cases[i].values, 1, 4, &d);
        const fpg_errors e = errors_in(&d, shipped(cases[i].name));
        assert_int_equal(e.clipped, cases[i].clipped);
        assert_int_equal(e.flushed, cases[i].flushed);
        assert_true(e.noise == cases[i].noise && e.bytes == (i ? 2 + 4 : 2 + 2));
        fpg_close_thread_pool(&d.pool);
    }
}

TEST(sums_equal_those_of_one_cast_on_any_threads) {
    const int64_t rows = 300;
    const int64_t columns = 1001;
    uint64_t state = 3;
    float *values = random_weights(2 * rows * columns, &state);
    const fpg_tensor from = fpg_matrix(FPG_CPU, values, fpg_f32(), rows, columns);
    const fpg_tensor to = fpg_matrix(FPG_CPU, values + rows * columns, fpg_f32(), rows, columns);
    data d;
    open_data(values, rows, columns, &d);
    for (size_t i = 0; shipped_formats[i]; i++) {
        const fpg_format *format = shipped_formats[i]();
        const bool has_whole_scale =
            fpg_is_scaled(format) && (format->rule.has_tensor_scale || !format->rule.block_rows);
        MUST(fpg_cast(&from, &to,
                      &(fpg_cast_options){.size = sizeof(fpg_cast_options),
                                          .through = format,
                                          .through_scale = has_whole_scale ? &(float){1} : NULL}));
        double noise = 0;
        for (int64_t j = 0; j < rows * columns; j++) {
            noise += pow((double)values[j] - values[rows * columns + j], 2);
        }
        d.pool.threads = 1;
        const fpg_errors alone = errors_in(&d, format);
        d.pool.threads = 3;
        const fpg_errors shared = errors_in(&d, format);
        assert_memory_equal(&alone, &shared, sizeof alone);
        assert_true(isnan(noise) ? isinf(alone.noise) : fabs(alone.noise - noise) <= 1e-9 * noise);
    }
    fpg_close_thread_pool(&d.pool);
    free(values);
}

TEST(every_candidate_is_ranked_by_its_true_error) {
    static const int widths[] = {2, 4, 8, 9, 24};
    static fpg_study study;
    uint64_t state = 4;
    float *values = random_weights(200, &state);
    data d;
    open_data(values, 4, 50, &d);
    for (size_t i = 0; i < 2 * FPG_COUNT(widths); i++) {
        study = (fpg_study){.search_bits = widths[i / 2]};
        for (int j = 0; j < 200; j++) { // among binary32's subnormals, and back
            values[j] = ldexpf(values[j], i % 2 ? -130 : i ? 130 : 0);
        }
        run_study(&d, &study);
        for (const fpg_search_candidate *c = study.candidates;
             c < study.candidates + study.candidate_count; c++) {
            const fpg_format *format = NULL;
            MUST(fpg_candidate_format(*c, &format));
            const fpg_errors e = errors_in(&d, format);
            const double measured = fpg_decibels(e.signal, e.noise);
            assert_true(measured == c->decibels || fabs(measured - c->decibels) < 1e-6);
            assert_true(e.noise >= study.overall->noise * (1 - 1e-9));
        }
        fpg_free_study(&study);
    }
    fpg_close_thread_pool(&d.pool);
    free(values);
}

TEST(the_search_finds_the_format_that_made_the_data) {
    static fpg_study study = {.search_bits = 6};
    const fpg_format *maker = NULL;
    float values[64];
    MUST(fpg_candidate_format((fpg_search_candidate){3, 2, -5, 0}, &maker));
    for (uint32_t code = 0; code < 64; code++) {
        values[code] = (float)fpg_reference_value(maker, code);
    }
    data d;
    open_data(values, 1, 64, &d);
    run_study(&d, &study);
    assert_ptr_equal(study.formats[0], maker);
    assert_true(study.overall[0].noise == 0 && study.overall[1].noise > 0);
    fpg_free_study(&study);
    fpg_close_thread_pool(&d.pool);
}

int main(void) {
    RUN_TESTS(CASE(each_figure_is_as_defined), CASE(clipping_is_judged_under_each_scale),
              CASE(clipping_is_judged_under_offsets_and_negative_scales),
              CASE(sums_equal_those_of_one_cast_on_any_threads),
              CASE(every_candidate_is_ranked_by_its_true_error),
              CASE(the_search_finds_the_format_that_made_the_data));
}
