// The native side of fpgen.torch.quantize.
#include "gptq/gptq.h"
#include "arrays.h"
#include "functions.h"
#include "operands.h"

static bool read_array(python_call *call, PyObject *array, int64_t bytes, const void **data) {
    void *address = NULL;
    const bool is_read = read_address(call, array, bytes, &address);
    *data = address;
    return is_read;
}

PyObject *native_gptq(PyObject *Py_UNUSED(module), PyObject *arguments) {
    struct {
        PyObject *library, *weights, *destination, *order, *pivots, *feedback, *descent;
        int sweeps, rechooses_scales;
    } in;
    if (!PyArg_ParseTuple(arguments, "OOOOOOOip", &in.library, &in.weights, &in.destination,
                          &in.order, &in.pivots, &in.feedback, &in.descent, &in.sweeps,
                          &in.rechooses_scales)) {
        return NULL;
    }
    python_call call;
    fpg_tensor weights;
    fpg_tensor destination;
    begin_call(&call, in.library);
    if (!read_row_major_operand(&call, in.weights, &weights) ||
        !read_operand(&call, in.destination, &destination)) {
        return end_call(&call, false);
    }
    const int64_t n = weights.columns;
    const int64_t row_bytes = n * (int64_t)sizeof(float);
    const void *order = NULL, *pivots = NULL, *feedback = NULL, *descent = NULL;
    const bool is_read = read_array(&call, in.order, n * (int64_t)sizeof(int64_t), &order) &&
                         read_array(&call, in.pivots, row_bytes, &pivots) &&
                         read_array(&call, in.feedback, n * row_bytes, &feedback) &&
                         read_array(&call, in.descent, n * row_bytes, &descent) &&
                         (!order || (pivots && feedback && descent) ||
                          REFUSE("GPTQ needs all of its arrays, or none"));
    const fpg_gptq_problem problem = {order,   pivots,    feedback,
                                      descent, in.sweeps, in.rechooses_scales};
    return end_call(&call,
                    is_read && WITHOUT_GIL(&call, fpg_gptq(&weights, &destination, &problem)));
}
