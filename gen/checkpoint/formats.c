#include "checkpoint/formats.h"

#include <string.h>

#include <fpgen/spec.h>

#include "emit/describe.h"
#include "fpgen/kernels/params/kernel_params.h"
#include "spec/names.h"

enum {
    MAX_SHIPPED = 256
};

// The result is cached, since a model may ask once for each of a hundred thousand tensors.
const fpg_format *fpg_shipped_format(const char *name) {
    static _Atomic(const fpg_format *) known[MAX_SHIPPED];
    const size_t index = (size_t)(fpg_find_shipped(name) - fpg_shipped_specs);
    const fpg_format *format = index < MAX_SHIPPED ? known[index] : NULL;
    if (!format && fpg_format_load(name, &format) == FPG_OK && index < MAX_SHIPPED) {
        known[index] = format;
    }
    return format;
}

const fpg_format *fpg_format_of_dtype(const fpg_dtype *dtype) {
    if (strcmp(dtype->name, "F64") == 0) {
        return fpg_f64();
    }
    const fpg_format *format =
        fpg_find_shipped(dtype->name) ? fpg_shipped_format(dtype->name) : NULL;
    return format && format->description.kind == FPG_FORMAT_FLOAT ? format : NULL;
}

static bool are_alike(const fpg_format *a, const fpg_format *b) {
    return a && b && fpg_same_encoding(&a->description, &b->description);
}

const fpg_dtype *fpg_native_dtype(const fpg_format *format) {
    static const char *const rarer[] = {"F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E8M0", "I8"};
    for (size_t i = 0; i < FPG_COUNT(rarer); i++) {
        if (are_alike(format, fpg_shipped_format(rarer[i]))) {
            return fpg_dtype_named(rarer[i]);
        }
    }
    return fpg_dtype_of(format);
}

const fpg_dtype *fpg_word_dtype(const fpg_format *format) {
    const int64_t bits = fpg_storage_bits(format);
    return fpg_dtype_named(bits <= 8 ? "U8" : bits <= 16 ? "U16" : "U32");
}

fpg_status fpg_decode_each_code(const fpg_format *format, float values[256]) {
    const int64_t count = INT64_C(1) << fpg_width(&format->description);
    const int64_t bytes = fpg_packed_bytes(1, fpg_storage_bits(format));
    uint8_t words[256 * sizeof(uint32_t)] = {0};
    for (int64_t i = 0; i < count; i++) {
        words[i * bytes] = (uint8_t)i;
    }
    // As a column, each code starts on a byte of its own.
    const fpg_tensor from = fpg_matrix(FPG_CPU, words, format, count, 1);
    const fpg_tensor to = fpg_matrix(FPG_CPU, values, fpg_f32(), count, 1);
    return fpg_cast(&from, &to, NULL);
}

fpg_status fpg_format_under_scale(const fpg_format *element, int32_t block_rows,
                                  int32_t block_columns, const fpg_format **scaled) {
    const fpg_phrase block = block_columns == FPG_WHOLE
                                 ? fpg_phrase_of("%s", block_rows == 1 ? "row" : "tensor")
                                 : fpg_phrase_of("%d", block_columns);
    const fpg_phrase name = fpg_phrase_of("%.50s_per_%s", element->description.name, block.text);
    return fpg_scaled_format(&(fpg_scaled_spec){.size = sizeof(fpg_scaled_spec),
                                                .name = name.text,
                                                .element = element,
                                                .scale = fpg_shipped_format("fp32"),
                                                .block_rows = block_rows,
                                                .block_columns = block_columns,
                                                .scale_rule = FPG_SCALE_AMAX},
                             scaled);
}

bool fpg_is_stored_like(const fpg_format *format, const char *shipped_name) {
    const fpg_format *shipped = fpg_is_scaled(format) ? fpg_shipped_format(shipped_name) : NULL;
    return shipped && are_alike(fpg_element_of(format), fpg_element_of(shipped)) &&
           are_alike(fpg_scale_of(format), fpg_scale_of(shipped)) && !fpg_offset_of(format) &&
           !format->rule.has_signed_scale && format->rule.block_rows == shipped->rule.block_rows &&
           format->rule.block_columns == shipped->rule.block_columns &&
           format->rule.has_tensor_scale == shipped->rule.has_tensor_scale;
}

// A block's size along a dimension of this length. A block size of 0 spans the dimension.
static int64_t clamped_block(int64_t block, int64_t length) {
    return block ? fpg_smaller(block, length) : length;
}

bool fpg_has_blocks_of(const fpg_weight *weight, const fpg_format *format) {
    if (!weight->scale || !fpg_is_scaled(format)) {
        return false;
    }
    const int64_t rows = clamped_block(weight->block_rows, weight->matrix_rows);
    return rows == clamped_block(format->rule.block_rows, weight->rows) &&
           (weight->matrix_rows == weight->rows || (rows > 0 && weight->matrix_rows % rows == 0)) &&
           clamped_block(weight->block_columns, weight->columns) ==
               clamped_block(format->rule.block_columns, weight->columns) &&
           !weight->tensor_scale == !format->rule.has_tensor_scale;
}

const char *fpg_format_label(const fpg_weight *weight, char buffer[FPG_NAME_BYTES]) {
    const fpg_format *format = weight->recorded ? weight->recorded : weight->element;
    if (!format) {
        return weight->entry.dtype->name;
    }
    if (weight->recorded || !weight->scale) {
        return format->description.name;
    }
    static const char *const names[] = {"fp8_tensor", "fp8_row",    "fp8_block",   "mxfp8", "mxfp4",
                                        "nvfp4",      "int4_group", "uint4_group", "q8_0"};
    for (size_t i = 0; i < FPG_COUNT(names); i++) {
        const fpg_format *shipped = fpg_shipped_format(names[i]);
        if (shipped && are_alike(format, fpg_element_of(shipped)) &&
            fpg_has_blocks_of(weight, shipped) && !weight->is_permuted &&
            !weight->offset == !fpg_offset_of(shipped) &&
            (fpg_storage_bits(weight->scale) == 8) ==
                (fpg_storage_bits(fpg_scale_of(shipped)) == 8)) {
            return names[i];
        }
    }
    snprintf(buffer, FPG_NAME_BYTES, "scaled %.40s%s", format->description.name,
             weight->is_permuted ? ", permuted" : "");
    return buffer;
}
