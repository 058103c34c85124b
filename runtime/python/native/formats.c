// The native side of fpgen.Format: loads, parses and describes formats.
#include "formats.h"

#include <stdlib.h>

#include <fpgen/spec.h>

#include "emit/describe.h"
#include "format/keywords.h"
#include "functions.h"
#include "io/spec_json.h"
#include "objects.h"
#include "spec/names.h"

#define CAPSULE "fpgen.format"

PyObject *wrap_format(const fpg_format *format) {
    return format ? PyCapsule_New((void *)format, CAPSULE, NULL) : Py_NewRef(Py_None);
}

static int read_handle(PyObject *handle, void *format) {
    return handle && (*(void **)format = PyCapsule_GetPointer(handle, CAPSULE));
}

int read_format(PyObject *object, void *format) {
    static attribute_name name = {.text = "_handle"};
    PyObject *handle = object ? get_attribute(object, &name) : NULL;
    const int is_read = read_handle(handle, format);
    Py_DecRef(handle);
    return is_read;
}

PyObject *native_load_format(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name_or_path = NULL;
    const fpg_format *format = NULL;
    return PyArg_ParseTuple(arguments, "y", &name_or_path) &&
                   check_status(fpg_format_load(name_or_path, &format))
               ? wrap_format(format)
               : NULL;
}

PyObject *native_parse_format(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *text = NULL;
    const fpg_format *format = NULL;
    return PyArg_ParseTuple(arguments, "s", &text) &&
                   check_status(fpg_format_parse(text, strlen(text), "custom", &format))
               ? wrap_format(format)
               : NULL;
}

PyObject *native_format_in_words(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const fpg_format *format = NULL;
    int bits = 0;
    if (!PyArg_ParseTuple(arguments, "O&i", read_handle, &format, &bits)) {
        return NULL;
    }
    if ((bits != 8 && bits != 16 && bits != 32) || bits < fpg_storage_bits(format)) {
        return PyErr_Format(PyExc_ValueError, "no word of %d bits holds this format", bits);
    }
    return check_status(fpg_format_in_words(format, bits, &format)) ? wrap_format(format) : NULL;
}

PyObject *native_describe_format(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const fpg_format *format = NULL;
    fpg_format_info info = {.size = sizeof info};
    if (!PyArg_ParseTuple(arguments, "O&", read_handle, &format) ||
        !check_status(fpg_format_get_info(format, &info))) {
        return NULL;
    }
    json_t *spec = fpg_spec_json(format);
    char *text = json_dumps(spec, 0);
    json_decref(spec);
    if (!text) {
        return PyErr_NoMemory();
    }
    PyObject *description = Py_BuildValue(
        "{ss ss ss si si sd sd sd sd sN sN si si sN sN sN sd}", "spec", text, "name", info.name,
        "kind", fpg_word_for(fpg_kind_words, (int)info.kind), "bits", info.bits, "storage_bits",
        info.storage_bits, "max", info.max, "min_normal", info.min_normal, "min_positive",
        info.min_positive, "epsilon", info.epsilon, "element", wrap_format(info.element), "scale",
        wrap_format(info.scale), "block_rows", info.block_rows, "block_columns", info.block_columns,
        "tensor_scale", PyBool_FromLong(info.tensor_scale), "zero_point",
        wrap_format(info.zero_point), "offset", wrap_format(info.offset), "bits_per_element",
        fpg_bits_per_element(format));
    free(text);
    return description;
}

PyObject *native_is_spec_path(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *text = NULL;
    return PyArg_ParseTuple(arguments, "y", &text) ? PyBool_FromLong(fpg_is_spec_path(text)) : NULL;
}

PyObject *native_shipped_formats(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    PyObject *names = PyList_New(0);
    for (const fpg_embedded_file *file = fpg_shipped_specs; names && file->name; file++) {
        append_new(&names, PyUnicode_FromString(file->name));
    }
    return names;
}
