/* Keeps the interpreter's exit and fork apart from the calls that other threads are in. */
#include "native.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

/* A daemon thread may be stuck for good, in the user's function or behind an event that nobody completes. */
enum { EXIT_WAIT_MILLISECONDS = 3000 };

/* Sequentially consistent: a stage counts itself and then asks whether exit has begun, while exit does the reverse. */
static atomic_int waits, stages;
static atomic_bool has_exit_begun;
static pthread_t exiting_thread;
static _Thread_local int own_stages;

PyThreadState *begin_wait(void) {
    atomic_fetch_add_explicit(&waits, 1, memory_order_seq_cst);
    return PyEval_SaveThread();
}

void end_wait(PyThreadState *state) {
    atomic_fetch_sub_explicit(&waits, 1, memory_order_seq_cst);
    PyEval_RestoreThread(state);
}

void begin_stage(void) {
    own_stages++;
    atomic_fetch_add_explicit(&stages, 1, memory_order_seq_cst);
}

void end_stage(void) {
    own_stages--;
    atomic_fetch_sub_explicit(&stages, 1, memory_order_seq_cst);
}

FUNCTION(is_in_stage) {
    return PyArg_ParseTuple(args, "") ? PyBool_FromLong(own_stages) : NULL;
}

bool is_exiting(void) {
    return atomic_load_explicit(&has_exit_begun, memory_order_seq_cst);
}

bool is_exiting_thread(void) {
    return is_exiting() && pthread_equal(exiting_thread, pthread_self());
}

static void wait_for_none(atomic_int *count) {
    for (int waited = 0; waited < EXIT_WAIT_MILLISECONDS; waited++) {
        if (atomic_load_explicit(count, memory_order_seq_cst) <= 0)
            return;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

/* An `atexit` function: the last moment at which another thread can take the GIL. */
FUNCTION(begin_exit) {
    if (!PyArg_ParseTuple(args, ""))
        return NULL;
    exiting_thread = pthread_self();
    atomic_store_explicit(&has_exit_begun, true, memory_order_seq_cst);
    WITHOUT_GIL(wait_for_none(&stages));
    Py_RETURN_NONE;
}

/* A daemon thread that the exit catches inside PyOpenCL aborts the process, so such work counts as a stage. */
FUNCTION(call_before_exit) {
    PyObject *function;
    if (!PyArg_ParseTuple(args, "O", &function))
        return NULL;
    PyObject *result = NULL;
    begin_stage();
    if (is_exiting() && !is_exiting_thread())
        PyErr_SetNone(PyExc_SystemExit);
    else
        result = PyObject_CallNoArgs(function);
    end_stage();
    return result;
}

/* After the interpreter has ended, and before the driver's destructors run. */
static void end_exit(void) {
    wait_for_none(&waits);
}

/* Under the GIL. */
static bool has_opened, is_forked;

void note_open(void) {
    has_opened = true;
}

/* The library refuses its own calls in the child, but those that the package makes through PyOpenCL would hang. */
FUNCTION(check_process) {
    if (!PyArg_ParseTuple(args, ""))
        return NULL;
    if (!is_forked)
        Py_RETURN_NONE;
    return raise_error(&(ferry_error){.status = FERRY_UNSUPPORTED,
                                      .text =
                                          "OpenCL does not work in the child of a fork that came after a device was "
                                          "opened; use multiprocessing's \"spawn\" or \"forkserver\" method"});
}

static void in_child(void) {
    is_forked = has_opened;
    atomic_store_explicit(&waits, 0, memory_order_seq_cst);
    atomic_store_explicit(&stages, 0, memory_order_seq_cst);
}

bool watch_process(void) {
    if (pthread_atfork(NULL, NULL, in_child) == 0 && Py_AtExit(end_exit) == 0)
        return true;
    PyErr_SetString(PyExc_ImportError, "clferry cannot register its handlers for fork and exit");
    return false;
}

FUNCTION(leak) {
    PyObject *object;
    if (!PyArg_ParseTuple(args, "O", &object))
        return NULL;
    Py_INCREF(object);
    Py_RETURN_NONE;
}

FUNCTION(thread_clock) {
    clockid_t clock;
    if (!PyArg_ParseTuple(args, ""))
        return NULL;
    errno = pthread_getcpuclockid(pthread_self(), &clock);
    return errno ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(clock);
}
