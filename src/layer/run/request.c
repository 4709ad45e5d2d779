#include "layer/run/request.h"

#include "layer/run/contexts.h"

static cl_int enqueue(const struct fy_request *request, cl_bool blocks, cl_event *event) {
#define CALL(name, ...)                                                                                 \
    fy_next.name(request->queue, request->mem, blocks, __VA_ARGS__, request->host, request->wait_count, \
                 request->wait_list, event)
#define LINEAR request->offset, request->bytes
#define RECT                                                                                              \
    request->origin, request->host_origin, request->region, request->pitches.row, request->pitches.slice, \
        request->host_pitches.row, request->host_pitches.slice
#define IMAGE request->origin, request->region, request->host_pitches.row, request->host_pitches.slice
    switch (request->type) {
    case CL_COMMAND_READ_BUFFER:
        return CALL(clEnqueueReadBuffer, LINEAR);
    case CL_COMMAND_WRITE_BUFFER:
        return CALL(clEnqueueWriteBuffer, LINEAR);
    case CL_COMMAND_READ_BUFFER_RECT:
        return CALL(clEnqueueReadBufferRect, RECT);
    case CL_COMMAND_WRITE_BUFFER_RECT:
        return CALL(clEnqueueWriteBufferRect, RECT);
    case CL_COMMAND_READ_IMAGE:
        return CALL(clEnqueueReadImage, IMAGE);
    default:
        return CALL(clEnqueueWriteImage, IMAGE);
    }
}

cl_int fy_request_pass(const struct fy_request *request, cl_bool blocks, cl_event *event) {
    cl_int code;
    FY_RETRY_AFTER_RECLAIM(code, code = enqueue(request, blocks, event));
    return code;
}

static bool is_image(cl_command_type type) {
    return type == CL_COMMAND_READ_IMAGE || type == CL_COMMAND_WRITE_IMAGE;
}

static bool is_rectangle(cl_command_type type) {
    return type == CL_COMMAND_READ_BUFFER_RECT || type == CL_COMMAND_WRITE_BUFFER_RECT;
}

/* Fills in the defaults. The engine ignores a slice pitch that it has no use for, but a driver checks it. */
static bool resolve_pitches(struct fy_pitches *pitches, fy_sizes region) {
    size_t packed;
    pitches->row = pitches->row ? pitches->row : region[0];
    if (__builtin_mul_overflow(pitches->row, region[1], &packed))
        return false;
    pitches->slice = pitches->slice ? pitches->slice : packed;
    return pitches->slice >= packed && pitches->slice % pitches->row == 0;
}

static bool add_host_origin(const struct fy_request *request, char **host) {
    struct fy_pitches pitches = request->pitches;
    struct fy_pitches host_pitches = request->host_pitches;
    if (!request->host_origin || !resolve_pitches(&pitches, request->region) ||
        !resolve_pitches(&host_pitches, request->region))
        return false;
    const size_t steps[3] = {1, host_pitches.row, host_pitches.slice};
    for (int axis = 0; axis < 3; axis++) {
        size_t offset;
        if (__builtin_mul_overflow(request->host_origin[axis], steps[axis], &offset) ||
            offset > UINTPTR_MAX - (uintptr_t)*host)
            return false;
        *host += offset;
    }
    return true;
}

static bool is_ordinary_image(const struct fy_request *request, const struct fy_span *span) {
    cl_image_format format = {0};
    cl_uint levels = 0;
    fy_next.clGetImageInfo(span->mem, CL_IMAGE_FORMAT, sizeof format, &format, NULL);
    fy_next.clGetImageInfo(span->mem, CL_IMAGE_NUM_MIP_LEVELS, sizeof levels, &levels, NULL);
    if (levels > 1 || !fy_is_plain_format(format))
        return false;
    size_t slice = request->host_pitches.slice;
    size_t row = span->host_pitches.row;
    switch (span->type) {
    case CL_MEM_OBJECT_IMAGE3D:
    case CL_MEM_OBJECT_IMAGE2D_ARRAY:
        return !slice || slice >= row * span->region[1];
    case CL_MEM_OBJECT_IMAGE1D_ARRAY:
        /* Drivers disagree on which pitch separates the layers. */
        return slice ? slice == row : row == span->region[0];
    default:
        return !slice;
    }
}

bool fy_request_span(const struct fy_request *request, cl_context context, struct fy_span *span) {
    cl_command_type type = request->type;
    struct ferry_transfer_params params = {
        .mem = request->mem,
        .offset = request->offset,
        .bytes = request->bytes,
        .row_pitch = request->pitches.row,
        .slice_pitch = request->pitches.slice,
        .host_row_pitch = request->host_pitches.row,
        .host_slice_pitch = request->host_pitches.slice,
    };
    for (int axis = 0; (is_image(type) || is_rectangle(type)) && axis < 3; axis++) {
        if (!request->origin || !request->region || !request->region[axis])
            return false;
        params.origin[axis] = request->origin[axis];
        params.region[axis] = request->region[axis];
    }
    char *host = request->host;
    if (!host || (is_rectangle(type) ? !add_host_origin(request, &host) : !is_image(type) && !request->bytes))
        return false;
    if (fy_request_reads(request))
        params.to = host;
    else
        params.from = host;
    if (fy_span_build(&fy_next, context, &params, span, NULL) != FERRY_OK)
        return false;
    return span->type == CL_MEM_OBJECT_BUFFER ? !is_image(type) : is_image(type) && is_ordinary_image(request, span);
}
