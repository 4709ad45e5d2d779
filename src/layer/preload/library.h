/* The program's own OpenCL library, as the dynamic linker would have chosen it without us. */
#pragma once

#include "layer/attach/calls.h"

#include <stdatomic.h>

struct fy_extent {
    uintptr_t start, bytes;
};

struct fy_library {
    cl_icd_dispatch calls;
    struct fy_extent code, our_code;
    bool is_global; /* every caller would be bound to it */
};

/* The first library that the program uses; it stays loaded. NULL until then. */
extern _Atomic(const struct fy_library *) fy_library;

/* Both set `fy_library` if it is still NULL, and return it. */
const struct fy_library *fy_library_of_handle(void *handle);
const struct fy_library *fy_library_of_caller(const void *caller);

/* What `name` would mean to the code at `caller` if that links another OpenCL library than `fy_library`, or NULL. */
void *fy_foreign_call(const void *caller, const char *name);

/* A module that is opened with RTLD_DEEPBIND calls the OpenCL library directly. The flag is set when one has been
 * opened since the last check. */
extern atomic_bool fy_has_deep_modules;
bool fy_deep_module_links_opencl(void);

/* The C library's dlsym. */
typedef void *fy_look_up(void *handle, const char *name);
fy_look_up *fy_real_dlsym(void);

static inline bool fy_extent_holds(struct fy_extent extent, const void *address) {
    return (uintptr_t)address - extent.start < extent.bytes;
}
