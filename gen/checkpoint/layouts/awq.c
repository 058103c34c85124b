// AutoAWQ's GEMM layout. A weight of [N, K] with 4-bit codes, in G groups, is
// (code - zero point) x scale:
//
//     qweight  I32 [K, N/8], each holding its codes in the order 0, 2, 4, 6, 1, 3, 5, 7
//     qzeros   I32 [G, N/8], likewise
//     scales   F16 [G, N]
//
// The names are GPTQ's, so gptq.c detects these weights too.
#include <string.h>

#include "checkpoint/formats.h"
#include "checkpoint/layouts/support/layout.h"
#include "checkpoint/layouts/support/qweights.h"
#include "checkpoint/layouts/support/reader_check.h"

static fpg_status read_config(fpg_declared *d, const fpg_config_place *at, const json_t *config) {
    return fpg_read_qweight_config(d, at, config, true);
}

// ---- Writing ----

// Readers have kernels for only these sizes of group.
static const char *find_format(const fpg_format *format) {
    const int64_t group = format->rule.block_columns;
    return fpg_has_integer_groups(format) && fpg_storage_bits(format) == 4 &&
                   fpg_offset_of(format) && (group == 32 || group == 64 || group == 128) &&
                   fpg_native_dtype(fpg_scale_of(format)) == fpg_dtype_named("F16")
               ? "awq"
               : NULL;
}

static fpg_weight_arrays arrays_for(const fpg_stored_weight *weight) {
    const int64_t rows = weight->entry.shape[0];
    const int64_t columns = weight->entry.shape[1];
    const int64_t group = weight->format->rule.block_columns;
    if (weight->entry.rank != 2 || weight->is_transposed || !rows || !columns || rows % 8 ||
        columns % group || !fpg_ends_with(weight->entry.name, ".weight")) {
        return (fpg_weight_arrays){0};
    }
    const fpg_dtype *i32 = fpg_dtype_named("I32");
    fpg_weight_arrays arrays = {.is_foreign = true, .replaced_bytes = strlen(".weight")};
    fpg_add_part(&arrays, FPG_QWEIGHT, i32, (fpg_entry){.rank = 2, .shape = {columns, rows / 8}});
    fpg_add_part(&arrays, ".scales", fpg_dtype_named("F16"),
                 (fpg_entry){.rank = 2, .shape = {columns / group, rows}});
    fpg_add_part(&arrays, ".qzeros", i32,
                 (fpg_entry){.rank = 2, .shape = {columns / group, rows / 8}});
    return arrays;
}

static fpg_status prepare_weight(fpg_weight *out, const fpg_array *arrays) {
    fpg_pack_as_unsigned(out, fpg_awq_packing, &arrays[2], fpg_awq_packing);
    out->scales.packing = fpg_qweight_scale_packing;
    return FPG_OK;
}

// Readers leave out the output layer by themselves. Some match an entry anywhere in a name, which
// is safe for these whole names.
static json_t *unconverted_layers(const fpg_layout_request *request) {
    json_t *names = json_array();
    for (size_t i = 0; names && i < request->model->count; i++) {
        const fpg_weight *w = &request->model->weights[i];
        if (w->layer.role == FPG_ROLE_LINEAR && request->choices[i] != FPG_SELECTED &&
            json_array_append_new(names, json_string(fpg_parent_of(w->entry.name).text)) != 0) {
            json_decref(names);
            names = NULL;
        }
    }
    return names;
}

static json_t *write_config(const fpg_layout_request *request) {
    return json_pack("{ss ss si si sb so}", "quant_method", "awq", "version", "gemm", "bits", 4,
                     "group_size", (int)request->format->rule.block_columns, "zero_point", true,
                     "modules_to_not_convert", unconverted_layers(request));
}

const fpg_checkpoint_layout fpg_awq_layout = {
    .quant_method = "awq",
    .config_file = "quant_config.json",
    .config_file_suffix = FPG_QWEIGHT,
    .config_rules = fpg_qweight_rules,
    .read_config = read_config,
    .formats = "4-bit integers with zero points and fp16 scales in groups of 32, 64 or 128, such "
               "as uint4_group",
    .is_opt_in = true,
    // In other types, readers rename layers or expect scales on the activation function.
    .architectures = "LlamaForCausalLM MistralForCausalLM Qwen2ForCausalLM Qwen3ForCausalLM",
    .find_format = find_format,
    .arrays_for = arrays_for,
    .prepare_weight = prepare_weight,
    .fit_to_reader = fpg_fit_to_reader,
    .write_config = write_config,
};
