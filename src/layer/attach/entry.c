/* The four functions by which a loader starts and stops a layer. */
#include "layer/attach/entry.h"

#include "core/base.h"
#include "layer/attach/protocol.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

cl_icd_dispatch fy_next;
bool fy_loader_stops_layer;
static cl_icd_dispatch for_first_loader, for_other_loaders;
static _Atomic(const void *) first_loader;

cl_int fy_answer(const void *value, size_t bytes, size_t room, void *to, size_t *needed) {
    if (to && room < bytes)
        return CL_INVALID_VALUE;
    if (to)
        memcpy(to, value, bytes);
    if (needed)
        *needed = bytes;
    return CL_SUCCESS;
}

FY_EXPORT cl_int CL_API_CALL clGetLayerInfo(cl_uint what, size_t room, void *to, size_t *needed) {
    switch (what) {
    case FY_LAYER_API_VERSION:
        return fy_answer(&(cl_uint){100}, sizeof(cl_uint), room, to, needed);
    case FY_LAYER_NAME:
        return fy_answer(fy_layer_name, strlen(fy_layer_name) + 1, room, to, needed);
    case FY_LAYER_LOADER:
        return fy_answer(&(const void *){first_loader}, sizeof(void *), room, to, needed);
    case FY_LAYER_MISSES_CALLS:
        fy_layer_misses_calls();
        return CL_SUCCESS;
    default:
        return CL_INVALID_VALUE;
    }
}

/* `fy_next` points into the loader, so a program's dlclose must leave it loaded. */
static void keep_loaded(const void *loader) {
    Dl_info library;
    if (dladdr(loader, &library))
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

static void start(cl_uint count, const cl_icd_dispatch *next) {
    memcpy(&fy_next, next, fy_min(count, FY_TABLE_SLOTS) * sizeof(void *));
    /* Without the calls of OpenCL 1.2 the layer stays out of the way. */
    if (fy_next.clEnqueueBarrierWithWaitList)
        fy_layer_start(&for_first_loader);
#define DROP_IF_ABSENT(result, name, ...) for_first_loader.name = fy_next.name ? for_first_loader.name : NULL;
    FY_WRAPPED_CALLS(DROP_IF_ABSENT)

    /* A process may hold two loaders, as when a Python wheel brings its own. Objects can go through the first. */
#define SHARE(result, name, ...) for_other_loaders.name = for_first_loader.name;
    FY_OBJECT_CALLS(SHARE)
}

static cl_int join(const void *loader, bool stops_layer, cl_uint count, const cl_icd_dispatch *next, cl_uint *our_count,
                   const cl_icd_dispatch **ours) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!next || !our_count || !ours)
        return CL_INVALID_VALUE;
    keep_loaded(loader);
    pthread_mutex_lock(&lock);
    *ours = first_loader ? &for_other_loaders : &for_first_loader;
    if (!first_loader) {
        fy_loader_stops_layer = stops_layer;
        start(count, next);
        first_loader = loader;
    }
    pthread_mutex_unlock(&lock);
    *our_count = (cl_uint)fy_min(count, FY_TABLE_SLOTS);
    return CL_SUCCESS;
}

FY_EXPORT cl_int CL_API_CALL clInitLayer(cl_uint count, const cl_icd_dispatch *next, cl_uint *our_count,
                                         const cl_icd_dispatch **ours) {
    return join(__builtin_return_address(0), false, count, next, our_count, ours);
}

FY_EXPORT cl_int CL_API_CALL clInitLayerWithProperties(cl_uint count, const cl_icd_dispatch *next, cl_uint *our_count,
                                                       const cl_icd_dispatch **ours, const cl_properties *properties) {
    (void)properties;
    return join(__builtin_return_address(0), true, count, next, our_count, ours);
}

FY_EXPORT cl_int CL_API_CALL clDeinitLayer(void) {
    fy_layer_stop();
    return CL_SUCCESS;
}
