/* Decides at a library's first call whether its calls go through the layer, and starts the layer. */
#include "layer/preload/preload.h"

#include <string.h>

/* The library in whose clGetPlatformIDs this thread is. */
static _Thread_local __attribute__((tls_model("initial-exec"))) const struct fy_library *in_platform_query;

static fy_mutex lock = FY_MUTEX_INIT;

/* ---- Between the layer and the library ---- */

/* The library that the layer calls. It is set under the lock before the layer starts on it, and never afterwards. */
static const struct fy_library *wrapped;
static cl_icd_dispatch next_for_layer;

/* A library may call its own exported functions, and so reach their stubs, which must not lead to the layer again. The
 * return address tells: it is in the library or, after a tail call, in the trampoline by which the layer called it. */
extern const char trampolines_start[] __asm__("__start_clferry_trampolines") __attribute__((visibility("hidden")));
extern const char trampolines_end[] __asm__("__stop_clferry_trampolines") __attribute__((visibility("hidden")));

/* As a cleanup, it keeps a trampoline from making a tail call itself. */
static inline void keep_frame(const char *frame) {
    __asm__ volatile("" : : "r"(frame));
}

/* For a call that the library lacks. */
#define REFUSAL(result) (result)(intptr_t)(__builtin_types_compatible_p(result, cl_int) ? CL_INVALID_OPERATION : 0)

static cl_int CL_API_CALL refuse(void) {
    return CL_INVALID_OPERATION;
}

#define DEFINE_TRAMPOLINE(result, name, ...)                                                           \
    __attribute__((section("clferry_trampolines"))) static result CL_API_CALL trampoline_##name(       \
        FY_PARAMETERS(__VA_ARGS__)) {                                                                  \
        __attribute__((cleanup(keep_frame), unused)) const char frame = 0;                             \
        return wrapped->calls.name ? wrapped->calls.name(FY_ARGUMENTS(__VA_ARGS__)) : REFUSAL(result); \
    }
FY_WRAPPED_CALLS(DEFINE_TRAMPOLINE) /* NOLINT(performance-no-int-to-ptr) */

static void wrap(const struct fy_library *library) {
    wrapped = library;
#define TAKE_OR_REFUSE(name) \
    next_for_layer.name =    \
        library->calls.name ? library->calls.name : (__typeof__(next_for_layer.name))(void (*)(void))refuse;
    FY_UNWRAPPED_CALLS(TAKE_OR_REFUSE)
#define TAKE_TRAMPOLINE(result, name, ...) next_for_layer.name = trampoline_##name;
    FY_WRAPPED_CALLS(TAKE_TRAMPOLINE)
}

static bool is_own_call(const struct fy_library *library, const void *caller) {
    uintptr_t address = (uintptr_t)caller;
    return address - library->code.start < library->code.bytes ||
           (address >= (uintptr_t)trampolines_start && address < (uintptr_t)trampolines_end);
}

/* ---- Starting the layer ---- */

char fy_layer_path[FY_PATH_BYTES] = FY_OWN_FOLDER FY_RUN_LIBRARY;

/* The layer's clGetLayerInfo, or NULL. The layer will point into the library, so both stay loaded. Only the first call
 * for a library clears the program's dlerror. */
static fy_get_layer_info *load_layer(struct fy_library *library) {
    fy_get_layer_info *layer_info = atomic_load_explicit(&library->layer_info, memory_order_acquire);
    if (layer_info)
        return layer_info;
    if (fy_library_keep_loaded((void *)library->calls.clCreateContext))
        layer_info = (fy_get_layer_info *)fy_load_function(fy_layer_path, "clGetLayerInfo");
    atomic_store_explicit(&library->layer_info, layer_info, memory_order_release);
    return layer_info;
}

/* The layer's table for this library, or NULL. */
static const cl_icd_dispatch *join_layer(const struct fy_library *library, fy_get_layer_info *layer_info) {
    if (!wrapped)
        wrap(library);
    struct fy_join_request request = {.code = library->code.start,
                                      .code_bytes = library->code.bytes,
                                      .is_loader = library->is_loader,
                                      .next = &next_for_layer};
    layer_info(FY_LAYER_JOIN, sizeof request, &request, NULL);
    if (wrapped == library && !request.is_first)
        wrapped = NULL;
    return request.table;
}

static const cl_icd_dispatch *choose_dispatch(struct fy_library *library, fy_get_layer_info *layer_info) {
    const cl_icd_dispatch *layer = layer_info ? join_layer(library, layer_info) : NULL;
    if (!layer)
        return &library->calls;
    const cl_icd_dispatch *direct = wrapped == library ? &next_for_layer : &library->calls;
#define CHOOSE(result, name, ...) library->through_layer.name = layer->name ? layer->name : direct->name;
    FY_WRAPPED_CALLS(CHOOSE)
    return &library->through_layer;
}

static const cl_icd_dispatch *decided_dispatch(struct fy_library *library) {
    return atomic_load_explicit(&library->dispatch, memory_order_acquire);
}

/* The caller may hold the dynamic linker's lock, as in a constructor, so ours is never held while waiting for that. */
static const cl_icd_dispatch *decide(struct fy_library *library, fy_get_layer_info *layer_info) {
    fy_mutex_lock(&lock);
    if (!decided_dispatch(library))
        atomic_store_explicit(&library->dispatch, choose_dispatch(library, layer_info), memory_order_release);
    fy_mutex_unlock(&lock);
    return decided_dispatch(library);
}

/* ---- For the stubs ---- */

cl_int fy_list_platforms(struct fy_library *library, cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    const struct fy_library *outer = in_platform_query;
    in_platform_query = library;
    cl_int code = library->calls.clGetPlatformIDs(room, platforms, count);
    in_platform_query = outer;
    if (decided_dispatch(library) || outer == library)
        return code;
    /* The place to load the layer: a loader opens its drivers in this call, so no program expects dlerror to last. */
    fy_get_layer_info *layer_info = load_layer(library);
    /* Another library has forwarded this call. The layer joins the inner one, which also gets calls directly. */
    if (outer)
        decide(library, layer_info);
    return code;
}

const cl_icd_dispatch *fy_dispatch_for(struct fy_library *library, const void *caller) {
    if (is_own_call(library, caller))
        return &library->calls;
    const cl_icd_dispatch *dispatch = decided_dispatch(library);
    if (dispatch)
        return dispatch;
    if (in_platform_query == library)
        return &library->calls;
    /* Lets the library start the layer by itself first, if it or one that it forwards to is going to. */
    if (!atomic_load_explicit(&library->layer_info, memory_order_acquire))
        fy_list_platforms(library, 0, NULL, &(cl_uint){0});
    return decide(library, atomic_load_explicit(&library->layer_info, memory_order_acquire));
}

void *fy_find_extension(struct fy_library *library, const void *caller, const char *name) {
    /* A loader is taking this library as a driver. The layer belongs above the loader. */
    if (name && strcmp(name, "clIcdGetPlatformIDsKHR") == 0)
        decide(library, NULL);
    return fy_dispatch_for(library, caller)->clGetExtensionFunctionAddress(name);
}
