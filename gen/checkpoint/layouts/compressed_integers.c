// The integer weights of compressed-tensors, whose config compressed_tensors.c reads. A weight of
// [N, K] with codes of B bits, in G groups, is (element - zero point) x scale:
//
//     weight_packed      I32 [N, K x B/32], each code being its element plus half the range
//     weight_shape       I64 [2], which is N and K
//     weight_scale       [N, G], or one for the tensor
//     weight_zero_point  I32 [N x B/32, G] packed likewise, or I8 in the scales' shape; optional
//     weight_g_idx       I32 [K], the group of each column; only early versions wrote it
//
// That is the format `pack-quantized`. `int-quantized` has a `weight` of I8 for the first two.
#include <string.h>

#include "checkpoint/formats.h"
#include "checkpoint/layouts/compressed_tensors.h"
#include "checkpoint/layouts/support/integer_weights.h"
#include "checkpoint/layouts/support/reader_check.h"
#include "checkpoint/layouts/support/scaled_weights.h"
#include "fpgen/kernels/params/kernel_params.h"

enum {
    MIN_WRITTEN_COLUMNS = 32 // from here on, the width of a packed row tells the bits
};

static const fpg_packing along_rows = {.is_packed = true};
static const fpg_packing down_columns = {.is_packed = true, .packs_rows = true};

// ---- Reading ----

static fpg_status read_shape(const fpg_model *model, fpg_weight *w) {
    const fpg_array *packed = w->elements.array;
    const bool is_wide = fpg_has_dtype(w->shape, "I64");
    if (packed->entry.rank != 2 || !(is_wide || fpg_has_dtype(w->shape, "I32")) ||
        w->shape->entry.rank != 1 || w->shape->entry.shape[0] != 2) {
        return fpg_refuse_file(model->path,
                               "`%.200s` is not a matrix with a `weight_shape` of two integers",
                               packed->entry.name);
    }
    int32_t narrow[2] = {0};
    const fpg_word_matrix stored = fpg_words_in(w->shape, 2, w->shape->entry.dtype->bits);
    FPG_TRY(
        fpg_read_rect(&stored, (fpg_rect){0, 0, 1, 2}, is_wide ? (void *)w->entry.shape : narrow));
    w->rows = w->entry.shape[0] = is_wide ? w->entry.shape[0] : narrow[0];
    w->columns = w->entry.shape[1] = is_wide ? w->entry.shape[1] : narrow[1];
    return FPG_OK;
}

// Early versions let no code straddle two I32. Where that packing would be as wide as today's, a
// width that does not divide 32 is ambiguous. With no config, only the usual widths are believed.
static bool may_have_bits(const fpg_declared *d, const fpg_weight *w, int bits) {
    if (!d->is_foreign) {
        return bits == 4 || bits == 8;
    }
    bool is_declared = false;
    for (size_t i = 0; i < d->scheme_count; i++) {
        is_declared |= d->schemes[i].bits == bits;
    }
    return is_declared && (32 % bits == 0 || fpg_ceil_div(w->columns, 32 / bits) !=
                                                 fpg_packed_integers(w->columns, bits));
}

// The number of bits that the shape of `weight_packed` fits, or 0 unless there is exactly one.
static int bits_of(const fpg_declared *d, const fpg_weight *w) {
    int found = 0;
    int count = 0;
    for (int bits = 2; bits <= 8 && w->rows > 0 && w->columns > 0 && w->columns <= FPG_MAX_ELEMENTS;
         bits++) {
        if (fpg_is_matrix_of(w->elements.array, "I32", w->rows,
                             fpg_packed_integers(w->columns, bits)) &&
            may_have_bits(d, w, bits)) {
            found = bits;
            count++;
        }
    }
    return count == 1 ? found : 0;
}

// Packed zero points are offset like the codes, so both can stay unsigned.
static fpg_status find_elements(const fpg_model *model, fpg_weight *w, const fpg_array *zeros) {
    FPG_TRY(read_shape(model, w));
    const int bits = bits_of(&model->declared, w);
    if (!bits) {
        return fpg_refuse_file(model->path,
                               "the shape of `%.200s` does not fit its `weight_shape` with one of "
                               "the config's `num_bits`",
                               w->entry.name);
    }
    const bool is_unsigned = fpg_has_dtype(zeros, "I32");
    w->element = fpg_integer_format(bits, is_unsigned);
    w->elements = fpg_words_in(w->elements.array, w->columns, bits);
    w->elements.packing = along_rows;
    w->elements.packing.flips_sign = !is_unsigned;
    return w->element ? FPG_OK : FPG_NO_MEMORY();
}

static fpg_status find_zero_points(const fpg_model *model, fpg_weight *w, const fpg_array *zeros) {
    const fpg_entry *scales = &w->scales.array->entry;
    const int64_t bits = w->elements.bits;
    const bool is_packed =
        w->shape && fpg_rows_of(scales) == w->rows &&
        fpg_is_matrix_of(zeros, "I32", fpg_packed_integers(w->rows, bits), w->scales.columns);
    if (!is_packed &&
        !(fpg_has_dtype(zeros, "I8") && fpg_rows_of(&zeros->entry) == fpg_rows_of(scales) &&
          fpg_columns_of(&zeros->entry) == fpg_columns_of(scales))) {
        return fpg_refuse_file(model->path, "the type or shape of `%.200s` does not fit its scales",
                               zeros->entry.name);
    }
    w->offset = is_packed ? w->element : fpg_shipped_format("int8");
    w->is_zero_point = true;
    w->zero_points = fpg_words_in(zeros, w->scales.columns, is_packed ? bits : 8);
    w->zero_points.packing = is_packed ? down_columns : (fpg_packing){0};
    return FPG_OK;
}

// Early versions saved zero points of 0 for a symmetric weight. Later ones would ignore any others.
static fpg_status check_all_zero(const fpg_model *model, const fpg_array *zeros) {
    const fpg_word_matrix stored = fpg_words_in(zeros, zeros->entry.bytes, 8);
    static const uint8_t none[4096];
    uint8_t bytes[sizeof none];
    for (int64_t first = 0; first < stored.columns; first += (int64_t)sizeof bytes) {
        const int64_t count = fpg_smaller(sizeof bytes, stored.columns - first);
        FPG_TRY(fpg_read_rect(&stored, (fpg_rect){0, first, 1, count}, bytes));
        if (memcmp(bytes, none, (size_t)count) != 0) {
            return fpg_refuse_file(model->path,
                                   "`%.200s` is not zero, and the config says `symmetric`",
                                   zeros->entry.name);
        }
    }
    return FPG_OK;
}

static fpg_status find_scales(const fpg_model *model, fpg_weight *w, const fpg_array *scales,
                              const fpg_array *zeros) {
    const bool is_per_tensor = fpg_rows_of(&scales->entry) * fpg_columns_of(&scales->entry) == 1;
    FPG_TRY(fpg_set_integer_scales(model, w, scales));
    w->scales.columns = fpg_columns_of(&scales->entry);
    if (!is_per_tensor &&
        !(w->scales.columns && scales->entry.rank == 2 && scales->entry.shape[0] == w->rows)) {
        return fpg_refuse_file(model->path, "the shape of `%.200s` fits no groups of its weight",
                               scales->entry.name);
    }
    FPG_TRY(zeros ? find_zero_points(model, w, zeros) : FPG_OK);
    const fpg_scheme_filter filter = {.bits = w->shape ? (int)w->elements.bits : 0,
                                      .may_be_symmetric = !fpg_has_dtype(zeros, "I32"),
                                      .may_be_asymmetric = zeros};
    bool is_symmetric = false;
    FPG_TRY(fpg_find_groups(model, w, filter, &is_symmetric));
    w->block_rows = is_per_tensor ? w->rows : 1;
    return zeros && is_symmetric ? check_all_zero(model, zeros) : FPG_OK;
}

// fp8.c takes a `weight` of I8 that needs nothing but its scales, in blocks of any shape.
static bool needs_more_than_scales(const fpg_declared *d, const fpg_weight *w,
                                   const fpg_array *zeros) {
    bool needs_more = d->scheme_count && !d->qweight_format;
    for (size_t i = 0; i < d->scheme_count && !zeros && !w->group_index; i++) {
        needs_more &= !d->schemes[i].is_symmetric || d->schemes[i].needs_index;
    }
    return needs_more;
}

static fpg_status detect_weight(fpg_model *model, const fpg_array *array) {
    const bool is_packed = fpg_has_dtype(array, "I32");
    const char *suffix = is_packed ? "_packed" : "";
    const fpg_array *scales = is_packed || fpg_has_dtype(array, "I8")
                                  ? fpg_find_sibling(model, array, suffix, "_scale")
                                  : NULL;
    if (!scales) {
        return FPG_OK;
    }
    const fpg_array *zeros = fpg_find_sibling(model, array, suffix, "_zero_point");
    fpg_weight w = fpg_plain_weight(array, fpg_shipped_format("int8"));
    w.group_index = fpg_find_sibling(model, array, suffix, "_g_idx");
    if (is_packed) {
        w.shape = fpg_find_sibling(model, array, suffix, "_shape");
        FPG_TRY(find_elements(model, &w, zeros));
    } else if (!needs_more_than_scales(&model->declared, &w, zeros)) {
        return FPG_OK;
    } else if (array->entry.rank != 2 || !array->entry.bytes) {
        return fpg_refuse_file(model->path,
                               "`%.200s` is asymmetric or permuted, and is not a matrix",
                               array->entry.name);
    }
    FPG_TRY(find_scales(model, &w, scales, zeros));
    return fpg_add_weight(model, w, strlen(array->entry.name) - strlen(suffix));
}

// ---- Writing ----

static const char *find_format(const fpg_format *format) {
    return !fpg_has_integer_groups(format) ? NULL
           : fpg_offset_of(format)         ? "asymmetric integers"
                                           : "symmetric integers";
}

// Readers want whole groups.
static fpg_weight_arrays arrays_for(const fpg_stored_weight *weight) {
    const fpg_format *format = weight->format;
    const int64_t rows = weight->entry.shape[0];
    const int64_t columns = weight->entry.shape[1];
    const int64_t group = format->rule.block_columns;
    if (weight->entry.rank != 2 || weight->is_transposed || !rows ||
        columns < MIN_WRITTEN_COLUMNS || (group && columns % group)) {
        return (fpg_weight_arrays){0};
    }
    const int64_t bits = fpg_storage_bits(format);
    const fpg_dtype *i32 = fpg_dtype_named("I32");
    const fpg_entry scales = fpg_scale_matrix_of(weight);
    fpg_weight_arrays arrays = {.is_foreign = true};
    fpg_add_part(&arrays, "_packed", i32,
                 (fpg_entry){.rank = 2, .shape = {rows, fpg_packed_integers(columns, bits)}});
    fpg_add_part(&arrays, "_scale", fpg_native_dtype(fpg_scale_of(format)), scales);
    if (fpg_offset_of(format)) {
        fpg_add_part(
            &arrays, "_zero_point", i32,
            (fpg_entry){.rank = 2, .shape = {fpg_packed_integers(rows, bits), scales.shape[1]}});
    }
    fpg_add_part(&arrays, "_shape", fpg_dtype_named("I64"), (fpg_entry){.rank = 1, .shape = {2}});
    return arrays;
}

static fpg_status prepare_weight(fpg_weight *out, const fpg_array *arrays) {
    const fpg_word_matrix shape = fpg_words_in(&arrays[out->offset ? 3 : 2], 2, 64);
    fpg_pack_as_unsigned(out, along_rows, &arrays[2], down_columns);
    return fpg_write_rect(&shape, (fpg_rect){0, 0, 1, 2}, out->entry.shape);
}

static json_t *write_config(const fpg_layout_request *request) {
    const fpg_format *format = request->format;
    const int64_t group = format->rule.block_columns;
    return fpg_compressed_tensors_config(
        request, "pack-quantized",
        json_pack("{si ss ss sb sb so*}", "num_bits", (int)fpg_storage_bits(format), "type", "int",
                  "strategy", group ? "group" : "channel", "symmetric", !fpg_offset_of(format),
                  "dynamic", false, "group_size", group ? json_integer(group) : NULL));
}

const fpg_checkpoint_layout fpg_compressed_integers_layout = {
    .quant_method = FPG_COMPRESSED_TENSORS,
    .detect_weight = detect_weight,
    .formats =
        "integers of 4 or 8 bits in groups or rows, such as int4_group, uint4_group and int8_row",
    .is_opt_in = true,
    .find_format = find_format,
    .arrays_for = arrays_for,
    .prepare_weight = prepare_weight,
    .fit_to_reader = fpg_fit_to_reader,
    .write_config = write_config,
};
