// A wrong argument gives a status and a message, and nothing is written.
#include "support/gemm.h"

#include <math.h>

static float floats[16];
_Alignas(4) static uint8_t codes[16];

static void expect_bad_cast(fpg_tensor source, fpg_tensor destination,
                            const fpg_cast_options *options, const char *message) {
    memset(codes, 0x7F, sizeof codes);
    assert_refused(fpg_cast(&source, &destination, options), FPG_INVALID_ARGUMENT, message);
    for (size_t i = 0; i < sizeof codes; i++) {
        assert_int_equal(codes[i], 0x7F);
    }
}

#define WITH(tensor, change)         \
    __extension__({                  \
        fpg_tensor changed = tensor; \
        changed.change;              \
        changed;                     \
    })

TEST(casts) {
    const fpg_tensor from = fpg_matrix(FPG_CPU, floats, fpg_f32(), 4, 4);
    const fpg_tensor to = fpg_matrix(FPG_CPU, codes, shipped("e4m3"), 4, 4);
    assert_refused(fpg_cast(NULL, &to, NULL), FPG_INVALID_ARGUMENT, "source is NULL");
    expect_bad_cast(WITH(from, data = NULL), to, NULL, "source: the data is NULL");
    expect_bad_cast(from, WITH(to, format = NULL), NULL, "destination: the format is NULL");
    expect_bad_cast(from, WITH(to, size = 8), NULL, "set it to sizeof");
    expect_bad_cast(from, WITH(to, rows = 3), NULL, "the destination is 1 x 3 x 4");
    expect_bad_cast(WITH(from, rows = -4), to, NULL, "is negative");
    expect_bad_cast(WITH(from, rows = INT64_MAX), to, NULL, "more than 2^56");
    expect_bad_cast(WITH(from, row_stride = INT64_MIN), to, NULL, "strides reach");
    expect_bad_cast(from, WITH(to, row_stride = 3), NULL, "overlap at a row stride of 3");
    expect_bad_cast(from, WITH(to, device = (fpg_device)9), NULL, "9 is not a device");
    expect_bad_cast(from, WITH(to, device = FPG_CUDA), NULL, "different devices");
    expect_bad_cast(WITH(from, data = codes), to, NULL, "overlap");
    expect_bad_cast(
        from, to,
        &(fpg_cast_options){.size = sizeof(fpg_cast_options), .rounding = (fpg_rounding)8},
        "not a rounding mode");
    expect_bad_cast(from, to, &(fpg_cast_options){.rounding = FPG_ROUND_UP}, "`size` is 0");
}

TEST(scales) {
    const fpg_tensor from = fpg_matrix(FPG_CPU, floats, fpg_f32(), 2, 4);
    const fpg_tensor to = fpg_scaled_matrix(FPG_CPU, codes, codes + 8, shipped("fp8_row"), 2, 4);
    expect_bad_cast(from, WITH(to, scales.columns = 4), NULL,
                    "the scales are 2 x 4, but 2 x 4 elements of fp8_row, as they lie in memory, "
                    "have 2 x 1 blocks");
    expect_bad_cast(fpg_matrix(FPG_CPU, codes, to.format, 2, 4), from, NULL,
                    "source: the scales are 0 x 0");
    expect_bad_cast(from, WITH(to, scales.data = NULL), NULL, "the scales' data is NULL");
    expect_bad_cast(from, WITH(to, scales.row_stride = 6), NULL, "aligned to 4 bytes");
    expect_bad_cast(from, WITH(to, scales.row_stride = 0), NULL, "the scales overlap each other");
    expect_bad_cast(from, WITH(to, scales.row_stride = INT64_MIN), NULL, "strides reach");
    expect_bad_cast(from, WITH(to, scales.data = codes + 4), NULL,
                    "the destination's scales and the destination overlap");
    expect_bad_cast(from, WITH(to, scales.data = floats), NULL,
                    "the source and the destination's scales overlap");
    expect_bad_cast(from, WITH(to, format = shipped("e4m3")), NULL, "e4m3 is not a scaled format");
    expect_bad_cast(from, fpg_scaled_matrix(FPG_CPU, codes, codes + 8, shipped("nvfp4"), 2, 4),
                    NULL, "nvfp4 has a tensor scale");
    const fpg_gemm_args args = {.size = sizeof args, .a = &from, .b = &from, .d = &to};
    fpg_gemm_plan *plan = NULL;
    assert_refused(fpg_gemm_plan_create(&args, NULL, &plan), FPG_UNSUPPORTED,
                   "only A and B may be in a scaled format");
}

TEST(histories) {
    const fpg_tensor from = fpg_matrix(FPG_CPU, floats, fpg_f32(), 1, 2);
    const fpg_tensor to = fpg_scaled_matrix(FPG_CPU, codes, codes + 8, shipped("flex16_5"), 1, 2);
    fpg_cast_options options = {.size = sizeof options};
    assert_refused(fpg_history_create(shipped("mxfp8"), FPG_CPU, NULL, &options.history),
                   FPG_INVALID_ARGUMENT, "mxfp8 keeps no history");
    MUST(fpg_history_create(to.format, FPG_CPU, NULL, &options.history));
    expect_bad_cast(from, fpg_matrix(FPG_CPU, codes, shipped("e4m3"), 1, 2), &options,
                    "the history was made for flex16_5");
    expect_bad_cast(WITH(from, batches = 2), WITH(to, batches = 2), &options, "follows one matrix");
    expect_bad_cast(WITH(from, device = FPG_CUDA), WITH(to, device = FPG_CUDA), &options,
                    "the history and the tensors are on different devices");
    options.given_scales = FPG_GIVEN_ALL;
    expect_bad_cast(from, to, &options, "cannot also be given");
    assert_refused(fpg_history_save(options.history, codes, sizeof codes, NULL),
                   FPG_INVALID_ARGUMENT, "the history needs");
    fpg_history_destroy(options.history);
}

TEST(a_struct_is_all_zero_or_has_exactly_its_size) {
    const fpg_tensor from = fpg_matrix(FPG_CPU, floats, fpg_f32(), 4, 4);
    const fpg_tensor to = fpg_matrix(FPG_CPU, codes, shipped("e4m3"), 4, 4);
    fpg_weights_options padded = {0};
    ((uint8_t *)&padded)[sizeof padded - 1] = 0xFF; // padding, which C does not have to clear
    fpg_weights *weights = NULL;
    MUST(fpg_weights_pack(&from, fpg_f32(), &padded, &weights));
    fpg_weights_destroy(weights);
    fpg_cast_options zeros = {0};
    MUST(fpg_cast(&from, &to, &zeros));
    zeros.given_scales = FPG_GIVEN_ALL;
    expect_bad_cast(from, to, &zeros, "`size` is 0");
    expect_bad_cast(from, to, &(fpg_cast_options){.size = sizeof(fpg_cast_options) + 8},
                    "set it to sizeof");
}

static void expect_bad_run(const fpg_planned_case *placed, fpg_gemm_args args,
                           const char *message) {
    assert_refused(fpg_gemm_run(placed->plan, &args), FPG_INVALID_ARGUMENT, message);
    for (size_t i = 0; i < placed->mirror.d.bytes; i++) {
        assert_int_equal(placed->mirror.d.block[i], 0x7F);
    }
}

TEST(gemms) {
    uint64_t state = 1;
    const gemm_signature r = {shipped("e4m3"), shipped("e4m3"), shipped("e4m3"),
                              .transpositions = 0};
    const fpg_gemm_case p =
        make_gemm_case(&r, (gemm_shape){1, 4, 4, 4}, DENSE, FPG_ROUTE_AUTO, &state);
    fpg_planned_case placed;
    MUST(fpg_plan_gemm_case(&p, FPG_CPU, &placed));
    const fpg_tensor a = *placed.args.a;
    const fpg_tensor wrong[] = {WITH(a, columns = 3), WITH(a, format = shipped("e5m2")),
                                fpg_transpose(a), WITH(a, batches = 2), *placed.args.d};
    const char *const messages[] = {"B is 4 x 4, but the GEMM needs 3 x 4", "other formats",
                                    "other transpositions", "A has 2 batches", "A and D overlap"};
    fpg_gemm_args args = placed.args;
    for (size_t i = 0; i < FPG_COUNT(wrong); i++) {
        args.a = &wrong[i];
        expect_bad_run(&placed, args, messages[i]);
    }
    args = placed.args;
    args.workspace_bytes--;
    expect_bad_run(&placed, args, "needs a workspace");
    args = placed.args;
    args.c = &a;
    expect_bad_run(&placed, args, "another choice of C");
    args = placed.args;
    const fpg_tensor taller[] = {WITH(a, rows = 5),
                                 fpg_matrix(FPG_CPU, floats, shipped("e4m3"), 5, 4)};
    args.a = &taller[0];
    args.d = &taller[1];
    expect_bad_run(&placed, args, "M <= 4");

    fpg_gemm_plan *plan = NULL;
    const fpg_gemm_options options[] = {{sizeof *options, .route = (fpg_route)3},
                                        {sizeof *options, .activation = (fpg_activation)3},
                                        {sizeof *options, .accumulation = (fpg_accumulation)3},
                                        {sizeof *options, .operands = (fpg_operands)2}};
    const char *const faults[] = {"not a route", "not an activation", "not an accumulation mode",
                                  "no choice for `operands`"};
    for (size_t i = 0; i < FPG_COUNT(options); i++) {
        assert_refused(fpg_gemm_plan_create(&placed.args, &options[i], &plan), FPG_INVALID_ARGUMENT,
                       faults[i]);
    }
    const fpg_tensor wide = WITH(a, format = fpg_f64());
    args.a = &wide;
    assert_refused(fpg_gemm_plan_create(&args, NULL, &plan), FPG_UNSUPPORTED, "f64");
    assert_refused(fpg_gemm_plan_create(NULL, NULL, &plan), FPG_INVALID_ARGUMENT, "args is NULL");
    assert_refused(fpg_gemm_run(NULL, &args), FPG_INVALID_ARGUMENT, "plan is NULL");
    assert_null(plan);
    fpg_release_planned_case(&placed);
    fpg_free_gemm_case(&p);
}

// With no C, a beta of 0 asks for nothing.
TEST(a_beta_needs_a_c) {
    uint64_t state = 1;
    const gemm_signature r = {shipped("e4m3"), shipped("e4m3"), shipped("e4m3"),
                              .transpositions = 0};
    const fpg_gemm_case p =
        make_gemm_case(&r, (gemm_shape){1, 4, 4, 4}, DENSE, FPG_ROUTE_AUTO, &state);
    fpg_planned_case placed;
    char fault[256];
    MUST(fpg_plan_gemm_case(&p, FPG_CPU, &placed));
    const float betas[] = {1, -0.5f, NAN, 0};
    fpg_gemm_args args = placed.args;
    for (args.beta = betas; *args.beta != 0; args.beta++) {
        expect_bad_run(&placed, args, "there is a beta, but no C");
    }
    MUST(fpg_gemm_run(placed.plan, &args));
    MUST(fpg_fetch_mirror(&placed.mirror.d, &p.d));
    assert_true(fpg_is_gemm_right(&p, placed.info.error_bound, INT64_MAX, fault, sizeof fault));

    const fpg_tensor on_gpu = WITH(*args.a, device = FPG_CUDA);
    fpg_gemm_plan *plan = NULL;
    args.a = args.b = args.d = &on_gpu;
    args.scalars = FPG_CUDA;
    assert_refused(fpg_gemm_plan_create(&args, NULL, &plan), FPG_INVALID_ARGUMENT, "but no C");
    fpg_release_planned_case(&placed);
    fpg_free_gemm_case(&p);
}

TEST(a_given_scale_is_never_computed_again) {
    const fpg_tensor from = fpg_matrix(FPG_CPU, floats, fpg_f32(), 1, 4);
    fpg_cast_options options = {.size = sizeof options, .given_scales = FPG_GIVEN_TENSOR_SCALE};
    expect_bad_cast(from, fpg_scaled_matrix(FPG_CPU, codes, codes + 8, shipped("fp8_tensor"), 1, 4),
                    &options, "FPG_GIVEN_ALL keeps it");
    options.through = shipped("fp8_tensor");
    options.through_scale = (float *)codes;
    expect_bad_cast(from, from, &options, "FPG_GIVEN_ALL keeps it");
}

TEST(a_stochastic_destination_is_never_rounded_to_nearest) {
    const float value = 1.3f;
    uint16_t word = 0;
    const fpg_tensor from = fpg_matrix(FPG_CPU, &value, fpg_f32(), 1, 1);
    const fpg_tensor to = fpg_matrix(FPG_CPU, &word, stochastic_e8m7(), 1, 1);
    const char *const finer[] = {"fp16", "nf4"};
    const char *const coarser[] = {"e2m1", "mxfp4"};
    fpg_cast_options options = {.size = sizeof options};
    for (size_t i = 0; i < 2; i++) {
        options.through = shipped(finer[i]);
        assert_refused(fpg_cast(&from, &to, &options), FPG_UNSUPPORTED, "make two casts");
        options.through = shipped(coarser[i]);
        word = 0;
        MUST(fpg_cast(&from, &to, &options));
        assert_int_equal(word, bits_of(1.5f) >> 16);
    }
}

TEST(a_long_message_keeps_its_cause) {
    char path[20000] = {0};
    memset(path, 'p', sizeof path - 1);
    fpg_set_error("cannot open %s: the cause", path);
    assert_contains(fpg_last_error(), "cannot open ppp");
    assert_contains(fpg_last_error(), "ppp ... ppp");
    assert_contains(fpg_last_error(), "ppp: the cause");
}

TEST(formats_and_memory) {
    const fpg_format *format = NULL;
    fpg_float_spec spec = {
        .size = sizeof spec, .name = "a;b", .exponent_bits = 4, .mantissa_bits = 3};
    assert_refused(fpg_float_format(&spec, &format), FPG_INVALID_ARGUMENT, "C identifier");
    spec.name = "fine";
    spec.nan = (fpg_nan)4;
    assert_refused(fpg_float_format(&spec, &format), FPG_INVALID_ARGUMENT, "`nan` must be");
    assert_null(format);
    assert_refused(fpg_format_get_info(fpg_f32(), &(fpg_format_info){0}), FPG_INVALID_ARGUMENT,
                   "`size` is 0");
    assert_int_equal(fpg_row_bytes(shipped("e3m2"), 3), 3);
    assert_int_equal(fpg_row_bytes(shipped("e3m2"), -1), -1);
    void *memory = NULL;
    assert_refused(fpg_alloc(FPG_CPU, SIZE_MAX, &memory), FPG_OUT_OF_MEMORY, "no memory");
    assert_refused(fpg_copy(FPG_CPU, NULL, FPG_CPU, codes, 1, NULL), FPG_INVALID_ARGUMENT,
                   "source is NULL");
}

// main hides any GPU.
TEST(gpu_calls_say_what_is_missing) {
    const fpg_tensor from = fpg_matrix(FPG_CUDA, floats, fpg_f32(), 4, 4);
    const fpg_tensor to = fpg_matrix(FPG_CUDA, codes, shipped("e4m3"), 4, 4);
    assert_refused(fpg_device_check(FPG_CUDA), FPG_UNAVAILABLE, "GPU");
    assert_refused(fpg_cast(&from, &to, NULL), FPG_UNAVAILABLE, "GPU");
}

int main(void) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    RUN_TESTS(CASE(casts), CASE(scales), CASE(histories),
              CASE(a_struct_is_all_zero_or_has_exactly_its_size), CASE(gemms),
              CASE(a_beta_needs_a_c), CASE(a_given_scale_is_never_computed_again),
              CASE(a_stochastic_destination_is_never_rounded_to_nearest),
              CASE(a_long_message_keeps_its_cause), CASE(formats_and_memory),
              CASE(gpu_calls_say_what_is_missing));
}
