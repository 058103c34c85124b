// The native side of encode, decode, round and choose_scales.
#include "arrays.h"
#include "call/tensor.h"
#include "format/format.h"
#include "formats.h"
#include "functions.h"
#include "operands.h"

static bool read_floats(python_call *call, PyObject *array, int64_t count, float **floats) {
    void *address = NULL;
    const bool is_read = read_address(call, array, count * (int64_t)sizeof(float), &address);
    *floats = address;
    return is_read;
}

// Reads the format of a fake quantisation, and the memory for its per-tensor scales.
static bool read_through(python_call *call, PyObject *format, PyObject *scale, int64_t batches,
                         fpg_cast_options *options) {
    return format == Py_None ||
           (read_format(format, &options->through) &&
            read_floats(call, scale, options->through->rule.has_tensor_scale ? 1 : batches,
                        &options->through_scale));
}

// Reads the options, with the two fields that say how scales are chosen, which a GEMM lacks.
static bool read_options(python_call *call, PyObject *object, int64_t columns,
                         fpg_cast_options *options) {
    static attribute_name scale_rule_name = {.text = "scale_rule"};
    static attribute_name importance_name = {.text = "importance"};
    PyObject *field = NULL;
    int rule = 0;
    float *importance = NULL;
    const bool is_read =
        read_cast_options(call, object, options) &&
        (object == Py_None || (read_field(call, object, &scale_rule_name, &field) &&
                               read_keyword(field, fpg_scale_rule_words, "scale_rule", &rule) &&
                               read_field(call, object, &importance_name, &field) &&
                               read_floats(call, field, columns, &importance)));
    options->scale_rule = (fpg_scale_rule)rule;
    options->importance = importance;
    return is_read;
}

PyObject *native_cast(PyObject *Py_UNUSED(module), PyObject *arguments) {
    struct {
        PyObject *library, *source, *destination, *options, *scales_are_given, *amax;
        PyObject *through, *through_scale;
    } in = {.through = Py_None, .through_scale = Py_None};
    if (!PyArg_UnpackTuple(arguments, "cast", 6, 8, &in.library, &in.source, &in.destination,
                           &in.options, &in.scales_are_given, &in.amax, &in.through,
                           &in.through_scale)) {
        return NULL;
    }
    python_call call;
    fpg_tensor source;
    fpg_tensor destination;
    fpg_cast_options options;
    begin_call(&call, in.library);
    const bool is_read =
        read_operand(&call, in.source, &source) &&
        read_operand(&call, in.destination, &destination) &&
        read_options(&call, in.options, source.columns, &options) &&
        read_floats(&call, in.amax, 1, &options.amax) &&
        read_through(&call, in.through, in.through_scale, source.batches, &options);
    if (!is_read || fpg_is_empty(&source)) {
        return end_call(&call, is_read);
    }
    options.given_scales = in.scales_are_given == Py_True ? FPG_GIVEN_ALL : FPG_GIVEN_NONE;
    return end_call(&call, WITHOUT_GIL(&call, fpg_cast(&source, &destination, &options)));
}

PyObject *native_choose_scales(PyObject *Py_UNUSED(module), PyObject *arguments) {
    struct {
        PyObject *library, *source, *options, *scales, *tensor_scale;
    } in;
    const fpg_format *format = NULL;
    if (!PyArg_ParseTuple(arguments, "OOO&OOO", &in.library, &in.source, read_format, &format,
                          &in.options, &in.scales, &in.tensor_scale)) {
        return NULL;
    }
    python_call call;
    fpg_tensor source;
    begin_call(&call, in.library);
    const bool is_read = read_operand(&call, in.source, &source);
    if (!is_read || fpg_is_empty(&source)) {
        return end_call(&call, is_read);
    }
    fpg_tensor destination = fpg_matrix(source.device, NULL, format, source.rows, source.columns);
    destination.batches = source.batches;
    fpg_cast_options options;
    return end_call(&call,
                    read_scales(&call, in.scales, in.tensor_scale, &destination) &&
                        read_options(&call, in.options, source.columns, &options) &&
                        WITHOUT_GIL(&call, fpg_choose_scales(&source, &destination, &options)));
}
