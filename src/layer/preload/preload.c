/* The preloaded library. It exports no name of OpenCL's or of the C library's, so every lookup finds what it would find
 * without it, in the same module. Instead it edits an OpenCL library's own symbols as that library is loaded. */
#include "layer/preload/preload.h"

#include <string.h>

static void read_layer_path(void) {
    const char *layers = fy_getenv(FY_LAYERS_VARIABLE);
    size_t length = layers ? strcspn(layers, FY_LIST_SEPARATOR) : 0;
    if (!length || length >= sizeof fy_layer_path)
        return;
    memcpy(fy_layer_path, layers, length);
    fy_layer_path[length] = '\0';
}

/* ocl-icd cuts OPENCL_LAYERS after its first entry in each process that uses it, and so for the children. This
 * allocates, so it waits for the constructors of the program's libraries. */
__attribute__((constructor)) static void restore_layer_list(void) {
    const char *whole = fy_getenv(FY_LAYERS_VARIABLE);
    const char *inherited = fy_getenv("OPENCL_LAYERS");
    size_t first = whole ? strcspn(whole, FY_LIST_SEPARATOR) : 0;
    if (first && whole[first] && inherited && strlen(inherited) == first && !strncmp(whole, inherited, first))
        fy_setenv("OPENCL_LAYERS", whole);
}

static void start(void) {
    read_layer_path();
    if (strstr(fy_layer_path, FY_RECORD_LIBRARY))
        fy_hook_frees();
}

FY_LOAD_HOOK(on_load) {
    static const struct fy_load_watch watch = {on_load, start, fy_redirect_if_opencl};
    fy_visit_new_modules(&watch);
}

FY_EXPORT void fy_preload_observe_frees(fy_free_observer *function) {
    fy_observe_frees(function);
}

FY_EXPORT size_t fy_preload_heap_room(const void *pointer) {
    return fy_heap_room(pointer);
}

/* GCC's AddressSanitizer refuses to start behind any preloaded library, for fear that it replaces malloc. */
FY_EXPORT const char *asan_defaults(void) __asm__("__asan_default_options");
const char *asan_defaults(void) {
    return FY_ASAN_OPTION;
}
