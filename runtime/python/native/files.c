// The native side of fpgen.save and fpgen.load, which use the command's own writer and reader.
#include <stdlib.h>
#include <string.h>

#include "checkpoint/formats.h"
#include "checkpoint/layouts/fpgen.h"
#include "checkpoint/layouts/open.h"
#include "checkpoint/quantise/unpack.h"
#include "formats.h"
#include "functions.h"
#include "objects.h"

static bool check_file_status(fpg_status status) {
    if (status == FPG_FILE_ERROR) {
        PyErr_Format(PyExc_OSError, "%s", fpg_last_error());
        return false;
    }
    return check_status(status);
}

static PyObject *describe_arrays(const char *name, const fpg_weight_arrays *arrays) {
    PyObject *entries = PyList_New(0);
    for (size_t i = 0; entries && i < arrays->count; i++) {
        append_new(&entries, Py_BuildValue("{sN ss sN}", "name",
                                           PyUnicode_FromFormat("%s%s", name, arrays->suffixes[i]),
                                           "dtype", arrays->parts[i].dtype->name, "shape",
                                           wrap_shape(&arrays->parts[i])));
    }
    return entries;
}

// Adds a weight to the file's record, and returns the entries that will hold its parts.
static PyObject *record_weight(PyObject *weight, fpg_record *record) {
    fpg_stored_weight stored = {.is_stacked = true};
    int is_transposed = 0;
    if (!read_dict(weight, "sO&O&p", (char *[]){"name", "shape", "format", "is_transposed", NULL},
                   &stored.entry.name, read_shape, &stored.entry, read_format, &stored.format,
                   &is_transposed)) {
        return NULL;
    }
    stored.is_transposed = is_transposed;
    const fpg_weight_arrays arrays = fpg_own_layout_arrays(&stored);
    return check_status(fpg_add_to_record(record, &stored))
               ? describe_arrays(stored.entry.name, &arrays)
               : NULL;
}

PyObject *native_lay_out_file(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *weights = NULL;
    if (!PyArg_ParseTuple(arguments, "O!", &PyList_Type, &weights)) {
        return NULL;
    }
    fpg_record record = {0};
    PyObject *entries = PyList_New(0);
    for (Py_ssize_t i = 0; entries && i < PyList_Size(weights); i++) {
        append_new(&entries, record_weight(PyList_GetItem(weights, i), &record));
    }
    json_t *metadata = json_object();
    const fpg_status status = fpg_finish_record(&record, metadata);
    char *text = json_dumps(metadata, 0);
    const bool is_done = entries && check_status(status) && (text || check_status(FPG_NO_MEMORY()));
    PyObject *result =
        is_done ? Py_BuildValue("{sO ss}", "entries", entries, "metadata", text) : NULL;
    Py_DecRef(entries);
    free(text);
    json_decref(metadata);
    return result;
}

static bool read_entries(PyObject *list, fpg_entry *entries) {
    for (Py_ssize_t i = 0; i < PyList_Size(list); i++) {
        const char *dtype = NULL;
        if (!read_dict(PyList_GetItem(list, i), "ssO&", (char *[]){"name", "dtype", "shape", NULL},
                       &entries[i].name, &dtype, read_shape, &entries[i])) {
            return false;
        }
        entries[i].dtype = fpg_dtype_named(dtype);
        if (!entries[i].dtype || !fpg_measure_entry(&entries[i])) {
            return REFUSE("a safetensors file cannot hold `%s`", entries[i].name);
        }
    }
    return true;
}

// Asks Python for one tensor at a time, so that the host holds only one copy from a GPU at once.
static bool append_next(fpg_safetensors_writer *writer, PyObject *iterator, int64_t bytes) {
    Py_buffer view;
    PyObject *next = PyErr_CheckSignals() == 0 ? PyIter_Next(iterator) : NULL;
    const bool is_read = next && PyObject_GetBuffer(next, &view, PyBUF_SIMPLE) == 0;
    Py_DecRef(next);
    if (!is_read) {
        return false;
    }
    PyThreadState *thread = PyEval_SaveThread();
    const fpg_status status = view.len == bytes
                                  ? fpg_append_to_safetensors(writer, view.buf, (size_t)bytes)
                                  : FPG_INVALID("a tensor's bytes do not fit its shape");
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&view);
    return check_file_status(status);
}

static bool write_file(const char *path, const fpg_entry *entries, size_t count, json_t *metadata,
                       PyObject *iterator) {
    fpg_safetensors_writer writer;
    if (!check_file_status(fpg_begin_safetensors(path, entries, count, metadata, &writer))) {
        return false;
    }
    bool is_written = true;
    for (size_t i = 0; is_written && i < count; i++) {
        is_written = append_next(&writer, iterator, entries[i].bytes);
    }
    PyThreadState *thread = PyEval_SaveThread();
    const fpg_status status = fpg_end_safetensors(&writer, is_written ? FPG_OK : FPG_FILE_ERROR);
    PyEval_RestoreThread(thread);
    return is_written && check_file_status(status);
}

PyObject *native_write_file(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path = NULL;
    PyObject *list = NULL;
    const char *metadata_text = NULL;
    PyObject *iterator = NULL;
    if (!PyArg_ParseTuple(arguments, "yO!sO", &path, &PyList_Type, &list, &metadata_text,
                          &iterator)) {
        return NULL;
    }
    const size_t count = (size_t)PyList_Size(list);
    fpg_entry *entries = calloc(count + 1, sizeof *entries);
    json_t *metadata = json_loads(metadata_text, 0, NULL);
    const bool is_written =
        entries && metadata
            ? read_entries(list, entries) && write_file(path, entries, count, metadata, iterator)
            : check_status(FPG_NO_MEMORY());
    json_decref(metadata);
    free(entries);
    return is_written ? Py_NewRef(Py_None) : NULL;
}

// fpgen's layout records a whole spec. Other layouts give only the element, the scale and the
// block, so this finds a shipped format with those, or else makes one. No format has permuted
// blocks, so such a weight becomes its values.
static fpg_status format_of(const fpg_weight *w, const fpg_format **format) {
    if (w->is_permuted) {
        *format = fpg_shipped_format("fp32");
        return *format ? FPG_OK : FPG_NO_MEMORY();
    }
    *format = w->recorded ? w->recorded : w->element;
    if (w->recorded || !w->scale) {
        return FPG_OK;
    }
    char buffer[FPG_NAME_BYTES];
    const char *label = fpg_format_label(w, buffer);
    *format = label == buffer ? NULL : fpg_shipped_format(label);
    if (*format && fpg_same_encoding(&fpg_scale_of(*format)->description, &w->scale->description)) {
        return FPG_OK;
    }
    const bool spans_row = w->block_columns >= w->columns;
    const bool spans_matrix = spans_row && w->block_rows >= w->matrix_rows;
    return fpg_scaled_format(
        &(fpg_scaled_spec){.size = sizeof(fpg_scaled_spec),
                           .name = "stored",
                           .element = w->element,
                           .scale = w->scale,
                           .block_rows = spans_matrix ? FPG_WHOLE : (int32_t)w->block_rows,
                           .block_columns = spans_matrix || (spans_row && w->block_rows == 1)
                                                ? FPG_WHOLE
                                                : (int32_t)w->block_columns,
                           .tensor_scale = w->tensor_scale != NULL,
                           .zero_point = w->offset},
        format);
}

// `model` is the capsule that holds the open model.
static PyObject *describe_weight(const fpg_weight *w, PyObject *model, Py_ssize_t index) {
    const fpg_format *format = NULL;
    if (!check_status(format_of(w, &format))) {
        return NULL;
    }
    const fpg_array *arrays[FPG_MAX_FOREIGN_PARTS];
    const size_t count = fpg_parts_of(w, arrays);
    PyObject *parts = PyList_New(0);
    for (size_t i = 0; parts && i < count; i++) {
        const fpg_entry *e = &arrays[i]->entry;
        append_new(&parts,
                   Py_BuildValue("{ss sy sL sL}", "name", e->name, "path", arrays[i]->file->path,
                                 "offset", (long long)e->offset, "size", (long long)e->bytes));
    }
    const bool is_ordinary = !w->recorded && !w->scale;
    const bool is_stacked = w->scale && w->matrix_rows != w->rows;
    return Py_BuildValue(
        "{ss sN sz sN sN sN sN sN sN}", "name", w->entry.name, "shape", wrap_shape(&w->entry),
        "dtype",
        w->is_permuted ? "F32"
        : is_ordinary  ? w->entry.dtype->name
                       : NULL,
        "format", wrap_format(format), "is_transposed", PyBool_FromLong(w->is_transposed),
        "is_stacked", PyBool_FromLong(is_stacked), "divides", PyBool_FromLong(w->divides), "parts",
        parts, "source",
        fpg_needs_unpacking(w) ? Py_BuildValue("On", model, index) : Py_NewRef(Py_None));
}

#define MODEL_CAPSULE "fpgen.model"

typedef struct {
    fpg_model model;
    char path[];
} open_model;

static void close_model(PyObject *capsule) {
    open_model *m = PyCapsule_GetPointer(capsule, MODEL_CAPSULE);
    fpg_close_model(&m->model);
    free(m);
}

// The model stays open for as long as a weight that needs unpacking refers to it.
PyObject *native_list_weights(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "y", &path)) {
        return NULL;
    }
    open_model *m = calloc(1, sizeof *m + strlen(path) + 1);
    if (!m) {
        return PyErr_NoMemory();
    }
    PyObject *capsule = PyCapsule_New(m, MODEL_CAPSULE, close_model);
    if (!capsule) {
        free(m);
        return NULL;
    }
    memcpy(m->path, path, strlen(path) + 1);
    const fpg_model_options options = {.keeps_saved_arrays = true};
    const bool is_open =
        check_file_status(fpg_open_model(m->path, &options, &m->model)) &&
        (m->model.container != FPG_NPY_FILE || REFUSE("%s is a .npy file; use numpy.load", path));
    PyObject *weights = is_open ? PyList_New(0) : NULL;
    for (size_t i = 0; weights && i < m->model.count; i++) {
        append_new(&weights, describe_weight(&m->model.weights[i], capsule, (Py_ssize_t)i));
    }
    Py_DecRef(capsule);
    return weights;
}

// Returns a weight's codes and scales as fpgen holds them in memory.
PyObject *native_unpack_weight(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule = NULL;
    Py_ssize_t index = 0;
    const open_model *m = PyArg_ParseTuple(arguments, "On", &capsule, &index)
                              ? PyCapsule_GetPointer(capsule, MODEL_CAPSULE)
                              : NULL;
    const fpg_format *format = NULL;
    if (!m) {
        return NULL;
    }
    const fpg_weight *w = (size_t)index < m->model.count ? &m->model.weights[index] : NULL;
    if (!w || !fpg_needs_unpacking(w)) {
        return PyErr_Format(PyExc_ValueError, "the model has no such weight to unpack");
    }
    if (!check_status(format_of(w, &format))) {
        return NULL;
    }
    PyObject *codes =
        PyByteArray_FromStringAndSize(NULL, w->rows * fpg_row_bytes(format, w->columns));
    PyObject *scales =
        codes && fpg_is_scaled(format)
            ? PyByteArray_FromStringAndSize(NULL, fpg_scale_bytes(format, w->rows, w->columns))
            : Py_NewRef(Py_None);
    PyObject *result = Py_BuildValue("NN", codes, scales);
    if (!result) {
        return NULL;
    }
    char *code_bytes = PyByteArray_AsString(codes);
    char *scale_bytes = scales == Py_None ? NULL : PyByteArray_AsString(scales);
    PyThreadState *thread = PyEval_SaveThread();
    const fpg_status status = fpg_unpack_weight(w, format, code_bytes, scale_bytes);
    PyEval_RestoreThread(thread);
    if (!check_file_status(status)) {
        Py_DecRef(result);
        return NULL;
    }
    return result;
}
