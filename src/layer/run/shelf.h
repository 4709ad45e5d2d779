/* Buffers that the program has released and is likely to ask for again. One bound holds for the whole process. */
#pragma once

#include "layer/run/contexts.h"

/* Buffers of one kind can stand in for each other. */
struct fy_kind {
    uint64_t context_serial;
    cl_mem_flags flags;
    size_t bytes;
};

static inline bool fy_is_same_kind(struct fy_kind a, struct fy_kind b) {
    return a.context_serial == b.context_serial && a.flags == b.flags && a.bytes == b.bytes;
}

/* Call on the program's last release. True: the shelf now owns `mem`, so do not release it. */
bool fy_shelf_put(struct fy_context *context, struct fy_kind kind, cl_mem mem);

/* A buffer that no command uses any more, or NULL. Unless its kind has COPY_HOST_PTR it holds zeros: drivers hand those
 * out, and programs rely on that although nothing promises it. */
cl_mem fy_shelf_take(struct fy_context *context, struct fy_kind kind);

/* From now on it takes no buffer. */
void fy_shelf_close(void);

/* Releases about so many bytes. */
void fy_shelf_displace(size_t bytes);

/* Releases the buffers of one context, or of all for 0. Tells whether there were any. */
bool fy_shelf_clear(uint64_t context_serial);

/* Call at exit: returns once no thread of the shelf's is in the driver. */
void fy_shelf_stop(void);
