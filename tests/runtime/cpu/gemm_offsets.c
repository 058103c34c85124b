// Tests the CPU's GEMM with zero points, offsets and negative scales, on each instruction set.
#include "cpu/gemm/vendor_gemm.h"
#include "runtime/cpu/harness.h"

static const fpg_isa *isa;

enum {
    SCALE,
    OFFSET
};

static uint64_t code_for(const fpg_format *format, double value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return fpg_reference_convert(fpg_f64(), format, bits, 0);
}

static const fpg_format *format_of(const fpg_tensor *t, int word) {
    return word == SCALE ? fpg_scale_of(t->format) : fpg_offset_of(t->format);
}

// `entry` counts the blocks of a dense tensor.
static void set_entry(const fpg_tensor *t, int64_t entry, int word, uint64_t code) {
    fpg_reference_replace(t->scales.data, 2 * entry + word, fpg_storage_bits(format_of(t, word)),
                          code);
}

static void set_all_entries(const fpg_tensor *t, double scale, double offset) {
    for (int64_t i = 0; i < t->scales.rows * t->scales.columns; i++) {
        set_entry(t, i, SCALE, code_for(format_of(t, SCALE), scale));
        set_entry(t, i, OFFSET, code_for(format_of(t, OFFSET), offset));
    }
}

static void set_value(const fpg_test_tensor *held, int64_t row, int64_t column, double value) {
    set_word(held, 0, row, column, code_for(fpg_element_of(held->tensor.format), value));
}

static float result(const fpg_gemm_case *p, int64_t row, int64_t column) {
    return ((const float *)p->d.tensor.data)[row * p->d.tensor.columns + column];
}

// A plain B and a prepacked one, by CBLAS if it is installed, and then by fpgen's kernels.
static void check_routes(fpg_gemm_case *p, const char *what) {
    const fpg_blas *blas = NULL;
    fpg_cpu_set((fpg_cpu){isa, 2});
    for (int i = fpg_blas_get(&blas) == FPG_OK ? 0 : 2; i < 4; i++) {
        p->options.route = i < 2 ? FPG_ROUTE_VENDOR : FPG_ROUTE_GENERATED;
        p->prepacks_b = i % 2;
        expect_right(p, what);
    }
    expect_same_rows(p, isa, what);
}

// Gives each block a scale of either sign, and an offset that no rule would choose.
static void shuffle_entries(const fpg_tensor *t, uint64_t *state) {
    for (int64_t i = 0; fpg_offset_of(t->format) && i < t->scales.rows * t->scales.columns; i++) {
        for (int word = SCALE; word <= OFFSET; word++) {
            const fpg_format *format = format_of(t, word);
            const double magnitude = 1 + (double)below(state, 1000) / 77;
            const bool is_negative = format->description.is_signed && below(state, 2);
            set_entry(t, i, word, code_for(format, is_negative ? -magnitude : magnitude));
        }
    }
}

static const fpg_format *mixed_format(uint64_t *state) {
    static const char *const elements[] = {"e2m1", "int4", "int8", "e4m3", "e3m2", "fp16"};
    static const char *const words[] = {"fp16", "fp32", "bf16", "e4m3", "e8m0", "int8", "uf11"};
    static const int32_t blocks[][2] = {{1, 32},  {1, 128}, {1, 12},        {1, 7},
                                        {1, 300}, {1, 2},   {1, FPG_WHOLE}, {FPG_WHOLE, FPG_WHOLE},
                                        {5, 16},  {1, 16},  {128, 128}};
    const int32_t *block = blocks[below(state, FPG_COUNT(blocks))];
    fpg_scaled_spec spec = {.block_rows = block[0], .block_columns = block[1]};
    spec.element = below(state, 2) ? shipped(elements[below(state, FPG_COUNT(elements))])
                                   : unsigned_int(2 + (int32_t)below(state, 7));
    spec.scale = shipped(words[below(state, FPG_COUNT(words))]);
    spec.tensor_scale = block[0] == 1 && below(state, 4) == 0;
    const fpg_format *offset =
        below(state, 4) ? shipped(words[below(state, FPG_COUNT(words))]) : unsigned_int(4);
    *(below(state, 2) ? &spec.zero_point : &spec.offset) = offset;
    return scaled_of(spec);
}

// With few columns, A and B change places.
static void as_a_and_b(void) {
    static const char *const others[] = {"fp32", "bf16", "mxint8", "int8_row", "q8_0"};
    for (uint64_t seed = 0; seed < 60; seed++) {
        uint64_t state = seed;
        const fpg_format *a = seed % 6 < 4 ? shipped(others[seed % 5]) : mixed_format(&state);
        const fpg_format *b = seed % 12 == 5 ? shipped(others[seed % 5]) : mixed_format(&state);
        const sizes s = seed % 6 == 4 && seed % 4 ? (sizes){20, 3, 270}
                                                  : (sizes){1 + (int64_t)seed % 8, 66, 310};
        fpg_gemm_case p = layer(a, b, s, DENSE, seed);
        shuffle_entries(&p.a.tensor, &state);
        shuffle_entries(&p.b.tensor, &state);
        check_routes(&p, "mixed");
        fpg_free_gemm_case(&p);
    }
}

// Every finite code is some column's scale or offset, and A picks out one weight. Only its exact
// value will do.
static void every_code_of(const fpg_format *format, const fpg_format *other, int word) {
    const fpg_format *b = scaled_of((fpg_scaled_spec){.element = unsigned_int(4),
                                                      .scale = word == SCALE ? format : other,
                                                      .offset = word == SCALE ? other : format,
                                                      .block_rows = 1,
                                                      .block_columns = 8});
    const uint32_t last = format->codec.code_mask;
    const uint32_t count = last < 256 ? last + 1 : 256;
    fpg_gemm_case p = layer(fpg_f32(), b, (sizes){1, 256, 8}, DENSE, 1);
    const fpg_format *stored = format_of(&p.b.tensor, word);
    memset(p.a.block, 0, p.a.bytes);
    set_value(&p.a, 0, 3, 1);
    set_all_entries(&p.b.tensor, 1, 0);
    double wanted[256];
    for (uint32_t i = 0; i < 256; i++) {
        uint64_t code = fpg_sample_code(last, count, i % count) << stored->codec.padding_below;
        code = fabs(fpg_reference_value(stored, code)) < 0x1p90 ? code : 1;
        wanted[i] = fpg_reference_value(stored, code);
        set_entry(&p.b.tensor, i, word, code);
        set_value(&p.b, 3, i, word == SCALE);
    }
    fpg_cpu_set((fpg_cpu){isa, 1});
    expect_right(&p, "every code");
    uint32_t wrong = 0;
    for (uint32_t i = 0; i < 256; i++) {
        wrong += result(&p, 0, i) != wanted[i];
    }
    EXPECT(wrong == 0, "%u codes of %s are wrong beside %s", wrong, format->description.name,
           other->description.name);
    fpg_free_gemm_case(&p);
}

// The other word's format decides how wide both words are.
static void every_code_in_every_word(void) {
    static const char *const names[] = {"e8m0", "e4m3", "e2m1", "int4", "int8",
                                        "uf11", "fp16", "bf16", "tf32", "e4m3fnuz"};
    static const char *const others[] = {"int8", "fp16", "fp32"};
    for (size_t i = 0; i < 3 * (FPG_COUNT(names) + 2); i++) {
        const size_t extra = i / 3 - FPG_COUNT(names);
        const fpg_format *format =
            i / 3 < FPG_COUNT(names) ? shipped(names[i / 3]) : unsigned_int(extra ? 8 : 4);
        every_code_of(format, shipped(others[i % 3]), SCALE);
        every_code_of(format, shipped(others[i % 3]), OFFSET);
    }
}

// Weights are 8 - code, so a third of row 0's and row 1's products with Inf have each outcome. Row
// 2 meets only zeros, whose two parts overflow.
static void activations_that_would_not_cancel(const char *a, const char *b) {
    fpg_gemm_case p = layer(shipped(a), shipped(b), (sizes){4, 70, 300}, DENSE, 1);
    const bool is_zero_point = p.b.tensor.format->rule.is_zero_point;
    set_all_entries(&p.b.tensor, -0x1p12, is_zero_point ? 8 : 0x1p15);
    for (int64_t k = 0; k < 300; k++) {
        set_value(&p.a, 2, k, k == 5 ? 0x1p114 : k == 270);
    }
    set_value(&p.a, 0, 270, INFINITY);
    set_value(&p.a, 1, 270, -INFINITY);
    for (int64_t column = 0; column < 70; column++) {
        set_value(&p.b, 270, column, (double)(7 + column % 3));
        set_value(&p.b, 5, column, 8);
    }
    check_routes(&p, "special activations");
    EXPECT(result(&p, 0, 66) == INFINITY && isnan(result(&p, 0, 67)) &&
               result(&p, 0, 68) == -INFINITY && result(&p, 1, 68) == INFINITY,
           "%s x %s: Inf gives %g, %g and %g", a, b, result(&p, 0, 66), result(&p, 0, 67),
           result(&p, 0, 68));
    EXPECT(result(&p, 2, 66) == 0x1p12f, "%s x %s gives %g", a, b, result(&p, 2, 66));
    fpg_free_gemm_case(&p);
}

// Row 1's sums are positive, and row 2's are zero.
static void special_offsets(void) {
    static const char *const formats[] = {"fp16", "e5m2", "fp32", "bf16", "tf32"};
    static const double specials[] = {NAN, INFINITY, -INFINITY};
    for (size_t i = 0; i < 6 * FPG_COUNT(formats); i++) {
        fpg_scaled_spec spec = {.element = unsigned_int(4),
                                .scale = shipped("e4m3"),
                                .block_rows = 1,
                                .block_columns = i % 4 < 2 ? 12 : 32};
        *(i % 2 ? &spec.zero_point : &spec.offset) = shipped(formats[i / 6]);
        fpg_gemm_case p = layer(shipped(i % 5 < 2 ? "mxint8" : "fp32"), scaled_of(spec),
                                (sizes){3, 20, 50}, DENSE, i);
        for (int64_t k = 0; k < 50; k++) {
            set_value(&p.a, 1, k, 1);
            set_value(&p.a, 2, k, 0);
        }
        const fpg_tensor *b = &p.b.tensor;
        set_entry(b, 1, OFFSET, code_for(format_of(b, OFFSET), specials[i % 3]));
        check_routes(&p, "special offset");
        EXPECT(!isfinite(result(&p, 1, 0)) && isfinite(result(&p, 1, 1)) && isnan(result(&p, 2, 0)),
               "case %zu gives %g, %g and %g", i, result(&p, 1, 0), result(&p, 1, 1),
               result(&p, 2, 0));
        fpg_free_gemm_case(&p);
    }
}

static fpg_cpu_gemm_config config_for(const char *a, const char *b) {
    fpg_cpu_gemm_config config;
    fpg_configure_cpu_gemm(isa, (fpg_gemm_operand){shipped(a), true},
                           (fpg_gemm_operand){shipped(b), true}, &config);
    return config;
}

// Offsets and tables of integers keep the instruction that plain integers get.
static void instructions_are_kept(void) {
    static const char *const activations[] = {"fp32", "bf16", "mxint8", "q8_0"};
    static const char *const pairs[][2] = {{"q4_0", "int4_group"},
                                           {"q4_1", "int4_group"},
                                           {"uint4_group", "int4_group"},
                                           {"ternary", "int4_group"}};
    for (size_t i = 0; i < FPG_COUNT(activations); i++) {
        const char *a = activations[i];
        for (size_t j = 0; j < FPG_COUNT(pairs); j++) {
            const fpg_cpu_gemm_config ours = config_for(a, pairs[j][0]);
            const fpg_cpu_gemm_config plain = config_for(a, pairs[j][1]);
            EXPECT(ours.mac == plain.mac && !ours.kernel == !plain.kernel &&
                       ours.scales.decoder != FPG_SCALES_CAST &&
                       ours.offsets.decoder != FPG_SCALES_CAST,
                   "%s x %s is slower than %s", a, pairs[j][0], pairs[j][1]);
        }
        EXPECT(i < 2 || config_for(a, "iq4_nl").mac == config_for(a, "q8_0").mac,
               "%s x iq4_nl is slower than q8_0", a);
    }
}

int main(void) {
    fpg_path paths[FPG_MAX_PATHS];
    for (size_t p = 0, count = test_paths(paths); p < count; p++) {
        isa = paths[p].isa;
        printf("%s\n", isa->name);
        RUN_CASE(as_a_and_b());
        RUN_CASE(every_code_in_every_word());
        RUN_CASE(activations_that_would_not_cancel("fp32", "q4_1"));
        RUN_CASE(activations_that_would_not_cancel("bf16", "uint4_group"));
        RUN_CASE(special_offsets());
        RUN_CASE(instructions_are_kept());
    }
    return report();
}
