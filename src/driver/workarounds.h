/* Faults and habits of particular drivers that no quick experiment shows, so that they are known by name. */
#pragma once

#include "driver/dispatch.h"

struct fy_workarounds {
    /* clFinish and blocking calls may return early, and an unmap is refused until its map has run. */
    bool needs_patched_waits;
    /* A buffer lives for as long as it is a kernel's argument, so waiting for its destruction would be in vain. */
    bool kernels_retain_arguments;
    /* Transfers of an IMAGE1D_BUFFER ignore the origin, so they must not be cut into chunks. */
    bool ignores_image_buffer_origin;
    /* A small non-blocking write copies its pageable source at once, ahead of the commands that it follows. */
    bool reads_sources_early;
    /* A larger one is slower than the blocking write. */
    bool is_faster_blocking;
    /* The driver pins or stages pageable memory by itself (AMD, Intel) or pins nothing (rusticl), so staging would add
     * a copy. */
    bool needs_no_staging;
    /* Commands start without a flush. A flush makes the queue's thread wait until the device has run them all, and so
     * delays the commands that follow. */
    bool flush_drains_queue;
    /* Calls from two threads at once crash the driver, so no thread of clferry's may call it. */
    bool needs_one_thread;
    /* Creating a USE_HOST_PTR buffer pins its memory. Mapping that buffer would take as much device memory again, and
     * lose what other threads store meanwhile. */
    bool pins_at_creation;
    /* As in opencl_11.h. This one goes by the device's version, so the functions below leave it to their caller. */
    bool lacks_opencl_12;
};

struct fy_workarounds fy_workarounds_for(const char *platform_name);

/* The same for a device. A driver that does not answer gets none. */
struct fy_workarounds fy_workarounds_of(const cl_icd_dispatch *cl, cl_device_id id);

/* A copy of `cl` that retries waits and unmaps, with the calls patched that this driver gets wrong. A process has one
 * table for each copy of the library, so `cl` is the same in every call. */
const cl_icd_dispatch *fy_patched_dispatch(const cl_icd_dispatch *cl, const struct fy_workarounds *workarounds);
