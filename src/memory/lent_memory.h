/* Host memory lent to the driver as a buffer. Releasing the buffer does not end the loan: only its destructor callback
 * says that the driver has let go. */
#pragma once

#include "device/device.h"

enum fy_lend_mode {
    FY_LEND_USE,         /* CL_MEM_USE_HOST_PTR */
    FY_LEND_FORCED_HOST, /* the same, with Intel's flag that forbids a copy in device memory */
    FY_LEND_READ_ONLY,   /* CL_MEM_USE_HOST_PTR with CL_MEM_READ_ONLY, which read-only pages need */
    FY_LEND_IMPORT,      /* clImportMemoryARM */
};

struct fy_lent_memory {
    cl_mem mem;
    fy_semaphore returned;
    atomic_int references; /* the destructor callback's and the lender's. Acquire-release: the last one frees */
    void *orphan;          /* memory to free once the driver has let go */
};

ferry_status fy_lend(ferry_device *dev, enum fy_lend_mode lend_mode, void *memory, size_t bytes,
                     struct fy_lent_memory **lent, ferry_error *err);

/* Releases the buffer, whose commands must have finished, and waits for the driver to let go. Returns false if it has
 * not within a second; `orphan`, unless NULL, is then passed to fy_aligned_free once it does. */
bool fy_lent_release(ferry_device *dev, struct fy_lent_memory *lent, void *orphan);

/* Releases the buffer without waiting, and passes `orphan` to fy_aligned_free once the driver has let go. */
void fy_lent_release_async(ferry_device *dev, struct fy_lent_memory *lent, void *orphan);
