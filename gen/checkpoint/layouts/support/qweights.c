// Makes a weight from a GPTQ or AWQ layer. gptq.c and awq.c give the shapes.
#include "checkpoint/layouts/support/qweights.h"

#include <stdlib.h>
#include <string.h>

#include "checkpoint/layouts/support/scaled_weights.h"
#include "fpgen/kernels/params/kernel_params.h"

const fpg_packing fpg_awq_packing = {
    .is_packed = true, .packs_rows = true, .is_transposed = true, .is_interleaved = true};
const fpg_packing fpg_qweight_scale_packing = {
    .is_packed = true, .packs_rows = true, .is_transposed = true};

// The declared width that the shape of `qzeros` fits, or 0 unless there is exactly one.
static int bits_of(const fpg_declared *d, const fpg_array *zeros, int64_t groups, int64_t rows) {
    int bits = 0;
    for (const fpg_integer_scheme *s = d->schemes; s < d->schemes + d->scheme_count; s++) {
        if (fpg_is_matrix_of(zeros, "I32", groups, fpg_packed_integers(rows, s->bits))) {
            if (bits && bits != s->bits) {
                return 0;
            }
            bits = s->bits;
        }
    }
    return bits;
}

// The number of inputs, or 0 if the shape of `qweight` is wrong.
static int64_t columns_of(const fpg_weight *w, int bits, bool is_awq) {
    const fpg_array *qweight = w->elements.array;
    const int64_t height = fpg_rows_of(&qweight->entry);
    if (is_awq) {
        return w->rows % 8 == 0 && fpg_is_matrix_of(qweight, "I32", height, w->rows / 8) ? height
                                                                                         : 0;
    }
    if (!fpg_is_matrix_of(qweight, "I32", height, w->rows)) {
        return 0;
    }
    if (!w->group_index) {
        return height * 32 % bits ? 0 : height * 32 / bits;
    }
    const int64_t columns = fpg_columns_of(&w->group_index->entry);
    return fpg_packed_integers(columns, bits) == height ? columns : 0;
}

// A zero point of 0 has no code in the first format. GPTQModel lets it borrow from the next one in
// its I32, and carries when it loads. AutoGPTQ adds 1 to each code and drops the carry.
static fpg_packing zero_point_packing(const fpg_declared *d, int bits) {
    if (d->qweight_format == FPG_AWQ_GEMM) {
        return fpg_awq_packing;
    }
    fpg_packing packing = fpg_qweight_scale_packing;
    packing.decrement = d->qweight_format == FPG_GPTQ_V2         ? FPG_NOT_DECREMENTED
                        : d->is_from_gptqmodel && 32 % bits == 0 ? FPG_INTEGERS_DECREMENTED
                                                                 : FPG_CODES_DECREMENTED;
    return packing;
}

static fpg_status find_shape(const fpg_model *model, fpg_weight *w, const fpg_array *zeros) {
    const fpg_entry *scales = &w->scales.array->entry;
    const bool is_awq = model->declared.qweight_format == FPG_AWQ_GEMM;
    const int64_t groups = fpg_rows_of(scales);
    w->rows = fpg_columns_of(scales);
    const int bits =
        scales->rank == 2 && scales->bytes ? bits_of(&model->declared, zeros, groups, w->rows) : 0;
    w->columns = bits ? columns_of(w, bits, is_awq) : 0;
    if (!w->columns) {
        return fpg_refuse_file(model->path,
                               "the types and shapes of `%.200s` and the tensors beside it do not "
                               "fit %s with the config's bits",
                               w->entry.name, is_awq ? "AWQ's GEMM packing" : "GPTQ's packing");
    }
    w->entry.shape[0] = w->rows;
    w->entry.shape[1] = w->columns;
    w->element = w->offset = fpg_integer_format(bits, true);
    w->is_zero_point = true;
    w->elements = fpg_words_in(w->elements.array, w->columns, bits);
    w->elements.packing =
        is_awq ? fpg_awq_packing : (fpg_packing){.is_packed = true, .is_transposed = true};
    w->scales.columns = groups;
    w->scales.packing = fpg_qweight_scale_packing;
    w->zero_points = fpg_words_in(zeros, groups, bits);
    w->zero_points.packing = zero_point_packing(&model->declared, bits);
    return w->element ? FPG_OK : FPG_NO_MEMORY();
}

// A symmetric layer's zero points are all half the range, and some loaders never read them. If the
// first is not, the config names the wrong one of gptq and gptq_v2.
static fpg_status check_symmetric(const fpg_model *model, const fpg_weight *w) {
    uint8_t zero_point = 0;
    const int wanted = 1 << (w->elements.bits - 1);
    FPG_TRY(fpg_read_rect(&w->zero_points, (fpg_rect){0, 0, 1, 1}, &zero_point));
    return zero_point == wanted
               ? FPG_OK
               : fpg_refuse_file(model->path,
                                 "the config says that `%.200s` is symmetric, but it has a zero "
                                 "point of %d and not %d; check the config's `sym` and "
                                 "`checkpoint_format`",
                                 w->entry.name, zero_point, wanted);
}

static fpg_status add_as_weight(fpg_model *model, fpg_weight w) {
    char *name = NULL;
    const int length = (int)(strlen(w.entry.name) - strlen(FPG_QWEIGHT));
    FPG_TRY(asprintf(&name, "%.*s.weight", length, w.entry.name) < 0 ? FPG_NO_MEMORY() : FPG_OK);
    w.entry.name = name;
    const fpg_status status = fpg_add_weight(model, w, strlen(name));
    free(name);
    return status;
}

// A layer's arrays are visited after its `qweight`, which claims them. AWQ may also give an
// activation function `scales`, which divide its result and which no other layout has.
static fpg_status check_not_stray(const fpg_model *model, const fpg_array *array) {
    const char *name = array->entry.name;
    return fpg_ends_with(name, ".scales") || fpg_ends_with(name, ".qzeros")
               ? fpg_refuse_file(model->path,
                                 "`%.200s` has no `qweight` beside it, and may change what its "
                                 "layer computes; " FPG_DEQUANTISE_HINT,
                                 name)
               : FPG_OK;
}

fpg_status fpg_detect_qweight(fpg_model *model, const fpg_array *array) {
    const char *name = array->entry.name;
    const bool is_declared = model->declared.qweight_format;
    const fpg_array *scales = fpg_find_sibling(model, array, FPG_QWEIGHT, ".scales");
    const fpg_array *zeros = fpg_find_sibling(model, array, FPG_QWEIGHT, ".qzeros");
    if (!fpg_ends_with(name, FPG_QWEIGHT) || (!is_declared && !(scales && zeros))) {
        return is_declared ? check_not_stray(model, array) : FPG_OK;
    }
    if (!is_declared || !scales || !zeros) {
        return fpg_refuse_file(model->path, "`%.200s` lacks %s%s", name,
                               !is_declared ? "a config that says how GPTQ or AWQ packed it"
                               : scales     ? "its `qzeros`"
                                            : "its `scales`",
                               model->container == FPG_MODEL_FOLDER ? ""
                                                                    : "; name the model's folder");
    }
    fpg_weight w = fpg_plain_weight(array, NULL);
    bool is_symmetric = false;
    w.group_index = fpg_find_sibling(model, array, FPG_QWEIGHT, ".g_idx");
    w.runs_along_inputs = true;
    FPG_TRY(fpg_set_integer_scales(model, &w, scales));
    FPG_TRY(find_shape(model, &w, zeros));
    FPG_TRY(fpg_find_groups(model, &w, (fpg_scheme_filter){(int)w.elements.bits, true, true},
                            &is_symmetric));
    FPG_TRY(is_symmetric ? check_symmetric(model, &w) : FPG_OK);
    return add_as_weight(model, w);
}
