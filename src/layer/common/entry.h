/* What the entry points and a layer know of each other. */
#pragma once

#include "driver/calls.h"
#include "layer/common/protocol.h"

/* The next layer or the drivers. Calls that they lack are NULL. */
extern cl_icd_dispatch fy_next;

/* Set before fy_layer_start. True: the loader used clInitLayerWithProperties and will call fy_layer_stop through
 * clDeinitLayer, so the layer must not clean up with atexit. False: nobody calls it, and the layer may use atexit. */
extern bool fy_loader_stops_layer;

/* Also set before it, as in fy_join_request. */
extern bool fy_is_late;
extern const void *fy_library_module;

/* Each layer defines these. Start fills in the calls that it wraps. It runs inside the loader's own set-up, so it
 * makes no OpenCL call. */
extern const char fy_layer_name[];
void fy_layer_start(cl_icd_dispatch *table);
void fy_layer_stop(void);
void fy_layer_switch(const struct fy_switch_request *request);

/* Neither planar nor subsampled, so that it can be cut at any pixel. */
static inline bool fy_is_plain_format(cl_image_format format) {
    return format.image_channel_order >= CL_R && format.image_channel_order <= CL_ABGR;
}

/* Ends a clGet...Info call with this value. */
cl_int fy_answer(const void *value, size_t bytes, size_t room, void *to, size_t *needed);

/* For the calls that return their code through a pointer. */
static inline void fy_report(cl_int code, cl_int *result) {
    if (result)
        *result = code;
}

static inline cl_int fy_event_status(cl_event event) {
    cl_int status = CL_INVALID_EVENT;
    fy_next.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    return status;
}

/* Returns the wait's error, or else the event's: NVIDIA's wait succeeds on a failed event. */
static inline cl_int fy_event_wait(cl_event event) {
    cl_int code = fy_next.clWaitForEvents(1, &event);
    return code != CL_SUCCESS ? code : fy_event_status(event);
}
