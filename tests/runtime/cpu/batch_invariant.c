// Tests `batch_invariant` on each instruction set: a row of D keeps its bits in any company.
#include "runtime/cpu/harness.h"

static const fpg_isa *isa;

enum {
    TRANSPOSED_A = 1,
    B_NOT_K_MAJOR = 2,
    TRANSPOSED_D = 4,
    PREPACKED = 8
};

static fpg_gemm_case make_case(const fpg_format *a, const fpg_format *b, sizes s, unsigned how,
                               uint64_t seed) {
    uint64_t state = seed;
    fpg_gemm_case p = {
        .alpha = 0.3f, .prepacks_b = how & PREPACKED, .options = {.batch_invariant = true}};
    p.a = laid_out(a, 1, s.m, s.k, how & TRANSPOSED_A, DENSE, &state);
    p.b = laid_out(b, 1, s.k, s.n, !(how & B_NOT_K_MAJOR), DENSE, &state);
    p.bias = laid_out(fpg_f32(), 1, 1, s.n, false, DENSE, &state);
    p.d = laid_out(fpg_f32(), 1, s.m, s.n, how & TRANSPOSED_D, DENSE, &state);
    MUST(fpg_fill_random(&p.a, seed));
    MUST(fpg_fill_random(&p.b, seed + 1));
    MUST(fpg_fill_random(&p.bias, seed + 2));
    return p;
}

static bool are_same_rows(const fpg_tensor *x, int64_t x_row, const fpg_tensor *y, int64_t y_row) {
    for (int64_t column = 0; column < x->columns; column++) {
        if (fpg_reference_word(x, 0, x_row, column) != fpg_reference_word(y, 0, y_row, column)) {
            return false;
        }
    }
    return true;
}

static void cut_rows(fpg_gemm_case *p, int64_t rows) {
    fpg_tensor *a = &p->a.tensor;
    a->rows = p->d.tensor.rows = rows;
    const fpg_scales dense = a->transposed ? fpg_dense_scales(a->format, NULL, a->columns, rows)
                                           : fpg_dense_scales(a->format, NULL, rows, a->columns);
    a->scales.rows = dense.rows, a->scales.columns = dense.columns;
}

// `p` holds the result for all its rows. Each smaller M runs in the large plan, and in its own.
static void expect_same_first_rows(const fpg_gemm_case *p, unsigned how) {
    const int64_t counts[] = {1, 1, 2, 3, 5, 16, 17, 17};
    for (size_t i = 0; i < FPG_COUNT(counts); i++) {
        fpg_gemm_case planned = *p;
        cut_rows(&planned, i % 2 ? counts[i] : p->d.tensor.rows);
        fpg_planned_case placed;
        fpg_cpu_set((fpg_cpu){isa, 1 + (int)i % 3});
        MUST(fpg_plan_gemm_case(&planned, FPG_CPU, &placed));
        cut_rows(&placed.mirror, counts[i]);
        memset(placed.mirror.d.block, 0x7F, placed.mirror.d.bytes);
        MUST(fpg_gemm_run(placed.plan, &placed.args));
        bool are_same = true;
        for (int64_t row = 0; row < counts[i]; row++) {
            are_same &= are_same_rows(&placed.mirror.d.tensor, row, &p->d.tensor, row);
        }
        EXPECT(are_same, "%s x %s, N = %d, layout %u has other bits at M = %d",
               p->a.tensor.format->description.name, p->b.tensor.format->description.name,
               (int)p->d.tensor.columns, how, (int)counts[i]);
        fpg_release_planned_case(&placed);
    }
}

static void check_every_m(const fpg_format *a, const fpg_format *b, sizes s, unsigned how,
                          uint64_t seed) {
    const fpg_gemm_case p = make_case(a, b, s, how, seed);
    fpg_cpu_set((fpg_cpu){isa, 2});
    expect_right(&p, "batch_invariant");
    expect_same_first_rows(&p, how);
    fpg_free_gemm_case(&p);
}

// Without the option, these shapes switch between dot products, kernels, swapping and CBLAS.
static void every_layout_at_every_m(void) {
    static const char *const pairs[][2] = {{"fp32", "fp32"},        {"bf16", "bf16"},
                                           {"mxint8", "mxfp4"},     {"e4m3", "int4_group"},
                                           {"bf16", "uint4_group"}, {"q8_0", "q4_1"}};
    for (unsigned how = 0; how < PREPACKED + TRANSPOSED_D; how++) {
        for (size_t i = how % 2; i < FPG_COUNT(pairs); i += 2) {
            for (int64_t n = 7; n <= 20; n += 13) {
                check_every_m(shipped(pairs[i][0]), shipped(pairs[i][1]),
                              (sizes){21, n, n == 7 ? 270 : 130}, how ^ (unsigned)(i / 2), how);
            }
        }
    }
    check_every_m(fpg_f32(), shipped("nvfp4"), (sizes){600, 20, 48}, TRANSPOSED_D, 0);
}

static void random_formats(void) {
    for (uint64_t seed = 0; seed < 24; seed++) {
        check_every_m(seed % 3 ? random_element(seed + 1) : random_scaled(seed + 100),
                      seed % 5 ? random_scaled(seed) : random_element(seed),
                      (sizes){19, seed % 7 ? 18 : 5, 75}, (unsigned)(seed % 12), seed);
    }
}

// Row 0 moves to every third place, among rows that hold NaN, Inf, and huge and tiny values.
static void other_rows_do_not_matter(const char *weights, int64_t n, unsigned how) {
    static const uint64_t others[] = {0x7FC0, 0xFF80, 0x7F7F, 0x0001};
    const sizes s = {40, n, 300};
    const fpg_gemm_case p = make_case(shipped("bf16"), shipped(weights), s, how, 1);
    const fpg_gemm_case calm = make_case(shipped("bf16"), shipped(weights), s, how, 1);
    for (int64_t row = 1; row < s.m; row++) {
        for (int64_t k = 0; k < s.k; k++) {
            const uint64_t word = fpg_reference_word(&p.a.tensor, 0, 0, k);
            set_word(&p.a, 0, row, k, row % 3 && k == row ? others[row % 4] : word);
        }
    }
    fpg_cpu_set((fpg_cpu){isa, 3});
    expect_right(&calm, "calm rows");
    expect_right(&p, "special rows");
    for (int64_t row = 0; row < s.m; row += 3) {
        EXPECT(are_same_rows(&p.d.tensor, row, &calm.d.tensor, 0),
               "%s, N = %d, layout %u: row %d has other bits", weights, (int)n, how, (int)row);
    }
    fpg_free_gemm_case(&p);
    fpg_free_gemm_case(&calm);
}

static void the_vendor_route_is_refused(void) {
    fpg_gemm_case p = make_case(fpg_f32(), fpg_f32(), (sizes){2, 2, 2}, 0, 0);
    p.options.route = FPG_ROUTE_VENDOR;
    fpg_planned_case placed;
    EXPECT(fpg_plan_gemm_case(&p, FPG_CPU, &placed) == FPG_UNSUPPORTED &&
               strstr(fpg_last_error(), "generated route"),
           "the vendor route was not refused");
    fpg_release_planned_case(&placed);
    fpg_free_gemm_case(&p);
}

int main(void) {
    fpg_path paths[FPG_MAX_PATHS];
    for (size_t p = 0, count = test_paths(paths); p < count; p++) {
        isa = paths[p].isa;
        printf("%s\n", isa->name);
        RUN_CASE(every_layout_at_every_m());
        RUN_CASE(random_formats());
        for (unsigned how = 0; how <= PREPACKED; how++) {
            RUN_CASE(other_rows_do_not_matter(how % 3 ? "nvfp4" : "e4m3", 18, how));
        }
        RUN_CASE(other_rows_do_not_matter("mxfp4", 4, 0));
        RUN_CASE(other_rows_do_not_matter("q4_1", 18, PREPACKED));
    }
    RUN_CASE(the_vendor_route_is_refused());
    return report();
}
