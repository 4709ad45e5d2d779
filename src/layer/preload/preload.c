/* Starts a layer where the OpenCL library will not: NVIDIA's loader ignores layers, and many boards have no loader.
 * It stands in for the wrapped calls, for programs that link them and for those that look them up. */
#include "layer/attach/protocol.h"
#include "layer/preload/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const cl_icd_dispatch no_calls;
static cl_icd_dispatch below_layer, front;
static atomic_bool is_attached;
static fy_get_layer_info *ask_our_layer; /* NULL unless we started it */
static _Thread_local bool is_attaching;
static char layer_path[PATH_MAX] = "$ORIGIN/" FY_RUN_LIBRARY;

/* ---- Between the layer and the library ---- */

/* A library may call its own exported functions, which the linker binds to ours. Such a call returns into the library,
 * or if it is a jump, into one of these frames. */
static void keep_frame(const char *frame) {
    __asm__ volatile("" : : "r"(frame));
}
#define KEEP_FRAME __attribute__((cleanup(keep_frame), unused)) const char frame = 0

/* For a call that the library lacks. */
#define REFUSAL(result) (result)(intptr_t)(__builtin_types_compatible_p(result, cl_int) ? CL_INVALID_OPERATION : 0)

static cl_int CL_API_CALL refuse(void) {
    return CL_INVALID_OPERATION;
}

#define DEFINE_BELOW(result, name, ...)                                                                      \
    static result CL_API_CALL below_##name(FY_PARAMETERS(__VA_ARGS__)) {                                     \
        KEEP_FRAME;                                                                                          \
        return fy_library->calls.name ? fy_library->calls.name(FY_ARGUMENTS(__VA_ARGS__)) : REFUSAL(result); \
    }
FY_WRAPPED_CALLS(DEFINE_BELOW) /* NOLINT(performance-no-int-to-ptr) */

/* The layer's table, or an empty one if the library has started the layer itself. */
static const cl_icd_dispatch *start_layer(void) {
    const struct fy_library *library = fy_library;
    cl_platform_id platform = NULL;
    library->calls.clGetPlatformIDs(1, &platform, NULL); /* a loader starts its layers here at the latest */
    void *layer = dlopen(layer_path, RTLD_NOW);
    fy_get_layer_info *get_info = layer ? (fy_get_layer_info *)fy_real_dlsym()(layer, "clGetLayerInfo") : NULL;
    const void *loader;
    if (!get_info || get_info(FY_LAYER_LOADER, sizeof loader, &loader, NULL) != CL_SUCCESS ||
        fy_extent_holds(library->code, loader))
        return &no_calls;
    /* The layer would send this library's objects through the other loader, which can route only an ICD's. */
    size_t suffix_bytes;
    if (loader && (!platform || library->calls.clGetPlatformInfo(platform, CL_PLATFORM_ICD_SUFFIX_KHR, 0, NULL,
                                                                 &suffix_bytes) != CL_SUCCESS))
        return &no_calls;
    ask_our_layer = get_info;
    cl_uint count;
    const cl_icd_dispatch *table = &no_calls;
    ((fy_init_layer *)fy_real_dlsym()(layer, "clInitLayer"))(FY_TABLE_SLOTS, &below_layer, &count, &table);
    return table;
}

static void attach(void) {
    is_attaching = true;
#define FILL(name)     \
    below_layer.name = \
        fy_library->calls.name ? fy_library->calls.name : (__typeof__(below_layer.name))(void (*)(void))refuse;
    FY_UNWRAPPED_CALLS(FILL)
#define ROUTE_BELOW(result, name, ...) below_layer.name = below_##name;
    FY_WRAPPED_CALLS(ROUTE_BELOW)
    const cl_icd_dispatch *layer = start_layer();
#define ROUTE_FRONT(result, name, ...) front.name = layer->name ? layer->name : below_layer.name;
    FY_WRAPPED_CALLS(ROUTE_FRONT)
    is_attaching = false;
    is_attached = true;
}

/* ---- Between the program and the layer ---- */

static const cl_icd_dispatch *table_for(const void *caller) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct fy_library *library = fy_library;
    if (!library && !(library = fy_library_of_caller(caller)))
        return &no_calls;
    if (fy_extent_holds(library->code, caller) || fy_extent_holds(library->our_code, caller))
        return &library->calls;
    if (!is_attached) {
        if (is_attaching)
            return &library->calls;
        pthread_once(&once, attach);
    }
    if (fy_has_deep_modules && ask_our_layer && fy_deep_module_links_opencl())
        ask_our_layer(FY_LAYER_MISSES_CALLS, 0, NULL, NULL);
    return &front;
}

#define DEFINE_OBJECT_CALL(result, name, ...)                                  \
    FY_EXPORT result CL_API_CALL name(FY_PARAMETERS(__VA_ARGS__)) {            \
        __typeof__(name) *call = table_for(__builtin_return_address(0))->name; \
        return call ? call(FY_ARGUMENTS(__VA_ARGS__)) : REFUSAL(result);       \
    }

#define DEFINE_PLATFORM_CALL(result, name, ...)                                                    \
    FY_EXPORT result CL_API_CALL name(FY_PARAMETERS(__VA_ARGS__)) {                                \
        KEEP_FRAME;                                                                                \
        __typeof__(name) *call = table_for(__builtin_return_address(0))->name;                     \
        __typeof__(name) *foreign =                                                                \
            call ? (__typeof__(name) *)fy_foreign_call(__builtin_return_address(0), #name) : NULL; \
        return call ? (foreign ? foreign : call)(FY_ARGUMENTS(__VA_ARGS__)) : NULL;                \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr): generated */
FY_OBJECT_CALLS(DEFINE_OBJECT_CALL)
FY_PLATFORM_CALLS(DEFINE_PLATFORM_CALL)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr) */

static const struct stand_in {
    const char *name;
    void *call;
    size_t slot;
} stand_ins[] = {
#define LIST(result, name, ...) {#name, (void *)(name), offsetof(cl_icd_dispatch, name) / sizeof(void *)},
    FY_WRAPPED_CALLS(LIST){NULL, NULL, 0}};

__attribute__((noinline)) static void *look_up_opencl(void *handle, const char *name) {
    void *found = fy_real_dlsym()(handle, name);
    const struct stand_in *entry = stand_ins;
    while (entry->name && strcmp(entry->name, name) != 0)
        entry++;
    if (!found || !entry->name || found == entry->call)
        return found;
    /* Loaders ask their drivers for this one, so it does not show which library the program uses. */
    bool may_be_loader = !strcmp(name, "clGetExtensionFunctionAddress");
    const struct fy_library *library = may_be_loader ? fy_library : fy_library_of_handle(handle);
    dlerror();
    return library && ((void *const *)&library->calls)[entry->slot] == found ? entry->call : found;
}

/* The real dlsym finds its scope by the return address, so the last line must compile to a jump. It also runs before
 * a sanitizer or an allocator has set itself up, and may call nothing that they replace. */
FY_EXPORT void *dlsym(void *restrict handle,
                      const char *restrict name) { /* NOLINT(readability-inconsistent-declaration-parameter-name) */
    if (handle != RTLD_NEXT && handle != RTLD_DEFAULT && name[0] == 'c' && name[1] == 'l')
        return look_up_opencl(handle, name);
    return fy_real_dlsym()(handle, name);
}

/* ---- At the start of each process ---- */

static void mend_layer_list(void) {
    const char *whole = secure_getenv(FY_LAYERS_VARIABLE);
    if (!whole || !*whole)
        return;
    snprintf(layer_path, sizeof layer_path, "%.*s", (int)strcspn(whole, ":"), whole);
    const char *inherited = getenv("OPENCL_LAYERS");
    if (inherited && !strcmp(inherited, layer_path))
        setenv("OPENCL_LAYERS", whole, 1);
}

__attribute__((constructor)) static void begin(void) {
    mend_layer_list();
}
