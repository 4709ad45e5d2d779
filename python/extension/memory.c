/* NumPy arrays over the library's memory. */
#include "native.h"

static const char capsule_name[] = "clferry.memory";

/* Whatever adopts the memory holds the array, so ferry_free has no reason to refuse. */
static void free_memory(PyObject *capsule) {
    void *memory = PyCapsule_GetPointer(capsule, capsule_name);
    WITHOUT_GIL(ferry_free(memory, NULL));
}

FUNCTION(alloc) {
    ferry_device *dev;
    npy_intp bytes;
    if (!PyArg_ParseTuple(args, "O&n", to_device, &dev, &bytes))
        return NULL;
    ferry_error err;
    void *memory;
    WITHOUT_GIL(memory = ferry_alloc(dev, (size_t)bytes, &err));
    if (!memory)
        return raise_error(&err);
    PyObject *owner = PyCapsule_New(memory, capsule_name, free_memory);
    if (!owner) {
        ferry_free(memory, NULL);
        return NULL;
    }
    PyObject *array = PyArray_SimpleNewFromData(1, &bytes, NPY_UINT8, memory);
    if (!array)
        Py_DECREF(owner);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0)
        Py_CLEAR(array);
    return array;
}

/* Copies between an array and packed elements in native byte order. The view of those never reaches Python, where a
 * traceback could keep it beyond the memory's life. */
static PyObject *copy_packed(PyObject *args, bool is_unpacking) {
    void *memory;
    PyArrayObject *array;
    if (!PyArg_ParseTuple(args, "O&O!", to_pointer, &memory, &PyArray_Type, &array))
        return NULL;
    PyArray_Descr *dtype = PyArray_DescrNewByteorder(PyArray_DESCR(array), NPY_NATIVE);
    if (!dtype)
        return NULL;
    PyArrayObject *packed = (PyArrayObject *)PyArray_NewFromDescr(
        &PyArray_Type, dtype, PyArray_NDIM(array), PyArray_DIMS(array), NULL, memory, NPY_ARRAY_WRITEABLE, NULL);
    if (!packed)
        return NULL;
    int result = is_unpacking ? PyArray_CopyInto(array, packed) : PyArray_CopyInto(packed, array);
    Py_DECREF(packed);
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

FUNCTION(pack) {
    return copy_packed(args, false);
}

FUNCTION(unpack) {
    return copy_packed(args, true);
}
