// Random layers of GPTQ, AWQ and compressed-tensors, packed a bit at a time. They must be read
// exactly, and keep every value when their layout changes.
#include <math.h>

#include "checkpoint/layouts/support/integer_weights.h"
#include "gen/checkpoint/integer_folder.h"

// ---- Random layers ----

typedef enum {
    GPTQ_V1,
    GPTQ_V2,
    AWQ_GEMM,
    PACK_QUANTIZED
} packer;

typedef struct {
    packer layout;
    int bits;
    int64_t rows, columns, group;
    bool is_symmetric, is_permuted, has_bf16_scales;
} layer;

static int64_t ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

// Puts the code with this index into a stream of I32 that lie `stride` apart.
static void put(uint32_t *first, int64_t stride, int64_t index, int bits, uint64_t code) {
    for (int64_t i = 0, at = index * bits; i < bits; i++, at++) {
        first[at / 32 * stride] |= (uint32_t)(code >> i & 1) << at % 32;
    }
}

static int64_t awq_place(int64_t row) {
    static const int places[] = {0, 4, 1, 5, 2, 6, 3, 7};
    return row - row % 8 + places[row % 8];
}

static void write_config(const layer *l) {
    const char *symmetric = l->is_symmetric ? "true" : "false";
    start_folder(
        l->layout == PACK_QUANTIZED
            ? fpg_phrase_of(
                  COMPRESSED("'num_bits': %d, 'group_size': %d, 'symmetric': %s, 'actorder': %s"),
                  l->bits, (int)l->group, symmetric, l->is_permuted ? "'group'" : "null")
                  .text
            : fpg_phrase_of("'quant_method': '%s', 'bits': %d, 'group_size': %d, 'sym': %s, "
                            "'desc_act': %s, 'format': '%s'",
                            l->layout == AWQ_GEMM ? "awq" : "gptq", l->bits, (int)l->group,
                            symmetric, l->is_permuted ? "true" : "false",
                            (const char *[]){"gptq", "gptq_v2", "gemm"}[l->layout])
                  .text);
}

typedef struct {
    uint32_t *codes, *zeros;
    uint16_t *scales;
    int32_t *index;
} arrays;

static tensor matrix(const char *name, const char *dtype, int64_t rows, int64_t columns,
                     const void *data, fpg_phrase *shape) {
    *shape = fpg_phrase_of("[%d,%d]", (int)rows, (int)columns);
    return (tensor){name, dtype, shape->text, data,
                    (size_t)(rows * columns) * (*dtype == 'I' ? 4 : 2)};
}

static void write_arrays(const layer *l, arrays a) {
    const int64_t groups = ceil_div(l->columns, l->group);
    const int64_t across = ceil_div(l->columns * l->bits, 32);
    const int64_t down = ceil_div(l->rows * l->bits, 32);
    const char *type = l->has_bf16_scales ? "BF16" : "F16";
    const int64_t shape[] = {l->rows, l->columns};
    fpg_phrase texts[4] = {fpg_phrase_of("[%d]", (int)l->columns)};
    tensor list[6] = {{l->layout == PACK_QUANTIZED ? L("weight_g_idx") : L("g_idx"), "I32",
                       texts[0].text, a.index, (size_t)l->columns * 4}};
    if (l->layout == PACK_QUANTIZED) {
        list[1] = matrix(L("weight_packed"), "I32", l->rows, across, a.codes, &texts[1]);
        list[2] = matrix(L("weight_scale"), type, l->rows, groups, a.scales, &texts[2]);
        list[3] = (tensor)TENSOR(L("weight_shape"), "I64", "[2]", shape);
        list[4] = matrix(l->is_symmetric ? NULL : L("weight_zero_point"), "I32", down, groups,
                         a.zeros, &texts[3]);
    } else {
        list[1] = l->layout == AWQ_GEMM
                      ? matrix(L("qweight"), "I32", l->columns, down, a.codes, &texts[1])
                      : matrix(L("qweight"), "I32", across, l->rows, a.codes, &texts[1]);
        list[2] = matrix(L("scales"), type, groups, l->rows, a.scales, &texts[2]);
        list[3] = matrix(L("qzeros"), "I32", groups, down, a.zeros, &texts[3]);
    }
    write_tensors(MODEL, list + (l->layout >= AWQ_GEMM && !l->is_permuted));
}

// Each scale has 7 bits of mantissa, so that fp16 and bf16 both hold it. Returns its value.
static float put_scale(const layer *l, arrays a, int64_t row, int64_t group, uint64_t *state) {
    const int exponent = (int)below(state, 9) - 10;
    const int mantissa = (int)below(state, 128);
    const int sign = below(state, 8) == 0;
    const int64_t at = l->layout == PACK_QUANTIZED ? row * ceil_div(l->columns, l->group) + group
                                                   : group * l->rows + row;
    a.scales[at] =
        (uint16_t)(sign << 15 | (l->has_bf16_scales ? (exponent + 127) << 7 | mantissa
                                                    : (exponent + 15) << 10 | mantissa << 3));
    return ldexpf((float)(sign ? -128 - mantissa : 128 + mantissa), exponent - 7);
}

static void put_row(const layer *l, arrays a, int64_t row, float *values, uint64_t *state) {
    const int64_t groups = ceil_div(l->columns, l->group);
    const int64_t down = ceil_div(l->rows * l->bits, 32);
    float *scales = calloc((size_t)groups * 2, sizeof *scales);
    for (int64_t g = 0; g < groups; g++) {
        const uint64_t zero = l->is_symmetric ? 1u << (l->bits - 1) : below(state, 1u << l->bits);
        scales[g] = put_scale(l, a, row, g, state);
        scales[groups + g] = (float)zero;
        if (l->layout == PACK_QUANTIZED) {
            put(a.zeros + g, groups, row, l->bits, zero);
        } else {
            put(a.zeros + g * down, 1, l->layout == AWQ_GEMM ? awq_place(row) : row, l->bits,
                zero - (l->layout == GPTQ_V1));
        }
    }
    for (int64_t k = 0; k < l->columns; k++) {
        const uint64_t code = below(state, 1u << l->bits);
        values[k] = ((float)code - scales[groups + a.index[k]]) * scales[a.index[k]];
        if (l->layout == AWQ_GEMM) {
            put(a.codes + k * down, 1, awq_place(row), l->bits, code);
        } else if (l->layout == PACK_QUANTIZED) {
            put(a.codes + row * ceil_div(l->columns * l->bits, 32), 1, k, l->bits, code);
        } else {
            put(a.codes + row, l->rows, k, l->bits, code);
        }
    }
    free(scales);
}

// Writes the folder "in", and returns the weight's values. The caller frees them.
static float *write_layer(const layer *l, uint64_t seed) {
    const size_t count = (size_t)(l->rows * l->columns);
    const arrays a = {calloc(count, 4), calloc(count, 4), calloc(count, 2), calloc(count, 4)};
    float *values = calloc(count, sizeof *values);
    for (int64_t k = 0; k < l->columns; k++) {
        const int64_t other = l->is_permuted ? (int64_t)below(&seed, (uint64_t)k + 1) : k;
        a.index[k] = a.index[other];
        a.index[other] = (int32_t)(k / l->group);
    }
    for (int64_t row = 0; row < l->rows; row++) {
        put_row(l, a, row, values + row * l->columns, &seed);
    }
    write_config(l);
    write_arrays(l, a);
    free(a.codes);
    free(a.zeros);
    free(a.scales);
    free(a.index);
    return values;
}

static void assert_holds(const char *path, const layer *l, const float *wanted) {
    const fpg_phrase type = fpg_phrase_of("F32[%d,%d]", (int)l->rows, (int)l->columns);
    assert_memory_equal(values_of(path, L("weight"), type.text), wanted,
                        (size_t)(l->rows * l->columns) * sizeof *wanted);
}

TEST(random_layers_are_read_exactly) {
    uint64_t state = 1;
    for (int i = 0; i < 64; i++) {
        layer l = {.layout = (packer)(i % 4),
                   .is_symmetric = below(&state, 3) == 0,
                   .has_bf16_scales = below(&state, 2)};
        l.bits = l.layout == AWQ_GEMM ? 4 : (const int[]){2, 3, 4, 8}[i / 4 % 4];
        l.is_permuted = l.layout != AWQ_GEMM && below(&state, 2);
        l.rows = (33 + (int64_t)below(&state, 40)) / (l.layout == AWQ_GEMM ? 8 : 1) *
                 (l.layout == AWQ_GEMM ? 8 : 1);
        l.columns = 320 + (int64_t)below(&state, 100);
        l.group = (const int64_t[]){16, 24, 128, 1000}[below(&state, 4)];
        float *values = write_layer(&l, state);
        assert_holds("in", &l, values);
        free(values);
    }
}

TEST(layers_that_span_tiles_are_read_exactly) {
    static const layer layers[] = {
        {GPTQ_V1, 3, 1056, 1120, 96, .is_permuted = true},
        {GPTQ_V2, 8, 1030, 1100, 1100, .is_symmetric = false},
        {PACK_QUANTIZED, 4, 45, 9001, 128, .is_permuted = true},
        {PACK_QUANTIZED, 5, 3, 140000, 50, .is_symmetric = true},
    };
    for (size_t i = 0; i < FPG_COUNT(layers); i++) {
        float *values = write_layer(&layers[i], i + 1);
        assert_holds("in", &layers[i], values);
        free(values);
    }
}

// ---- Between layouts ----

static const fpg_format *grouped(int bits, bool is_unsigned, bool has_zero_points,
                                 const char *scale, int32_t group) {
    const fpg_format *element = fpg_integer_format(bits, is_unsigned);
    const fpg_format *format = NULL;
    MUST(fpg_scaled_format(&(fpg_scaled_spec){.size = sizeof(fpg_scaled_spec),
                                              .name = "grouped",
                                              .element = element,
                                              .scale = shipped(scale),
                                              .zero_point = has_zero_points ? element : NULL,
                                              .block_rows = 1,
                                              .block_columns = group},
                           &format));
    return format;
}

// Each conversion starts from the result of the last.
static void check_chain(layer l, const fpg_format *const *formats, const char *const *layouts) {
    float *values = write_layer(&l, 7);
    for (; *formats; formats++, layouts++) {
        MUST(convert("in", "out", *formats, &(request){.layout = *layouts}));
        assert_int_equal(
            shell("grep -q '\"%s\"' out/config.json && rm -r in && mv out in", *layouts), 0);
        assert_holds("in", &l, values);
    }
    free(values);
}

#define FORMATS(...)              \
    (const fpg_format *const[]) { \
        __VA_ARGS__, NULL         \
    }
#define LAYOUTS(...)        \
    (const char *const[]) { \
        __VA_ARGS__         \
    }
#define CT "compressed-tensors"

TEST(changing_the_layout_keeps_every_value) {
    const fpg_format *uint4 = shipped("uint4_group");
    check_chain((layer){AWQ_GEMM, 4, 1048, 1152, 128, .is_symmetric = false},
                FORMATS(uint4, uint4, uint4), LAYOUTS(CT, "fpgen", "awq"));
    check_chain((layer){GPTQ_V1, 4, 24, 256, 128, .is_symmetric = true, .has_bf16_scales = true},
                FORMATS(shipped("int4_group"), uint4, shipped("int4_group"), shipped("q4_0"),
                        shipped("q8_0")),
                LAYOUTS(CT, "awq", "fpgen", CT, CT));
    check_chain((layer){GPTQ_V2, 4, 13, 192, 64, .is_symmetric = false},
                FORMATS(grouped(4, false, true, "bf16", 64), grouped(8, true, true, "fp32", 32)),
                LAYOUTS(CT, CT));
    check_chain((layer){GPTQ_V2, 8, 1029, 1101, 1101, .is_symmetric = false},
                FORMATS(grouped(8, true, true, "fp16", FPG_WHOLE)), LAYOUTS(CT));
    check_chain((layer){PACK_QUANTIZED, 8, 9, 77, 77, .is_symmetric = true},
                FORMATS(shipped("int8_row"), shipped("int8_row")), LAYOUTS("fpgen", CT));
    check_chain((layer){PACK_QUANTIZED, 4, 9, 77, 77, .is_symmetric = true},
                FORMATS(grouped(4, false, false, "fp16", FPG_WHOLE)), LAYOUTS(CT));
}

// Keeping these codes and scales would change the values, so they must be rounded again.
TEST(a_format_that_cannot_keep_the_scales_gets_a_new_rounding) {
    const layer l = {GPTQ_V2, 4, 8, 128, 128, .is_symmetric = false};
    const fpg_format *formats[] = {shipped("int4_group"), grouped(4, true, true, "e4m3", 128)};
    free(write_layer(&l, 3));
    MUST(convert("in", "plain", shipped("fp32"), NULL));
    for (size_t i = 0; i < FPG_COUNT(formats); i++) {
        float wanted[8 * 128];
        MUST(convert("plain", "out", formats[i], NULL));
        memcpy(wanted, values_of("out", L("weight"), NULL), sizeof wanted);
        MUST(convert("in", "out", formats[i], NULL));
        assert_holds("out", &l, wanted);
    }
}

TEST(what_a_layout_cannot_hold_is_refused) {
    const fpg_format *uint4 = shipped("uint4_group");
    const request compressed = {.layout = CT};
    free(write_layer(&(layer){GPTQ_V1, 4, 8, 256, 128, .is_permuted = true}, 1));
    assert_refused(convert("in", "out", uint4, &compressed), FPG_INVALID_ARGUMENT,
                   "are not consecutive columns");
    free(write_layer(&(layer){GPTQ_V1, 4, 8, 192, 128, .is_permuted = false}, 1));
    assert_refused(convert("in", "out", uint4, &compressed), FPG_INVALID_ARGUMENT,
                   "128 does not divide the 192 columns");
    assert_refused(convert("in", "out.safetensors", uint4, &(request){.layout = "awq"}),
                   FPG_INVALID_ARGUMENT, "only for a model's folder");
    const fpg_format *others[] = {shipped("q4_1"), shipped("iq4_nl"), shipped("ternary"),
                                  shipped("mxint8"), grouped(4, true, false, "fp16", 32)};
    for (size_t i = 0; i < FPG_COUNT(others); i++) {
        assert_refused(convert("in", "out", others[i], &compressed), FPG_INVALID_ARGUMENT,
                       "layout cannot hold");
    }
    assert_refused(convert("in", "out", shipped("int4_group"), &(request){.layout = "awq"}),
                   FPG_INVALID_ARGUMENT, "layout cannot hold");
}

int main(void) {
    enter_scratch();
    RUN_TESTS(CASE(random_layers_are_read_exactly), CASE(layers_that_span_tiles_are_read_exactly),
              CASE(changing_the_layout_keeps_every_value),
              CASE(a_format_that_cannot_keep_the_scales_gets_a_new_rounding),
              CASE(what_a_layout_cannot_hold_is_refused));
}
