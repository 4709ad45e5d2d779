/* Sees every call in which the driver may move bytes, whoever makes it, by patching the driver's own dispatch table. A
 * program that uses the library goes on calling OpenCL itself, and must not meet a stale pin there either. The
 * patch also keeps a migration of one object from crashing the driver. */
#pragma once

#include "driver/dispatch.h"

/* If the call makes a USE_HOST_PTR object, that covers `lent_bytes` or more from `lent`. */
typedef void fy_call_hook(bool has_host_pointer, const void *lent, size_t lent_bytes);

/* Patches the table of an OpenCL 3.0 driver, for good, unless it is read-only or one has been patched before. A loader
 * may also keep tables of its own, so check that the hook is called. One thread at a time. */
void fy_hook_driver_calls(cl_context context, fy_call_hook *hook);

/* For the hook, which runs below the layers. One that has since been attached to the table does not see this call. */
void fy_release_below_hooks(cl_mem mem);

/* Extension functions are in no table. Given a lookup's result, returns what the program should get in its place. The
 * patched table does this for later lookups, and a layer for all. */
void *fy_hook_extension(const char *name, void *function);
