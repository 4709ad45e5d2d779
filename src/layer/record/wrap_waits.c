/* The calls that do nothing but flush or wait. */
#include "layer/record/command.h"
#include "layer/record/wrappers.h"

/* Logged before it is made, since another thread's wait may return as soon as it is. */
cl_int fy_wrap_clFlush(cl_command_queue queue) {
    fy_log_handle(fy_call_begin(false), queue, FY_QUEUE, FY_FLUSH);
    return fy_next.clFlush(queue);
}

cl_int fy_wrap_clFinish(cl_command_queue queue) {
    fy_in_flight_check_sources();
    struct fy_wait_record record = {.call = fy_call_begin(false), .queue = fy_number(queue)};
    FY_LOG(FY_RECORD_BLOCKING, &record.call);
    cl_int code = fy_next.clFinish(queue);
    fy_call_end(&record.call, code);
    fy_log_append(FY_RECORD_WAIT, &record, offsetof(struct fy_wait_record, waits), NULL, 0);
    fy_after_wait();
    return code;
}

cl_int fy_wrap_clWaitForEvents(cl_uint count, const cl_event *events) {
    fy_in_flight_check_sources();
    struct fy_wait_record record;
    record.call = fy_call_begin(false);
    FY_LOG(FY_RECORD_BLOCKING, &record.call);
    cl_int code = fy_next.clWaitForEvents(count, events);
    fy_call_end(&record.call, code);
    record.queue = 0;
    size_t left = events && (code == CL_SUCCESS || code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) ? count : 0;
    do {
        for (record.wait_count = 0; left && record.wait_count < FY_MOST_WAITS;)
            record.waits[record.wait_count++] = fy_number(events[--left]);
        fy_log_append(FY_RECORD_WAIT, &record,
                      offsetof(struct fy_wait_record, waits) + (size_t)record.wait_count * sizeof *record.waits, NULL,
                      0);
        record.call.duration = 0;
    } while (left);
    fy_after_wait();
    return code;
}
