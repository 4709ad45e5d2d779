/* Faults of particular drivers that no quick experiment shows, so that the driver has to be known by its name. */
#pragma once

#include "device/caps.h"

/* `cl`, or a copy of it in which the calls that this driver gets wrong are mended. A process has one table for each
 * copy of the library, so `cl` is the same in every call. */
const cl_icd_dispatch *fy_patched_dispatch(const cl_icd_dispatch *cl, const struct fy_caps *caps);

/* Whether a buffer lives on for as long as it is a kernel's argument, so that waiting for its end would be in vain. */
bool fy_kernels_retain_arguments(const struct fy_caps *caps);

/* Whether the driver misplaces a part of such an object, so that a transfer must not be cut into chunks. */
bool fy_ignores_origin(const struct fy_caps *caps, cl_mem_object_type type);

/* Whether a small non-blocking write copies its pageable source at once, ahead of the commands that it follows. */
bool fy_reads_sources_early(const struct fy_caps *caps);

/* Whether calls from two threads at once crash the driver, so that no thread of clferry's may call it. */
bool fy_needs_one_thread(const struct fy_caps *caps);

/* Whether creating a USE_HOST_PTR buffer pins its memory. Such a buffer must not be mapped for that: the map takes as
 * much device memory again, and loses what other threads store meanwhile. */
bool fy_pins_at_creation(const struct fy_caps *caps);
