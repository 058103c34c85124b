// GEMMs on the GPU whose operands have zero points, offsets or negative scales.
//
//     PROGRAM [RANDOM_FORMATS]
//
// With a count, every row of each table runs, and so many random formats too.
#include "runtime/api/gemm/prepacked.h"

#include <fpgen/spec.h>

static uint64_t random_count;

#define SCALED(keys) "{name: invented, kind: scaled, " keys "}"
#define UINT(bits) "{kind: int, signed: false, bits: " #bits "}"
#define UINT8_ROW SCALED("element: " UINT(8) ", zero_point: " UINT(8) ", scale: fp32, block: row")
#define UINT8_GROUP SCALED("element: " UINT(8) ", zero_point: " UINT(8) ", scale: fp16, block: 64")
#define FOLDED_ZERO SCALED("element: " UINT(3) ", zero_point: int4, scale: e8m0, block: 32")
#define FLOAT_ZERO SCALED("element: " UINT(4) ", zero_point: fp16, scale: fp16, block: 16")
#define WIDE_OFFSET SCALED("element: e2m1, offset: fp32, scale: fp32, block: row")
#define TABLE_OFFSET                                                                           \
    SCALED("element: {kind: table, values: [-1, -0.3, 0.1, 0.7]}, offset: e4m3, scale: e4m3, " \
           "block: [3, 48], tensor_scale: true")
#define EIGHTHS "{kind: int, bits: 4, fraction_bits: 3}"
#define SHIFTED_ZERO \
    SCALED("element: " EIGHTHS ", zero_point: " EIGHTHS ", scale: bf16, block: row")
#define TALL_ZERO SCALED("element: int4, zero_point: int4, scale: fp16, block: [32, 3]")
#define TALL_OFFSET SCALED("element: e3m2, offset: bf16, scale: e4m3, block: [48, 1]")
#define SIGNED_E4M3 SCALED("element: e2m1, scale: e4m3, signed_scale: true, block: 16")
#define SIGNED_FP8 SCALED("element: e4m3, scale: fp32, signed_scale: true, block: 128")
#define SHORT_BLOCKS SCALED("element: int4, offset: bf16, scale: bf16, block: 5")

// The kinds that `fpgen.torch.quantize` chooses for a number of bits.
#define FITTED(element, scale, block)                                                        \
    SCALED("element: " element ", scale: " scale ", block: " #block ", signed_scale: true, " \
           "tensor_scale: true")
#define FITTED_ROW(element) \
    SCALED("element: " element ", scale: bf16, block: row, signed_scale: true")
#define E3M4 "{exponent_bits: 3, mantissa_bits: 4, nan: all_ones}"
#define INT(bits) "{kind: int, bits: " #bits "}"
#define TABLE3 "{kind: table, values: [-128, -83, -47, -15, 1, 29, 63, 107]}"
#define TABLE4                                                                                    \
    "{kind: table, values: [-127, -101, -81, -63, -47, -33, -19, -7, 5, 17, 31, 45, 61, 77, 95, " \
    "119]}"
#define TABLE5                                                                                    \
    "{kind: table, values: [-127, -113, -101, -91, -81, -71, -63, -55, -47, -39, -33, -25, -19, " \
    "-13, "                                                                                       \
    "-7, 0, 5, 11, 17, 23, 31, 37, 45, 53, 61, 69, 77, 85, 95, 105, 115, 125]}"

typedef enum {
    WEIGHT_MMA,
    WEIGHT_WGMMA,
    UNPACKED, // prepacked weights, on the vendor route
    DENSE_MMA,
    DENSE_WGMMA,
    VENDOR
} path;

// The first few rows of a table are the ones that always run.
typedef struct {
    const char *a, *b; // names, or specs in braces
    path path;
    int rows;
    unsigned flips; // of the transpositions of a linear layer
    fpg_operands operands;
} row;

static const fpg_format *format_of(const char *text) {
    const fpg_format *format = NULL;
    MUST(*text == '{' ? fpg_format_parse(text, strlen(text), "the test", &format) : FPG_OK);
    return format ? format : shipped(text);
}

static bool runs_here(path how) {
    return how == WEIGHT_WGMMA || how == DENSE_WGMMA ? architecture == FPG_ONLY_FOR_WGMMA
                                                     : architecture >= FPG_OLDEST_FOR_MMA;
}

static uint8_t *entry_of(const fpg_test_tensor *held, int64_t batch, int64_t down, int64_t across) {
    const fpg_scales *s = &held->tensor.scales;
    return (uint8_t *)s->data + batch * s->batch_stride + down * s->row_stride +
           across * s->column_stride;
}

static void store(uint8_t *to, const fpg_format *format, double value) {
    fpg_reference_replace(to, 0, fpg_storage_bits(format),
                          fpg_reference_convert(fpg_f64(), format, wide_bits_of(value), 0));
}

static void set_entry(const fpg_format *format, uint8_t *entry, double scale, double offset) {
    store(entry, fpg_scale_of(format), scale);
    if (fpg_offset_of(format)) {
        store(entry + fpg_scale_word_bytes(format), fpg_offset_of(format), offset);
    }
}

// A number in the format's range, of at most `limit` in magnitude.
static double random_value(const fpg_format *format, double limit, uint64_t *state) {
    const double low = fmax(fpg_lowest_value(&format->description), -limit);
    const double high = fmin(fpg_highest_value(&format->description), limit);
    return low + (high - low) * (double)below(state, 1 << 24) / (1 << 24);
}

// No rule chooses these: a zero point may lie anywhere, and scales have both signs.
static void fill(const fpg_test_tensor *held, uint64_t *state) {
    const fpg_tensor *t = &held->tensor;
    const fpg_format *element = fpg_element_of(t->format);
    const fpg_format *offset = fpg_offset_of(t->format);
    const int64_t area = t->rows * t->columns, blocks = t->scales.rows * t->scales.columns;
    for (int64_t i = 0; fpg_is_scaled(t->format) && i < t->batches * area; i++) {
        const double value = random_value(element, 256, state);
        set_word(held, i / area, i % area / t->columns, i % t->columns,
                 fpg_reference_convert(fpg_f64(), element, wide_bits_of(value), 0));
    }
    for (int64_t i = 0; i < t->batches * blocks; i++) {
        const double sign = t->format->rule.has_signed_scale && below(state, 2) ? -1 : 1;
        set_entry(t->format,
                  entry_of(held, i / blocks, i % blocks / t->scales.columns, i % t->scales.columns),
                  sign * (double)(100 + below(state, 1900)) / 1000,
                  offset ? random_value(offset, t->format->rule.is_zero_point ? 256 : 9, state)
                         : 0);
    }
}

static fpg_forced_config forced_for(const row *r) {
    static const unsigned kernels[] = {[WEIGHT_MMA] = MMA_KERNELS,
                                       [WEIGHT_WGMMA] = FPG_KERNEL_BIT(FPG_GEMM_WEIGHT_ONLY_WGMMA),
                                       [DENSE_MMA] = FPG_KERNEL_BIT(FPG_GEMM_MMA),
                                       [DENSE_WGMMA] = FPG_KERNEL_BIT(FPG_GEMM_WGMMA),
                                       [VENDOR] = 0};
    return (fpg_forced_config){.kernels = kernels[r->path],
                               .tile_rows = r->rows,
                               .tile_columns =
                                   r->path >= DENSE_MMA && r->rows ? FPG_NARROW_TILE : 0};
}

static gemm_signature signature_of(const row *r) {
    return (gemm_signature){format_of(r->a), format_of(r->b), fpg_f32(),
                            .transpositions = TRANSPOSE_B ^ r->flips};
}

static fpg_gemm_case case_of(const row *r, const gemm_signature *signature, gemm_shape shape,
                             layout how) {
    uint64_t state = (uint64_t)(shape.m + shape.k);
    const fpg_route route =
        r->path == UNPACKED || r->path == VENDOR ? FPG_ROUTE_VENDOR : FPG_ROUTE_GENERATED;
    fpg_gemm_case p = make_gemm_case(signature, shape, how, route, &state);
    fill(&p.a, &state);
    fill(&p.b, &state);
    p.prepacks_b = r->path < DENSE_MMA;
    p.options.operands = r->operands;
    p.forced = forced_for(r);
    return p;
}

// The long K makes every pipeline wrap around. The ragged one is split, and ends inside a block.
static void check_both_shapes(const row *r, const gemm_signature *signature) {
    const gemm_shape shapes[] = {{1, 9, 70, 1296}, {2, r->rows + 3, 139, 173}};
    for (size_t i = 0; i < FPG_COUNT(shapes); i++) {
        fpg_gemm_case p = case_of(r, signature, shapes[i], i ? AWKWARD : DENSE);
        p.forced.splits = i && p.forced.kernels ? 2 : 0;
        assert_gemm_right(&p);
        fpg_free_gemm_case(&p);
    }
}

static void check_formats(const row *r) {
    const gemm_signature signature = signature_of(r);
    check_both_shapes(r, &signature);
}

static void for_each_row(const row *rows, size_t usual, size_t all, void (*check)(const row *)) {
    bool has_run = false;
    for (const row *r = rows; r < rows + (random_count ? all : usual); r++) {
        if (runs_here(r->path) && is_in_shard()) {
            check(r);
            has_run = true;
        }
    }
    skip_unless(has_run);
}

// Otherwise a test of the fast decoding could pass through the slow one.
static void report_fixups(const fpg_gemm_case *p) {
    fpg_planned_case planned;
    MUST(fpg_plan_gemm_case(p, test_device(), &planned));
    report_unless(planned.weights->is_gpu_prepacked && !planned.weights->needs_fixups);
    fpg_release_planned_case(&planned);
}

static void check_without_fixups(const row *r) {
    const gemm_signature signature = signature_of(r);
    const fpg_gemm_case p = case_of(r, &signature, (gemm_shape){1, 1, 70, 200}, DENSE);
    report_fixups(&p);
    fpg_free_gemm_case(&p);
    check_both_shapes(r, &signature);
}

TEST(prepacked_weights) {
    static const row rows[] = {
        {"bf16", "q4_1", WEIGHT_MMA, .rows = 8},
        {"bf16", "q4_1", WEIGHT_WGMMA, .rows = 64},
        {"bf16", "uint4_group", WEIGHT_WGMMA, .rows = 32},
        {"bf16", UINT8_ROW, WEIGHT_MMA, .rows = 8},
        {"bf16", UINT8_ROW, .path = UNPACKED},
        {"bf16", "q4_0", WEIGHT_MMA, .rows = 8},
        {"int8_row", "uint4_group", WEIGHT_MMA, .rows = 8},
        {"bf16", SIGNED_E4M3, WEIGHT_MMA, .rows = 8},
        {"fp16", SIGNED_E4M3, .path = UNPACKED},
        {"fp16", "q4_1", WEIGHT_MMA, .rows = 64},
        {"int8_row", SHIFTED_ZERO, WEIGHT_MMA, .rows = 8},
        {"fp16", SHIFTED_ZERO, .path = UNPACKED},
        {"fp8_row", "q4_1", WEIGHT_WGMMA, .rows = 128},
        {"bf16", "q4_1", .path = UNPACKED},
        {"bf16", "q4_1", UNPACKED, .operands = FPG_OPERANDS_MAY_ROUND},
        {"fp16", "uint4_group", WEIGHT_MMA, .rows = 32},
        {"fp8_group", "uint4_group", WEIGHT_MMA, .rows = 16},
        {"int8_row", "uint4_group", WEIGHT_WGMMA, .rows = 64},
        {"int8_row", "uint4_group", .path = UNPACKED},
        {"bf16", "uint4_group", UNPACKED, .operands = FPG_OPERANDS_MAY_ROUND},
        {"fp16", UINT8_ROW, WEIGHT_WGMMA, .rows = 256},
        {"bf16", UINT8_GROUP, WEIGHT_MMA, .rows = 16},
        {"bf16", FOLDED_ZERO, WEIGHT_MMA, .rows = 8},
        {"bf16", FOLDED_ZERO, .path = UNPACKED},
        {"bf16", FLOAT_ZERO, WEIGHT_MMA, .rows = 16},
        {"fp16", FLOAT_ZERO, WEIGHT_WGMMA, .rows = 32},
        {"fp16", WIDE_OFFSET, WEIGHT_MMA, .rows = 8},
        {"bf16", WIDE_OFFSET, WEIGHT_WGMMA, .rows = 32},
        {"bf16", TABLE_OFFSET, WEIGHT_MMA, .rows = 32},
        {"int8_row", "q4_0", WEIGHT_MMA, .rows = 8},
        {"fp16", "q4_0", WEIGHT_WGMMA, .rows = 32},
        {"bf16", "iq4_nl", WEIGHT_MMA, .rows = 16},
        {"bf16", "q8_0", WEIGHT_MMA, .rows = 8},
        {"bf16", "ternary", WEIGHT_WGMMA, .rows = 32},
    };
    for_each_row(rows, 8, FPG_COUNT(rows), check_without_fixups);
}

// A scale of one byte takes every finite code. A column keeps to one magnitude, so that the error
// bound of a large scale cannot hide a small one.
static void check_every_scale(const row *r) {
    const gemm_signature signature = signature_of(r);
    const fpg_gemm_case p = case_of(r, &signature, (gemm_shape){1, 5, 127, 300}, DENSE);
    const int64_t blocks = fpg_scale_entry_bytes(signature.b) == 1 ? p.b.tensor.scales.columns : 0;
    for (int64_t i = 0; i < 127 * blocks; i++) {
        *entry_of(&p.b, 0, i % 127, i / 127) = (uint8_t)(i % 127 | i % 2 << 7);
    }
    report_fixups(&p);
    assert_gemm_right(&p);
    fpg_free_gemm_case(&p);
}

TEST(fitted_formats) {
    static const row rows[] = {
        {"bf16", FITTED(INT(8), E3M4, 32), WEIGHT_MMA, .rows = 8},
        {"fp16", FITTED(TABLE5, "e4m3", 16), WEIGHT_WGMMA, .rows = 32},
        {"bf16", FITTED(TABLE3, E3M4, 16), WEIGHT_WGMMA, .rows = 64},
        {"bf16", FITTED(TABLE4, "e4m3", 64), WEIGHT_MMA, .rows = 16},
        {"fp16", FITTED(INT(6), E3M4, 128), WEIGHT_MMA, .rows = 32},
        {"bf16", FITTED(INT(7), "e4m3", 128), WEIGHT_WGMMA, .rows = 128},
        {"bf16", FITTED_ROW(INT(8)), WEIGHT_WGMMA, .rows = 32},
        {"bf16", FITTED_ROW(TABLE5), WEIGHT_MMA, .rows = 8},
    };
    for_each_row(rows, 2, FPG_COUNT(rows), check_every_scale);
}

TEST(plain_operands) {
    static const row rows[] = {
        {"q4_1", "q4_1", DENSE_MMA, .rows = 32},
        {"bf16", "uint4_group", DENSE_MMA, .rows = 32},
        {"uint4_group", "uint4_group", DENSE_MMA, .rows = 32},
        {"fp8_row", UINT8_ROW, .path = VENDOR},
        {"bf16", "uint4_group", DENSE_WGMMA, .rows = 128},
        {"uint4_group", "uint4_group", DENSE_WGMMA, .rows = 128},
        {UINT8_ROW, "int8_row", DENSE_WGMMA, .rows = 128},
        {SHIFTED_ZERO, SHIFTED_ZERO, .path = VENDOR},
        {SHIFTED_ZERO, "mxfp4", DENSE_WGMMA, .rows = 128, .flips = TRANSPOSE_D},
        {SHIFTED_ZERO, SHIFTED_ZERO, DENSE_MMA, .rows = 32},
        {"bf16", "q4_1", .path = VENDOR},
        {"bf16", "q4_1", DENSE_MMA, .rows = 128},
        {"q4_1", "bf16", DENSE_MMA, .rows = 128},
        {UINT8_ROW, UINT8_ROW, DENSE_MMA, .rows = 128},
        {TALL_ZERO, TALL_OFFSET, DENSE_MMA, .rows = 32, .flips = TRANSPOSE_A | TRANSPOSE_B},
        {"bf16", TALL_ZERO, DENSE_MMA, .rows = 32, .flips = TRANSPOSE_B | TRANSPOSE_D},
        {"tf32", FLOAT_ZERO, DENSE_MMA, .rows = 32},
        {TABLE_OFFSET, "nf4", DENSE_MMA, .rows = 32},
        {"mxfp4", WIDE_OFFSET, DENSE_MMA, .rows = 32},
        {SHORT_BLOCKS, "q4_0", DENSE_MMA, .rows = 128},
        {"bf16", FOLDED_ZERO, DENSE_WGMMA, .rows = 128},
        {"bf16", "q4_1", DENSE_WGMMA, .rows = 128, .operands = FPG_OPERANDS_MAY_ROUND},
        {SIGNED_FP8, SIGNED_FP8, DENSE_WGMMA, .rows = 128},
        {SIGNED_FP8, SIGNED_FP8, .path = VENDOR},
        {SIGNED_E4M3, SIGNED_E4M3, .path = VENDOR},
        {"q4_0", "iq4_nl", DENSE_MMA, .rows = 32},
    };
    for_each_row(rows, 5, FPG_COUNT(rows), check_formats);
}

// In row 0, Inf meets elements of 0 and offsets of both signs. The sum of a block of row 1
// overflows, though its products with such small weights do not.
static void check_wide_activations(const row *r) {
    const gemm_signature signature = signature_of(r);
    for (int splits = 1; splits <= 2; splits++) {
        fpg_gemm_case p = case_of(r, &signature, (gemm_shape){1, 4, 70, 150}, DENSE);
        p.forced.splits = splits;
        set_value(&p.a, 0, 75, INFINITY);
        set_value(&p.a, 3, 149, NAN);
        for (int64_t k = 0; k < 32; k++) {
            set_value(&p.a, 1, k, 0x1p126);
        }
        for (int64_t column = 0; column < 70; column++) {
            set_entry(signature.b, entry_of(&p.b, 0, column, 0), 0x1p-14, -0x1p-12);
        }
        assert_gemm_right(&p);
        for (int64_t column = 0; column < 70; column++) {
            report_unless(isinf(value_at(&p.d, 0, column)) && isfinite(value_at(&p.d, 1, column)));
        }
        fpg_free_gemm_case(&p);
    }
}

TEST(an_inf_stays_inf_and_no_sum_overflows) {
    static const row rows[] = {{"bf16", "q4_1", WEIGHT_MMA, .rows = 8},
                               {"bf16", "q4_1", WEIGHT_WGMMA, .rows = 64},
                               {"bf16", "q4_1", DENSE_MMA, .rows = 128}};
    for_each_row(rows, FPG_COUNT(rows), FPG_COUNT(rows), check_wide_activations);
}

// Column 1 has only a tiny offset, if the format holds that. Column 2 has an infinite one, and
// column 3 a NaN scale.
static void check_extreme_entries(const row *r) {
    const gemm_signature signature = signature_of(r);
    const fpg_gemm_case p = case_of(r, &signature, (gemm_shape){1, 3, 20, 64}, DENSE);
    set_entry(signature.b, entry_of(&p.b, 0, 1, 0), 0, 0x1.555556p-125);
    set_entry(signature.b, entry_of(&p.b, 0, 2, 0), 1, INFINITY);
    set_entry(signature.b, entry_of(&p.b, 0, 3, 0), NAN, 1);
    for (int64_t k = 0; k < 64; k++) {
        set_value(&p.a, 0, k, 1000);
    }
    assert_gemm_right(&p);
    report_unless(isnan(value_at(&p.d, 0, 3)) && isfinite(value_at(&p.d, 0, 4)));
    fpg_free_gemm_case(&p);
}

TEST(extreme_scales_and_offsets) {
    static const row rows[] = {{"bf16", WIDE_OFFSET, WEIGHT_MMA, .rows = 16},
                               {"bf16", "uint4_group", WEIGHT_MMA, .rows = 16},
                               {"fp16", WIDE_OFFSET, WEIGHT_MMA, .rows = 16},
                               {"int8_row", "uint4_group", WEIGHT_MMA, .rows = 16},
                               {"bf16", UINT8_GROUP, WEIGHT_MMA, .rows = 16},
                               {"bf16", FLOAT_ZERO, WEIGHT_MMA, .rows = 16},
                               {"bf16", "q4_0", WEIGHT_MMA, .rows = 16},
                               {"bf16", "q4_1", .path = UNPACKED},
                               {"mxfp4", WIDE_OFFSET, DENSE_MMA, .rows = 32}};
    for_each_row(rows, 2, FPG_COUNT(rows), check_extreme_entries);
}

// The error bound is tightest at a small K. One operand at a time has extreme values, or NaN and
// Inf.
static void check_patches(const row *r) {
    static const int64_t lengths[] = {1, 3, 33, 173};
    const gemm_signature signature = signature_of(r);
    for (uint64_t i = 0; i < 5 * FPG_COUNT(lengths); i++) {
        const gemm_shape shape = {2, 12, 24, lengths[i / 5]};
        const uint64_t kind = i % 5;
        fpg_gemm_case p = case_of(r, &signature, shape, i % 3 ? DENSE : AWKWARD);
        if (kind > 0) {
            MUST(fpg_fill_patches(kind < 3 ? &p.a : &p.b, kind % 2 ? FPG_EXTREME : FPG_NOT_FINITE,
                                  i));
        }
        p.forced.splits = shape.k > 128 && p.forced.kernels ? 2 : 0;
        p.forced.kernels |=
            r->path == WEIGHT_WGMMA ? FPG_KERNEL_BIT(FPG_GEMM_WEIGHT_ONLY_FIXUPS) : 0;
        assert_gemm_right(&p);
        fpg_free_gemm_case(&p);
    }
}

TEST(short_sums_of_extreme_values) {
    static const row rows[] = {
        {"bf16", "q4_1", WEIGHT_MMA, .rows = 16},
        {"bf16", "q4_1", WEIGHT_WGMMA, .rows = 64},
        {"bf16", TABLE_OFFSET, WEIGHT_MMA, .rows = 32},
        {"bf16", FLOAT_ZERO, WEIGHT_MMA, .rows = 16},
        {"bf16", FITTED(INT(8), E3M4, 32), WEIGHT_MMA, .rows = 8},
        {"bf16", "int8", .path = UNPACKED},
        {"q4_1", "q4_1", DENSE_MMA, .rows = 32},
        {"q4_1", "bf16", DENSE_MMA, .rows = 128},
        {"bf16", "uint4_group", DENSE_MMA, .rows = 32},
        {"bf16", "uint4_group", DENSE_WGMMA, .rows = 128},
        {"fp8_row", UINT8_ROW, .path = VENDOR},
    };
    for_each_row(rows, 1, FPG_COUNT(rows), check_patches);
}

// This is the self-check's GEMM. Each group has its own B and tensor scale.
static void check_exact_groups(const row *r) {
    const gemm_signature signature = signature_of(r);
    const fpg_forced_config forced = forced_for(r);
    assert_exact(
        &(fpg_gemm_problem){.formats = {.a = signature.a, .b = signature.b, .d = signature.d},
                            .m = 50,
                            .n = 80,
                            .k = 272,
                            .transposes_b = true,
                            .prepacks_b = r->path < DENSE_MMA,
                            .groups = 3},
        &forced);
}

TEST(groups) {
    static const row rows[] = {{"bf16", "q4_1", WEIGHT_WGMMA, .rows = 32},
                               {"bf16", "uint4_group", WEIGHT_MMA, .rows = 16},
                               {"bf16", "q4_0", WEIGHT_MMA, .rows = 16},
                               {"bf16", TABLE_OFFSET, DENSE_MMA, .rows = 32},
                               {"bf16", "uint4_group", DENSE_WGMMA, .rows = 128},
                               {"uint4_group", "q4_1", DENSE_MMA, .rows = 32},
                               {"bf16", SHORT_BLOCKS, DENSE_MMA, .rows = 128}};
    for_each_row(rows, 1, FPG_COUNT(rows), check_exact_groups);
}

static const fpg_format *random_with_offset(uint64_t seed) {
    static const int32_t lengths[] = {16, 32, 64, 128, FPG_WHOLE, 48, 24};
    uint64_t state = seed;
    const fpg_format *second = below(&state, 2) ? random_int(seed + 1) : random_element(seed + 1);
    const bool is_zero_point = below(&state, 2);
    const int32_t length = lengths[below(&state, FPG_COUNT(lengths))];
    const char *scale = (const char *[]){"fp16", "bf16", "fp32", "e4m3"}[below(&state, 4)];
    return scaled_of(
        (fpg_scaled_spec){.element = below(&state, 2) ? random_int(seed) : random_element(seed),
                          .scale = shipped(scale),
                          .block_rows = length == FPG_WHOLE || below(&state, 2) ? 1 : 3,
                          .block_columns = length,
                          .tensor_scale = below(&state, 4) == 0,
                          .zero_point = is_zero_point ? second : NULL,
                          .offset = is_zero_point ? NULL : second});
}

TEST(random_formats) {
    skip_unless(random_count > 0 && architecture >= FPG_OLDEST_FOR_MMA && is_in_shard());
    for (uint64_t seed = 0; seed < random_count; seed++) {
        gemm_signature signature = pair(seed % 2 ? "bf16" : "fp16", random_with_offset(2 * seed));
        const bool prepacks = packing_of(&signature, FPG_OPERANDS_EXACT).width > 0 && seed % 4;
        signature.a = prepacks || seed % 3 ? signature.a : random_ranged(seed);
        check_both_shapes(prepacks ? &(row){.path = WEIGHT_MMA, .rows = 16}
                                   : &(row){.path = DENSE_MMA, .rows = FPG_TILE_M},
                          &signature);
    }
}

int main(int argc, char **argv) {
    random_count = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;
    architecture = test_architecture();
    RUN_TESTS(CASE(prepacked_weights), CASE(fitted_formats), CASE(plain_operands),
              CASE(an_inf_stays_inf_and_no_sum_overflows), CASE(extreme_scales_and_offsets),
              CASE(short_sums_of_extreme_values), CASE(groups), CASE(random_formats));
}
