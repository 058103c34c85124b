// Tests the CPU's grouped GEMM on each instruction set. Each group's rows are compared with those
// of an ordinary GEMM of all of A with that group's B, and with the reference in doubles.
#include "call/tensor.h"
#include "cpu/gemm/vendor_gemm.h"
#include "runtime/cpu/harness.h"

enum {
    MAX_GROUPS = 40,
    MAX_CHECKED = 1500
};

static const fpg_isa *isa;

// B and the bias of `gemm` have a batch for each group.
typedef struct {
    fpg_gemm_case gemm;
    int32_t offsets[MAX_GROUPS];
    float scales[MAX_GROUPS];
} grouped_case;

// `s.m` is the number of rows after the last group.
static void make_case(const fpg_format *a, const fpg_format *b, sizes s, const int32_t *rows,
                      int64_t groups, uint64_t seed, grouped_case *c) {
    uint64_t state = seed;
    const layout how = (layout)(seed % 3);
    for (int64_t g = 0; g < groups; g++) {
        c->offsets[g] = (g ? c->offsets[g - 1] : 0) + rows[g];
        c->scales[g] = 0.75f + (float)g;
    }
    const int64_t m = s.m + c->offsets[groups - 1];
    fpg_gemm_case *p = &c->gemm;
    *p = (fpg_gemm_case){.alpha = -1.5f, .beta = 0.5f, .seed = seed + 1};
    p->a = laid_out(a, 1, m, s.k, false, how, &state);
    p->b = laid_out(b, groups, s.k, s.n, seed % 4 != 3, how, &state);
    p->c = laid_out(shipped("bf16"), 1, m, s.n, false, how, &state);
    p->bias = laid_out(shipped("fp16"), seed % 5 == 4 ? 1 : groups, 1, s.n, false, how, &state);
    p->d = laid_out(seed % 2 ? stochastic_e8m7() : fpg_f32(), 1, m, s.n, false, DENSE, &state);
    const fpg_test_tensor *const inputs[] = {&p->a, &p->b, &p->c, &p->bias};
    for (size_t i = 0; i < FPG_COUNT(inputs); i++) {
        MUST(fpg_fill_random(inputs[i], seed + i));
    }
    p->b.tensor.scale = c->scales;
    p->b.tensor.scale_batch_stride = sizeof(float);
    p->options.activation = (fpg_activation)(seed / 2 % 3);
}

// Returns the error bound. With NULL offsets, it is an ordinary GEMM.
static double run(const fpg_gemm_case *p, const int32_t *offsets) {
    fpg_weights *weights = NULL;
    MUST(p->prepacks_b ? fpg_weights_pack(&p->b.tensor, p->a.tensor.format, NULL, &weights)
                       : FPG_OK);
    fpg_gemm_args args = {.size = sizeof args,
                          .a = &p->a.tensor,
                          .b = weights ? NULL : &p->b.tensor,
                          .c = &p->c.tensor,
                          .bias = &p->bias.tensor,
                          .d = &p->d.tensor,
                          .alpha = &p->alpha,
                          .beta = &p->beta,
                          .seed = p->seed,
                          .weights = weights,
                          .groups = offsets ? p->b.tensor.batches : 0,
                          .group_offsets = offsets};
    fpg_gemm_options options = p->options;
    options.size = sizeof options;
    fpg_gemm_plan *plan = NULL;
    fpg_gemm_plan_info info = {.size = sizeof info};
    MUST(fpg_gemm_plan_create(&args, &options, &plan));
    MUST(fpg_gemm_plan_get_info(plan, &info));
    args.workspace_bytes = info.workspace_bytes;
    args.workspace = malloc(args.workspace_bytes);
    memset(p->d.block, 0x7F, p->d.bytes);
    MUST(fpg_gemm_run(plan, &args));
    free(args.workspace);
    fpg_gemm_plan_destroy(plan);
    fpg_weights_destroy(weights);
    return info.error_bound;
}

static void check_as_it_is(const grouped_case *c, const char *what) {
    const fpg_gemm_case *p = &c->gemm;
    const size_t row_bytes = (size_t)p->d.tensor.row_stride;
    const double bound = run(p, c->offsets);
    uint8_t *found = memcpy(malloc(p->d.bytes), p->d.block, p->d.bytes);
    size_t start = 0;
    for (int64_t g = 0; g < p->b.tensor.batches; g++) {
        const size_t bytes = (size_t)c->offsets[g] * row_bytes - start;
        if (bytes == 0) {
            continue;
        }
        fpg_gemm_case one = *p;
        one.b.tensor = fpg_batch_of(&p->b.tensor, g);
        one.bias.tensor = fpg_batch_of(&p->bias.tensor, g);
        run(&one, NULL);
        const bool is_invariant =
            (p->prepacks_b || p->options.batch_invariant) && p->options.route != FPG_ROUTE_VENDOR;
        char fault[256] = "it has other bits than an ordinary GEMM";
        bool is_right = !is_invariant || memcmp(p->d.block + start, found + start, bytes) == 0;
        memcpy(p->d.block + start, found + start, bytes);
        is_right = is_right && fpg_is_gemm_right(&one, bound, MAX_CHECKED, fault, sizeof fault);
        EXPECT(is_right, "%s: %s x %s, seed %d, group %d: %s", what,
               p->a.tensor.format->description.name, p->b.tensor.format->description.name,
               (int)p->seed - 1, (int)g, fault);
        start += bytes;
    }
    while (start < p->d.bytes && found[start] == 0x7F) {
        start++;
    }
    EXPECT(start == p->d.bytes, "%s: a row after the last group was written", what);
    free(found);
}

// Checks the case with a plain B, with that and `batch_invariant`, and with prepacked weights.
static void check(grouped_case *c, fpg_route route, const char *what) {
    fpg_gemm_case *p = &c->gemm;
    p->options.route = route;
    for (int way = 0; way < 3; way++) {
        fpg_cpu_set((fpg_cpu){isa, 1 + (way + (int)p->seed) % 3});
        p->options.batch_invariant = way == 1 && route != FPG_ROUTE_VENDOR;
        p->prepacks_b = way == 2;
        check_as_it_is(c, what);
    }
    fpg_free_gemm_case(p);
}

static void shipped_formats_as_weights(void) {
    static const char *const activations[] = {"fp32", "mxint8", "bf16", "fp8_block", "int8_row"};
    static const int32_t rows[] = {0, 1, 0, 5, 2};
    for (size_t i = 0; shipped_formats[i]; i++) {
        grouped_case c;
        make_case(shipped(activations[i % 5]), shipped_formats[i](),
                  (sizes){(int64_t)i % 2, 65, 40 + (int64_t)i}, rows, FPG_COUNT(rows), i, &c);
        check(&c, FPG_ROUTE_GENERATED, "shipped");
    }
}

static void random_formats(fpg_route route, uint64_t count) {
    for (uint64_t seed = 0; seed < count; seed++) {
        uint64_t state = seed;
        const int32_t rows[] = {(int32_t)below(&state, 4), (int32_t)below(&state, 45), 0};
        const sizes s = {1, seed % 7 < 3 ? 1 + (int64_t)below(&state, 16) : 70,
                         1 + (int64_t)below(&state, 300)};
        grouped_case c;
        make_case(seed % 3 ? random_element(seed + 1) : random_scaled(seed + 100),
                  seed % 5 ? random_scaled(seed) : random_element(seed), s, rows, FPG_COUNT(rows),
                  seed, &c);
        check(&c, route, "random");
    }
}

// The tensor scale is then applied as B is decoded, and not in the epilogue.
static void scales_that_join_the_block_scales(fpg_route route) {
    static const int32_t rows[] = {2, 0, 40};
    const fpg_format *b = scaled_of((fpg_scaled_spec){.element = shipped("bf16"),
                                                      .scale = shipped("e4m3"),
                                                      .block_rows = 1,
                                                      .block_columns = 16,
                                                      .tensor_scale = true});
    EXPECT(fpg_joins_scales(b), "the format does not join its scales");
    for (uint64_t seed = 0; seed < 4; seed++) {
        grouped_case c;
        make_case(fpg_f32(), b, (sizes){0, seed % 2 ? 20 : 8, 48}, rows, seed ? 3 : 2, seed, &c);
        check(&c, route, "joined scales");
    }
}

// Enough work for several threads, in groups that fill the staged rows, and that are cut by them.
static void many_groups_and_long_ones(void) {
    static const int32_t long_rows[] = {300, 213, 0, 530, 3};
    int32_t short_rows[MAX_GROUPS];
    for (int32_t g = 0; g < MAX_GROUPS; g++) {
        short_rows[g] = g % 4 == 3 ? g % 3 : 0;
    }
    grouped_case c;
    make_case(shipped("mxint8"), shipped("mxfp4"), (sizes){0, 130, 260}, short_rows, MAX_GROUPS, 0,
              &c);
    check(&c, FPG_ROUTE_GENERATED, "many groups");
    make_case(shipped("q8_0"), shipped("uint4_group"), (sizes){0, 70, 260}, short_rows,
              MAX_GROUPS / 4, 1, &c);
    check(&c, FPG_ROUTE_GENERATED, "many groups with zero points");
    make_case(shipped("bf16"), shipped("nvfp4"), (sizes){2, 17, 32}, long_rows,
              FPG_COUNT(long_rows), 6, &c);
    check(&c, FPG_ROUTE_GENERATED, "long groups");
}

// With few columns, A and B change places, so a group's rows and their scales become B's panels.
static void scaled_activations_and_few_columns(void) {
    static const char *const activations[] = {"mxint8", "nvfp4", "fp8_block", "int8_row", "q4_1"};
    static const int32_t rows[] = {3, 130, 19};
    for (uint64_t seed = 0; seed < FPG_COUNT(activations); seed++) {
        grouped_case c;
        make_case(shipped(activations[seed]), fpg_f32(), (sizes){0, 7, 64}, rows, FPG_COUNT(rows),
                  seed, &c);
        check(&c, FPG_ROUTE_GENERATED, "few columns");
    }
}

static void no_rows_or_no_k(void) {
    static const int32_t rows[] = {0, 0, 3, 1};
    for (int64_t groups = 1; groups <= 4; groups++) {
        grouped_case c;
        make_case(shipped("mxint8"), shipped("nvfp4"), (sizes){2, 20, groups > 2 ? 0 : 32}, rows,
                  groups, 0, &c);
        check(&c, FPG_ROUTE_AUTO, "empty");
    }
}

// The NaN sends its panel down the slow path, for rows that start at no multiple of 8.
static void a_nan_stays_in_its_group(void) {
    static const int32_t rows[] = {3, 11, 2};
    grouped_case c;
    make_case(shipped("bf16"), shipped("e4m3"), (sizes){0, 70, 40}, rows, FPG_COUNT(rows), 0, &c);
    set_word(&c.gemm.b, 1, 7, 66, 0x7F);
    check(&c, FPG_ROUTE_GENERATED, "NaN");
}

int main(void) {
    fpg_path paths[FPG_MAX_PATHS];
    const fpg_blas *blas = NULL;
    for (size_t p = 0, count = test_paths(paths); p < count; p++) {
        isa = paths[p].isa;
        printf("%s\n", isa->name);
        RUN_CASE(shipped_formats_as_weights());
        RUN_CASE(random_formats(FPG_ROUTE_GENERATED, 28));
        RUN_CASE(scales_that_join_the_block_scales(FPG_ROUTE_GENERATED));
        RUN_CASE(many_groups_and_long_ones());
        RUN_CASE(scaled_activations_and_few_columns());
        RUN_CASE(no_rows_or_no_k());
        RUN_CASE(a_nan_stays_in_its_group());
    }
    RUN_CASE(random_formats(FPG_ROUTE_AUTO, 12));
    if (fpg_blas_get(&blas) == FPG_OK) {
        RUN_CASE(random_formats(FPG_ROUTE_VENDOR, 12));
        RUN_CASE(scales_that_join_the_block_scales(FPG_ROUTE_VENDOR));
    }
    return report();
}
