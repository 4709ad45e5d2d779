#include "layer/run/blocking.h"

struct fy_blocking_scores *fy_blocking_find(struct fy_blocking *blocking, cl_command_type type, size_t bytes) {
    static const cl_command_type types[FY_TRANSFER_CALLS] = {CL_COMMAND_READ_BUFFER,      CL_COMMAND_WRITE_BUFFER,
                                                             CL_COMMAND_READ_BUFFER_RECT, CL_COMMAND_WRITE_BUFFER_RECT,
                                                             CL_COMMAND_READ_IMAGE,       CL_COMMAND_WRITE_IMAGE};
    size_t call = 0;
    while (call + 1 < FY_TRANSFER_CALLS && types[call] != type)
        call++;
    size_t size_class = 0;
    while (size_class + 1 < FY_SIZE_CLASSES && bytes >> (size_class + 1) >= FY_SMALLEST_GAIN_BYTES)
        size_class++;
    return &blocking->scores[call][size_class];
}

bool fy_driver_blocks(fy_blocking_score *score) {
    return atomic_load_explicit(score, memory_order_relaxed) >= FY_RUN_SCORE_BLOCKS;
}

bool fy_blocking_is_known(fy_blocking_score *score) {
    return fy_driver_blocks(score) || atomic_load_explicit(score, memory_order_relaxed) <= FY_RUN_SCORE_RETURNS_EARLY;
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

void fy_blocking_score_call(fy_blocking_score *score, cl_event event, size_t bytes, double began, double returned) {
    /* A call may return with its last chunks under way. They may take half as long as the call did, and a third of a
     * whole transfer's usual time, since the call may also have waited for other work. */
    double seconds = returned - began;
    double third = (double)bytes / FY_RUN_DRIVER_BYTES_A_SECOND / 3;
    bool has_blocked = seconds >= (double)bytes / FY_RUN_IMPOSSIBLE_BYTES_A_SECOND &&
                       ends_by(event, returned + (seconds / 2 < third ? seconds / 2 : third));
    if (!fy_blocking_is_known(score))
        atomic_fetch_add_explicit(score, has_blocked ? 1 : -1, memory_order_relaxed);
}
