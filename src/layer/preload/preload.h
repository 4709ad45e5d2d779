/* Some OpenCL libraries will not start a layer: NVIDIA's loader ignores layers, and many boards have no loader. Their
 * exported calls are redirected (libraries.c) to stubs (stubs.c), which lead through the layer (dispatch.c). */
#pragma once

#include "driver/calls.h"
#include "layer/common/protocol.h"

#include <stdatomic.h>

struct fy_library {
    cl_icd_dispatch calls; /* as it exported them */
    struct fy_address_range code;
    bool is_loader;

    /* The layer's clGetLayerInfo, once that is loaded for this library. Stored with release, read with acquire. */
    _Atomic(fy_get_layer_info *) layer_info;

    /* Where the program's calls go: `calls`, `through_layer`, or NULL until that is decided. Stored with release, which
     * publishes the table to the acquire in dispatch.c. */
    _Atomic(const cl_icd_dispatch *) dispatch;
    cl_icd_dispatch through_layer;
};

/* Each library has stubs of its own, so that a stub knows its library. */
enum { FY_MOST_LIBRARIES = 8 };
extern struct fy_library fy_libraries[FY_MOST_LIBRARIES];
extern const cl_icd_dispatch fy_stubs[FY_MOST_LIBRARIES];

/* The layer to start: the accelerator beside this library, until the command's choice is read. */
extern char fy_layer_path[FY_PATH_BYTES];

/* For each new module, under the dynamic linker's lock. */
void fy_redirect_if_opencl(const struct fy_module *module);

/* For the stubs. `caller` is their return address. */
const cl_icd_dispatch *fy_dispatch_for(struct fy_library *library, const void *caller);
cl_int fy_list_platforms(struct fy_library *library, cl_uint room, cl_platform_id *platforms, cl_uint *count);
void *fy_find_extension(struct fy_library *library, const void *caller, const char *name);
