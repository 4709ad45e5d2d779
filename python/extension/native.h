/* clferry._native: the calls of clferry.h, one for one. The package checks the arguments, and _native.pyi describes
 * them. OpenCL handles and addresses travel as integers. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL clferry_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <clferry.h>

/* A function of the module, which takes a tuple. */
#define FUNCTION(name) PyObject *native_##name(PyObject *Py_UNUSED(module), PyObject *args)

/* clang-format off */
#define FUNCTIONS(X) \
    X(use_loader_of) X(copy_rows) \
    X(begin_exit) X(call_before_exit) X(check_process) X(is_in_stage) X(leak) X(thread_clock) \
    X(open) X(queue) X(query) X(trim) X(transfer) \
    X(alloc) X(pack) X(unpack) X(memory_handler) X(set_memory_handler) \
    X(buffer_create) X(buffer_host) X(buffer_device) X(buffer_query)
/* clang-format on */
#define DECLARE(name) PyObject *native_##name(PyObject *module, PyObject *args);
FUNCTIONS(DECLARE)

extern PyType_Spec pipeline_spec;

/* Converters for PyArg_ParseTuple's "O&". */
int to_size(PyObject *object, void *size);
int to_pointer(PyObject *object, void *pointer);
int to_device(PyObject *object, void *dev);

/* Runs a statement without the GIL. The process does not exit meanwhile, unless it takes seconds. */
#define WITHOUT_GIL(statement)                     \
    do {                                           \
        PyThreadState *saved_state = begin_wait(); \
        statement;                                 \
        end_wait(saved_state);                     \
    } while (0)
PyThreadState *begin_wait(void);
void end_wait(PyThreadState *state);

/* Sets the exception for a failed call, and returns NULL. */
PyObject *raise_error(const ferry_error *err);

/* From now on the child of a fork cannot use OpenCL. */
void note_open(void);

/* Once, at import. False with an exception set. */
bool watch_process(void);
bool watch_allocations(void);

/* Whether the interpreter has begun to exit, and whether it is this thread that ends it. */
bool is_exiting(void);
bool is_exiting_thread(void);

/* These bracket a stage, from before it asks `is_exiting`. The interpreter's exit waits for it. */
void begin_stage(void);
void end_stage(void);
