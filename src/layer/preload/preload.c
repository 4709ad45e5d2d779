/* The preloaded library. It exports no name of OpenCL's or of the C library's, so every lookup finds what it would find
 * without it, in the same module. Instead it edits an OpenCL library's own symbols as that library is loaded. */
#include "layer/preload/preload.h"

#include <string.h>

static void start(void) {
    fy_read_layer_path();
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
