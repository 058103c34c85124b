// Builds fpg_tensor views over Python arrays, and reads the options that casts and GEMMs share.
#include "operands.h"

#include <stdio.h>

#include "arrays.h"
#include "call/tensor.h"
#include "formats.h"

static attribute_name dtype_name = {.text = "dtype"};

// `major` is the axis whose items are the rows in memory, each of `length` elements.
static fpg_tensor tensor_over(const python_call *call, const matrices *m, const fpg_format *format,
                              axis major, int64_t length) {
    fpg_tensor tensor = fpg_matrix(device_of(call), m->data, format, major.count, length);
    tensor.row_stride = major.count > 1 ? major.stride : tensor.row_stride;
    tensor.batches = m->batches.count;
    tensor.batch_stride = m->batches.stride;
    return tensor;
}

// Looks the dtype up in `library.formats`. The last answer is kept, to save time in small calls.
static bool read_format_of(python_call *call, PyObject *dtype, const fpg_format **format) {
    static attribute_name formats_name = {.text = "formats"};
    static PyObject *last_dtype; // the GIL guards these two
    static const fpg_format *last_format;
    if (dtype == last_dtype) {
        *format = last_format;
        return true;
    }
    PyObject *formats = NULL;
    if (!read_field(call, call->library, &formats_name, &formats) ||
        !read_format(hold(call, PyObject_GetItem(formats, dtype)), format)) {
        return false;
    }
    hold(call, last_dtype);
    last_dtype = Py_NewRef(dtype);
    last_format = *format;
    return true;
}

static bool read_ordinary(python_call *call, PyObject *array, PyObject *dtype,
                          bool may_be_transposed, fpg_tensor *tensor) {
    const fpg_format *format = NULL;
    matrices m;
    if (!read_format_of(call, dtype, &format) ||
        !read_matrices(call, array, may_be_transposed, &m)) {
        return false;
    }
    *tensor = is_contiguous(&m, m.columns)
                  ? tensor_over(call, &m, format, m.rows, m.columns.count)
                  : fpg_transpose(tensor_over(call, &m, format, m.columns, m.rows.count));
    return m.item_bytes * 8 == fpg_storage_bits(format) ||
           REFUSE("items of %lld bytes do not hold %s", (long long)m.item_bytes,
                  format->description.name);
}

static bool read_block_scales(python_call *call, PyObject *array, fpg_tensor *tensor) {
    matrices m;
    if (array == Py_None || !fpg_is_scaled(tensor->format)) {
        return true;
    }
    if (!read_matrices(call, array, false, &m)) {
        return false;
    }
    const int64_t entry = fpg_scale_entry_bytes(tensor->format);
    tensor->scales = (fpg_scales){.data = m.data,
                                  .rows = m.rows.count,
                                  .columns = m.columns.count * m.item_bytes / entry,
                                  .row_stride = m.rows.stride,
                                  .column_stride = entry,
                                  .batch_stride = m.batches.stride};
    return m.batches.count == tensor->batches ||
           REFUSE("there are %lld matrices, but scales for %lld", (long long)tensor->batches,
                  (long long)m.batches.count);
}

bool read_tensor_scale(python_call *call, PyObject *array, fpg_tensor *tensor) {
    matrices m;
    if (array == Py_None) {
        return true;
    }
    if (!read_matrices(call, array, false, &m)) {
        return false;
    }
    tensor->scale = m.data;
    tensor->scale_batch_stride = m.rows.count > 1 ? m.rows.stride : 0;
    return (m.columns.count * m.item_bytes == sizeof(float) && m.batches.count == 1 &&
            (m.rows.count == 1 || m.rows.count == tensor->batches)) ||
           REFUSE("a tensor scale takes 4 bytes, or 4 for each matrix of a stack");
}

bool read_scales(python_call *call, PyObject *scales, PyObject *tensor_scale, fpg_tensor *tensor) {
    return read_block_scales(call, scales, tensor) && read_tensor_scale(call, tensor_scale, tensor);
}

// Returns the length of the last axis for 1, and of the one before it for 2. A missing axis is 1.
static int64_t length_from_end(PyObject *shape, Py_ssize_t position) {
    const Py_ssize_t rank = PyTuple_Size(shape);
    return rank < position ? 1 : PyLong_AsLongLong(PyTuple_GetItem(shape, rank - position));
}

bool read_packed_fields(python_call *call, PyObject *operand, packed_operand *fields) {
    static attribute_name codes_name = {.text = "codes"};
    static attribute_name format_name = {.text = "format"};
    static attribute_name shape_name = {.text = "shape"};
    static attribute_name scales_name = {.text = "scales"};
    static attribute_name tensor_scale_name = {.text = "tensor_scale"};
    static attribute_name transposed_name = {.text = "transposed"};
    PyObject *format = NULL;
    PyObject *shape = NULL;
    PyObject *transposed = NULL;
    if (!read_field(call, operand, &codes_name, &fields->codes) ||
        !read_field(call, operand, &format_name, &format) ||
        !read_field(call, operand, &shape_name, &shape) ||
        !read_field(call, operand, &scales_name, &fields->scales) ||
        !read_field(call, operand, &tensor_scale_name, &fields->tensor_scale) ||
        !read_field(call, operand, &transposed_name, &transposed) ||
        !read_format(format, &fields->format)) {
        return false;
    }
    fields->batches = length_from_end(shape, 3);
    fields->rows = length_from_end(shape, 2);
    fields->columns = length_from_end(shape, 1);
    fields->transposed = transposed == Py_True;
    return !PyErr_Occurred();
}

static bool read_packed(python_call *call, PyObject *operand, fpg_tensor *tensor) {
    packed_operand p;
    matrices m;
    if (!read_packed_fields(call, operand, &p) || !read_matrices(call, p.codes, false, &m)) {
        return false;
    }
    const int64_t length = p.transposed ? p.rows : p.columns;
    if (m.columns.count * m.item_bytes != fpg_row_bytes(p.format, length)) {
        return REFUSE("rows of %lld bytes do not hold %lld elements of %s",
                      (long long)(m.columns.count * m.item_bytes), (long long)length,
                      p.format->description.name);
    }
    *tensor = tensor_over(call, &m, p.format, m.rows, length);
    const bool is_read = read_scales(call, p.scales, p.tensor_scale, tensor);
    if (p.transposed) {
        *tensor = fpg_transpose(*tensor);
    }
    return is_read;
}

// A PackedOperand is recognised by its `dtype`, which is None.
static bool read_any(python_call *call, PyObject *operand, bool may_be_transposed,
                     fpg_tensor *tensor) {
    PyObject *dtype = NULL;
    return read_field(call, operand, &dtype_name, &dtype) &&
           (dtype == Py_None ? read_packed(call, operand, tensor)
                             : read_ordinary(call, operand, dtype, may_be_transposed, tensor));
}

bool read_operand(python_call *call, PyObject *operand, fpg_tensor *tensor) {
    return read_any(call, operand, true, tensor);
}

bool read_row_major_operand(python_call *call, PyObject *operand, fpg_tensor *tensor) {
    return read_any(call, operand, false, tensor);
}

bool read_is_prepacked(python_call *call, PyObject *operand, bool *is_prepacked) {
    static attribute_name name = {.text = "is_prepacked"};
    PyObject *dtype = NULL;
    PyObject *flag = Py_False;
    const bool is_read = read_field(call, operand, &dtype_name, &dtype) &&
                         (dtype != Py_None || read_field(call, operand, &name, &flag));
    *is_prepacked = flag == Py_True;
    return is_read;
}

bool read_keyword(PyObject *word, const fpg_keyword *words, const char *key, int *value) {
    if (word == Py_None) {
        return true;
    }
    for (const fpg_keyword *w = words; w->word && PyUnicode_Check(word); w++) {
        if (PyUnicode_CompareWithASCIIString(word, w->word) == 0) {
            *value = w->value;
            return true;
        }
    }
    // List the choices. The table ends with synonyms, which are left out.
    char choices[256] = "";
    size_t length = 0;
    for (const fpg_keyword *w = words; w->word && fpg_word_for(words, w->value) == w->word; w++) {
        length += (size_t)snprintf(choices + length, sizeof choices - length, "%s`%s`",
                                   length ? ", " : "", w->word);
    }
    return REFUSE("`%s` takes one of %s, not %R", key, choices, word);
}

bool read_cast_options(python_call *call, PyObject *object, fpg_cast_options *options) {
    static attribute_name rounding_name = {.text = "rounding"};
    static attribute_name saturation_name = {.text = "saturation"};
    static attribute_name seed_name = {.text = "seed"};
    static attribute_name offset_name = {.text = "offset"};
    // FPG_ZERO_COUNTER makes 0 a seed like any other, instead of a request for fresh random bits.
    *options = (fpg_cast_options){.size = sizeof *options, .offset_counter = FPG_ZERO_COUNTER};
    if (object == Py_None) {
        return current_stream(call, &options->stream);
    }
    PyObject *field = NULL;
    int rounding = FPG_ROUND_DEFAULT;
    int saturation = FPG_SATURATE_DEFAULT;
    void *counter = NULL;
    if (!read_field(call, object, &rounding_name, &field) ||
        !read_keyword(field, fpg_rounding_words, "rounding", &rounding) ||
        !read_field(call, object, &saturation_name, &field) ||
        !read_keyword(field, fpg_saturation_words, "saturation", &saturation) ||
        !read_field(call, object, &offset_name, &field) ||
        !read_address(call, field, sizeof(uint64_t), &counter) ||
        !read_field(call, object, &seed_name, &field)) {
        return false;
    }
    options->rounding = (fpg_rounding)rounding;
    options->saturation = (fpg_saturation)saturation;
    options->seed = PyLong_AsUnsignedLongLongMask(field);
    options->offset_counter = counter ? counter : FPG_ZERO_COUNTER;
    return !PyErr_Occurred() && current_stream(call, &options->stream);
}
