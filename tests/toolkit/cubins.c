// The runtime's kernels through the real NVRTC, for the architecture that the argument names.
#include "support/testing.h"

#include "core/files.h"
#include "cuda/nvrtc.h"
#include "cuda/source.h"

static const char *architecture;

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

TEST(products_and_epilogues) {
    const fpg_format *stochastic = with_mode(shipped("e3m2"), FPG_ROUND_STOCHASTIC, 0);
    const struct {
        fpg_gemm_formats formats;
        bool flips_a, flips_b, is_wide;
    } products[] = {
        {{shipped("bf16"), shipped("bf16"), shipped("bf16"), NULL, NULL}, false, true, true},
        {{shipped("fp16"), shipped("e3m4"), fpg_f32(), fpg_f32(), fpg_f32()}, true, false, false},
        {{shipped("uf11"), shipped("e2m1"), stochastic, shipped("e2m3"), shipped("bf16")},
         false,
         true,
         true},
        {{shipped("tf32"), shipped("dlfloat16"), shipped("e4m3"), NULL, NULL}, true, true, false},
        {{fpg_f32(), shipped("e4m3"), fpg_f32(), NULL, NULL}, false, false, true},
    };
    for (size_t i = 0; i < FPG_COUNT(products); i++) {
        const fpg_gemm_call call = {.formats = products[i].formats,
                                    .job = {.shape = {1, 4096, products[i].is_wide ? 4096 : 64},
                                            .a.transposed = products[i].flips_a,
                                            .b.transposed = products[i].flips_b,
                                            .c.transposed = i == 2}};
        fpg_carriers carriers;
        char *source = NULL;
        MUST(fpg_choose_carriers(call.formats.a, call.formats.b, FPG_MMA_KINDS, &carriers));
        const fpg_tiling tiling = fpg_choose_tiling(&carriers, call.job.shape, 100, 227 << 10);
        if (has_mma()) {
            MUST(fpg_gemm_source(&call, &carriers, &tiling, &source));
            compile(source);
        }
        MUST(fpg_epilogue_source(&call, &carriers, &source));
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
    architecture = argc > 1 ? argv[1] : "sm_90a";
    if (strlen(architecture) > 5 && architecture[3] == '1' &&
        100 * nvrtc->major + nvrtc->minor < 1208) {
        printf("skipped: %s needs NVRTC 12.8\n", architecture);
        return SKIPPED;
    }
    RUN_TESTS(CASE(casts), CASE(products_and_epilogues),
              CASE(the_committed_cu_is_the_text_that_the_runtime_compiles),
              CASE(the_test_of_primitives));
}
