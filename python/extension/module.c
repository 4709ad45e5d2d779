/* The module's table, and the conversions that its functions share. */
#define IMPORTS_NUMPY
#include "native.h"

int to_size(PyObject *object, void *size) {
    PyObject *number = PyNumber_Index(object);
    if (!number)
        return 0;
    *(size_t *)size = PyLong_AsSize_t(number);
    Py_DECREF(number);
    return *(size_t *)size != (size_t)-1 || !PyErr_Occurred();
}

int to_pointer(PyObject *object, void *pointer) {
    void *value = PyLong_AsVoidPtr(object);
    memcpy(pointer, &value, sizeof value);
    return value || !PyErr_Occurred();
}

PyObject *raise_error(const ferry_error *err) {
    PyObject *errors = PyImport_ImportModule("clferry._errors");
    if (!errors)
        return NULL;
    PyObject *error = PyObject_CallMethod(errors, "from_status", "sy#i", ferry_status_name((ferry_status)err->status),
                                          err->text, (Py_ssize_t)strlen(err->text), (int)err->cl_code);
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_DECREF(errors);
    return NULL;
}

#define ENTRY(name) {#name, native_##name, METH_VARARGS, NULL},
static PyMethodDef functions[] = {FUNCTIONS(ENTRY){NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "clferry._native", .m_size = -1,
                                 .m_methods = functions};

static bool add_constants(PyObject *module) {
    static const struct {
        const char *name;
        long value;
    } constants[] = {
#define CONSTANT(name) {#name, FERRY_##name}
        CONSTANT(MOST_DEVICES),
        CONSTANT(IN),
        CONSTANT(OUT),
        CONSTANT(SCRATCH),
        CONSTANT(HOST),
        CONSTANT(DEVICE),
        CONSTANT(READ),
        CONSTANT(READ_WRITE),
        CONSTANT(OVERWRITE),
        CONSTANT(USE_REUSED),
        CONSTANT(USE_STREAM_IN),
        CONSTANT(USE_STREAM_OUT),
        CONSTANT(USE_STREAM_BOTH),
        CONSTANT(USE_RESIDENT),
    };
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0)
            return false;
    return PyModule_AddStringConstant(module, "VERSION", ferry_version()) == 0;
}

PyMODINIT_FUNC PyInit__native(void) {
    if (_import_array() < 0 || !watch_process() || !watch_allocations())
        return NULL;
    PyObject *module = PyModule_Create(&definition);
    PyObject *pipeline = module ? PyType_FromSpec(&pipeline_spec) : NULL;
    if (!pipeline || PyModule_AddObjectRef(module, "Pipeline", pipeline) < 0 || !add_constants(module))
        Py_CLEAR(module);
    Py_XDECREF(pipeline);
    return module;
}
