// The runtime's kernels through the real NVRTC, with no spills.
//
//     cubins ARCHITECTURE [RANDOM_FORMATS]
#include "support/testing.h"

#include "core/files.h"
#include "cuda/nvrtc.h"
#include "cuda/source.h"

static const char *architecture;
static uint64_t random_count;

// Frees the source.
static void compile(char *source) {
    fpg_cubin cubin = {0};
    char *report = NULL;
    MUST(fpg_compile(source, architecture, &cubin, &report));
    assert_memory_equal(cubin.bytes, "\177ELF", 4);
    assert_contains(report, "stack frame");
    for (const char *line = report; (line = strstr(line, "Function properties")); line++) {
        const char *clean =
            "\nptxas         .     0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads";
        if (strncmp(strchr(line, '\n'), clean, strlen(clean)) != 0 || strstr(report, "warning")) {
            fail_msg("%s\n%s", strstr(source, "struct call") ? strstr(source, "struct call") : "",
                     report);
        }
    }
    free(cubin.bytes);
    free(report);
    free(source);
}

static bool has_mma(void) {
    return strcmp(architecture, "sm_75") != 0;
}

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
        char *source = NULL;
        MUST(fpg_cast_source(a, d, seed % 2, &source));
        compile(source);
        compile_product((fpg_gemm_formats){a, b, d, seed % 5 ? a : NULL, seed % 7 ? b : NULL},
                        seed);
        // 32 seeds also give each carrier's own format in every transposition and tile.
        const fpg_format *own =
            shipped((const char *[]){"fp16", "bf16", "tf32", "fp32"}[seed / 8 % 4]);
        compile_product((fpg_gemm_formats){own, own, d, NULL, NULL}, seed % 4 + seed / 4 % 2 * 8);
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

TEST(the_test_of_primitives) {
    char *source = NULL;
    size_t bytes = 0;
    assert_true(fpg_read_file(TESTS "/gpu/primitives.cu", 1 << 20, &source, &bytes));
    has_mma() ? compile(source) : free(source);
}

int main(int argc, char **argv) {
    const fpg_nvrtc *nvrtc = NULL;
    if (fpg_nvrtc_get(&nvrtc) != FPG_OK) {
        printf("skipped: %s\n", fpg_last_error());
        return SKIPPED;
    }
    random_count = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    architecture = argc > 1 ? argv[1] : "sm_90a";
    if (strlen(architecture) > 5 && architecture[3] == '1' &&
        100 * nvrtc->major + nvrtc->minor < 1208) {
        printf("skipped: %s needs NVRTC 12.8\n", architecture);
        return SKIPPED;
    }
    RUN_TESTS(CASE(casts), CASE(products_and_epilogues), CASE(random_formats),
              CASE(the_committed_cu_is_the_text_that_the_runtime_compiles),
              CASE(the_test_of_primitives));
}
