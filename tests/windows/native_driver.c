/* Wine's OpenCL.dll passes calls on to the machine's own driver, but has no destructor callbacks and no extension
 * functions, which every loader on Windows has. With WHOLE_DRIVER set, the wrappers here add them: a program under Wine
 * shares its addresses with the driver, so it can call that directly, in Linux's calling convention. */
#include "posix.h"

#include "support/support.h"

#include <dlfcn.h>

#define NATIVE __attribute__((sysv_abi))

/* cl_khr_icd: every object begins with its driver's table. */
#define TABLE_OF(object) (*(const cl_icd_dispatch **)(object))

static bool is_whole(void) {
    return getenv("WHOLE_DRIVER");
}

/* ---- The strict driver's controls ---- */

static const struct {
    struct strict_counts(NATIVE *counts)(void);
    void(NATIVE *inject)(struct strict_faults faults);
} * native_controls;

static struct strict_counts counts(void) {
    return native_controls->counts();
}

static void inject(struct strict_faults faults) {
    native_controls->inject(faults);
}

const struct strict_controls *native_strict_controls(void) {
    static const struct strict_controls controls = {.counts = counts, .inject = inject};
    cl_platform_id platform;
    CL(clGetPlatformIDs(1, &platform, NULL));
    CL(clGetPlatformInfo(platform, STRICT_PLATFORM_CONTROLS, sizeof(void *), (void *)&native_controls, NULL));
    return &controls;
}

/* ---- Destructor callbacks. The driver's threads cannot run Windows code, so they only list those that are due. ----
 */

typedef void CL_CALLBACK destructor(cl_mem mem, void *user);

struct callback {
    struct callback *next;
    destructor *function;
    cl_mem mem;
    void *user;
};

static _Atomic(struct callback *) due; /* pushed with release, and taken with acquire */

static NATIVE void list_as_due(cl_mem mem, void *user) {
    (void)mem;
    struct callback *callback = user;
    callback->next = atomic_load_explicit(&due, memory_order_relaxed);
    while (!atomic_compare_exchange_weak_explicit(&due, &callback->next, callback, memory_order_release,
                                                  memory_order_relaxed))
        continue;
}

/* On return those that were due have run, on whichever thread. */
static void run_due(void) {
    static fy_mutex lock = FY_MUTEX_INIT;
    fy_mutex_lock(&lock);
    for (struct callback *callback = atomic_exchange_explicit(&due, NULL, memory_order_acquire), *next; callback;
         callback = next) {
        next = callback->next;
        callback->function(callback->mem, callback->user);
        free(callback);
    }
    fy_mutex_unlock(&lock);
}

static void *poll_for_due(void *unused) {
    for (;; fy_sleep(5e-3))
        run_due();
    return unused;
}

static void start_polling(void) {
    REQUIRE(fy_thread_start_detached("destructors", poll_for_due, NULL), "no thread for callbacks");
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(clSetMemObjectDestructorCallback) __real_clSetMemObjectDestructorCallback;
__typeof__(clReleaseMemObject) __real_clReleaseMemObject;

cl_int __wrap_clSetMemObjectDestructorCallback(cl_mem mem, destructor *function, void *user) {
    if (!is_whole())
        return __real_clSetMemObjectDestructorCallback(mem, function, user);
    static fy_once_flag once = FY_ONCE_INIT;
    fy_once(&once, start_polling);
    struct callback *callback = malloc(sizeof *callback);
    REQUIRE(callback, "out of memory");
    *callback = (struct callback){NULL, function, mem, user};
    typedef NATIVE cl_int setter(cl_mem, __typeof__(list_as_due) *, void *);
    cl_int code = ((setter *)(void *)TABLE_OF(mem)->clSetMemObjectDestructorCallback)(mem, list_as_due, callback);
    if (code != CL_SUCCESS)
        free(callback);
    return code;
}

cl_int __wrap_clReleaseMemObject(cl_mem mem) {
    cl_int code = __real_clReleaseMemObject(mem);
    run_due();
    return code;
}

/* ---- NVIDIA's extension ---- */

static NATIVE cl_mem (*native_create_buffer_nv)(cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *);

static cl_mem create_buffer_nv(cl_context owner, cl_mem_flags flags, cl_bitfield nv_flags, size_t bytes, void *host,
                               cl_int *code) {
    return native_create_buffer_nv(owner, flags, nv_flags, bytes, host, code);
}

void *__wrap_clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
    if (!is_whole() || strcmp(name, "clCreateBufferNV") != 0)
        return NULL;
    typedef NATIVE void *finder(cl_platform_id, const char *);
    native_create_buffer_nv =
        ((finder *)(void *)TABLE_OF(platform)->clGetExtensionFunctionAddressForPlatform)(platform, name);
    return native_create_buffer_nv ? (void *)create_buffer_nv : NULL;
}

/* The library looks up the calls of OpenCL 1.2 by name. */
__typeof__(fy_global_function) __real_fy_global_function;

void *__wrap_fy_global_function(const char *name) {
    return strcmp(name, "clGetExtensionFunctionAddressForPlatform") == 0
               ? (void *)__wrap_clGetExtensionFunctionAddressForPlatform
               : __real_fy_global_function(name);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
