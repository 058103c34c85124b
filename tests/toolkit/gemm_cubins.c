// The GEMM kernels, as cubins.h says.
#include "cubins.h"

#include "cuda/gemm_source.h"

// The low four bits of `choices` transpose A, B and C, and ask for the wide tile.
static void compile_product(fpg_gemm_formats formats, uint64_t choices) {
    const fpg_gemm_call call = {.formats = formats,
                                .job = {.shape = {1, 4096, choices & 8 ? 4096 : 64},
                                        .a.transposed = choices & 1,
                                        .b.transposed = choices & 2,
                                        .c.transposed = choices & 4}};
    fpg_carriers carriers;
    char *source = NULL;
    MUST(fpg_choose_carriers(formats.a, formats.b, FPG_MMA_KINDS, &carriers));
    const fpg_tiling tiling = fpg_choose_tiling(&carriers, call.job.shape, 100, 227 << 10);
    if (has_mma()) {
        MUST(fpg_gemm_source(&call, &carriers, &tiling, &source));
        compile(source);
    }
    MUST(fpg_epilogue_source(&call, &carriers, &source));
    compile(source);
}

TEST(products_and_epilogues) {
    const fpg_format *stochastic = with_mode(shipped("e3m2"), FPG_ROUND_STOCHASTIC, 0);
    const fpg_gemm_formats products[] = {
        {shipped("bf16"), shipped("bf16"), shipped("bf16"), NULL, NULL},
        {shipped("fp16"), shipped("e3m4"), fpg_f32(), fpg_f32(), fpg_f32()},
        {shipped("uf11"), shipped("e2m1"), stochastic, shipped("e2m3"), shipped("bf16")},
        {shipped("tf32"), shipped("dlfloat16"), shipped("e4m3"), NULL, NULL},
        {fpg_f32(), shipped("e4m3"), fpg_f32(), NULL, NULL},
    };
    const uint64_t choices[] = {10, 1, 14, 3, 8};
    for (size_t i = 0; i < FPG_COUNT(products); i++) {
        compile_product(products[i], choices[i]);
    }
}

TEST(random_formats) {
    for (uint64_t seed = 0; seed < random_count; seed++) {
        const fpg_format *a = random_format(3 * seed);
        const fpg_format *b = seed % 3 ? random_format(3 * seed + 1) : a;
        const fpg_format *d = random_format(3 * seed + 2);
        compile_product((fpg_gemm_formats){a, b, d, seed % 5 ? a : NULL, seed % 7 ? b : NULL},
                        seed);
        // 32 seeds also give each carrier's own format in every transposition and tile.
        const fpg_format *own =
            shipped((const char *[]){"fp16", "bf16", "tf32", "fp32"}[seed / 8 % 4]);
        compile_product((fpg_gemm_formats){own, own, d, NULL, NULL}, seed % 4 + seed / 4 % 2 * 8);
    }
}

TEST(the_test_of_primitives) {
    char *source = NULL;
    size_t bytes = 0;
    assert_true(fpg_read_file(TESTS "/gpu/primitives.cu", 1 << 20, &source, &bytes));
    has_mma() ? compile(source) : free(source);
}

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    RUN_TESTS(CASE(products_and_epilogues), CASE(random_formats), CASE(the_test_of_primitives));
}
