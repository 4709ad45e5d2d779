/* New buffers and images: from the shelf, filled by the engine, or else as the driver makes them. */
#include "layer/run/churn.h"
#include "layer/run/contents.h"
#include "layer/run/host_memory.h"
#include "layer/run/offload.h"
#include "layer/run/queues.h"
#include "layer/run/request.h"

/* How long to wait for the driver to let go of a new object that the layer's own commands have used. */
#define LETTING_GO_SECONDS 30e-6

/* Any other flag belongs to an extension, and may mean anything. */
#define ACCESS_FLAGS                                                                                             \
    (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY | \
     CL_MEM_HOST_NO_ACCESS)
#define KNOWN_FLAGS (ACCESS_FLAGS | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR)

/* One of the six calls. The older image calls have their arguments put into a `shape`. */
struct order {
    enum { BUFFER, BUFFER_WITH_PROPERTIES, IMAGE, IMAGE_WITH_PROPERTIES, IMAGE_2D, IMAGE_3D } call;
    cl_context context;
    const cl_mem_properties *properties;
    cl_mem_flags flags;
    void *host;
    size_t bytes;
    const cl_image_format *format;
    const cl_image_desc *shape;
};

static cl_mem call_driver(const struct order *order, cl_int *code) {
    const cl_image_desc *shape = order->shape;
    switch (order->call) {
    case BUFFER:
        return fy_next.clCreateBuffer(order->context, order->flags, order->bytes, order->host, code);
    case BUFFER_WITH_PROPERTIES:
        return fy_next.clCreateBufferWithProperties(order->context, order->properties, order->flags, order->bytes,
                                                    order->host, code);
    case IMAGE:
        return fy_next.clCreateImage(order->context, order->flags, order->format, shape, order->host, code);
    case IMAGE_WITH_PROPERTIES:
        return fy_next.clCreateImageWithProperties(order->context, order->properties, order->flags, order->format,
                                                   shape, order->host, code);
    case IMAGE_2D:
        return fy_next.clCreateImage2D(order->context, order->flags, order->format, shape->image_width,
                                       shape->image_height, shape->image_row_pitch, order->host, code);
    default:
        return fy_next.clCreateImage3D(order->context, order->flags, order->format, shape->image_width,
                                       shape->image_height, shape->image_depth, shape->image_row_pitch,
                                       shape->image_slice_pitch, order->host, code);
    }
}

static cl_mem pass(const struct order *order, cl_int *code) {
    cl_mem mem = call_driver(order, code);
    return !mem && fy_relieves(*code) ? call_driver(order, code) : mem;
}

/* Whether this driver reports READ_WRITE for COPY_HOST_PTR alone. */
static bool spells_out_access(cl_context context) {
    cl_mem_flags flags = CL_MEM_READ_WRITE;
    cl_mem sample = fy_next.clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof flags, &flags, NULL);
    if (sample) {
        fy_next.clGetMemObjectInfo(sample, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
        fy_next.clReleaseMemObject(sample);
    }
    return flags & CL_MEM_READ_WRITE;
}

/* The same object without contents, and with a record that restores its flag. */
static cl_mem create_empty(const struct order *order, struct fy_traits traits) {
    struct order empty = *order;
    cl_image_desc shape;
    cl_int code;
    empty.flags &= ~(cl_mem_flags)CL_MEM_COPY_HOST_PTR;
    empty.host = NULL;
    if (order->shape) {
        shape = *order->shape;
        shape.image_row_pitch = shape.image_slice_pitch = 0;
        empty.shape = &shape;
    }
    traits.lacks_copy_flag = true;
    traits.has_extra_access_flag = !empty.flags && !spells_out_access(order->context);
    cl_mem mem = pass(&empty, &code);
    if (mem && !fy_object_enlist(mem, &traits)) {
        fy_next.clReleaseMemObject(mem);
        return NULL;
    }
    return mem;
}

/* ---- Buffers ---- */

struct plan {
    const struct order *order;
    cl_mem provided;
    struct fy_context *context;
    struct fy_traits traits;
    struct fy_span span;
    struct fy_port *port;
    enum fy_reason reason; /* why the engine does not bring the contents */
};

static enum fy_reason judge_contents(const struct order *order, struct plan *plan) {
    plan->span = fy_linear_span(FY_TO_DEVICE, NULL, 0, order->bytes, order->host);
    plan->span.is_mappable = !(order->flags & CL_MEM_ALLOC_HOST_PTR);
    if (fy_is_small(order->bytes))
        return FY_PASS_SMALL;
    /* The driver's copy into host memory never crosses the bus. */
    if (order->flags & CL_MEM_ALLOC_HOST_PTR && !fy_is_forced)
        return FY_PASS_NO_GAIN;
    return fy_port_judge(plan->context, plan->context->only_device, &plan->span, true, &plan->port);
}

static cl_mem recycle(const struct order *order, struct plan *plan) {
    cl_mem mem = plan->span.mem = fy_shelf_take(plan->context, plan->traits.kind);
    if (!mem)
        return NULL;
    if (order->host && !plan->reason)
        plan->reason = fy_contents_carry(plan->context, plan->port, &plan->span, order->flags);
    if (order->host && plan->reason && !fy_contents_write(plan->context, &plan->span)) {
        fy_object_destroy(mem);
        return NULL;
    }
    fy_count(FY_RECYCLED_BUFFERS, 1);
    fy_count_accelerated(order->host && !plan->reason ? order->bytes : 0);
    return mem;
}

static cl_mem create_and_carry(const struct order *order, struct plan *plan) {
    cl_mem mem = plan->span.mem = create_empty(order, plan->traits);
    plan->reason = mem ? fy_contents_carry(plan->context, plan->port, &plan->span, order->flags) : FY_PASS_UNUSUAL;
    if (!plan->reason) {
        fy_count_accelerated(order->bytes);
        return mem;
    }
    if (mem)
        fy_object_destroy(mem);
    return NULL;
}

/* NULL if the call is to pass. */
static cl_mem provide_buffer(const struct order *order, struct plan *plan) {
    struct fy_context *context = plan->context;
    struct fy_kind kind = {context->serial, order->flags, order->bytes};
    bool recurs = fy_churn_expects(kind);
    recurs &= !order->host || fy_host_may_write(order->flags);
    if (order->bytes <= context->shelf_limit_bytes && !fy_has_unseen_queue && context->is_from_first_loader)
        plan->traits = (struct fy_traits){order->context, kind, recurs, false, false};
    if (order->host)
        plan->reason = judge_contents(order, plan);
    bool carries = order->host && !plan->reason;
    if (!plan->traits.recurs && !carries)
        return NULL;

    if (carries)
        fy_port_prepare(plan->port, &plan->span);
    enum fy_reason hindrance = order->host ? fy_contents_begin(context, order->bytes) : fy_work_begin();
    if (hindrance) {
        plan->reason = hindrance;
        return NULL;
    }
    cl_mem mem = plan->traits.recurs ? recycle(order, plan) : NULL;
    if (!mem && order->host && !plan->reason)
        mem = create_and_carry(order, plan);
    fy_work_end();
    return mem;
}

/* ---- Images ---- */

static enum fy_reason carry_image(const struct order *order, struct plan *plan, cl_mem mem) {
    const cl_image_desc *shape = order->shape;
    cl_mem_object_type type = shape->image_type;
    bool is_flat = type == CL_MEM_OBJECT_IMAGE2D;
    const size_t region[3] = {shape->image_width, shape->image_height,
                              is_flat                         ? 1
                              : type == CL_MEM_OBJECT_IMAGE3D ? shape->image_depth
                                                              : shape->image_array_size};
    struct fy_request request = {.type = CL_COMMAND_WRITE_IMAGE,
                                 .mem = mem,
                                 .host = order->host,
                                 .origin = (const size_t[3]){0},
                                 .region = region,
                                 .host_pitches = {shape->image_row_pitch, shape->image_slice_pitch}};
    /* A driver may keep a padded pitch as the image's own, and report it. */
    if (!fy_request_span(&request, order->context, &plan->span) ||
        fy_span_host_extent(&plan->span) != plan->span.bytes ||
        (shape->image_row_pitch && shape->image_row_pitch != plan->span.region[0]) ||
        (shape->image_slice_pitch && shape->image_slice_pitch != plan->span.region[0] * region[1]))
        return FY_PASS_UNUSUAL;
    enum fy_reason reason = fy_is_small(plan->span.bytes) ? FY_PASS_SMALL
                                                          : fy_port_judge(plan->context, plan->context->only_device,
                                                                          &plan->span, true, &plan->port);
    if (reason || (reason = fy_contents_begin(plan->context, plan->span.bytes)))
        return reason;
    reason = fy_contents_carry(plan->context, plan->port, &plan->span, order->flags);
    fy_work_end();
    return reason;
}

static enum fy_reason judge_image(const struct order *order) {
    const cl_image_desc *shape = order->shape;
    cl_mem_object_type type = shape->image_type;
    if (shape->buffer || !fy_host_may_write(order->flags) ||
        (type != CL_MEM_OBJECT_IMAGE2D && type != CL_MEM_OBJECT_IMAGE3D && type != CL_MEM_OBJECT_IMAGE2D_ARRAY))
        return FY_PASS_UNUSUAL;
    /* Only the image can tell its size in bytes, so an empty one is made first, and that is not worth a small gain. */
    size_t layers = type == CL_MEM_OBJECT_IMAGE2D   ? 1
                    : type == CL_MEM_OBJECT_IMAGE3D ? shape->image_depth
                                                    : shape->image_array_size;
    if (fy_is_small(shape->image_width * shape->image_height * layers))
        return FY_PASS_SMALL;
    return !fy_is_forced && order->flags & CL_MEM_ALLOC_HOST_PTR ? FY_PASS_NO_GAIN : FY_NO_REASON;
}

static cl_mem provide_image(const struct order *order, struct plan *plan) {
    if (!order->host || (plan->reason = judge_image(order)))
        return NULL;
    cl_mem mem = create_empty(order, plan->traits);
    plan->reason = mem ? carry_image(order, plan, mem) : FY_PASS_UNUSUAL;
    if (!plan->reason) {
        fy_count_accelerated(plan->span.bytes);
        return mem;
    }
    if (mem)
        fy_object_destroy(mem);
    return NULL;
}

/* ---- Both ---- */

static bool is_ordinary(const struct order *order) {
    return !order->properties && !(order->flags & ~(cl_mem_flags)KNOWN_FLAGS) &&
           !order->host == !(order->flags & CL_MEM_COPY_HOST_PTR) &&
           (order->call <= BUFFER_WITH_PROPERTIES ? order->bytes != 0 : order->shape != NULL);
}

static enum fy_reason judge_context(const struct fy_context *context) {
    /* With several devices, only the driver knows where the contents will be needed. */
    if (!context->only_device)
        return FY_PASS_UNUSUAL;
    /* There the driver needs no command for a new object, and touches only the pages that get used. */
    return context->shares_host_memory && !fy_is_forced ? FY_PASS_NO_GAIN : FY_NO_REASON;
}

/* rusticl's commands hold their object for a moment after they have ended, which would show in its reference count. */
static void await_sole_reference(cl_mem mem) {
    double until = fy_seconds() + LETTING_GO_SECONDS + (fy_is_forced ? FY_FORCED_PATIENCE_SECONDS : 0);
    while (fy_object_references(mem) > 1 && fy_seconds() < until)
        fy_yield();
}

static void provide_either(void *argument) {
    struct plan *plan = argument;
    plan->provided = plan->order->shape ? provide_image(plan->order, plan) : provide_buffer(plan->order, plan);
    if (plan->provided)
        await_sole_reference(plan->provided);
}

/* NULL if the call is to pass. */
static cl_mem provide(struct plan *plan) {
    fy_critical_begin();
    plan->context = fy_context_begin_call(plan->order->context);
    plan->reason = plan->context ? judge_context(plan->context) : FY_PASS_UNUSUAL;
    if (!plan->reason)
        fy_call_with_stack(provide_either, plan);
    if (plan->context)
        fy_context_end_call(plan->context);
    fy_critical_end();
    return plan->provided;
}

static void note_passed(const struct order *order, const struct plan *plan, cl_mem mem) {
    /* A buffer in host memory may turn out to be pinned. */
    bool is_in_host =
        order->flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR) && order->bytes >= FY_SMALLEST_GAIN_BYTES;
    if (plan->traits.kind.bytes || is_in_host)
        fy_object_enlist(mem, &plan->traits);
    if (is_in_host && order->flags & CL_MEM_USE_HOST_PTR)
        fy_note_lent_memory(mem, order->host, order->bytes);
    if (order->shape && order->shape->buffer)
        fy_object_note_child(order->shape->buffer, mem, order->flags);
}

static cl_mem create(const struct order *order, cl_int *result) {
    fy_call_begin();
    struct plan plan = {.order = order, .reason = is_ordinary(order) ? fy_passthrough_reason() : FY_PASS_UNUSUAL};
    cl_int code = CL_SUCCESS;
    cl_mem mem = plan.reason ? NULL : provide(&plan);
    if (!mem) {
        if (order->flags & CL_MEM_COPY_HOST_PTR)
            fy_count(plan.reason, 1);
        if ((mem = pass(order, &code)))
            note_passed(order, &plan, mem);
    }
    fy_call_end();
    fy_report(code, result);
    return mem;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host, cl_int *result) {
    return create(&(struct order){BUFFER, context, NULL, flags, host, bytes, NULL, NULL}, result);
}

static cl_mem create_buffer_with_properties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                            size_t bytes, void *host, cl_int *result) {
    return create(&(struct order){BUFFER_WITH_PROPERTIES, context, properties, flags, host, bytes, NULL, NULL}, result);
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *shape, void *host, cl_int *result) {
    return create(&(struct order){IMAGE, context, NULL, flags, host, 0, format, shape}, result);
}

static cl_mem create_image_with_properties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                           const cl_image_format *format, const cl_image_desc *shape, void *host,
                                           cl_int *result) {
    return create(&(struct order){IMAGE_WITH_PROPERTIES, context, properties, flags, host, 0, format, shape}, result);
}

static cl_mem create_image_2d(cl_context context, cl_mem_flags flags, const cl_image_format *format, size_t width,
                              size_t height, size_t row, void *host, cl_int *result) {
    cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = width, .image_height = height, .image_row_pitch = row};
    return create(&(struct order){IMAGE_2D, context, NULL, flags, host, 0, format, &shape}, result);
}

static cl_mem create_image_3d(cl_context context, cl_mem_flags flags, const cl_image_format *format, size_t width,
                              size_t height, size_t depth, size_t row, size_t slice, void *host, cl_int *result) {
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE3D,
                           .image_width = width,
                           .image_height = height,
                           .image_depth = depth,
                           .image_row_pitch = row,
                           .image_slice_pitch = slice};
    return create(&(struct order){IMAGE_3D, context, NULL, flags, host, 0, format, &shape}, result);
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type, const void *region,
                                cl_int *result) {
    cl_int code = CL_SUCCESS;
    cl_mem mem = fy_next.clCreateSubBuffer(parent, flags, type, region, &code);
    if (fy_relieves(code))
        mem = fy_next.clCreateSubBuffer(parent, flags, type, region, &code);
    if (mem)
        fy_object_note_child(parent, mem, flags);
    fy_report(code, result);
    return mem;
}

void fy_wrap_creation(cl_icd_dispatch *table) {
    table->clCreateBuffer = create_buffer;
    table->clCreateBufferWithProperties = create_buffer_with_properties;
    table->clCreateSubBuffer = create_sub_buffer;
    table->clCreateImage = create_image;
    table->clCreateImageWithProperties = create_image_with_properties;
    table->clCreateImage2D = create_image_2d;
    table->clCreateImage3D = create_image_3d;
}
