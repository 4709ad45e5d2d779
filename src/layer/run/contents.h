/* Gives a buffer or image that the program has yet to see its first contents. Each call waits until they are there,
 * and belongs in a critical section, between fy_contents_begin and fy_work_end. */
#pragma once

#include "layer/run/ports.h"

/* fy_work_begin, if the device is idle. Otherwise the layer's commands could wait behind the program's, which the
 * driver's own creation does not. */
enum fy_reason fy_contents_begin(struct fy_context *context, size_t bytes);

/* By the driver alone. */
bool fy_contents_write(struct fy_context *context, const struct fy_span *span);

/* Through the port. `flags` are the object's. */
enum fy_reason fy_contents_carry(struct fy_context *context, struct fy_port *port, const struct fy_span *span,
                                 cl_mem_flags flags);

static inline bool fy_host_may_write(cl_mem_flags flags) {
    return !(flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS));
}
