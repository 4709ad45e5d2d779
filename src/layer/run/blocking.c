#include "layer/run/blocking.h"

/* One call alone may seem to block because its thread lost the CPU. */
enum { BLOCKS = 2, RETURNS_EARLY = -4 };

/* No call that is faster has moved the bytes. */
#define MOST_BYTES_A_SECOND 100e9

/* A call may return with its last chunks under way. They may take half as long as the call did, and a third of a whole
 * transfer's usual time, since the call may also have waited for other work. */
static double longest_tail(double call_seconds, size_t bytes) {
    double third = (double)bytes / FY_DRIVER_BYTES_A_SECOND / 3;
    return call_seconds / 2 < third ? call_seconds / 2 : third;
}

static size_t index_of(cl_command_type type) {
    static const cl_command_type types[FY_TRANSFER_CALLS] = {CL_COMMAND_READ_BUFFER,      CL_COMMAND_WRITE_BUFFER,
                                                             CL_COMMAND_READ_BUFFER_RECT, CL_COMMAND_WRITE_BUFFER_RECT,
                                                             CL_COMMAND_READ_IMAGE,       CL_COMMAND_WRITE_IMAGE};
    size_t index = 0;
    while (index + 1 < FY_TRANSFER_CALLS && types[index] != type)
        index++;
    return index;
}

struct fy_blocking_scores *fy_blocking_find(struct fy_blocking *blocking, cl_command_type type, size_t bytes) {
    size_t size_class = 0;
    while (size_class + 1 < FY_SIZE_CLASSES && bytes >> (size_class + 1) >= FY_SMALLEST_GAIN_BYTES)
        size_class++;
    return &blocking->scores[index_of(type)][size_class];
}

bool fy_driver_blocks(fy_blocking_score *score) {
    return atomic_load_explicit(score, memory_order_relaxed) >= BLOCKS;
}

bool fy_blocking_is_known(fy_blocking_score *score) {
    return fy_driver_blocks(score) || atomic_load_explicit(score, memory_order_relaxed) <= RETURNS_EARLY;
}

/* It never flushes: a command that still needs that has not been carried out in its call. */
static bool ends_by(cl_event event, double deadline) {
    for (;;) {
        cl_int status = fy_event_status(event);
        if (fy_seconds() > deadline)
            return false;
        if (status <= CL_COMPLETE)
            return status == CL_COMPLETE;
    }
}

cl_int fy_blocking_measure(fy_blocking_score *score, const struct fy_request *request, size_t bytes) {
    cl_event event;
    double began = fy_seconds();
    cl_int code = fy_request_pass(request, CL_FALSE, &event);
    double seconds = fy_seconds() - began;
    if (code != CL_SUCCESS)
        return code;
    fy_critical_begin();
    bool has_blocked = seconds >= (double)bytes / MOST_BYTES_A_SECOND &&
                       ends_by(event, began + seconds + longest_tail(seconds, bytes));
    if (!fy_blocking_is_known(score))
        atomic_fetch_add_explicit(score, has_blocked ? 1 : -1, memory_order_relaxed);
    if (request->event)
        *request->event = event;
    else
        fy_next.clReleaseEvent(event);
    fy_critical_end();
    return CL_SUCCESS;
}
