// The cast kernels, as cubins.h says.
#include "cubins.h"

#include "cuda/source.h"

TEST(casts) {
    const fpg_format *pairs[][2] = {
        {fpg_f32(), shipped("e4m3")},
        {shipped("e2m1"), shipped("bf16")},
        {fpg_f64(), with_mode(shipped("dlfloat16"), FPG_ROUND_STOCHASTIC, 0)},
        {shipped("uf11"), fpg_f64()},
        {fpg_f64(), fpg_f64()},
        {random_format(1), random_format(2)},
    };
    for (size_t i = 0; i < FPG_COUNT(pairs); i++) {
        char *source = NULL;
        MUST(fpg_cast_source(pairs[i][0], pairs[i][1], i % 3 == 1, &source));
        compile(source);
    }
}

TEST(random_formats) {
    for (uint64_t seed = 0; seed < random_count; seed++) {
        char *source = NULL;
        MUST(fpg_cast_source(random_format(3 * seed), random_format(3 * seed + 2), seed % 2,
                             &source));
        compile(source);
    }
}

TEST(the_committed_cu_is_the_text_that_the_runtime_compiles) {
    char *committed = NULL;
    char *source = NULL;
    size_t bytes = 0;
    assert_true(fpg_read_file(TESTS "/../generated/e4m3.cu", 1 << 20, &committed, &bytes));
    MUST(fpg_cast_source(fpg_f32(), shipped("e4m3"), false, &source));
    assert_non_null(strstr(source, committed));
    free(source);
    has_mma() ? compile(committed) : free(committed);
}

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    RUN_TESTS(CASE(casts), CASE(random_formats),
              CASE(the_committed_cu_is_the_text_that_the_runtime_compiles));
}
