#include "checkpoint/layouts/support/integer_weights.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoint/formats.h"
#include "checkpoint/layouts/support/scaled_weights.h"
#include "fpgen/kernels/params/kernel_params.h"

enum {
    MAX_WRITTEN_GROUP = 2048, // so that the quantiser's square tiles hold whole groups
    INDEX_CHUNK = 4096
};

const fpg_format *fpg_integer_format(int bits, bool is_unsigned) {
    const fpg_phrase name = fpg_phrase_of("%sint%d", is_unsigned ? "u" : "", bits);
    const fpg_int_spec spec = {
        .size = sizeof spec, .name = name.text, .bits = bits, .is_unsigned = is_unsigned};
    const fpg_format *format = NULL;
    return fpg_int_format(&spec, &format) == FPG_OK ? format : NULL;
}

int64_t fpg_packed_integers(int64_t codes, int64_t bits) {
    return fpg_ceil_div(codes * bits, 32);
}

bool fpg_is_matrix_of(const fpg_array *array, const char *dtype, int64_t rows, int64_t columns) {
    return fpg_has_dtype(array, dtype) && array->entry.rank == 2 && array->entry.shape[0] == rows &&
           array->entry.shape[1] == columns;
}

fpg_status fpg_set_integer_scales(const fpg_model *model, fpg_weight *w, const fpg_array *scales) {
    const fpg_dtype *type = scales->entry.dtype;
    w->scale = type->bits == 16 || type->bits == 32 ? fpg_format_of_dtype(type) : NULL;
    w->scales = fpg_words_in(scales, 0, type->bits);
    return w->scale ? FPG_OK
                    : fpg_refuse_file(model->path, "the scales `%.200s` have the type %s",
                                      scales->entry.name, type->name);
}

// Sets `is_permuted`. `sizes` counts each group's columns.
static fpg_status scan_group_index(const fpg_model *model, fpg_weight *w, int64_t *sizes) {
    const fpg_word_matrix stored = fpg_words_in(w->group_index, w->columns, 32);
    int32_t index[INDEX_CHUNK];
    int64_t unset = 0; // compressed-tensors fills an unused index with -1
    bool is_valid = true;
    for (int64_t first = 0; first < w->columns; first += INDEX_CHUNK) {
        const int64_t count = fpg_smaller(INDEX_CHUNK, w->columns - first);
        FPG_TRY(fpg_read_rect(&stored, (fpg_rect){0, first, 1, count}, index));
        for (int64_t i = 0; i < count; i++) {
            unset += index[i] == -1;
            is_valid &= index[i] >= 0 && index[i] < w->scales.columns &&
                        ++sizes[index[i]] <= w->block_columns;
            w->is_permuted |= index[i] != (first + i) / w->block_columns;
        }
    }
    if (unset == w->columns && !model->declared.qweight_format) {
        w->is_permuted = false;
        return FPG_OK;
    }
    return is_valid
               ? FPG_OK
               : fpg_refuse_file(model->path,
                                 "`%.200s` is damaged: it does not sort the columns into "
                                 "%" PRId64 " groups of %" PRId64,
                                 w->group_index->entry.name, w->scales.columns, w->block_columns);
}

static fpg_status read_group_index(const fpg_model *model, fpg_weight *w) {
    const fpg_entry *index = &w->group_index->entry;
    if (!fpg_has_dtype(w->group_index, "I32") || index->rank != 1 ||
        index->shape[0] != w->columns) {
        return fpg_refuse_file(model->path, "`%.200s` is not one I32 for each column", index->name);
    }
    int64_t *sizes = calloc((size_t)w->scales.columns, sizeof *sizes);
    const fpg_status status = sizes ? scan_group_index(model, w, sizes) : FPG_NO_MEMORY();
    free(sizes);
    return status;
}

// Merges the schemes that fit the weight. The group is 0 if none fits, and -1 if they disagree.
static fpg_integer_scheme merge_schemes(const fpg_declared *d, const fpg_weight *w,
                                        fpg_scheme_filter filter) {
    if (!d->is_foreign) {
        return (fpg_integer_scheme){
            .group = w->columns % w->scales.columns ? 0 : w->columns / w->scales.columns,
            .may_permute = true};
    }
    fpg_integer_scheme merged = {.is_symmetric = true, .needs_index = true};
    for (const fpg_integer_scheme *s = d->schemes; s < d->schemes + d->scheme_count; s++) {
        const int64_t group = s->group ? fpg_smaller(s->group, w->columns) : w->columns;
        if ((!filter.bits || s->bits == filter.bits) &&
            (s->is_symmetric ? filter.may_be_symmetric : filter.may_be_asymmetric) &&
            fpg_ceil_div(w->columns, group) == w->scales.columns) {
            merged.group = !merged.group || merged.group == group ? group : -1;
            merged.is_symmetric &= s->is_symmetric;
            merged.may_permute |= s->may_permute;
            merged.needs_index &= s->needs_index;
        }
    }
    return merged;
}

fpg_status fpg_find_groups(const fpg_model *model, fpg_weight *w, fpg_scheme_filter filter,
                           bool *is_symmetric) {
    const char *name = w->elements.array->entry.name;
    const fpg_integer_scheme scheme = merge_schemes(&model->declared, w, filter);
    if (scheme.group < 1) {
        return fpg_refuse_file(model->path,
                               "`%.200s` has %" PRId64 " scales for %" PRId64 " columns, and %s "
                               "zero points, which fits %s of the config's schemes",
                               name, w->scales.columns, w->columns, w->offset ? "has" : "no",
                               scheme.group ? "several" : "none");
    }
    w->matrix_rows = w->rows;
    w->block_rows = 1;
    w->block_columns = scheme.group;
    if (is_symmetric) {
        *is_symmetric = scheme.is_symmetric;
    }
    if (!w->group_index && scheme.needs_index && w->scales.columns > 1) {
        return fpg_refuse_file(model->path,
                               "the config says that the columns of `%.200s` are permuted, and "
                               "its `g_idx` is missing",
                               name);
    }
    if (!w->group_index) {
        return FPG_OK;
    }
    const char *index_name = w->group_index->entry.name;
    FPG_TRY(read_group_index(model, w));
    // Some loaders would follow the index, and others the config.
    return w->is_permuted && !scheme.may_permute
               ? fpg_refuse_file(model->path,
                                 "`%.200s` permutes the columns, and the config says that nothing "
                                 "does (`desc_act` or `actorder`)",
                                 index_name)
               : FPG_OK;
}

// ---- Writing ----

fpg_integer_coding fpg_integer_coding_of(const fpg_format *format) {
    const int bits = fpg_width(&format->description);
    float values[256];
    if ((bits != 4 && bits != 8) || fpg_decode_each_code(format, values) != FPG_OK) {
        return FPG_NO_INTEGERS;
    }
    const int half = 1 << (bits - 1);
    const fpg_integer_coding coding = values[0] != 0     ? FPG_OFFSET_BINARY
                                      : values[half] < 0 ? FPG_TWOS_COMPLEMENT
                                                         : FPG_UNSIGNED;
    for (int code = 0; code < 2 * half; code++) {
        const int offset_code = coding == FPG_TWOS_COMPLEMENT ? code ^ half : code;
        if (values[code] != (float)(offset_code - (coding == FPG_UNSIGNED ? 0 : half))) {
            return FPG_NO_INTEGERS;
        }
    }
    return coding;
}

static bool has_integer_zero_points(const fpg_format *format, fpg_integer_coding of_elements) {
    const fpg_format *zero_point = fpg_offset_of(format);
    const fpg_integer_coding coding = fpg_integer_coding_of(zero_point);
    return format->rule.is_zero_point && coding &&
           fpg_width(&zero_point->description) == fpg_storage_bits(format) &&
           (coding == FPG_UNSIGNED) == (of_elements == FPG_UNSIGNED);
}

bool fpg_has_integer_groups(const fpg_format *format) {
    const fpg_rule *rule = &format->rule;
    if (!fpg_is_scaled(format) || rule->has_tensor_scale || rule->block_rows != 1 ||
        rule->block_columns % 8 || rule->block_columns > MAX_WRITTEN_GROUP) {
        return false;
    }
    const fpg_format *element = fpg_element_of(format);
    const fpg_dtype *scale = fpg_native_dtype(fpg_scale_of(format));
    const fpg_integer_coding coding = fpg_integer_coding_of(element);
    return coding && fpg_width(&element->description) == fpg_storage_bits(element) && scale &&
           scale->bits >= 16 &&
           (fpg_offset_of(format) ? has_integer_zero_points(format, coding)
                                  : coding != FPG_UNSIGNED);
}

void fpg_pack_as_unsigned(fpg_weight *out, fpg_packing elements, const fpg_array *zero_points,
                          fpg_packing zero_point_packing) {
    out->elements.packing = elements;
    out->elements.packing.flips_sign = fpg_integer_coding_of(out->element) == FPG_TWOS_COMPLEMENT;
    if (out->offset) {
        out->scales.bits = fpg_storage_bits(out->scale);
        out->zero_points = fpg_words_in(zero_points, out->scales.columns, out->elements.bits);
        out->zero_points.packing = zero_point_packing;
        out->zero_points.packing.flips_sign =
            fpg_integer_coding_of(out->offset) == FPG_TWOS_COMPLEMENT;
    }
}
