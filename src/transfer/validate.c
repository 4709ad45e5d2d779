/* Turns a caller's request into a span, or says what is wrong with it. */
#include "transfer/span.h"

struct object {
    cl_mem_object_type type;
    cl_mem_flags flags;
    cl_context context;
    cl_mem parent;
    size_t bytes;
    char *host;
};

/* A chain of queries that stops at the first failure. */
#define ASK(call, what, value) \
    (code = code != CL_SUCCESS ? code : cl->call(mem, what, sizeof(__typeof__(value)), &(value), NULL))

static ferry_status describe(const cl_icd_dispatch *cl, cl_context context, cl_mem mem, struct object *object,
                             ferry_error *err) {
    if (!mem)
        return fy_fail(err, FERRY_INVALID, "the cl_mem is NULL");
    cl_int code = CL_SUCCESS;
    *object = (struct object){0};
    ASK(clGetMemObjectInfo, CL_MEM_TYPE, object->type);
    ASK(clGetMemObjectInfo, CL_MEM_FLAGS, object->flags);
    ASK(clGetMemObjectInfo, CL_MEM_CONTEXT, object->context);
    ASK(clGetMemObjectInfo, CL_MEM_ASSOCIATED_MEMOBJECT, object->parent);
    ASK(clGetMemObjectInfo, CL_MEM_SIZE, object->bytes);
    if (object->flags & CL_MEM_USE_HOST_PTR)
        ASK(clGetMemObjectInfo, CL_MEM_HOST_PTR, object->host);
    FY_TRY(fy_cl(code, "describe the cl_mem", err));
    if (object->context != context)
        return fy_fail(err, FERRY_INVALID, "the cl_mem belongs to another context than the device");
    return FERRY_OK;
}

static ferry_status check_access(const struct object *object, enum fy_direction direction, ferry_error *err) {
    if (object->flags & CL_MEM_HOST_NO_ACCESS)
        return fy_fail(err, FERRY_INVALID, "the cl_mem was created with CL_MEM_HOST_NO_ACCESS");
    if (direction == FY_TO_DEVICE && object->flags & CL_MEM_HOST_READ_ONLY)
        return fy_fail(err, FERRY_INVALID, "the cl_mem was created with CL_MEM_HOST_READ_ONLY");
    if (direction == FY_TO_HOST && object->flags & CL_MEM_HOST_WRITE_ONLY)
        return fy_fail(err, FERRY_INVALID, "the cl_mem was created with CL_MEM_HOST_WRITE_ONLY");
    return FERRY_OK;
}

static bool any(const size_t values[3]) {
    return values[0] || values[1] || values[2];
}

static ferry_status check_region(const size_t region[3], ferry_error *err) {
    if (!region[0] || !region[1] || !region[2])
        return fy_fail(err, FERRY_INVALID, "the region %zu x %zu x %zu is empty; an unused axis has size 1", region[0],
                       region[1], region[2]);
    return FERRY_OK;
}

static ferry_status overflow(const char *side, ferry_error *err) {
    return fy_fail(err, FERRY_OUT_OF_RANGE, "the %s range overflows the address space", side);
}

/* Fills in the defaults. `side` names the pitches in messages. */
static ferry_status resolve_pitches(const size_t region[3], bool has_slices, bool is_buffer, const char *side,
                                    struct fy_pitches *pitches, ferry_error *err) {
    size_t packed_slice;
    if (!pitches->row)
        pitches->row = region[0];
    if (pitches->row < region[0])
        return fy_fail(err, FERRY_INVALID, "the %s row pitch %zu is less than a row's %zu bytes", side, pitches->row,
                       region[0]);
    if (__builtin_mul_overflow(pitches->row, region[1], &packed_slice))
        return overflow(side, err);
    if (!pitches->slice || !has_slices)
        pitches->slice = packed_slice;
    if (pitches->slice < packed_slice)
        return fy_fail(err, FERRY_INVALID, "the %s slice pitch %zu is less than a slice's %zu bytes", side,
                       pitches->slice, packed_slice);
    if (is_buffer && pitches->slice % pitches->row)
        return fy_fail(err, FERRY_INVALID, "the %s slice pitch %zu is not a multiple of the row pitch %zu", side,
                       pitches->slice, pitches->row);
    return FERRY_OK;
}

/* One past the last byte of a box; false if that overflows. */
static bool find_end(const size_t origin[3], const size_t region[3], struct fy_pitches pitches, size_t *end) {
    const size_t steps[3] = {1, pitches.row, pitches.slice};
    *end = 1;
    for (int axis = 0; axis < 3; axis++) {
        size_t last;
        if (__builtin_add_overflow(origin[axis], region[axis] - 1, &last) ||
            __builtin_mul_overflow(last, steps[axis], &last) || __builtin_add_overflow(*end, last, end))
            return false;
    }
    return true;
}

static ferry_status shape_line(const struct ferry_transfer_params *params, const struct object *object,
                               ferry_error *err) {
    if (any(params->origin) || params->row_pitch || params->slice_pitch || params->host_row_pitch ||
        params->host_slice_pitch)
        return fy_fail(err, FERRY_INVALID, "an origin or a pitch is given without a region");
    if (!params->bytes)
        return fy_fail(err, FERRY_INVALID, "the size is 0");
    if (params->offset > object->bytes || params->bytes > object->bytes - params->offset)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "offset %zu + %zu bytes passes the end of the %zu-byte buffer",
                       params->offset, params->bytes, object->bytes);
    return FERRY_OK;
}

static ferry_status shape_box(const struct ferry_transfer_params *params, const struct object *object,
                              struct fy_span *span, ferry_error *err) {
    if (params->offset || params->bytes)
        return fy_fail(err, FERRY_INVALID, "both a linear range and a region are given");
    FY_TRY(check_region(params->region, err));
    for (int axis = 0; axis < 3; axis++) {
        span->origin[axis] = params->origin[axis];
        span->region[axis] = params->region[axis];
    }
    span->pitches = (struct fy_pitches){params->row_pitch, params->slice_pitch};
    FY_TRY(resolve_pitches(span->region, span->region[2] > 1 || span->origin[2], true, "buffer", &span->pitches, err));
    size_t end;
    if (!find_end(span->origin, span->region, span->pitches, &end))
        return overflow("buffer", err);
    if (end > object->bytes)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "the region ends at byte %zu, past the end of the %zu-byte buffer", end,
                       object->bytes);
    return FERRY_OK;
}

static ferry_status measure_image(const cl_icd_dispatch *cl, cl_mem mem, struct fy_span *span, size_t size[3],
                                  ferry_error *err) {
    cl_int code = CL_SUCCESS;
    ASK(clGetImageInfo, CL_IMAGE_ELEMENT_SIZE, span->element_bytes);
    ASK(clGetImageInfo, CL_IMAGE_WIDTH, size[0]);
    if (span->type == CL_MEM_OBJECT_IMAGE1D_ARRAY)
        ASK(clGetImageInfo, CL_IMAGE_ARRAY_SIZE, size[1]);
    else if (span->type != CL_MEM_OBJECT_IMAGE1D && span->type != CL_MEM_OBJECT_IMAGE1D_BUFFER)
        ASK(clGetImageInfo, CL_IMAGE_HEIGHT, size[1]);
    if (span->type == CL_MEM_OBJECT_IMAGE2D_ARRAY)
        ASK(clGetImageInfo, CL_IMAGE_ARRAY_SIZE, size[2]);
    else if (span->type == CL_MEM_OBJECT_IMAGE3D)
        ASK(clGetImageInfo, CL_IMAGE_DEPTH, size[2]);
    return fy_cl(code, "describe the image", err);
}

static ferry_status shape_image(const cl_icd_dispatch *cl, const struct ferry_transfer_params *params,
                                struct fy_span *span, ferry_error *err) {
    if (params->offset || params->bytes || params->row_pitch || params->slice_pitch)
        return fy_fail(
            err, FERRY_INVALID,
            "the cl_mem is an image; give ferry_transfer an origin and a region in pixels, not a byte range");
    size_t size[3] = {1, 1, 1};
    FY_TRY(measure_image(cl, params->mem, span, size, err));
    const size_t *origin = params->origin;
    const size_t *region = any(params->region) || any(origin) ? params->region : size;
    FY_TRY(check_region(region, err));
    for (int axis = 0; axis < 3; axis++) {
        if (origin[axis] > size[axis] || region[axis] > size[axis] - origin[axis])
            return fy_fail(err, FERRY_OUT_OF_RANGE,
                           "the region %zu x %zu x %zu at (%zu, %zu, %zu) passes the edge of the %zu x %zu x %zu image",
                           region[0], region[1], region[2], origin[0], origin[1], origin[2], size[0], size[1], size[2]);
        size_t scale = axis == 0 ? span->element_bytes : 1;
        span->origin[axis] = origin[axis] * scale;
        span->region[axis] = region[axis] * scale;
    }
    return FERRY_OK;
}

static ferry_status shape_host(const struct ferry_transfer_params *params, struct fy_span *span, ferry_error *err) {
    span->host_pitches = (struct fy_pitches){params->host_row_pitch, params->host_slice_pitch};
    FY_TRY(resolve_pitches(span->region, span->region[2] > 1, span->type == CL_MEM_OBJECT_BUFFER, "host",
                           &span->host_pitches, err));
    size_t end;
    if (!find_end((const size_t[3]){(uintptr_t)span->host, 0, 0}, span->region, span->host_pitches, &end))
        return overflow("host", err);
    span->bytes = span->region[0] * span->region[1] * span->region[2];
    return FERRY_OK;
}

/* Only the driver may write to the memory behind a live USE_HOST_PTR object. */
static bool is_own_memory(const struct object *object, const struct fy_span *span) {
    return fy_overlaps(object->host, object->bytes, span->host, fy_span_host_extent(span));
}

ferry_status fy_span_build(const cl_icd_dispatch *cl, cl_context context, const struct ferry_transfer_params *params,
                           struct fy_span *span, ferry_error *err) {
    struct object object;
    FY_TRY(describe(cl, context, params->mem, &object, err));
    if (!params->from == !params->to)
        return fy_fail(err, FERRY_INVALID, params->to ? "both `from` and `to` are set" : "the host pointer is NULL");
    enum fy_direction direction = params->from ? FY_TO_DEVICE : FY_TO_HOST;
    FY_TRY(check_access(&object, direction, err));

    *span = fy_linear_span(direction, params->mem, params->offset, params->bytes,
                           params->from ? (void *)params->from : params->to);
    span->type = object.type;
    span->buffer_flags = object.type == CL_MEM_OBJECT_BUFFER ? object.flags : 0;
    if (object.type != CL_MEM_OBJECT_BUFFER)
        FY_TRY(shape_image(cl, params, span, err));
    else
        FY_TRY(any(params->region) ? shape_box(params, &object, span, err) : shape_line(params, &object, err));
    FY_TRY(shape_host(params, span, err));

    span->is_direct_only = params->flags & FERRY_HOST_PINNED || is_own_memory(&object, span);
    span->is_mappable = object.type == CL_MEM_OBJECT_BUFFER && span->bytes == object.bytes && !object.parent &&
                        !(object.flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR));
    return FERRY_OK;
}

ferry_status fy_check_buffer_range(const cl_icd_dispatch *cl, cl_context context, cl_mem mem, size_t offset,
                                   size_t bytes, ferry_error *err) {
    struct object object;
    FY_TRY(describe(cl, context, mem, &object, err));
    if (object.type != CL_MEM_OBJECT_BUFFER)
        return fy_fail(err, FERRY_INVALID, "the cl_mem is an image, and not a buffer");
    return shape_line(&(struct ferry_transfer_params){.offset = offset, .bytes = bytes}, &object, err);
}

ferry_status fy_check_writable(const void *memory, size_t bytes, ferry_error *err) {
    if (bytes >= FY_SMALLEST_CHECKED_BYTES && fy_page_is_read_only(memory))
        return fy_fail(err, FERRY_INVALID, "the memory at %p is read-only", memory);
    return FERRY_OK;
}
