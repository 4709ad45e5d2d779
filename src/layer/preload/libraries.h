/* The OpenCL libraries of a process that will not start the layer themselves: NVIDIA's loader ignores layers, and many
 * boards have no loader. Their exported calls are redirected to stubs, which lead through the layer. */
#pragma once

#include "layer/common/calls.h"
#include "layer/common/protocol.h"
#include "layer/preload/elf.h"

#include <stdatomic.h>

/* The function by which a new object reports to the preloaded library. */
#define FY_LOAD_HOOK "__gmon_start__"

/* Each library has stubs of its own, so that a stub knows its library. */
#define FY_EACH_LIBRARY(X, ...) \
    X(0, __VA_ARGS__)           \
    X(1, __VA_ARGS__)           \
    X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__) X(5, __VA_ARGS__) X(6, __VA_ARGS__) X(7, __VA_ARGS__)
enum { FY_MOST_LIBRARIES = 8 };

struct fy_library {
    const char *path;
    cl_icd_dispatch calls; /* as it exported them */
    struct fy_extent code;
    bool is_loader;

    /* The layer's clGetLayerInfo, once that is loaded for this library. Stored with release and read with acquire. */
    _Atomic(fy_get_layer_info *) ask_layer;

    /* Where the program's calls go: `calls`, `through_layer`, or NULL until that is decided. The store is a release,
     * and pairs with the acquire in route.c. */
    _Atomic(const cl_icd_dispatch *) route;
    cl_icd_dispatch through_layer;
};

extern struct fy_library fy_libraries[FY_MOST_LIBRARIES];
extern const cl_icd_dispatch fy_stubs[FY_MOST_LIBRARIES];

/* Redirects the libraries among the last `new_count` objects. Call it under the dynamic linker's lock, before they run
 * any code. */
void fy_redirect_libraries(size_t new_count, bool is_start_of_process);

/* For the stubs. `caller` is their return address. */
const cl_icd_dispatch *fy_route(struct fy_library *library, const void *caller);
cl_int fy_list_platforms(struct fy_library *library, cl_uint room, cl_platform_id *platforms, cl_uint *count);
void *fy_find_extension(struct fy_library *library, const void *caller, const char *name);
