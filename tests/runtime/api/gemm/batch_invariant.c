// With `batch_invariant`, a row of D keeps its bits in any company. The operands are real-valued
// and D is f32, so any other order of summation shows.
//
//     batch_invariant KERNELS A B [prepacked]    KERNELS is `mma`, `wgmma` or `any`
//     batch_invariant random COUNT
#include "api/weights.h"
#include "call/weights.h"
#include "cuda/driver/architecture.h"
#include "cuda/gemm/search/schedule_search.h"
#include "support/gemm.h"

enum {
    M = 140, // more than one tile of most kernels
    N = 72,
    K = 1168, // enough k-blocks for every warp of a weight-only kernel, and a partial one
    GROUPS = 3
};

static struct {
    unsigned kernels;
    const fpg_format *a, *b;
    bool prepacks_b;
} subject;

static int random_count;

// One GEMM with the subject's B and bias. Its rows are rows of the reference's A, or hostile ones.
typedef struct {
    int64_t m;
    int64_t planned_m; // or 0 for M itself
    layout how;
    bool is_grouped;
    bool is_planned_for_fixups; // the plan was made with weights that hold a rare code
    bool has_hostile_rows;      // two of every three rows hold NaN, Inf, zeros and extreme values
    fpg_forced_config forced;
} variant;

static fpg_gemm_case make_case(int64_t m, layout how, uint64_t seed) {
    uint64_t state = seed;
    fpg_gemm_case p = {.alpha = 0.3f,
                       .prepacks_b = subject.prepacks_b,
                       .options = {.size = sizeof p.options, .batch_invariant = true},
                       .forced.kernels = subject.kernels};
    p.a = laid_out(subject.a, 1, m, K, false, how, &state);
    p.b = laid_out(subject.b, 1, K, N, true, how, &state);
    p.bias = laid_out(fpg_f32(), 1, 1, N, false, DENSE, &state);
    p.d = laid_out(fpg_f32(), 1, m, N, false, how, &state);
    MUST(fpg_fill_random(&p.a, 1));
    MUST(fpg_fill_random(&p.b, 2));
    MUST(fpg_fill_random(&p.bias, 3));
    return p;
}

static void copy_row(const fpg_tensor *from, int64_t from_row, const fpg_tensor *to, int64_t row) {
    memcpy((uint8_t *)to->data + row * to->row_stride,
           (uint8_t *)from->data + from_row * from->row_stride,
           (size_t)fpg_row_bytes(to->format, K));
    for (int64_t block = 0; block < to->scales.columns; block++) {
        const fpg_scales *x = &from->scales, *y = &to->scales;
        memcpy((uint8_t *)y->data + row * y->row_stride + block * y->column_stride,
               (uint8_t *)x->data + from_row * x->row_stride + block * x->column_stride,
               (size_t)fpg_scale_entry_bytes(to->format));
    }
}

// The reference's row that a variant has in this place, or -1 for a hostile row.
static int64_t source_of(const variant *v, int64_t row) {
    return v->has_hostile_rows && row % 3 != 1 ? -1 : (row + 5 * v->m + 3) % M;
}

static void fill_rows(const fpg_gemm_case *reference, const variant *v, const fpg_gemm_case *p) {
    uint64_t state = 1;
    const fpg_test_tensor special = laid_out(subject.a, 1, v->m, K, false, DENSE, &state);
    MUST(fpg_fill_patches(&p->a, FPG_EXTREME, 4));
    MUST(fpg_fill_patches(&special, FPG_NOT_FINITE, 5));
    for (int64_t row = 0; row < v->m; row++) {
        if (source_of(v, row) >= 0) {
            copy_row(&reference->a.tensor, source_of(v, row), &p->a.tensor, row);
        } else if (row % 6 == 0) {
            copy_row(&special.tensor, row, &p->a.tensor, row);
        }
    }
    if (p->a.tensor.scale) {
        *p->a.tensor.scale = *reference->a.tensor.scale;
    }
    free(special.block);
}

// Makes every group's B the case's own, and gives the groups 3, 0 and all the other rows.
static void group(fpg_planned_case *placed, void **offsets) {
    const int32_t ends[GROUPS] = {3, 3, (int32_t)placed->args.d->rows};
    fpg_tensor *b = &placed->mirror.b.tensor;
    b->batches = placed->args.groups = GROUPS;
    b->batch_stride = b->scales.batch_stride = 0;
    MUST(fpg_alloc(test_device(), sizeof ends, offsets));
    MUST(fpg_copy(FPG_CPU, ends, test_device(), *offsets, sizeof ends, NULL));
    placed->args.group_offsets = *offsets;
    if (placed->weights) {
        fpg_weights_destroy(placed->weights);
        MUST(fpg_weights_pack(b, subject.a, NULL, &placed->weights));
        placed->args.weights = placed->weights;
    }
}

static void plan_for_rows(const fpg_gemm_case *p, const variant *v, fpg_planned_case *placed) {
    const int64_t m = v->planned_m ? v->planned_m : v->m;
    fpg_gemm_args largest = placed->args;
    const fpg_tensor a = fpg_scaled_matrix(test_device(), NULL, NULL, subject.a, m, K);
    const fpg_tensor d = fpg_matrix(test_device(), NULL, fpg_f32(), m, N);
    largest.a = &a;
    largest.d = &d;
    fpg_weights other;
    if (v->is_planned_for_fixups) {
        other = *placed->weights;
        other.needs_fixups = true;
        largest.weights = &other;
    }
    fpg_gemm_plan_destroy(placed->plan);
    MUST(fpg_gemm_plan_forced(&largest, &p->options, &p->forced, &placed->plan));
    MUST(fpg_gemm_plan_get_info(placed->plan, &placed->info));
    MUST(fpg_free(test_device(), placed->args.workspace));
    placed->args.workspace_bytes = placed->info.workspace_bytes;
    MUST(fpg_alloc(test_device(), placed->args.workspace_bytes, &placed->args.workspace));
}

// Returns how many results differ from the reference's.
static int64_t run_variant(const fpg_gemm_case *reference, variant v) {
    fpg_gemm_case p = make_case(v.m, v.how, (uint64_t)v.m);
    fpg_planned_case placed;
    void *offsets = NULL;
    p.forced = v.forced;
    p.forced.kernels = subject.kernels;
    fill_rows(reference, &v, &p);
    MUST(fpg_plan_gemm_case(&p, test_device(), &placed));
    if (v.is_grouped) {
        group(&placed, &offsets);
    }
    plan_for_rows(&p, &v, &placed);
    MUST(fpg_gemm_run(placed.plan, &placed.args));
    MUST(fpg_fetch_mirror(&placed.mirror.d, &p.d));
    int64_t differing = 0;
    for (int64_t i = 0; i < v.m * N; i++) {
        const int64_t source = source_of(&v, i / N);
        differing += source >= 0 && fpg_reference_word(&p.d.tensor, 0, i / N, i % N) !=
                                        fpg_reference_word(&reference->d.tensor, 0, source, i % N);
    }
    MUST(fpg_free(test_device(), offsets));
    fpg_release_planned_case(&placed);
    fpg_free_gemm_case(&p);
    return differing;
}

static void expect_same(const fpg_gemm_case *reference, variant v, const char *what) {
    const int64_t differing = run_variant(reference, v);
    if (CHECKED(differing > 0)) {
        report_fault("%s x %s at M = %ld, %s (config %d): %ld results have other bits",
                     subject.a->description.name, subject.b->description.name, (long)v.m, what,
                     v.forced.only_config, (long)differing);
    }
}

// A run may take any config of the plan, since tuning may. Split-K must show, or nothing would.
static void check_configs(const fpg_gemm_case *reference, bool must_show_splits) {
    fpg_planned_case placed;
    MUST(fpg_plan_gemm_case(reference, FPG_CUDA, &placed));
    const fpg_candidates *candidates = &fpg_gpu_part_of(placed.plan)->candidates;
    for (int i = 0; i < candidates->count; i++) {
        const fpg_gemm_config *config = &candidates->configs[i];
        if (fpg_is_same_order(config, candidates->configs)) {
            expect_same(reference,
                        (variant){37, .has_hostile_rows = true, .forced.only_config = i + 1},
                        "among hostile rows");
        }
    }
    if (placed.weights && placed.weights->is_gpu_prepacked &&
        fpg_may_need_fixups(&candidates->prepack)) {
        expect_same(reference, (variant){3, .is_planned_for_fixups = true}, "in another B's plan");
    }
    if (must_show_splits) {
        report_unless(run_variant(reference, (variant){17, .forced.splits = 3}) > 0);
    }
    fpg_release_planned_case(&placed);
}

static void check_subject(bool must_show_splits) {
    const fpg_gemm_case reference = make_case(M, DENSE, 0);
    assert_gemm_right(&reference);
    expect_same(&reference, (variant){.m = 1}, "in its own plan");
    expect_same(&reference, (variant){2, .planned_m = 4096}, "in a large plan");
    expect_same(&reference, (variant){19, .how = AWKWARD}, "misaligned");
    expect_same(&reference, (variant){21, .is_grouped = true}, "in groups");
    if (test_device() == FPG_CUDA) {
        check_configs(&reference, must_show_splits);
    }
    if (!is_emulator()) {
        expect_same(&reference, (variant){5000, .has_hostile_rows = true}, "in many waves");
    }
    fpg_free_gemm_case(&reference);
}

TEST(a_row_keeps_its_bits) {
    if (!random_count) {
        check_subject(true);
    }
    for (uint64_t seed = 0; random_count > 0; seed++) {
        subject.a = seed % 3 == 0   ? shipped("bf16")
                    : seed % 3 == 1 ? random_element(seed)
                                    : random_scaled(seed + 100);
        subject.b = seed % 4 ? random_scaled(seed) : random_element(seed + 100);
        subject.prepacks_b = seed % 2;
        if (!fpg_is_scaled(subject.a) || subject.a->rule.block_rows == 1) { // rows share no block
            check_subject(false);
            random_count--;
        }
    }
}

// A run may bring other weights than the plan's, and must find a kernel that fits the workspace.
TEST(a_full_size_plan_takes_weights_with_rare_codes) {
    const fpg_tensor a = fpg_matrix(FPG_CUDA, NULL, shipped("bf16"), 16, 8192);
    const fpg_tensor b = fpg_transpose(fpg_matrix(FPG_CUDA, NULL, shipped("e4m3"), 8192, 8192));
    const fpg_gemm_options options = {.size = sizeof options, .batch_invariant = true};
    fpg_gpu gpu;
    fpg_weights weights;
    fpg_gemm_plan *plan = NULL;
    MUST(fpg_absent_gpu("sm_90", &gpu));
    MUST(fpg_describe_gpu_weights(&gpu, &b, a.format, FPG_OPERANDS_EXACT, &weights));
    const fpg_gemm_args args = {.size = sizeof args, .a = &a, .weights = &weights, .d = &a};
    MUST(fpg_gemm_plan_for_gpu(&gpu, &args, &options, &plan));
    fpg_gemm_call call = fpg_largest_call_of(plan);
    fpg_schedule schedules[FPG_MAX_CONFIGS];
    call.needs_fixups = true;
    assert_int_equal(fpg_gpu_gemm_rank(&gpu, fpg_gpu_part_of(plan), &call, schedules), 1);
    fpg_gemm_plan_destroy(plan);
}

static size_t workspace_for_experts(void *b_data) {
    const fpg_tensor a = fpg_matrix(FPG_CUDA, NULL, shipped("bf16"), 16, 4096);
    fpg_tensor b = fpg_transpose(fpg_matrix(FPG_CUDA, b_data, a.format, 4096, 4096));
    b.batches = 64;
    const fpg_gemm_args args = {.size = sizeof args, .a = &a, .b = &b, .d = &a, .groups = 64};
    const fpg_gemm_options options = {.size = sizeof options, .batch_invariant = true};
    fpg_gemm_plan_info info = {.size = sizeof info};
    fpg_gemm_plan *plan = NULL;
    fpg_gpu gpu;
    MUST(fpg_absent_gpu("sm_90", &gpu));
    MUST(fpg_gemm_plan_for_gpu(&gpu, &args, &options, &plan));
    MUST(fpg_gemm_plan_get_info(plan, &info));
    fpg_gemm_plan_destroy(plan);
    return info.workspace_bytes;
}

TEST(only_a_misaligned_b_reserves_a_copy) {
    static _Alignas(16) uint8_t memory[16];
    assert_true(workspace_for_experts(memory) < 1 << 20);
    assert_true(workspace_for_experts(memory + 2) >= (size_t)2 << 30);
}

// The two Bs differ only in their address, which a cached plan otherwise ignores.
TEST(one_call_takes_a_misaligned_b_after_an_aligned_one) {
    enum {
        SIDE = 64
    };
    uint8_t ones[SIDE * SIDE + 1];
    float results[SIDE];
    uint8_t *memory = NULL;
    memset(ones, 0x38, sizeof ones);
    MUST(fpg_alloc(test_device(), sizeof results + sizeof ones, (void **)&memory));
    uint8_t *operands = memory + sizeof results;
    MUST(fpg_copy(FPG_CPU, ones, test_device(), operands, sizeof ones, NULL));
    const fpg_tensor a = fpg_matrix(test_device(), operands, shipped("e4m3"), 1, SIDE);
    const fpg_tensor d = fpg_matrix(test_device(), memory, fpg_f32(), 1, SIDE);
    const fpg_gemm_options options = {.size = sizeof options, .batch_invariant = true};
    for (int offset = 0; offset <= 1; offset++) {
        const fpg_tensor b =
            fpg_transpose(fpg_matrix(test_device(), operands + offset, a.format, SIDE, SIDE));
        const float alpha = (float)(1 + offset);
        MUST(fpg_gemm(
            &(fpg_gemm_args){
                .size = sizeof(fpg_gemm_args), .a = &a, .b = &b, .d = &d, .alpha = &alpha},
            &options));
        MUST(fpg_copy(test_device(), memory, FPG_CPU, results, sizeof results, NULL));
        assert_true(results[0] == alpha * SIDE && results[SIDE - 1] == alpha * SIDE);
    }
    MUST(fpg_free(test_device(), memory));
}

static fpg_status plan_with_variable(const char *setting, fpg_route route, char reason[2048]) {
    const fpg_tensor a = fpg_matrix(test_device(), NULL, shipped("bf16"), 0, 64);
    const fpg_tensor b = fpg_matrix(test_device(), NULL, shipped("bf16"), 64, 64);
    const fpg_gemm_args args = {.size = sizeof args, .a = &a, .b = &b, .d = &a};
    const fpg_gemm_options options = {.size = sizeof options, .route = route};
    fpg_gemm_plan_info info = {.size = sizeof info};
    fpg_gemm_plan *plan = NULL;
    setenv("FPGEN_BATCH_INVARIANT", setting, 1);
    const fpg_status status = fpg_gemm_plan_create(&args, &options, &plan);
    unsetenv("FPGEN_BATCH_INVARIANT");
    if (status == FPG_OK) {
        MUST(fpg_gemm_plan_get_info(plan, &info));
        snprintf(reason, 2048, "%s", info.reason);
        assert_int_equal(fpg_largest_call_of(plan).is_batch_invariant, *setting == '1');
    }
    fpg_gemm_plan_destroy(plan);
    return status;
}

TEST(the_variable_sets_the_option) {
    char reason[2048];
    MUST(plan_with_variable("0", FPG_ROUTE_GENERATED, reason));
    MUST(plan_with_variable("1", FPG_ROUTE_AUTO, reason));
    assert_contains(reason, "(FPGEN_BATCH_INVARIANT is set)");
    assert_refused(plan_with_variable("1", FPG_ROUTE_VENDOR, reason), FPG_UNSUPPORTED,
                   "cannot promise the same bits");
    assert_contains(fpg_last_error(), "(FPGEN_BATCH_INVARIANT is set)");
    assert_refused(plan_with_variable("on", FPG_ROUTE_AUTO, reason), FPG_INVALID_ARGUMENT,
                   "use 0 or 1");
}

int main(int argc, char **argv) {
    const unsigned wgmma =
        FPG_KERNEL_BIT(FPG_GEMM_WGMMA) | FPG_KERNEL_BIT(FPG_GEMM_WEIGHT_ONLY_WGMMA);
    if (argc == 3) {
        random_count = (int)strtol(argv[2], NULL, 10);
    } else if (argc > 3) {
        subject.kernels = strcmp(argv[1], "wgmma") == 0
                              ? wgmma | FPG_KERNEL_BIT(FPG_GEMM_WEIGHT_ONLY_FIXUPS)
                          : strcmp(argv[1], "mma") == 0 ? FPG_GENERATED_KERNELS & ~wgmma
                                                        : 0;
        subject.a = shipped(argv[2]);
        subject.b = shipped(argv[3]);
        subject.prepacks_b = argc > 4;
    }
    if ((subject.kernels & wgmma) && test_architecture() != FPG_ONLY_FOR_WGMMA) {
        return SKIPPED;
    }
    RUN_TESTS(CASE(a_row_keeps_its_bits), CASE(a_full_size_plan_takes_weights_with_rare_codes),
              CASE(only_a_misaligned_b_reserves_a_copy),
              CASE(one_call_takes_a_misaligned_b_after_an_aligned_one),
              CASE(the_variable_sets_the_option));
}
