/* Records a command. Its wrapper calls begin, the driver, returned and end, and describes it before the end. */
#pragma once

#include "layer/record/device_times.h"
#include "layer/record/host_views.h"
#include "layer/record/in_flight.h"

struct fy_enqueue {
    struct fy_command_record record;
    cl_command_queue queue;
    cl_mem mem;
    const cl_event *wait_list;
    cl_event *programs_event;
    cl_event *event; /* the one to give to the driver: the program's, `own_event` or none */
    cl_event own_event;
    bool is_followed;    /* its host memory is looked at again later */
    struct fy_rows rows; /* to be read only if the call succeeds */

    /* Of a transfer. */
    bool is_overrun;
    struct fy_digest digest;
    struct fy_destination *samples;
    cl_event read_back;
    void *read_back_memory;
};

/* `command` need not be cleared. `follows` asks for `is_followed`. */
void fy_command_begin(struct fy_enqueue *command, enum fy_operation operation, cl_command_type type,
                      cl_command_queue queue, cl_bool blocks, bool follows, cl_uint wait_count,
                      const cl_event *wait_list, cl_event *event);

/* Call between begin and the driver for a read or write, with `rows` and the record's place set. */
void fy_command_prepare_transfer(struct fy_enqueue *command);

/* Stops the clock, and tells whether the call succeeded. Only then are its arguments safe to read. */
static inline bool fy_command_returned(struct fy_enqueue *command, cl_int code) {
    fy_call_end(&command->record.call, code);
    return code == CL_SUCCESS;
}

/* Logs it. Returns the call's code. */
cl_int fy_command_end(struct fy_enqueue *command);

/* Call before a memory object or SVM is released. */
void fy_forget_contents(const void *memory);

/* Call whenever the program may have learnt that commands have ended. */
static inline void fy_after_wait(void) {
    fy_times_collect();
    fy_in_flight_collect();
    fy_views_collect();
}
