/* Devices and transfers. A device has no `close`, so it lives as long as any call that uses it. */
#include "native.h"

static const char capsule_name[] = "clferry.device";

int to_device(PyObject *object, void *dev) {
    return (*(ferry_device **)dev = PyCapsule_GetPointer(object, capsule_name)) != NULL;
}

static void close_device(PyObject *capsule) {
    ferry_device *dev = PyCapsule_GetPointer(capsule, capsule_name);
    WITHOUT_GIL(ferry_close(&dev));
}

FUNCTION(open) {
    struct ferry_open_params params = FERRY_INIT(ferry_open_params);
    if (!PyArg_ParseTuple(args, "O&O&zO&O&O&", to_pointer, &params.queue, to_pointer, &params.context, &params.device,
                          to_size, &params.copy_threads, to_size, &params.pool_bytes, to_size, &params.pin_cache_bytes))
        return NULL;
    ferry_device *dev;
    ferry_error err;
    ferry_status status;
    note_open();
    WITHOUT_GIL(status = ferry_open(&params, &dev, &err));
    if (status != FERRY_OK)
        return raise_error(&err);
    PyObject *capsule = PyCapsule_New(dev, capsule_name, close_device);
    if (!capsule)
        ferry_close(&dev);
    return capsule;
}

FUNCTION(queue) {
    ferry_device *dev;
    return PyArg_ParseTuple(args, "O&", to_device, &dev) ? PyLong_FromVoidPtr(ferry_cl_queue(dev)) : NULL;
}

/* A driver's strings, and sentences that were cut short, need not be UTF-8. */
static PyObject *decode(void *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

FUNCTION(query) {
    ferry_device *dev;
    if (!PyArg_ParseTuple(args, "O&", to_device, &dev))
        return NULL;
    struct ferry_device_info info = FERRY_INIT(ferry_device_info);
    ferry_error err;
    ferry_status status;
    WITHOUT_GIL(status = ferry_device_query(dev, &info, &err));
    if (status != FERRY_OK)
        return raise_error(&err);
#define TEXT(field) #field, decode, (void *)info.field
#define FLAG(field) #field, info.field ? Py_True : Py_False
#define COUNT(field) #field, (unsigned long long)info.field
    return Py_BuildValue("{sO& sO& sO& sO& sO sO sK sK sK sK sK sK sK sK sK}", TEXT(name), TEXT(profile_note),
                         TEXT(last_fallback), TEXT(pin_cache_note), FLAG(zero_copy), FLAG(profile_loaded),
                         COUNT(copy_threads), COUNT(direct_bytes), COUNT(staged_bytes), COUNT(mapped_bytes),
                         COUNT(ring_bytes), COUNT(pooled_bytes), COUNT(fallbacks), COUNT(cached_bytes),
                         COUNT(pin_cache_bytes));
}

FUNCTION(trim) {
    ferry_device *dev;
    if (!PyArg_ParseTuple(args, "O&", to_device, &dev))
        return NULL;
    WITHOUT_GIL(ferry_trim(dev));
    Py_RETURN_NONE;
}

/* Shorter rows move faster if they are packed first. */
enum { SHORTEST_ROW_BYTES = 256 };

/* Describes an array that is not contiguous as rows and slices in the host's memory. False if it is no such box. */
static bool describe_box(PyArrayObject *array, struct ferry_transfer_params *params) {
    size_t counts[3] = {(size_t)PyArray_ITEMSIZE(array), 1, 1};
    size_t pitches[3] = {1, 0, 0};
    size_t level = 0;
    for (int axis = PyArray_NDIM(array) - 1; axis >= 0; axis--) {
        size_t count = (size_t)PyArray_DIM(array, axis);
        npy_intp stride = PyArray_STRIDE(array, axis);
        size_t packed = counts[level] * pitches[level];
        if (count == 1)
            continue;
        if (stride < 0 || (size_t)stride < packed || ((size_t)stride > packed && level == 2))
            return false;
        if ((size_t)stride > packed)
            pitches[++level] = (size_t)stride;
        counts[level] *= count;
    }
    if (!level || counts[0] < SHORTEST_ROW_BYTES || pitches[2] % pitches[1])
        return false;
    memcpy(params->region, counts, sizeof counts);
    params->host_row_pitch = pitches[1];
    params->host_slice_pitch = pitches[2];
    params->origin[1] = params->offset / counts[0];
    /* Some drivers refuse a box whose rows straddle the buffer's. */
    bool starts_row = params->offset % counts[0] == 0;
    params->offset = 0;
    return starts_row;
}

FUNCTION(transfer) {
    ferry_device *dev;
    struct ferry_transfer_params params = FERRY_INIT(ferry_transfer_params);
    /* PyArg_ParseTuple would show in the time of a small transfer. */
    PyObject *direction = PyTuple_GetItem(args, 4);
    if (!direction || !to_device(PyTuple_GetItem(args, 0), &dev) ||
        !to_pointer(PyTuple_GetItem(args, 1), &params.mem) || !to_size(PyTuple_GetItem(args, 2), &params.offset))
        return NULL;
    bool is_read = direction == Py_True;
    PyArrayObject *array = (PyArrayObject *)PyTuple_GetItem(args, 3);
    if (!PyArray_Check((PyObject *)array))
        Py_RETURN_FALSE;
    if (PyDataType_REFCHK(PyArray_DESCR(array)))
        return PyErr_Format(PyExc_TypeError, "an array of dtype %S holds references, which mean nothing on a device",
                            (PyObject *)PyArray_DESCR(array));
    if (is_read && PyArray_FailUnlessWriteable(array, "the array to read into") < 0)
        return NULL;
    size_t bytes = (size_t)PyArray_NBYTES(array);
    if (!bytes)
        Py_RETURN_TRUE;
    if (PyArray_IS_C_CONTIGUOUS(array))
        params.bytes = bytes;
    else if (!describe_box(array, &params))
        Py_RETURN_FALSE;
    if (is_read)
        params.to = PyArray_DATA(array);
    else
        params.from = PyArray_DATA(array);
    ferry_error err;
    ferry_status status;
    WITHOUT_GIL(status = ferry_transfer(dev, &params, &err));
    return status == FERRY_OK ? Py_NewRef(Py_True) : raise_error(&err);
}
