/* Finds the OpenCL libraries among the loaded objects. */
#include "layer/preload/libraries.h"

#include "base/base.h"

#include <stdlib.h>
#include <string.h>

/* Loaders are far smaller, and a board's library can be too large to read through at every start. */
#define LARGEST_LOADER_BYTES (2 * MiB)

struct fy_library fy_libraries[FY_MOST_LIBRARIES];

static const struct call {
    const char *name;
    size_t slot;
} calls[] = {
#define LIST(name) {#name, offsetof(cl_icd_dispatch, name) / sizeof(void *)},
#define LIST_WRAPPED(result, name, ...) LIST(name)
    FY_UNWRAPPED_CALLS(LIST) FY_WRAPPED_CALLS(LIST_WRAPPED)};

/* A library that only has pointers or a few functions with such names is none. Nor is the program itself, whose own
 * calls could not be redirected, nor a library whose functions have been already. */
static bool is_opencl_library(const struct fy_elf *object) {
    void *first = fy_elf_function(object, "clGetPlatformIDs");
    return *object->path && first && fy_elf_segment(object, first).bytes &&
           fy_elf_function(object, "clCreateContext") && fy_elf_function(object, "clCreateBuffer") &&
           fy_elf_function(object, "clEnqueueReadBuffer");
}

static bool will_start_layer(const struct fy_elf *object) {
    const char *layers = secure_getenv("OPENCL_LAYERS");
    return layers && (strstr(layers, FY_RUN_LIBRARY) || strstr(layers, FY_RECORD_LIBRARY)) &&
           fy_elf_mentions(object, "OPENCL_LAYERS", LARGEST_LOADER_BYTES);
}

static void redirect(const struct fy_elf *object, size_t index) {
    static struct fy_redirection list[FY_COUNT(calls)]; /* kept off the program's stack */
    struct fy_library *library = &fy_libraries[index];
    size_t count = 0;
    for (const struct call *call = calls; call < calls + FY_COUNT(calls); call++) {
        void *function = fy_elf_function(object, call->name);
        void *stub = ((void *const *)&fy_stubs[index])[call->slot];
        ((void **)&library->calls)[call->slot] = function;
        if (function && stub)
            list[count++] = (struct fy_redirection){call->name, function, stub};
    }
    library->path = object->path;
    library->code = fy_elf_segment(object, (void *)library->calls.clCreateContext);
    library->is_loader = fy_elf_mentions(object, "OpenCL/vendors", LARGEST_LOADER_BYTES);
    /* The layer must see all of a library's calls or none. */
    bool is_whole = fy_elf_redirect_exports(object, list, count) && fy_elf_redirect_imports(list, count, object);
    atomic_store_explicit(&library->route, is_whole ? NULL : &library->calls, memory_order_release);
}

/* FY_MOST_LIBRARIES if the object is not redirected. clGetPlatformIDs is the first call to be. */
static size_t index_of(const struct fy_elf *object) {
    void *function = fy_elf_function(object, "clGetPlatformIDs");
    size_t index = 0;
    while (index < FY_MOST_LIBRARIES && function != (void *)fy_stubs[index].clGetPlatformIDs)
        index++;
    return index;
}

struct search {
    bool is_taken[FY_MOST_LIBRARIES + 1];
    size_t old_count; /* objects that are left to pass before the new ones */
    bool is_start_of_process;
};

static bool take_stock(const struct fy_elf *object, void *argument) {
    struct search *search = argument;
    search->is_taken[index_of(object)] = true;
    search->old_count++;
    return false;
}

static bool redirect_if_new(const struct fy_elf *object, void *argument) {
    struct search *search = argument;
    if (search->old_count) {
        search->old_count--;
        return false;
    }
    if (!is_opencl_library(object) || will_start_layer(object))
        return false;
    /* One that does not report its loading may be in use by now, and the layer must not join half-way. */
    if (!search->is_start_of_process && !fy_elf_names(object, FY_LOAD_HOOK))
        return false;
    for (size_t index = 0; index < FY_MOST_LIBRARIES; index++)
        if (!search->is_taken[index]) {
            search->is_taken[index] = true;
            redirect(object, index);
            break;
        }
    return false;
}

void fy_redirect_libraries(size_t new_count, bool is_start_of_process) {
    /* A library that has been unloaded leaves its stubs to the next. */
    struct search search = {.is_start_of_process = is_start_of_process};
    fy_elf_each(take_stock, &search);
    search.old_count -= fy_min(search.old_count, new_count);
    fy_elf_each(redirect_if_new, &search);
}
