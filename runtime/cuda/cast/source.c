#include "cuda/cast/source.h"

// The first row whose flags are all in the key gives the kernel.
static const struct {
    unsigned flags;
    const char *kernel, *params;
} kernels[] = {
    {FPG_CAST_FINDS_BLOCK_SCALES, "fpg_quantising_kernel<call>", "fpg_quantising_params"},
    {FPG_CAST_FINDS_PER_TENSOR_SCALES, "fpg_per_tensor_kernel<call>", "fpg_per_tensor_params"},
    {FPG_CAST_FINDS_AMAX, "fpg_amax_kernel<call>", "fpg_per_tensor_params"},
    {FPG_CAST_TRANSPOSES, "fpg_transposing_kernel<call>", NULL},
    {0, "fpg_cast_kernel<call>", NULL},
};

static void set_kernel(fpg_values *values, const fpg_cast_key *key) {
    const fpg_cast_hook *hook = &key->hook;
    size_t row = 0;
    while (kernels[row].flags & ~key->flags) {
        row++;
    }
    const char *params = hook->kernel ? hook->params : kernels[row].params;
    fpg_set_text(values, "kernel", "%s", hook->kernel ? hook->kernel : kernels[row].kernel);
    fpg_set_text(values, "params", "%s", params ? params : "fpg_cast_params");
    fpg_set_text(values, "cast_params", "%s", params ? "params.cast" : "params");
    fpg_set_text(values, "prologue", "%s", hook->prologue ? hook->prologue : "fpg_no_prologue");
    fpg_set_text(values, "hook_header", "%s", hook->header ? hook->header : "");
    fpg_set_flag(values, "has_hook", hook->header);
    fpg_set_flag(values, "has_hook_kernel", hook->kernel);
}

fpg_status fpg_cast_source(const fpg_cast_key *key, char **source) {
    // In the order of the FPG_CAST_ bits.
    static const char *const flags[] = {
        "transposes",  "has_source_scale", "has_through_scale",     "has_destination_scale",
        "has_amax",    "has_history",      "has_exact_reciprocals", "reports_extremes",
        "scales_only", "has_importance",   "omits_source_scales"};
    // A hook's kernel may write its source, as AdamW does, and fp32 and f32 write NaN differently.
    const fpg_format *from = key->hook.kernel ? key->from : fpg_as_input(key->from);
    const fpg_format_role roles[] = {
        {"from", from},          {"through", key->through},
        {"to", key->to},         {"from_scaled", fpg_as_input(key->from_scaled)},
        {"scaled", key->scaled}, {"hook_format", key->hook.format}};
    fpg_values values = {0};
    fpg_set_flag(&values, "has_through", key->through);
    fpg_set_flag(&values, "has_source_blocks", key->from_scaled);
    fpg_set_flag(&values, "has_blocks", key->scaled);
    for (size_t i = 0; i < FPG_COUNT(flags); i++) {
        fpg_values *item = fpg_add_item(&values, "flags");
        fpg_set_text(item, "flag", "%s", flags[i]);
        fpg_set_flag(item, "value", key->flags >> i & 1);
    }
    set_kernel(&values, key);
    return fpg_render_kernel("instance/cast.cu.in", roles, FPG_COUNT(roles), &values, source);
}
