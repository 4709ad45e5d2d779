/* What the wrappers of all commands share. */
#pragma once

#include "layer/record/contents.h"

struct fy_pending {
    struct fy_command_record record;
    cl_command_queue queue;
    cl_mem mem;
    const cl_event *wait_list;
    cl_event *programs_event;
    cl_event *event; /* the one to give to the driver: the program's, `own_event` or none */
    cl_event own_event;
    bool is_followed;
    struct fy_rows rows; /* set after the call, if it succeeded */
};

/* `command` need not be cleared. With `follows`, its host memory is looked at again later. */
void fy_command_begin(struct fy_pending *command, enum fy_operation operation, cl_command_type type,
                      cl_command_queue queue, cl_bool blocks, bool follows, cl_uint wait_count,
                      const cl_event *wait_list, cl_event *event);

/* Stops the clock, and tells whether the call succeeded. Only then are its arguments safe to read. */
static inline bool fy_command_returned(struct fy_pending *command, cl_int code) {
    fy_call_end(&command->record.call, code);
    return code == CL_SUCCESS;
}

/* Logs it. Returns the call's code. */
cl_int fy_command_end(struct fy_pending *command);
