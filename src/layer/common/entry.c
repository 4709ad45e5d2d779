/* The four functions by which a loader starts and stops a layer. */
#include "layer/common/entry.h"

#include "base/base.h"
#include "base/sanitizers.h"

#include <string.h>

cl_icd_dispatch fy_next;
bool fy_loader_stops_layer, fy_is_late;
const void *fy_library_module;

static fy_mutex lock = FY_MUTEX_INIT;
static cl_icd_dispatch for_first_loader, for_other_loaders;
static uintptr_t first_library; /* an address in the OpenCL library that `fy_next` leads to, or 0 */

cl_int fy_answer(const void *value, size_t bytes, size_t room, void *to, size_t *needed) {
    if (to && room < bytes)
        return CL_INVALID_VALUE;
    if (to)
        memcpy(to, value, bytes);
    if (needed)
        *needed = bytes;
    return CL_SUCCESS;
}

/* In a program with MemorySanitizer, each call comes to the layer through one of these. So it does where exit kills
 * threads: the destructors that run afterwards must not wait for those, or for the locks that they held. */
static cl_icd_dispatch unchecked;
#define DEFINE_UNCHECKED(result, name, ...)                                                             \
    static result CL_API_CALL unchecked_##name(FY_PARAMETERS(__VA_ARGS__)) {                            \
        FY_PAUSE_MEMORY_CHECKS;                                                                         \
        return (fy_exit_has_killed_threads() ? &fy_next : &unchecked)->name(FY_ARGUMENTS(__VA_ARGS__)); \
    }
FY_WRAPPED_CALLS(DEFINE_UNCHECKED)

static void guard_calls_in(cl_icd_dispatch *table) {
    unchecked = *table;
#define UNCHECK(result, name, ...) table->name = table->name ? unchecked_##name : NULL;
    FY_WRAPPED_CALLS(UNCHECK)
}

static void start(uintptr_t library, bool is_loader, cl_uint count, const cl_icd_dispatch *next) {
    FY_PAUSE_MEMORY_CHECKS;
    first_library = library;
    memcpy(&fy_next, next, fy_min(count, FY_TABLE_SLOTS) * sizeof(void *));
    /* Without the calls of OpenCL 1.1 the layer stays out of the way. */
    if (fy_next.clCreateUserEvent)
        fy_layer_start(&for_first_loader);
#define DROP_IF_ABSENT(result, name, ...) for_first_loader.name = fy_next.name ? for_first_loader.name : NULL;
    FY_WRAPPED_CALLS(DROP_IF_ABSENT)
    if (fy_has_memory_sanitizer() || FY_EXIT_KILLS_THREADS)
        guard_calls_in(&for_first_loader);

        /* A process may hold two loaders, as when a Python wheel brings its own. The second's calls on objects can
         * go through the first, unless that is one driver's own library. */
#define SHARE(result, name, ...) for_other_loaders.name = for_first_loader.name;
    if (is_loader) {
        FY_OBJECT_CALLS(SHARE)
    }
}

static cl_int join(const void *loader, bool stops_layer, cl_uint count, const cl_icd_dispatch *next, cl_uint *our_count,
                   const cl_icd_dispatch **ours) {
    if (!next || !our_count || !ours)
        return CL_INVALID_VALUE;
    fy_library_keep_loaded(loader); /* `fy_next` points into it */
    fy_mutex_lock(&lock);
    *ours = first_library ? &for_other_loaders : &for_first_loader;
    if (!first_library) {
        fy_loader_stops_layer = stops_layer;
        start((uintptr_t)loader, true, count, next);
    }
    fy_mutex_unlock(&lock);
    *our_count = (cl_uint)fy_min(count, FY_TABLE_SLOTS);
    return CL_SUCCESS;
}

/* Of the libraries after the first, only loaders get a table: any other may have a driver of its own, or forward to the
 * first. Nor does a library that has started the layer by itself. */
static cl_int join_for_preload(struct fy_join_request *request) {
    fy_mutex_lock(&lock);
    request->is_first = !first_library;
    if (request->is_first) {
        fy_is_late = request->is_late;
        fy_library_module = request->library_module;
        start(request->code, request->is_loader, FY_TABLE_SLOTS, request->next);
        request->table = &for_first_loader;
    } else if (request->is_loader && first_library - request->code >= request->code_bytes) {
        request->table = &for_other_loaders;
    }
    fy_mutex_unlock(&lock);
    return CL_SUCCESS;
}

FY_EXPORT cl_int CL_API_CALL clGetLayerInfo(cl_uint what, size_t room, void *to, size_t *needed) {
    switch (what) {
    case FY_LAYER_API_VERSION:
        return fy_answer(&(cl_uint){100}, sizeof(cl_uint), room, to, needed);
    case FY_LAYER_NAME:
        return fy_answer(fy_layer_name, strlen(fy_layer_name) + 1, room, to, needed);
    case FY_LAYER_JOIN:
        return to && room == sizeof(struct fy_join_request) ? join_for_preload(to) : CL_INVALID_VALUE;
    case FY_LAYER_SWITCH:
        if (!fy_is_late || !to || room != sizeof(struct fy_switch_request))
            return CL_INVALID_VALUE;
        fy_layer_switch(to);
        return CL_SUCCESS;
    default:
        return CL_INVALID_VALUE;
    }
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

/* Each loader of the process calls this. After the first has, the next table may be gone. */
FY_EXPORT cl_int CL_API_CALL clDeinitLayer(void) {
    static fy_once_flag once = FY_ONCE_INIT;
    FY_PAUSE_MEMORY_CHECKS;
    fy_once(&once, fy_layer_stop);
    return CL_SUCCESS;
}
