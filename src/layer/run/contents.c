#include "layer/run/contents.h"

#include "layer/run/offload.h"

/* Enough for a marker on an idle queue, and a small part of what the driver's own copy would take. */
#define MARKER_SECONDS 20e-6
#define PATIENCE_SHARE 0.1

enum fy_reason fy_contents_begin(struct fy_context *context, size_t bytes) {
    enum fy_reason reason = fy_work_begin();
    if (reason ||
        fy_device_is_idle(context, MARKER_SECONDS + PATIENCE_SHARE * (double)bytes / FY_DRIVER_BYTES_A_SECOND))
        return reason;
    fy_work_end();
    return FY_PASS_QUEUE_BUSY;
}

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
    enum fy_reason reason = fy_port_move(port, &detour, true);
    if (!reason &&
        (fy_next.clEnqueueCopyBuffer(queue, detour.mem, span->mem, 0, 0, span->bytes, 0, NULL, NULL) != CL_SUCCESS ||
         fy_next.clFinish(queue) != CL_SUCCESS))
        reason = FY_PASS_DRIVER_ERROR;
    fy_next.clReleaseMemObject(detour.mem);
    return reason;
}

struct carrying {
    struct fy_context *context;
    struct fy_port *port;
    const struct fy_span *span;
    cl_mem_flags flags;
    enum fy_reason reason;
};

static void carry(void *argument) {
    struct carrying *job = argument;
    job->reason = fy_host_may_write(job->flags) ? fy_port_move(job->port, job->span, true)
                                                : carry_through_scratch(job->context, job->port, job->span);
}

enum fy_reason fy_contents_carry(struct fy_context *context, struct fy_port *port, const struct fy_span *span,
                                 cl_mem_flags flags) {
    struct carrying job = {context, port, span, flags, FY_NO_REASON};
    return fy_offload(carry, &job) ? job.reason : FY_PASS_NO_RESOURCES;
}
