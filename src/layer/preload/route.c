/* Decides at a library's first call whether its calls go through the layer, and starts the layer. */
#include "layer/common/protocol.h"
#include "layer/preload/environment.h"
#include "layer/preload/libraries.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

/* The library in whose clGetPlatformIDs this thread is. */
static _Thread_local __attribute__((tls_model("initial-exec"))) const struct fy_library *listing;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* ---- Between the layer and the library ---- */

/* The library that the layer calls. It is set under the lock before the layer starts on it, and never afterwards. */
static const struct fy_library *bottom;
static cl_icd_dispatch below_layer;

/* A library may call its own exported functions, and so reach their stubs. Such a call returns into the library, or if
 * it is a jump, into one of these functions. They have a section of their own to be known by. */
extern const char below_start[] __asm__("__start_clferry_below") __attribute__((visibility("hidden")));
extern const char below_end[] __asm__("__stop_clferry_below") __attribute__((visibility("hidden")));

static inline void keep_frame(const char *frame) {
    __asm__ volatile("" : : "r"(frame));
}

/* For a call that the library lacks. */
#define REFUSAL(result) (result)(intptr_t)(__builtin_types_compatible_p(result, cl_int) ? CL_INVALID_OPERATION : 0)

static cl_int CL_API_CALL refuse(void) {
    return CL_INVALID_OPERATION;
}

#define DEFINE_BELOW(result, name, ...)                                                                            \
    __attribute__((section("clferry_below"))) static result CL_API_CALL below_##name(FY_PARAMETERS(__VA_ARGS__)) { \
        __attribute__((cleanup(keep_frame), unused)) const char frame = 0;                                         \
        return bottom->calls.name ? bottom->calls.name(FY_ARGUMENTS(__VA_ARGS__)) : REFUSAL(result);               \
    }
FY_WRAPPED_CALLS(DEFINE_BELOW) /* NOLINT(performance-no-int-to-ptr) */

static void make_bottom(const struct fy_library *library) {
    bottom = library;
#define TAKE_OR_REFUSE(name) \
    below_layer.name = library->calls.name ? library->calls.name : (__typeof__(below_layer.name))(void (*)(void))refuse;
    FY_UNWRAPPED_CALLS(TAKE_OR_REFUSE)
#define TAKE_BELOW(result, name, ...) below_layer.name = below_##name;
    FY_WRAPPED_CALLS(TAKE_BELOW)
}

static bool is_own_call(const struct fy_library *library, const void *caller) {
    struct fy_extent below = {(uintptr_t)below_start, (uintptr_t)below_end - (uintptr_t)below_start};
    return fy_extent_holds(library->code, caller) || fy_extent_holds(below, caller);
}

/* ---- Starting the layer ---- */

/* The layer's clGetLayerInfo, or NULL. The layer will point into the library, so both stay loaded. Only the first call
 * for a library clears dlerror. */
static fy_get_layer_info *load_layer(struct fy_library *library) {
    fy_get_layer_info *ask_layer = atomic_load_explicit(&library->ask_layer, memory_order_acquire);
    if (ask_layer)
        return ask_layer;
    int programs_errno = errno;
    void *layer =
        dlopen(library->path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) ? dlopen(fy_layer_path(), RTLD_NOW) : NULL;
    ask_layer = layer ? (fy_get_layer_info *)dlsym(layer, "clGetLayerInfo") : NULL;
    dlerror();
    errno = programs_errno;
    atomic_store_explicit(&library->ask_layer, ask_layer, memory_order_release);
    return ask_layer;
}

/* The layer's table for this library, or NULL. */
static const cl_icd_dispatch *join_layer(const struct fy_library *library, fy_get_layer_info *ask_layer) {
    if (!bottom)
        make_bottom(library);
    struct fy_join_request request = {.code = library->code.start,
                                      .code_bytes = library->code.bytes,
                                      .is_loader = library->is_loader,
                                      .next = &below_layer};
    ask_layer(FY_LAYER_JOIN, sizeof request, &request, NULL);
    if (bottom == library && !request.is_first)
        bottom = NULL;
    return request.table;
}

static const cl_icd_dispatch *choose_route(struct fy_library *library, fy_get_layer_info *ask_layer) {
    const cl_icd_dispatch *layer = ask_layer ? join_layer(library, ask_layer) : NULL;
    if (!layer)
        return &library->calls;
    const cl_icd_dispatch *unwrapped = bottom == library ? &below_layer : &library->calls;
#define ROUTE(result, name, ...) library->through_layer.name = layer->name ? layer->name : unwrapped->name;
    FY_WRAPPED_CALLS(ROUTE)
    return &library->through_layer;
}

static const cl_icd_dispatch *decided_route(struct fy_library *library) {
    return atomic_load_explicit(&library->route, memory_order_acquire);
}

/* The caller may hold the dynamic linker's lock, as in a constructor, so ours is never held while waiting for that. */
static const cl_icd_dispatch *decide(struct fy_library *library, fy_get_layer_info *ask_layer) {
    pthread_mutex_lock(&lock);
    if (!decided_route(library))
        atomic_store_explicit(&library->route, choose_route(library, ask_layer), memory_order_release);
    pthread_mutex_unlock(&lock);
    return decided_route(library);
}

/* ---- For the stubs ---- */

cl_int fy_list_platforms(struct fy_library *library, cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    const struct fy_library *outer = listing;
    listing = library;
    cl_int code = library->calls.clGetPlatformIDs(room, platforms, count);
    listing = outer;
    if (decided_route(library) || outer == library)
        return code;
    /* A loader opens its drivers in this call, so here a program cannot count on dlerror staying as it was. */
    fy_get_layer_info *ask_layer = load_layer(library);
    /* The outer library only forwards to this one, which also gets the calls that do not come that way. */
    if (outer)
        decide(library, ask_layer);
    return code;
}

const cl_icd_dispatch *fy_route(struct fy_library *library, const void *caller) {
    if (is_own_call(library, caller))
        return &library->calls;
    const cl_icd_dispatch *route = decided_route(library);
    if (route)
        return route;
    if (listing == library)
        return &library->calls;
    /* If the library or one beneath it starts the layer by itself, it does so here at the latest. */
    if (!atomic_load_explicit(&library->ask_layer, memory_order_acquire))
        fy_list_platforms(library, 0, NULL, &(cl_uint){0});
    return decide(library, atomic_load_explicit(&library->ask_layer, memory_order_acquire));
}

void *fy_find_extension(struct fy_library *library, const void *caller, const char *name) {
    /* A loader is taking this library as a driver. The layer belongs above the loader. */
    if (name && strcmp(name, "clIcdGetPlatformIDsKHR") == 0)
        decide(library, NULL);
    return fy_route(library, caller)->clGetExtensionFunctionAddress(name);
}
