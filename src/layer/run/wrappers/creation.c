/* New buffers and images: from the cache, filled by the engine, or else as the driver makes them. */
#include "layer/run/buffer_cache.h"
#include "layer/run/engines.h"
#include "layer/run/pins.h"
#include "layer/run/policy.h"
#include "layer/run/request.h"
#include "layer/run/wrappers/wrappers.h"

/* Any other flag belongs to an extension, and may mean anything. */
#define ACCESS_FLAGS                                                                                             \
    (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY | \
     CL_MEM_HOST_NO_ACCESS)
#define KNOWN_FLAGS (ACCESS_FLAGS | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR)

/* One of the six calls. The older image calls have their arguments put into a `desc`. */
struct arguments {
    enum { BUFFER, BUFFER_WITH_PROPERTIES, IMAGE, IMAGE_WITH_PROPERTIES, IMAGE_2D, IMAGE_3D } call;
    cl_context context;
    const cl_mem_properties *properties;
    cl_mem_flags flags;
    void *host;
    size_t bytes;
    const cl_image_format *format;
    const cl_image_desc *desc;
};

static cl_mem call_driver(const struct arguments *args, cl_int *code) {
    const cl_image_desc *desc = args->desc;
    switch (args->call) {
    case BUFFER:
        return fy_next.clCreateBuffer(args->context, args->flags, args->bytes, args->host, code);
    case BUFFER_WITH_PROPERTIES:
        return fy_next.clCreateBufferWithProperties(args->context, args->properties, args->flags, args->bytes,
                                                    args->host, code);
    case IMAGE:
        return fy_next.clCreateImage(args->context, args->flags, args->format, desc, args->host, code);
    case IMAGE_WITH_PROPERTIES:
        return fy_next.clCreateImageWithProperties(args->context, args->properties, args->flags, args->format, desc,
                                                   args->host, code);
    case IMAGE_2D:
        return fy_next.clCreateImage2D(args->context, args->flags, args->format, desc->image_width, desc->image_height,
                                       desc->image_row_pitch, args->host, code);
    default:
        return fy_next.clCreateImage3D(args->context, args->flags, args->format, desc->image_width, desc->image_height,
                                       desc->image_depth, desc->image_row_pitch, desc->image_slice_pitch, args->host,
                                       code);
    }
}

struct creation {
    const struct arguments *args;
    struct fy_context *context;
    struct fy_mem_traits traits;
    struct fy_span span; /* the initial contents */
    struct fy_device_record *device;
    enum fy_reason reason;   /* why the engine does not upload them */
    enum fy_pin_outcome pin; /* if they are pinned, the driver uploads them in the engine's place */
    cl_mem mem;              /* NULL if the call is to pass */
};

static cl_mem pass(const struct arguments *args, cl_int *code) {
    cl_mem mem;
    FY_RETRY_AFTER_RECLAIM(mem ? CL_SUCCESS : *code, mem = call_driver(args, code));
    return mem;
}

/* ---- Initial contents ---- */

/* Whether this driver reports READ_WRITE for COPY_HOST_PTR alone. */
static bool reports_default_access(cl_context context) {
    cl_mem_flags flags = CL_MEM_READ_WRITE;
    cl_mem sample = fy_next.clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof flags, &flags, NULL);
    if (sample) {
        fy_next.clGetMemObjectInfo(sample, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
        fy_next.clReleaseMemObject(sample);
    }
    return flags & CL_MEM_READ_WRITE;
}

/* The same object without contents, and with a record that restores its flag. */
static cl_mem create_empty(const struct arguments *args, struct fy_mem_traits traits) {
    struct arguments empty = *args;
    cl_image_desc desc;
    cl_int code = CL_SUCCESS;
    empty.flags &= ~(cl_mem_flags)CL_MEM_COPY_HOST_PTR;
    empty.host = NULL;
    if (args->desc) {
        desc = *args->desc;
        desc.image_row_pitch = desc.image_slice_pitch = 0;
        empty.desc = &desc;
    }
    traits.lacks_copy_flag = true;
    traits.has_extra_access_flag = !empty.flags && !reports_default_access(args->context);
    cl_mem mem = pass(&empty, &code);
    if (mem && !fy_mem_object_add(mem, &traits)) {
        fy_next.clReleaseMemObject(mem);
        return NULL;
    }
    return mem;
}

/* Counts an object from create_empty if the engine has filled it, and destroys it otherwise. */
static cl_mem keep_if_filled(const struct creation *creation, cl_mem mem) {
    if (!creation->reason)
        fy_count_accelerated(creation->span.bytes);
    else if (mem)
        fy_mem_object_destroy(mem);
    return creation->reason ? NULL : mem;
}

static enum fy_reason check_upload(const struct creation *creation, size_t bytes) {
    if (fy_is_small(bytes))
        return FY_PASS_SMALL;
    /* The driver's copy into host memory never crosses the bus. */
    return creation->args->flags & CL_MEM_ALLOC_HOST_PTR && !fy_is_forced ? FY_PASS_NO_GAIN : FY_NO_REASON;
}

static enum fy_reason check_span(struct creation *creation) {
    struct fy_context *context = creation->context;
    enum fy_reason reason = check_upload(creation, creation->span.bytes);
    if (!reason && fy_host_may_write(creation->args->flags))
        creation->pin = fy_pins_use(context, &creation->span, true);
    if (reason || fy_outcome_is_pinned(creation->pin))
        return reason;
    return fy_engines_check(context, context->only_device, &creation->span, true, &creation->device);
}

/* fy_own_wait_begin, if the device is idle. Otherwise the upload could wait behind the program's commands, which the
 * driver's own creation does not. */
static enum fy_reason begin_upload(const struct creation *creation) {
    double driver_seconds = (double)creation->span.bytes / FY_RUN_DRIVER_BYTES_A_SECOND;
    enum fy_reason reason = fy_own_wait_begin();
    if (reason || fy_device_is_idle(creation->context, FY_RUN_IDLE_SECONDS + FY_RUN_IDLE_SHARE * driver_seconds))
        return reason;
    fy_own_wait_end();
    return FY_PASS_QUEUE_BUSY;
}

/* A buffer that the host may not write can still be copied to. */
static enum fy_reason move_through_scratch(const struct creation *creation) {
    struct fy_context *context = creation->context;
    cl_command_queue queue = fy_context_own_queue(context);
    struct fy_span span = creation->span;
    span.mem = queue ? fy_next.clCreateBuffer(context->handle, CL_MEM_READ_WRITE, span.bytes, NULL, NULL) : NULL;
    if (!span.mem)
        return FY_PASS_NO_RESOURCES;
    enum fy_reason reason = fy_engines_move(creation->device, &span, true);
    if (!reason && (fy_next.clEnqueueCopyBuffer(queue, span.mem, creation->span.mem, 0, 0, span.bytes, 0, NULL, NULL) !=
                        CL_SUCCESS ||
                    fy_next.clFinish(queue) != CL_SUCCESS))
        reason = FY_PASS_DRIVER_ERROR;
    fy_next.clReleaseMemObject(span.mem);
    return reason;
}

static void move(void *argument) {
    struct creation *creation = argument;
    creation->reason = fy_host_may_write(creation->args->flags)
                           ? fy_engines_move(creation->device, &creation->span, true)
                           : move_through_scratch(creation);
}

static bool upload_by_driver(struct fy_context *context, const struct fy_span *span) {
    cl_command_queue queue = fy_context_own_queue(context);
    return queue && !fy_span_enqueue(&fy_next, span, (struct fy_command){.queue = queue, .blocks = true}, NULL) &&
           fy_next.clFinish(queue) == CL_SUCCESS;
}

static enum fy_reason upload_by_engine(struct creation *creation) {
    if (!fy_outcome_is_pinned(creation->pin))
        return fy_offload(move, creation) ? creation->reason : FY_PASS_NO_RESOURCES;
    if (!upload_by_driver(creation->context, &creation->span))
        return FY_PASS_DRIVER_ERROR;
    fy_count(FY_CACHED_BYTES, creation->span.bytes);
    return FY_NO_REASON;
}

/* ---- Buffers ---- */

static cl_mem take_from_cache(struct creation *creation) {
    bool has_contents = creation->args->host;
    cl_mem mem = creation->span.mem = fy_buffer_cache_take(creation->context, creation->traits.key);
    if (!mem)
        return NULL;
    if (has_contents && !creation->reason)
        creation->reason = upload_by_engine(creation);
    if (has_contents && creation->reason && !upload_by_driver(creation->context, &creation->span)) {
        fy_mem_object_destroy(mem);
        return NULL;
    }
    fy_count(FY_RECYCLED_BUFFERS, 1);
    fy_count_accelerated(has_contents && !creation->reason ? creation->span.bytes : 0);
    return mem;
}

static cl_mem accelerate_buffer(struct creation *creation) {
    const struct arguments *args = creation->args;
    const struct fy_context *context = creation->context;
    struct fy_buffer_key key = {context->serial, args->flags, args->bytes};
    bool is_cacheable = fy_buffer_cache_note_creation(key);
    /* OpenCL 1.1 has no fill to clear a buffer with. */
    if (args->bytes <= context->cache_limit_bytes && context->is_from_first_loader && !context->lacks_opencl_12 &&
        !atomic_load_explicit(&fy_has_unseen_queue, memory_order_relaxed))
        creation->traits = (struct fy_mem_traits){.context = args->context, .key = key, .is_cacheable = is_cacheable};
    if (args->host) {
        creation->span = fy_linear_span(FY_TO_DEVICE, NULL, 0, args->bytes, args->host);
        creation->span.buffer_flags = args->flags;
        creation->span.is_mappable = !(args->flags & CL_MEM_ALLOC_HOST_PTR);
        creation->reason = check_span(creation);
    }
    if (creation->device && !creation->reason)
        fy_engines_prepare(creation->device, &creation->span);
    if ((!args->host || creation->reason) && !creation->traits.is_cacheable)
        return NULL;

    enum fy_reason reason = args->host ? begin_upload(creation) : fy_own_wait_begin();
    if (reason) {
        creation->reason = reason;
        return NULL;
    }
    cl_mem mem = creation->traits.is_cacheable ? take_from_cache(creation) : NULL;
    if (!mem && args->host && !creation->reason) {
        mem = creation->span.mem = create_empty(args, creation->traits);
        creation->reason = mem ? upload_by_engine(creation) : FY_PASS_UNUSUAL;
        mem = keep_if_filled(creation, mem);
    }
    fy_own_wait_end();
    return mem;
}

/* ---- Images ---- */

static enum fy_reason upload_image(struct creation *creation, cl_mem mem, fy_sizes region) {
    const cl_image_desc *desc = creation->args->desc;
    struct fy_span *span = &creation->span;
    struct fy_request request = {.type = CL_COMMAND_WRITE_IMAGE,
                                 .mem = mem,
                                 .host = creation->args->host,
                                 .origin = (const size_t[3]){0},
                                 .region = region,
                                 .host_pitches = {desc->image_row_pitch, desc->image_slice_pitch}};
    /* A driver may keep a padded pitch as the image's own, and report it. */
    if (!fy_request_span(&request, creation->args->context, span) || fy_span_host_extent(span) != span->bytes ||
        (desc->image_row_pitch && desc->image_row_pitch != span->region[0]) ||
        (desc->image_slice_pitch && desc->image_slice_pitch != span->region[0] * region[1]))
        return FY_PASS_UNUSUAL;
    enum fy_reason reason = check_span(creation);
    if (reason || (reason = begin_upload(creation)))
        return reason;
    reason = upload_by_engine(creation);
    fy_own_wait_end();
    return reason;
}

static cl_mem accelerate_image(struct creation *creation) {
    const struct arguments *args = creation->args;
    const cl_image_desc *desc = args->desc;
    cl_mem_object_type type = desc->image_type;
    if (!args->host || desc->buffer || !fy_host_may_write(args->flags) ||
        (type != CL_MEM_OBJECT_IMAGE2D && type != CL_MEM_OBJECT_IMAGE3D && type != CL_MEM_OBJECT_IMAGE2D_ARRAY)) {
        creation->reason = FY_PASS_UNUSUAL;
        return NULL;
    }
    size_t region[3] = {desc->image_width, desc->image_height, 1};
    if (type != CL_MEM_OBJECT_IMAGE2D)
        region[2] = type == CL_MEM_OBJECT_IMAGE3D ? desc->image_depth : desc->image_array_size;
    /* Only the image can tell its size in bytes, so an empty one is made first, and that is not worth a small gain. */
    if ((creation->reason = check_upload(creation, region[0] * region[1] * region[2])))
        return NULL;
    cl_mem mem = create_empty(args, creation->traits);
    creation->reason = mem ? upload_image(creation, mem, region) : FY_PASS_UNUSUAL;
    return keep_if_filled(creation, mem);
}

/* ---- Both ---- */

static void accelerate(void *argument) {
    struct creation *creation = argument;
    cl_mem mem = creation->mem = creation->args->desc ? accelerate_image(creation) : accelerate_buffer(creation);
    if (creation->pin == FY_PIN_ONCE)
        fy_pin_cache_evict(creation->span.host, creation->span.bytes);
    /* rusticl's commands hold their object for a moment after their end, which would show in its reference count. */
    FY_SPIN_WHILE(mem && fy_mem_object_references(mem) > 1, fy_timeout(FY_RUN_SOLE_REFERENCE_SECONDS));
}

static void try_to_accelerate(struct creation *creation) {
    fy_critical_begin();
    struct fy_context *context = creation->context = fy_context_get(creation->args->context);
    if (!context || !context->only_device)
        creation->reason = FY_PASS_UNUSUAL; /* only the driver knows which device will need the contents */
    else if (context->shares_host_memory && !fy_is_forced)
        creation->reason = FY_PASS_NO_GAIN; /* the driver needs no command, and touches only pages that get used */
    else
        fy_call_with_stack(accelerate, creation);
    if (context)
        fy_context_put(context);
    fy_critical_end();
}

static bool is_ordinary(const struct arguments *args) {
    return !args->properties && !(args->flags & ~(cl_mem_flags)KNOWN_FLAGS) &&
           !args->host == !(args->flags & CL_MEM_COPY_HOST_PTR) &&
           (args->call <= BUFFER_WITH_PROPERTIES ? args->bytes != 0 : args->desc != NULL);
}

static void note_passed(const struct arguments *args, const struct fy_mem_traits *traits, cl_mem mem) {
    /* A buffer in host memory may turn out to be pinned. */
    bool is_in_host =
        args->flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR) && args->bytes >= FY_SMALLEST_GAIN_BYTES;
    if (traits->key.bytes || is_in_host)
        fy_mem_object_add(mem, traits);
    /* NVIDIA's driver pins the program's pages, and then moves them without blocking. */
    struct fy_mem_object *object = is_in_host && args->flags & CL_MEM_USE_HOST_PTR ? fy_mem_object_lock(mem) : NULL;
    if (object) {
        object->stays_pinned = true;
        fy_host_memory_add_pinned(&object->pinned, args->host, 0, args->bytes);
        fy_unlock();
    }
    if (args->desc && args->desc->buffer)
        fy_mem_object_add_child(args->desc->buffer, mem, args->flags);
}

static cl_mem create(const struct arguments *args, cl_int *result) {
    fy_call_begin();
    struct creation creation = {
        .args = args, .pin = FY_PIN_OFF, .reason = is_ordinary(args) ? fy_passthrough_reason() : FY_PASS_UNUSUAL};
    cl_int code = CL_SUCCESS;
    if (!creation.reason)
        try_to_accelerate(&creation);
    if (!creation.mem) {
        if (args->flags & CL_MEM_COPY_HOST_PTR)
            fy_count(creation.reason, 1);
        if ((creation.mem = pass(args, &code)))
            note_passed(args, &creation.traits, creation.mem);
    }
    fy_call_end();
    fy_report(code, result);
    return creation.mem;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host, cl_int *result) {
    return create(&(struct arguments){BUFFER, context, NULL, flags, host, bytes, NULL, NULL}, result);
}

static cl_mem create_buffer_with_properties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                            size_t bytes, void *host, cl_int *result) {
    return create(&(struct arguments){BUFFER_WITH_PROPERTIES, context, properties, flags, host, bytes, NULL, NULL},
                  result);
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *desc, void *host, cl_int *result) {
    return create(&(struct arguments){IMAGE, context, NULL, flags, host, 0, format, desc}, result);
}

static cl_mem create_image_with_properties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                           const cl_image_format *format, const cl_image_desc *desc, void *host,
                                           cl_int *result) {
    return create(&(struct arguments){IMAGE_WITH_PROPERTIES, context, properties, flags, host, 0, format, desc},
                  result);
}

static cl_mem create_image_2d(cl_context context, cl_mem_flags flags, const cl_image_format *format, size_t width,
                              size_t height, size_t row, void *host, cl_int *result) {
    cl_image_desc desc = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = width, .image_height = height, .image_row_pitch = row};
    return create(&(struct arguments){IMAGE_2D, context, NULL, flags, host, 0, format, &desc}, result);
}

static cl_mem create_image_3d(cl_context context, cl_mem_flags flags, const cl_image_format *format, size_t width,
                              size_t height, size_t depth, size_t row, size_t slice, void *host, cl_int *result) {
    cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE3D,
                          .image_width = width,
                          .image_height = height,
                          .image_depth = depth,
                          .image_row_pitch = row,
                          .image_slice_pitch = slice};
    return create(&(struct arguments){IMAGE_3D, context, NULL, flags, host, 0, format, &desc}, result);
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type, const void *region,
                                cl_int *result) {
    cl_int code = CL_SUCCESS;
    cl_mem mem;
    FY_RETRY_AFTER_RECLAIM(code, mem = fy_next.clCreateSubBuffer(parent, flags, type, region, &code));
    if (mem)
        fy_mem_object_add_child(parent, mem, flags);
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
