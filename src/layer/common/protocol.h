/* What the command, the preloaded library and the layers agree on. */
#pragma once

#include "driver/dispatch.h"
#include "os/os.h"

#define FY_PRELOAD_LIBRARY "libclferry-preload.so"
#define FY_RECORD_LIBRARY "libclferry-record" FY_LIBRARY_SUFFIX
#define FY_RUN_LIBRARY "libclferry-run" FY_LIBRARY_SUFFIX

/* A copy of OPENCL_LAYERS, whose first entry is ours. ocl-icd cuts the original short in each process that uses it. */
#define FY_LAYERS_VARIABLE "CLFERRY_LAYERS"

/* Lets AddressSanitizer start behind the preloaded library. */
#define FY_ASAN_OPTION "verify_asan_link_order=0"

/* From cl_loader_layers, whose header changes from one release to the next. */
enum { FY_LAYER_API_VERSION = 0x4240, FY_LAYER_NAME = 0x4241 };
typedef cl_int CL_API_CALL fy_get_layer_info(cl_uint what, size_t room, void *to, size_t *needed);
typedef cl_int CL_API_CALL fy_init_layer(cl_uint count, const cl_icd_dispatch *next, cl_uint *our_count,
                                         const cl_icd_dispatch **ours);

/* Our own query, by which the preloaded library starts the layer for an OpenCL library. It takes this request. */
enum { FY_LAYER_JOIN = 0x7FFF4242 };
struct fy_join_request {
    uintptr_t code, code_bytes; /* of the library */
    bool is_loader;             /* it can route the objects of any driver */
    const cl_icd_dispatch *next;
    bool is_late;               /* the program may have objects already, and the layer sees no call on a platform */
    const void *library_module; /* if so: an address in a module whose calls are the clferry library's, or NULL */

    /* The answer. */
    bool is_first;                /* the layer calls `next` from now on */
    const cl_icd_dispatch *table; /* NULL if the library's calls are not to be sent through the layer */
};

/* For a layer that has joined late. `run` goes on seeing every call while it is off; the recorder ends for good. */
enum { FY_LAYER_SWITCH = 0x7FFF4243 };
struct fy_switch_request {
    bool is_on;
    struct fy_totals *totals; /* `run` fills them in */
};

/* fy_observe_frees and fy_heap_room of the preloaded library, which has the hooks. */
FY_EXPORT void fy_preload_observe_frees(fy_free_observer *function);
FY_EXPORT size_t fy_preload_heap_room(const void *pointer);

#define FY_TABLE_SLOTS (sizeof(cl_icd_dispatch) / sizeof(void *))
