/* A ferry_buffer that adopts an array, and holds it. */
#include "native.h"

static const char capsule_name[] = "clferry.buffer";

static int to_buffer(PyObject *object, void *buf) {
    return (*(ferry_buffer **)buf = PyCapsule_GetPointer(object, capsule_name)) != NULL;
}

static void destroy_buffer(PyObject *capsule) {
    /* At exit objects end in any order, and PyOpenCL's may still hold the cl_mem. */
    if (is_exiting())
        return;
    ferry_buffer *buf = PyCapsule_GetPointer(capsule, capsule_name);
    WITHOUT_GIL(ferry_buffer_discard(&buf));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

FUNCTION(buffer_create) {
    ferry_device *dev;
    PyArrayObject *memory;
    struct ferry_buffer_params params = FERRY_INIT(ferry_buffer_params);
    if (!PyArg_ParseTuple(args, "O&O!I", to_device, &dev, &PyArray_Type, &memory, &params.use))
        return NULL;
    params.adopt = PyArray_DATA(memory);
    params.bytes = (size_t)PyArray_NBYTES(memory);
    ferry_buffer *buf;
    ferry_error err;
    ferry_status status;
    WITHOUT_GIL(status = ferry_buffer_create(dev, &params, &buf, &err));
    if (status != FERRY_OK)
        return raise_error(&err);
    PyObject *capsule = PyCapsule_New(buf, capsule_name, destroy_buffer);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef((PyObject *)memory));
    else
        ferry_buffer_discard(&buf);
    return capsule;
}

FUNCTION(buffer_host) {
    ferry_buffer *buf;
    int access;
    if (!PyArg_ParseTuple(args, "O&i", to_buffer, &buf, &access))
        return NULL;
    void *pointer;
    ferry_error err;
    ferry_status status;
    WITHOUT_GIL(status = ferry_buffer_host(buf, (ferry_access)access, &pointer, &err));
    return status == FERRY_OK ? PyLong_FromVoidPtr(pointer) : raise_error(&err);
}

FUNCTION(buffer_device) {
    ferry_buffer *buf;
    int access;
    if (!PyArg_ParseTuple(args, "O&i", to_buffer, &buf, &access))
        return NULL;
    cl_mem mem;
    ferry_error err;
    ferry_status status;
    WITHOUT_GIL(status = ferry_buffer_device(buf, (ferry_access)access, &mem, &err));
    return status == FERRY_OK ? PyLong_FromVoidPtr(mem) : raise_error(&err);
}

FUNCTION(buffer_query) {
    ferry_buffer *buf;
    if (!PyArg_ParseTuple(args, "O&", to_buffer, &buf))
        return NULL;
    struct ferry_buffer_info info = FERRY_INIT(ferry_buffer_info);
    ferry_error err;
    if (ferry_buffer_query(buf, &info, &err) != FERRY_OK)
        return raise_error(&err);
    return Py_BuildValue("ssK", info.strategy, info.reason, (unsigned long long)info.copied_bytes);
}
