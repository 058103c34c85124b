// Compiles the kernels of training with the real NVRTC. cubins.h has the checks and the arguments.
#include "templates/instance/cubins.h"

#include "call/cast.h"
#include "train/gpu_source.h"

static void compile_key(fpg_cast_key key) {
    char *source = NULL;
    MUST(fpg_cast_source(&key, &source));
    compile(source);
}

// A layer's casts from `wide` to `format`, forward through GELU and backward through its
// derivative, and the column sums that make the bias's gradient.
static void compile_layer(const fpg_format *wide, const fpg_format *format,
                          unsigned backward_flags) {
    const fpg_rule *rule = &format->rule;
    fpg_cast_key key = {.from = wide, .to = format, .scaled = fpg_if_scaled(format)};
    MUST(key.scaled ? fpg_rounded_element(format, &(fpg_cast_options){0}, &key.to) : FPG_OK);
    const unsigned flags = (rule->history ? FPG_CAST_HISTORY : 0) |
                           (rule->has_tensor_scale ? FPG_CAST_DESTINATION_SCALE : 0);
    for (int is_backward = 0; is_backward < 2; is_backward++) {
        key.hook = fpg_activation_hook(FPG_ACTIVATION_GELU, is_backward ? wide : NULL);
        key.flags =
            flags | (is_backward ? backward_flags : 0) |
            (rule->block_rows ? FPG_CAST_FINDS_BLOCK_SCALES : 0) |
            (rule->inverts_exactly && !rule->has_tensor_scale ? FPG_CAST_EXACT_RECIPROCALS : 0);
        compile_key(key);
        key.flags = flags | FPG_CAST_FINDS_PER_TENSOR_SCALES;
        if (key.scaled && (rule->has_tensor_scale || !rule->block_rows)) {
            compile_key(key);
        }
    }
    compile_key((fpg_cast_key){.from = fpg_element_of(format),
                               .to = fpg_f32(),
                               .from_scaled = key.scaled,
                               .flags = rule->has_tensor_scale ? FPG_CAST_SOURCE_SCALE : 0,
                               .hook = fpg_column_sums_hook()});
}

static void compile_update(const fpg_format *master, const fpg_format *moments,
                           const fpg_format *copy) {
    fpg_cast_key key = {.from = master,
                        .to = copy ? copy : fpg_f32(),

                        .scaled = fpg_if_scaled(copy),
                        .hook = fpg_update_hook(moments, copy)};
    MUST(key.scaled ? fpg_rounded_element(copy, &(fpg_cast_options){0}, &key.to) : FPG_OK);
    key.flags = key.scaled ? FPG_CAST_HISTORY : 0;
    compile_key(key);
}

static const fpg_format *delayed(const char *element) {
    return scaled_of((fpg_scaled_spec){.element = shipped(element),
                                       .scale = shipped("fp32"),
                                       .block_rows = FPG_WHOLE,
                                       .block_columns = FPG_WHOLE,
                                       .scale_rule = FPG_SCALE_DELAYED,
                                       .margin = 1});
}

TEST(the_usual_kernels) {
    static const char *const plain[] = {"squares", "decision", "parameter", "labels", "loss"};
    for (size_t i = 0; i < FPG_COUNT(plain); i++) {
        char *source = NULL;
        MUST(fpg_training_source(plain[i], &source));
        compile(source);
    }
    compile_layer(shipped("bf16"), shipped("bf16"), 0);
    compile_update(fpg_f32(), fpg_f32(), delayed("e4m3"));
}

TEST(other_formats) {
    static const char *const plain[] = {"fp32", "tf32", "fp16", "e4m3", "e3m2"};
    static const char *const scaled[] = {"mxfp8", "nvfp4", "fp8_block", "int8_row", "q4_1"};
    const fpg_format *bf16 = shipped("bf16");
    const fpg_format *stochastic = with_mode(bf16, FPG_ROUND_STOCHASTIC, FPG_SATURATE_ON);
    for (size_t i = 0; i < FPG_COUNT(plain); i++) {
        compile_layer(shipped(plain[i]), shipped(plain[i]), i < 3 ? 0 : FPG_CAST_AMAX);
        compile_update(fpg_f32(), fpg_f32(), i ? shipped(plain[i]) : NULL);
    }
    for (size_t i = 0; i < FPG_COUNT(scaled); i++) {
        compile_layer(bf16, shipped(scaled[i]), FPG_CAST_AMAX);
    }
    compile_layer(bf16, delayed("e4m3"), FPG_CAST_AMAX);
    compile_layer(bf16, delayed("e5m2"), FPG_CAST_AMAX);
    compile_update(fpg_f32(), fpg_f32(), bf16);
    compile_update(stochastic, stochastic, NULL);
    for (uint64_t seed = 1; seed <= random_count; seed++) {
        const fpg_format *format = random_element(seed);
        compile_layer(format, format, FPG_CAST_AMAX);
        compile_update(fpg_f32(), seed % 2 ? stochastic : fpg_f32(), format);
    }
}

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    if (has_count) {
        RUN_TESTS(CASE(other_formats));
    }
    RUN_TESTS(CASE(the_usual_kernels));
}
