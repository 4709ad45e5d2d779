#include "layer/run/contents.h"

bool fy_contents_write(struct fy_context *context, const struct fy_span *span) {
    cl_command_queue queue = fy_context_own_queue(context);
    return queue &&
           fy_next.clEnqueueWriteBuffer(queue, span->mem, CL_TRUE, 0, span->bytes, span->host, 0, NULL, NULL) ==
               CL_SUCCESS &&
           fy_next.clFinish(queue) == CL_SUCCESS;
}

/* A buffer that the host may not write can still be copied to. */
static enum fy_reason carry_through_scratch(struct fy_context *context, struct fy_port *port,
                                            const struct fy_span *span) {
    cl_command_queue queue = fy_context_own_queue(context);
    struct fy_span detour = *span;
    detour.mem = queue ? fy_next.clCreateBuffer(context->handle, CL_MEM_READ_WRITE, span->bytes, NULL, NULL) : NULL;
    if (!detour.mem)
        return FY_PASS_NO_RESOURCES;
    enum fy_reason reason = fy_port_move(port, &detour);
    if (!reason &&
        (fy_next.clEnqueueCopyBuffer(queue, detour.mem, span->mem, 0, 0, span->bytes, 0, NULL, NULL) != CL_SUCCESS ||
         fy_next.clFinish(queue) != CL_SUCCESS))
        reason = FY_PASS_DRIVER_ERROR;
    fy_next.clReleaseMemObject(detour.mem);
    return reason;
}

enum fy_reason fy_contents_carry(struct fy_context *context, struct fy_port *port, const struct fy_span *span,
                                 cl_mem_flags flags) {
    return fy_host_may_write(flags) ? fy_port_move(port, span) : carry_through_scratch(context, port, span);
}
