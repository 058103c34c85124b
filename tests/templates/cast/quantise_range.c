// The GPU must write the CPU's bytes under the rules that need a block's range: offsets, signed
// scales, `mean` and `search`. Each case here takes another route through the kernel.
// runtime/api/cast/scaled_formats.c checks random specs against the reference.
#include "support/testing.h"

#include <inttypes.h>
#include <math.h>

#include <fpgen/spec.h>

#include "base/library.h"
#include "emulator/application.h"
#include "fpgen/kernels/params/kernel_params.h"
#include "io/spec_json.h"

enum {
    AMAX_AT = 0, // the places of a cast's floats, in one array
    THROUGH_SCALE_AT = 1,
    IMPORTANCE_AT = 5,
    MAX_SHAPES = 2
};

typedef struct {
    const fpg_format *from, *format;
    fpg_scale_rule rule;
    fpg_rounding rounding;
    fpg_given_scales given;
    bool transposes, is_through, has_importance, has_amax, scales_only, is_in_place;
    fpg_shape shapes[MAX_SHAPES];
} cast_case;

typedef struct {
    fpg_test_tensor source, result, floats;
} operands;

static const fpg_format *spec(const char *keys) {
    char text[512];
    const fpg_format *format = NULL;
    snprintf(text, sizeof text, "{name: made_up, kind: scaled, %s}", keys);
    MUST(fpg_format_parse(text, strlen(text), NULL, &format));
    return format;
}

// The importances span 20 binades, and some are zero.
static operands operands_for(const cast_case *c, fpg_shape s, int trial, uint64_t *state) {
    const layout how = (layout)below(state, 3);
    const fpg_format *to = c->is_through ? fpg_f32() : c->format;
    operands o = {laid_out(c->from, s.batches, s.rows, s.columns, c->transposes, how, state),
                  laid_out(to, s.batches, s.rows, s.columns, false, how, state),
                  {.block = NULL}};
    MUST(fpg_fill_patches(&o.source, (fpg_patch_kind)(trial % 3), fpg_next_random(state)));
    for (size_t i = 0; c->given == FPG_GIVEN_ALL && i < o.result.bytes; i++) {
        o.result.block[i] = (uint8_t)fpg_next_random(state);
    }
    MUST(fpg_alloc_test_tensor(fpg_f32(), 1, IMPORTANCE_AT + s.columns, &o.floats));
    for (int64_t i = 0; i < s.columns; i++) {
        ((float *)o.floats.block)[IMPORTANCE_AT + i] =
            ldexpf((float)below(state, 9), -(int)below(state, below(state, 4) ? 3 : 20));
    }
    return o;
}

static operands mirrored(const operands *o, fpg_device device) {
    operands m;
    MUST(fpg_mirror(&o->source, device, &m.source));
    MUST(fpg_mirror(&o->result, device, &m.result));
    MUST(fpg_mirror(&o->floats, device, &m.floats));
    return m;
}

static void free_mirrors(operands *m) {
    fpg_free_mirror(&m->source);
    fpg_free_mirror(&m->result);
    fpg_free_mirror(&m->floats);
}

static void free_operands(const operands *o) {
    free(o->source.block);
    free(o->result.block);
    free(o->floats.block);
}

static void run(const cast_case *c, const operands *o, fpg_stream stream) {
    float *floats = (float *)o->floats.block;
    const fpg_rule *rule = &c->format->rule;
    const bool has_through_scale = c->is_through && (rule->has_tensor_scale || !rule->block_rows);
    const fpg_cast_options options = {
        .size = sizeof options,
        .stream = stream,
        .rounding = c->rounding,
        .seed = 7,
        .amax = c->has_amax ? floats + AMAX_AT : NULL,
        .through = c->is_through ? c->format : NULL,
        .through_scale = has_through_scale ? floats + THROUGH_SCALE_AT : NULL,
        .given_scales = c->given,
        .scale_rule = c->rule,
        .importance = c->has_importance ? floats + IMPORTANCE_AT : NULL};
    const fpg_tensor *result = c->is_in_place ? &o->source.tensor : &o->result.tensor;
    MUST((c->scales_only ? fpg_choose_scales : fpg_cast)(&o->source.tensor, result, &options));
}

static void compare(const cast_case *c, const fpg_test_tensor *on_gpu,
                    const fpg_test_tensor *wanted, const fpg_test_tensor *got) {
    MUST(fpg_fetch_mirror(on_gpu, got));
    size_t at = 0;
    while (at < got->bytes && got->block[at] == wanted->block[at]) {
        at++;
    }
    if (CHECKED(at < got->bytes)) {
        char *keys = json_dumps(fpg_spec_json(c->format), 0);
        report_fault("%s, %" PRId64 " x %" PRId64 ": byte %zu of %zu is 0x%X, not 0x%X", keys,
                     got->tensor.rows, got->tensor.columns, at, got->bytes, got->block[at],
                     wanted->block[at]);
        free(keys);
    }
}

// Runs the cast on the CPU, and compares the GPU's results with it. Frees all the operands.
static void finish(const cast_case *c, const operands *o, operands *on_cpu, operands *on_gpu) {
    run(c, on_cpu, NULL);
    compare(c, &on_gpu->source, &on_cpu->source, &o->source);
    compare(c, &on_gpu->result, &on_cpu->result, &o->result);
    compare(c, &on_gpu->floats, &on_cpu->floats, &o->floats);
    free_mirrors(on_cpu);
    free_mirrors(on_gpu);
    free_operands(o);
}

// Each shape gets ordinary values, extreme ones, and NaN and Inf.
static void check(cast_case c) {
    uint64_t state = 1;
    c.from = c.from ? c.from : shipped("bf16");
    for (int trial = 0; trial < 3 * MAX_SHAPES && c.shapes[trial / 3].batches; trial++) {
        const operands o = operands_for(&c, c.shapes[trial / 3], trial, &state);
        operands on_cpu = mirrored(&o, FPG_CPU);
        operands on_gpu = mirrored(&o, FPG_CUDA);
        run(&c, &on_gpu, NULL);
        finish(&c, &o, &on_cpu, &on_gpu);
    }
}

TEST(the_shipped_formats) {
    static const char *const names[] = {"q4_0", "q4_1", "iq4_nl", "uint4_group", "ternary"};
    for (size_t i = 0; i < FPG_COUNT(names); i++) {
        check((cast_case){.format = shipped(names[i]), .shapes = {{2, 5, 512}, {1, 3, 301}}});
    }
}

TEST(a_search_overrides_the_rule_and_weighs_columns) {
    check((cast_case){.format = shipped("nvfp4"),
                      .rule = FPG_SCALE_SEARCH,
                      .has_importance = true,
                      .has_amax = true,
                      .shapes = {{1, 40, 256}, {2, 3, 41}}});
    check((cast_case){.from = fpg_f32(),
                      .format = shipped("mxfp4"),
                      .rule = FPG_SCALE_SEARCH,
                      .rounding = FPG_ROUND_STOCHASTIC,
                      .transposes = true,
                      .shapes = {{1, 21, 96}}});
}

// The first has 8 blocks in a vector, so that its tiles are limited by their number of blocks.
TEST(ragged_and_tall_blocks) {
    check((cast_case){.format = spec("element: e2m1, scale: e4m3, zero_point: e3m2, block: [2, 1], "
                                     "tensor_scale: true"),
                      .shapes = {{1, 35, 70}, {1, 1, 700}}});
    check((cast_case){.format = spec("element: int4, scale: fp16, offset: e5m2, block: [3, 12], "
                                     "signed_scale: true, scale_rule: search"),
                      .has_importance = true,
                      .shapes = {{1, 7, 53}}});
    check((cast_case){.format = spec("element: int4, scale: bf16, block: [100, 104], "
                                     "signed_scale: true, scale_rule: mean"),
                      .is_through = true,
                      .shapes = {{1, 131, 139}}});
}

// A sum over 9000 elements needs more than 32 bits, and its row takes two passes.
TEST(rows_and_matrices) {
    check((cast_case){.format = spec("element: int4, scale: fp16, block: row, scale_rule: search"),
                      .has_importance = true,
                      .scales_only = true,
                      .shapes = {{1, 1, 9000}, {1, 600, 3}}});
    check((cast_case){.format = spec("element: int8, scale: fp16, zero_point: int8, block: tensor"),
                      .is_through = true,
                      .shapes = {{2, 2, 9000}, {3, 1100, 5}}});
    check((cast_case){.format = shipped("fp8_tensor"),
                      .rule = FPG_SCALE_MEAN,
                      .transposes = true,
                      .has_amax = true,
                      .shapes = {{2, 150, 70}, {2, 131, 270}}});
}

// Each matrix takes at least 8 passes, so thread blocks share it if they can borrow the start of
// the destination. They cannot if its rows are short, or it is the source, or no element is
// written.
TEST(thread_blocks_share_a_large_matrix) {
    const fpg_format *bitnet = spec("element: {kind: int, bits: 2, symmetric: true}, scale: fp32, "
                                    "block: tensor, scale_rule: mean");
    check((cast_case){.format = bitnet, .shapes = {{2, 130, 321}, {1, 4100, 9}}});
    check((cast_case){.format = bitnet, .scales_only = true, .shapes = {{1, 130, 321}}});
    cast_case rounding = {.from = fpg_f32(),
                          .format =
                              spec("element: int8, scale: fp16, zero_point: int8, block: tensor"),
                          .is_through = true,
                          .shapes = {{1, 1, 40000}}};
    check(rounding);
    rounding.is_in_place = true;
    check(rounding);
}

// The given scales and offsets are random bytes.
TEST(given_scales_and_a_source_with_offsets) {
    check((cast_case){.from = shipped("uint4_group"),
                      .format = spec("element: int4, scale: fp32, offset: fp32, block: 8, "
                                     "signed_scale: true, tensor_scale: true"),
                      .given = FPG_GIVEN_ALL,
                      .shapes = {{2, 9, 300}}});
}

typedef struct {
    APPLICATION_FUNCTIONS(FPG_DECLARE_FUNCTION)
} application;

// A capture fails if the cast allocates or waits.
static fpg_status replay(const application *host, const cast_case *c) {
    const operands o = operands_for(c, c->shapes[0], 0, &(uint64_t){1});
    operands on_cpu = mirrored(&o, FPG_CPU);
    operands on_gpu = mirrored(&o, FPG_CUDA);
    fpg_stream stream = NULL;
    void *graph = NULL;
    void *instance = NULL;
    MUST(fpg_stream_create(FPG_CUDA, &stream));
    assert_int_equal(host->begin_capture(stream, 0), 0);
    run(c, &on_gpu, stream);
    assert_int_equal(host->end_capture(stream, &graph), 0);
    assert_int_equal(host->instantiate(&instance, graph, 0), 0);
    assert_int_equal(host->launch(instance, stream), 0);
    MUST(fpg_stream_wait(FPG_CUDA, stream));
    host->destroy_instance(instance);
    host->destroy_graph(graph);
    finish(c, &o, &on_cpu, &on_gpu);
    return fpg_stream_destroy(FPG_CUDA, stream);
}

TEST(a_graph_replays_a_search) {
#define SYMBOL(member, symbol, parameters) {#symbol, offsetof(application, member)},
    static const fpg_symbol symbols[] = {APPLICATION_FUNCTIONS(SYMBOL)};
    static const char *const names[] = {"libcuda.so.1", NULL};
    const cast_case c = {.from = shipped("bf16"),
                         .format = spec("element: int4, scale: fp16, offset: fp16, block: tensor"),
                         .rule = FPG_SCALE_SEARCH,
                         .has_importance = true,
                         .shapes = {{1, 8, 4100}, {2, 9, 80}}};
    fpg_library library;
    application host;
    MUST(fpg_library_open(&library, names, symbols, FPG_COUNT(symbols), &host));
    check(c); // this loads the kernels, which a capture cannot do
    ON_GPU(replay(&host, &c));
}

int main(void) {
    test_device();
    RUN_TESTS(CASE(the_shipped_formats), CASE(a_search_overrides_the_rule_and_weighs_columns),
              CASE(ragged_and_tall_blocks), CASE(rows_and_matrices),
              CASE(thread_blocks_share_a_large_matrix),
              CASE(given_scales_and_a_source_with_offsets), CASE(a_graph_replays_a_search));
}
