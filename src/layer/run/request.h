/* One of the six transfer calls, as the program made it. */
#pragma once

#include "layer/run/state.h"
#include "transfer/span.h"

struct fy_request {
    cl_command_type type;
    cl_command_queue queue;
    cl_mem mem;
    cl_bool blocks;
    void *host;
    size_t offset, bytes;
    fy_sizes origin, host_origin, region;
    struct fy_pitches pitches, host_pitches;
    cl_uint wait_count;
    const cl_event *wait_list;
    cl_event *event;
};

/* Gives the request to the driver, with these in place of its own `blocks` and `event`. */
cl_int fy_request_pass(const struct fy_request *request, cl_bool blocks, cl_event *event);

static inline bool fy_request_reads(const struct fy_request *request) {
    cl_command_type type = request->type;
    return type == CL_COMMAND_READ_BUFFER || type == CL_COMMAND_READ_BUFFER_RECT || type == CL_COMMAND_READ_IMAGE;
}

/* False unless every driver takes the request to mean this span. The driver alone refuses the invalid ones. */
bool fy_request_span(const struct fy_request *request, cl_context context, struct fy_span *span);
