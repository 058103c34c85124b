// Infers a weight's blocks from the shape of its scales, and refuses any shape that is ambiguous.
#include "checkpoint/layouts/support/scaled_weights.h"

#include <string.h>

#include "checkpoint/formats.h"
#include "checkpoint/layouts/support/config_rules.h"
#include "fpgen/kernels/params/kernel_params.h"

enum {
    MX_BLOCK = 32,
    NVFP4_BLOCK = 16,
    USUAL_BLOCK = 128
};

bool fpg_has_dtype(const fpg_array *array, const char *dtype) {
    return array && strcmp(array->entry.dtype->name, dtype) == 0;
}

// Counts the scales down and across each matrix. The scales may omit their last dimensions: a
// scalar is per-tensor, and a vector per-channel.
static bool count_scales(const fpg_entry *weight, const fpg_entry *scales,
                         fpg_matrix_shape *count) {
    const int stacked = weight->rank > 2 ? weight->rank - 2 : 0;
    const int own = scales->rank - stacked;
    if (own < 0 || own > 2 ||
        memcmp(weight->shape, scales->shape, (size_t)stacked * sizeof(int64_t)) != 0) {
        return false;
    }
    const int64_t *shape = scales->shape + stacked;
    *count = own == 2           ? (fpg_matrix_shape){shape[0], shape[1]}
             : own == 0         ? (fpg_matrix_shape){1, 1}
             : weight->rank < 2 ? (fpg_matrix_shape){1, shape[0]}
                                : (fpg_matrix_shape){shape[0], 1};
    return true;
}

// Gives the weight this block size, and returns whether that needs exactly `count` scales.
static bool try_block(fpg_weight *w, fpg_matrix_shape block, fpg_matrix_shape count) {
    w->block_rows = block.rows;
    w->block_columns = block.columns;
    w->scales.columns = count.columns;
    return block.rows > 0 && block.columns > 0 && block.rows <= FPG_MAX_ELEMENTS &&
           block.columns <= FPG_MAX_ELEMENTS &&
           fpg_ceil_div(w->matrix_rows, block.rows) == count.rows &&
           fpg_ceil_div(w->columns, block.columns) == count.columns;
}

// Counts the declared block sizes that fit and would give different values. A config chooses among
// them by Python regular expressions, which fpgen cannot evaluate, so only a count of 1 is usable.
static size_t count_declared_blocks(const fpg_declared *d, fpg_weight *w, fpg_matrix_shape count) {
    size_t found = 0;
    fpg_matrix_shape chosen = {0};
    for (const fpg_matrix_shape *block = d->blocks; block < d->blocks + d->block_count; block++) {
        if (try_block(w, *block, count)) {
            found += !found || (count.rows > 1 && block->rows != chosen.rows) ||
                     (count.columns > 1 && block->columns != chosen.columns);
            chosen = *block;
        }
    }
    return try_block(w, chosen, count) ? found : 0;
}

// Sets the weight's block size. It is 1 x `fixed` if that is not 0, or else the one that the config
// declares, or else the first of the usual sizes that fits.
static bool find_blocks(const fpg_model *model, fpg_weight *w, int64_t fixed) {
    const fpg_entry *scales = &w->scales.array->entry;
    fpg_matrix_shape count = {1, 1};
    if (!fixed && fpg_rows_of(scales) * fpg_columns_of(scales) == 1) {
        w->matrix_rows = w->rows;
        return try_block(w, (fpg_matrix_shape){w->rows, w->columns}, count);
    }
    w->matrix_rows = w->entry.rank < 2 ? 1 : w->entry.shape[w->entry.rank - 2];
    if (!count_scales(&w->entry, scales, &count)) {
        return false;
    }
    if (fixed) {
        return try_block(w, (fpg_matrix_shape){1, fixed}, count);
    }
    const size_t declared = count_declared_blocks(&model->declared, w, count);
    if (declared || !count.rows || !count.columns) {
        return declared == 1;
    }
    if (fpg_storage_bits(w->scale) == 8 && try_block(w, (fpg_matrix_shape){1, MX_BLOCK}, count)) {
        return true;
    }
    const fpg_matrix_shape even = {w->matrix_rows / count.rows, w->columns / count.columns};
    // The config's blocks do not fit. Only a scale for each row, column or matrix is still certain.
    if (model->declared.block_count) {
        return (count.rows == 1 || (count.rows == w->matrix_rows && count.columns == 1)) &&
               (count.columns == 1 || count.columns == w->columns) && try_block(w, even, count);
    }
    return try_block(w, (fpg_matrix_shape){USUAL_BLOCK, USUAL_BLOCK}, count) ||
           try_block(w, (fpg_matrix_shape){1, USUAL_BLOCK}, count) ||
           (w->matrix_rows % count.rows == 0 && w->columns % count.columns == 0 &&
            try_block(w, even, count));
}

// Some tools keep pairs of FP4, or the bytes of FP8, in I8. The dtype alone proves nothing.
static bool may_be_integers(const fpg_model *model, const fpg_array *scales) {
    return model->declared.is_foreign ? model->declared.has_integers
                                      : scales->entry.dtype->bits > 8;
}

static fpg_status add_scaled(fpg_model *model, fpg_weight w, size_t length, const fpg_array *scales,
                             int64_t fixed_block) {
    const char *name = w.entry.name;
    if (fpg_has_dtype(w.elements.array, "I8") && !may_be_integers(model, scales)) {
        return fpg_refuse_file(model->path,
                               "`%.200s` has the type I8, but nothing says that it holds integers "
                               "rather than packed floats; " FPG_DEQUANTISE_HINT,
                               name);
    }
    w.scale = fpg_has_dtype(scales, "U8") ? fpg_shipped_format("e8m0")
                                          : fpg_format_of_dtype(scales->entry.dtype);
    w.scales = fpg_words_in(scales, 0, scales->entry.dtype->bits);
    if (!w.scale || w.scales.bits < 8) {
        return fpg_refuse_file(model->path, "the scales `%.200s` have the type %s",
                               scales->entry.name, scales->entry.dtype->name);
    }
    if (!find_blocks(model, &w, fixed_block)) {
        return fpg_refuse_file(
            model->path, "the shape of `%.200s` fits no blocks of `%.200s`%s", scales->entry.name,
            name, model->declared.block_count ? " that the config gives, or several" : "");
    }
    if (w.tensor_scale &&
        (!fpg_has_dtype(w.tensor_scale, "F32") || w.tensor_scale->entry.bytes != 4)) {
        return fpg_refuse_file(model->path, "`%.200s` is not one F32", w.tensor_scale->entry.name);
    }
    return fpg_add_weight(model, w, length);
}

fpg_status fpg_add_fp4_weight(fpg_model *model, const fpg_array *bytes, const char *suffix,
                              const fpg_array *scales, bool has_block_dim) {
    const char *name = bytes->entry.name;
    const size_t length = strlen(name) - strlen(suffix);
    fpg_weight w = fpg_plain_weight(bytes, fpg_shipped_format("e2m1"));
    if (!fpg_has_dtype(bytes, "U8") || w.entry.rank < 1 + has_block_dim) {
        return fpg_refuse_file(model->path,
                               "`%.200s` is packed in a layout that fpgen does not read", name);
    }
    if (has_block_dim) {
        w.entry.rank--;
        w.entry.shape[w.entry.rank - 1] *= w.entry.shape[w.entry.rank];
        w.entry.shape[w.entry.rank] = 0;
    }
    w.columns = w.entry.shape[w.entry.rank - 1] *= 2;
    w.rows = fpg_rows_of(&w.entry);
    w.elements = fpg_words_in(bytes, w.columns, 4);
    if (!fpg_has_dtype(scales, "F8_E4M3")) {
        return add_scaled(model, w, length, scales, MX_BLOCK);
    }
    // The tensor scale's name tells its meaning: compressed-tensors divides, and ModelOpt
    // multiplies.
    w.tensor_scale = fpg_find_part(model, name, length, "_global_scale");
    w.divides = w.tensor_scale;
    w.tensor_scale = w.divides ? w.tensor_scale : fpg_find_part(model, name, length, "_scale_2");
    return w.tensor_scale ? add_scaled(model, w, length, scales, NVFP4_BLOCK)
                          : fpg_refuse_file(model->path, "`%.200s` lacks its global scale", name);
}

bool fpg_looks_like_fp4(const fpg_array *elements, const fpg_array *scales) {
    return fpg_has_dtype(elements, "U8") &&
           (fpg_has_dtype(scales, "F8_E4M3") || fpg_has_dtype(scales, "U8"));
}

fpg_status fpg_add_narrow_weight(fpg_model *model, const fpg_array *elements,
                                 const fpg_array *scales) {
    if (!scales || elements->entry.bytes == 0) {
        return FPG_OK;
    }
    const fpg_format *element = fpg_has_dtype(elements, "I8")
                                    ? fpg_shipped_format("int8")
                                    : fpg_format_of_dtype(elements->entry.dtype);
    return element && fpg_storage_bits(element) <= 8
               ? add_scaled(model, fpg_plain_weight(elements, element),
                            strlen(elements->entry.name), scales, 0)
               : FPG_OK;
}

const fpg_array *fpg_find_sibling(const fpg_model *model, const fpg_array *array,
                                  const char *suffix, const char *other) {
    const char *name = array->entry.name;
    return fpg_ends_with(name, suffix)
               ? fpg_find_part(model, name, strlen(name) - strlen(suffix), other)
               : NULL;
}
