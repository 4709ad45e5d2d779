/* A ferry_pipeline whose stages are Python functions. */
#include "native.h"

#include <stdatomic.h>

/* Enough to pack, compute and unpack. */
enum { MOST_ARRAYS = 2, MOST_STAGES = 3 };

struct stage {
    struct pipeline *pipeline;
    PyObject *function; /* held by the pipeline's `arguments` */
};

struct pipeline {
    PyObject ob_base;
    ferry_pipeline *handle;
    PyObject *arguments; /* holds the arrays and the functions */
    size_t array_count;
    struct stage stages[MOST_STAGES];
    atomic_bool serves_exit; /* an `atexit` function uses it, so its stages still run. Relaxed: it publishes nothing */

    /* Under the GIL. */
    bool is_cancelled;
    PyObject *error_type, *error, *traceback; /* the first exception of a stage */
};

/* ---- Stages ---- */

static PyObject *describe_views(const struct pipeline *self, const struct ferry_band *band) {
    PyObject *views = PyTuple_New((Py_ssize_t)self->array_count);
    for (size_t i = 0; views && i < self->array_count; i++) {
        const struct ferry_view *view = band->views[i];
        PyObject *entry = Py_BuildValue("Nnnnnnn", PyLong_FromVoidPtr(view->mem ? (void *)view->mem : view->data),
                                        (Py_ssize_t)view->offset, (Py_ssize_t)view->pitch, (Py_ssize_t)view->first_row,
                                        (Py_ssize_t)view->rows, (Py_ssize_t)view->above, (Py_ssize_t)view->below);
        if (!entry || PyTuple_SetItem(views, (Py_ssize_t)i, entry) < 0)
            Py_CLEAR(views);
    }
    return views;
}

static bool call_function(const struct stage *stage, const struct ferry_band *band) {
    struct pipeline *self = stage->pipeline;
    if (self->is_cancelled || self->error_type)
        return false;
    PyObject *result = PyObject_CallFunction(stage->function, "nnN", (Py_ssize_t)band->index, (Py_ssize_t)band->device,
                                             describe_views(self, band));
    if (!result && !self->error_type)
        PyErr_Fetch(&self->error_type, &self->error, &self->traceback);
    PyErr_Clear();
    Py_XDECREF(result);
    return result != NULL;
}

static bool is_stopped_by_exit(const struct pipeline *self) {
    return is_exiting() && !atomic_load_explicit(&self->serves_exit, memory_order_relaxed);
}

static int run_stage(void *user, const struct ferry_band *band) {
    const struct stage *stage = user;
    bool has_run = false;
    begin_stage();
    if (!is_stopped_by_exit(stage->pipeline)) {
        PyGILState_STATE state = PyGILState_Ensure();
        has_run = call_function(stage, band);
        PyGILState_Release(state);
    }
    end_stage();
    return !has_run;
}

/* ---- Start and end ---- */

static bool check_count(PyObject *tuple, Py_ssize_t most, size_t *count) {
    *count = (size_t)PyTuple_Size(tuple);
    if (PyTuple_Size(tuple) <= most)
        return true;
    PyErr_Format(PyExc_ValueError, "a flow takes at most %zd, and got %zu", most, *count);
    return false;
}

static bool read_array(PyObject *entry, struct ferry_array *array) {
    PyObject *data;
    size_t halo;
    if (!PyArg_ParseTuple(entry, "sOIO&O&O&", &array->name, &data, &array->role, to_size, &array->row_bytes, to_size,
                          &array->pitch, to_size, &halo))
        return false;
    array->halo = halo < UINT32_MAX ? (uint32_t)halo : UINT32_MAX;
    array->data = PyArray_Check(data) ? PyArray_DATA((PyArrayObject *)data) : NULL;
    array->type_bytes = 1; /* only copy commands touch it */
    return true;
}

static bool create(struct pipeline *self, PyObject *args) {
    ferry_device *devices[FERRY_MOST_DEVICES];
    struct ferry_array arrays[MOST_ARRAYS] = {0};
    struct ferry_stage stages[MOST_STAGES] = {0};
    struct ferry_pipeline_params *params =
        ferry_pipeline_params(.devices = devices, FERRY_ARRAYS(arrays), FERRY_STAGES(stages));
    PyObject *device_list;
    PyObject *array_list;
    PyObject *stage_list;
    if (!PyArg_ParseTuple(args, "O!O!O!O&O&O&|s", &PyTuple_Type, &device_list, &PyTuple_Type, &array_list,
                          &PyTuple_Type, &stage_list, to_size, &params->rows, to_size, &params->band_rows, to_size,
                          &params->depth, &params->name) ||
        !check_count(device_list, FERRY_MOST_DEVICES, &params->device_count) ||
        !check_count(array_list, MOST_ARRAYS, &params->array_count) ||
        !check_count(stage_list, MOST_STAGES, &params->stage_count))
        return false;
    for (size_t i = 0; i < params->device_count; i++)
        if (!to_device(PyTuple_GetItem(device_list, (Py_ssize_t)i), &devices[i]))
            return false;
    for (size_t i = 0; i < params->array_count; i++)
        if (!read_array(PyTuple_GetItem(array_list, (Py_ssize_t)i), &arrays[i]))
            return false;
    for (size_t i = 0; i < params->stage_count; i++) {
        stages[i] = (struct ferry_stage){.run = run_stage, .user = &self->stages[i]};
        self->stages[i].pipeline = self;
        if (!PyArg_ParseTuple(PyTuple_GetItem(stage_list, (Py_ssize_t)i), "sOIII", &stages[i].name,
                              &self->stages[i].function, &stages[i].side, &stages[i].reads, &stages[i].writes))
            return false;
    }
    self->arguments = Py_NewRef(args);
    self->array_count = params->array_count;
    ferry_error err;
    ferry_status status;
    WITHOUT_GIL(status = ferry_pipeline_create(NULL, params, &self->handle, &err));
    if (status != FERRY_OK)
        raise_error(&err);
    return status == FERRY_OK;
}

static PyObject *pipeline_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !create((struct pipeline *)self, args))
        Py_CLEAR(self);
    return self;
}

static PyObject *pipeline_cancel(PyObject *object, PyObject *Py_UNUSED(args)) {
    ((struct pipeline *)object)->is_cancelled = true;
    Py_RETURN_NONE;
}

/* False if the library has refused, as it does within one of the pipeline's own stages. */
static bool discard(struct pipeline *self) {
    self->is_cancelled = true;
    if (self->handle)
        WITHOUT_GIL(ferry_pipeline_discard(&self->handle));
    if (self->handle)
        return false;
    Py_CLEAR(self->arguments);
    Py_CLEAR(self->error_type);
    Py_CLEAR(self->error);
    Py_CLEAR(self->traceback);
    return true;
}

static PyObject *pipeline_close(PyObject *object, PyObject *Py_UNUSED(args)) {
    if (!discard((struct pipeline *)object))
        return PyErr_Format(PyExc_RuntimeError, "a flow cannot be closed by its own function, or while in use");
    Py_RETURN_NONE;
}

static int pipeline_traverse(PyObject *object, visitproc visit, void *arg) {
    struct pipeline *self = (struct pipeline *)object;
    PyObject *held[] = {(PyObject *)Py_TYPE(object), self->arguments, self->error_type, self->error, self->traceback};
    for (size_t i = 0; i < sizeof held / sizeof(PyObject *); i++)
        Py_VISIT(held[i]);
    return 0;
}

static void pipeline_dealloc(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    PyObject_GC_UnTrack(object);
    /* A stage that is still running needs this memory. */
    if (!discard((struct pipeline *)object))
        return;
    PyObject_GC_Del(object);
    Py_DECREF(type);
}

/* ---- Calls ---- */

static struct pipeline *begin_call(PyObject *object) {
    struct pipeline *self = (struct pipeline *)object;
    if (is_exiting_thread())
        atomic_store_explicit(&self->serves_exit, true, memory_order_relaxed);
    return self;
}

static PyObject *raise_failure(struct pipeline *self, const ferry_error *err) {
    if (self->error_type) {
        PyErr_Restore(self->error_type, self->error, self->traceback);
        self->error_type = self->error = self->traceback = NULL;
        return NULL;
    }
    /* This ends a daemon thread without a traceback, as the interpreter is about to. */
    if (is_stopped_by_exit(self)) {
        PyErr_SetNone(PyExc_SystemExit);
        return NULL;
    }
    return raise_error(err);
}

static PyObject *pipeline_run(PyObject *object, PyObject *Py_UNUSED(args)) {
    struct pipeline *self = begin_call(object);
    ferry_error err;
    ferry_status status;
    WITHOUT_GIL(status = ferry_pipeline_run(self->handle, &err));
    return status == FERRY_OK ? Py_NewRef(Py_None) : raise_failure(self, &err);
}

static PyObject *item_or_none(struct pipeline *self, ferry_status status, const struct ferry_band *item,
                              const ferry_error *err) {
    if (status == FERRY_BUSY || status == FERRY_ENDED)
        Py_RETURN_NONE;
    return status == FERRY_OK ? describe_views(self, item) : raise_failure(self, err);
}

static PyObject *pipeline_acquire(PyObject *object, PyObject *Py_UNUSED(args)) {
    struct pipeline *self = begin_call(object);
    const struct ferry_band *item;
    ferry_error err;
    ferry_status status;
    WITHOUT_GIL(status = ferry_pipeline_acquire(self->handle, &item, &err));
    return item_or_none(self, status, item, &err);
}

static PyObject *pipeline_submit(PyObject *object, PyObject *args) {
    struct pipeline *self = begin_call(object);
    size_t bytes[MOST_ARRAYS] = {0};
    if (!PyArg_ParseTuple(args, "O&", to_size, &bytes[0]))
        return NULL;
    ferry_error err;
    ferry_status status;
    WITHOUT_GIL(status = ferry_pipeline_submit_part(self->handle, ferry_submit_params(.bytes = bytes), &err));
    return status == FERRY_OK ? Py_NewRef(Py_None) : raise_failure(self, &err);
}

static PyObject *pipeline_collect(PyObject *object, PyObject *args) {
    struct pipeline *self = begin_call(object);
    int waits;
    if (!PyArg_ParseTuple(args, "p", &waits))
        return NULL;
    const struct ferry_band *item;
    ferry_error err;
    ferry_status status;
    WITHOUT_GIL(status = ferry_pipeline_collect(self->handle, waits ? 0 : FERRY_TRY, &item, &err));
    return item_or_none(self, status, item, &err);
}

static PyObject *pipeline_band_rows(PyObject *object, PyObject *Py_UNUSED(args)) {
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    ferry_error err;
    if (ferry_pipeline_query(((struct pipeline *)object)->handle, &info, &err) != FERRY_OK)
        return raise_error(&err);
    return PyLong_FromSize_t(info.band_rows);
}

static PyMethodDef methods[] = {
    {"run", pipeline_run, METH_NOARGS, NULL},
    {"acquire", pipeline_acquire, METH_NOARGS, NULL},
    {"submit", pipeline_submit, METH_VARARGS, NULL},
    {"collect", pipeline_collect, METH_VARARGS, NULL},
    {"band_rows", pipeline_band_rows, METH_NOARGS, NULL},
    {"cancel", pipeline_cancel, METH_NOARGS, NULL},
    {"close", pipeline_close, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)pipeline_new},
    {Py_tp_dealloc, (void *)pipeline_dealloc},
    {Py_tp_traverse, (void *)pipeline_traverse},
    {Py_tp_methods, methods},
    {0, NULL},
};

PyType_Spec pipeline_spec = {"clferry._native.Pipeline", sizeof(struct pipeline), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
