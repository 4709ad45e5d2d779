/* Recognises OpenCL libraries, and redirects their calls to the stubs. */
#include "base/tuning.h"
#include "layer/preload/preload.h"

#include <string.h>

static const struct call {
    const char *name;
    size_t slot;
} calls[] = {
#define LIST(name) {#name, offsetof(cl_icd_dispatch, name) / sizeof(void *)},
#define LIST_WRAPPED(result, name, ...) LIST(name)
    FY_UNWRAPPED_CALLS(LIST) FY_WRAPPED_CALLS(LIST_WRAPPED)};

/* A library that only has pointers or a few functions with such names is none. Nor is the program itself, whose own
 * calls could not be redirected, nor a library whose functions have been already. */
static bool is_opencl_library(const struct fy_module *module) {
    void *first = fy_module_function(module, "clGetPlatformIDs");
    return first && fy_library_segment(module, first).bytes && fy_module_function(module, "clCreateContext") &&
           fy_module_function(module, "clCreateBuffer") && fy_module_function(module, "clEnqueueReadBuffer");
}

static bool will_start_layer(const struct fy_module *module) {
    const char *layers = fy_getenv("OPENCL_LAYERS");
    return layers && (strstr(layers, FY_RUN_LIBRARY) || strstr(layers, FY_RECORD_LIBRARY)) &&
           fy_module_has_string(module, "OPENCL_LAYERS", FY_LARGEST_LOADER_BYTES);
}

static void redirect(const struct fy_module *module, struct fy_library *library, const cl_icd_dispatch *stubs) {
    static struct fy_redirection list[FY_COUNT(calls)]; /* kept off the program's stack */
    size_t count = 0;
    for (const struct call *call = calls; call < calls + FY_COUNT(calls); call++) {
        void *function = fy_module_function(module, call->name);
        void *stub = ((void *const *)stubs)[call->slot];
        ((void **)&library->calls)[call->slot] = function;
        if (function && stub)
            list[count++] = (struct fy_redirection){call->name, function, stub};
    }
    library->code = fy_library_segment(module, (void *)library->calls.clCreateContext);
    library->is_loader = fy_module_has_string(module, "OpenCL/vendors", FY_LARGEST_LOADER_BYTES);
    /* The layer must see all of a library's calls or none. */
    bool is_whole = fy_module_redirect(module, list, count);
    atomic_store_explicit(&library->dispatch, is_whole ? NULL : &library->calls, memory_order_release);
}

/* clGetPlatformIDs is the first call to be redirected. */
static bool uses_stubs(const struct fy_module *module, void *stubs) {
    return fy_module_function(module, "clGetPlatformIDs") == (void *)((cl_icd_dispatch *)stubs)->clGetPlatformIDs;
}

void fy_redirect_if_opencl(const struct fy_module *module) {
    /* The layer must not join a library that is in use already. */
    if (!is_opencl_library(module) || will_start_layer(module) || fy_module_may_have_run(module))
        return;
    /* A library that has been unloaded leaves its stubs to the next. */
    size_t index = 0;
    while (index < FY_MOST_LIBRARIES && fy_modules_each(uses_stubs, (void *)&fy_stubs[index]))
        index++;
    if (index < FY_MOST_LIBRARIES)
        redirect(module, &fy_libraries[index], &fy_stubs[index]);
}
