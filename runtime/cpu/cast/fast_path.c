#include "cpu/cast/fast_path.h"

#include <string.h>

enum {
    CHUNK = 1024 // elements that the fast path takes at a time, unless its blocks need more
};

static bool find_source_type(const fpg_format *from, fpg_source_type *type) {
    const fpg_decoding_method method = from->fast_paths.decoding.method;
    const bool is_bfloat16 = method == FPG_DECODE_PREFIX && from->codec.storage_bits == 16 &&
                             from->codec.magnitude_bits == 15;
    *type = is_bfloat16                     ? FPG_SOURCE_BF16
            : method == FPG_DECODE_BINARY16 ? FPG_SOURCE_FP16
                                            : FPG_SOURCE_F32;
    return *type != FPG_SOURCE_F32 || fpg_is_binary32(from);
}

static bool only_quantises_rows(const fpg_cast_call *call) {
    return fpg_finds_block_scales(call) && call->scaled->rule.block_rows == 1 &&
           !call->scaled->rule.needs_range && !call->through && !call->scales_only &&
           !call->from_scaled && !call->params.source.quant.tensor_scale &&
           !call->params.source.transposed;
}

static bool has_fast_byte_encoding(const fpg_format *element) {
    return fpg_storage_bits(element) <= 8 && !fpg_is_stochastic(element) &&
           element->fast_paths.encoding.method != FPG_ENCODE_SLOW_PATH;
}

bool fpg_plan_quantising(const fpg_cpu_source *source, fpg_quantise_params *q) {
    const fpg_cast_call *call = source->call;
    fpg_source_type type = FPG_SOURCE_F32;
    if (!source->kernels->quantise_blocks || !only_quantises_rows(call) ||
        !has_fast_byte_encoding(call->to) || !find_source_type(call->from, &type)) {
        return false;
    }
    const int64_t columns = call->params.shape.columns;
    const int64_t block = call->scaled->rule.block_columns;
    const int64_t length = block ? block : fpg_ceil_div(columns, FPG_STEP) * FPG_STEP;
    const int64_t unit = length * (FPG_STEP / fpg_smaller(length & -length, FPG_STEP));
    // A unit is the fewest elements that are both whole blocks and whole vector steps. Each row is
    // padded to whole units, which does not pay if the row is far shorter than a unit.
    if (length % FPG_GRAIN || unit > fpg_smaller(2 * columns, FPG_ROW_CHUNK)) {
        return false;
    }
    const float *tensor_scale = fpg_rounding_quant(call)->tensor_scale;
    *q = (fpg_quantise_params){.source = type,
                               .scaled = call->scaled,
                               .element = call->to,
                               .length = (size_t)length,
                               .unit = (size_t)unit,
                               .chunk = (size_t)(unit < CHUNK ? CHUNK / unit * unit : unit),
                               .scale_stride = call->params.destination.quant.blocks.column_stride,
                               .has_tensor_scale = tensor_scale != NULL,
                               .inverts_exactly = fpg_multiplies_by_reciprocal(call),
                               .prefetches = source->access.prefetches,
                               .streams = source->access.streams};
    if (tensor_scale) {
        memcpy(&q->tensor_scale, tensor_scale, sizeof q->tensor_scale);
    }
    return true;
}
