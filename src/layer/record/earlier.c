#include "layer/record/earlier.h"

#include "layer/record/describe.h"
#include "layer/record/objects.h"
#include "layer/record/read_back.h"

/* Under the lists' lock. No handle leaves: only an object that is created later can get the same one. */
static struct fy_regions known;

/* False if it was known already. */
static bool add_known(const void *handle) {
    if (!fy_is_late || !handle || !fy_is_recording() || !fy_lists_lock())
        return false;
    bool is_new = !fy_handle_entry(&known, handle, 0) && fy_handle_entry(&known, handle, sizeof(struct fy_region));
    fy_lists_unlock();
    return is_new;
}

static bool is_known(const void *handle) {
    if (!fy_lists_lock())
        return true;
    bool is_there = fy_handle_entry(&known, handle, 0);
    fy_lists_unlock();
    return is_there;
}

void fy_note_created(const void *handle) {
    add_known(handle);
}

#define ASK(call, handle, what, value) \
    (fy_next.call(handle, what, sizeof(__typeof__(value)), &(value), NULL) == CL_SUCCESS)

static void describe_queue(cl_command_queue handle) {
    cl_context context;
    cl_device_id device;
    cl_command_queue_properties bits;
    if (!add_known(handle) || !ASK(clGetCommandQueueInfo, handle, CL_QUEUE_CONTEXT, context) ||
        !ASK(clGetCommandQueueInfo, handle, CL_QUEUE_DEVICE, device) ||
        !ASK(clGetCommandQueueInfo, handle, CL_QUEUE_PROPERTIES, bits) || !fy_lists_lock())
        return;
    struct fy_queue_entry *entry = fy_find_queue(handle, true);
    if (entry) {
        entry->references = 1;
        entry->lacks_profiling = !(bits & CL_QUEUE_PROFILING_ENABLE);
    }
    fy_lists_unlock();
    fy_note_device(device);
    struct fy_queue_record record = {.queue = fy_number(handle),
                                     .context = fy_number(context),
                                     .device = fy_number(device),
                                     .is_out_of_order = bits & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE,
                                     .lacks_profiling = !(bits & CL_QUEUE_PROFILING_ENABLE)};
    FY_LOG(FY_RECORD_QUEUE, &record);
}

static void describe_pixels(cl_mem image, cl_mem_object_type type, struct fy_memory_record *record) {
    cl_image_info second = type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? CL_IMAGE_ARRAY_SIZE : CL_IMAGE_HEIGHT;
    cl_image_info third = type == CL_MEM_OBJECT_IMAGE2D_ARRAY ? CL_IMAGE_ARRAY_SIZE : CL_IMAGE_DEPTH;
    const cl_image_info axes[] = {CL_IMAGE_WIDTH, second, third};
    size_t element_bytes = 0;
    (void)ASK(clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE, element_bytes);
    record->bytes = element_bytes;
    for (size_t axis = 0; axis < FY_COUNT(axes); axis++) {
        size_t pixels = 0;
        (void)ASK(clGetImageInfo, image, axes[axis], pixels);
        record->bytes *= record->size[axis] = fy_max(pixels, 1);
    }
}

/* Its release cannot be told, so its host memory is left out, which may be freed and used again. */
static void describe_memory(cl_mem mem) { /* NOLINT(misc-no-recursion): an image, a sub-buffer and a buffer at most */
    cl_mem_object_type type;
    cl_mem_flags flags;
    cl_context context;
    cl_mem parent;
    size_t bytes;
    size_t origin;
    if (!add_known(mem) || !ASK(clGetMemObjectInfo, mem, CL_MEM_TYPE, type) ||
        !ASK(clGetMemObjectInfo, mem, CL_MEM_FLAGS, flags) || !ASK(clGetMemObjectInfo, mem, CL_MEM_CONTEXT, context) ||
        !ASK(clGetMemObjectInfo, mem, CL_MEM_ASSOCIATED_MEMOBJECT, parent) ||
        !ASK(clGetMemObjectInfo, mem, CL_MEM_SIZE, bytes) || !ASK(clGetMemObjectInfo, mem, CL_MEM_OFFSET, origin))
        return;
    describe_memory(parent);
    struct fy_memory_record record = {.memory = fy_number(mem),
                                      .form = type != CL_MEM_OBJECT_BUFFER ? FY_IMAGE
                                              : parent                     ? FY_SUB_BUFFER
                                                                           : FY_BUFFER,
                                      .flags = (flags & ~(cl_mem_flags)(CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR)) |
                                               (flags & CL_MEM_USE_HOST_PTR ? CL_MEM_ALLOC_HOST_PTR : 0),
                                      .bytes = bytes,
                                      .parent = fy_number(parent),
                                      .origin = origin};
    if (record.form == FY_IMAGE)
        describe_pixels(mem, type, &record);
    fy_describe_context(context, &record);
    FY_LOG(FY_RECORD_MEMORY, &record);
}

/* Other events have no bearing on the order of later commands. Its references may include the driver's own. */
static void describe_if_unset(cl_event event) {
    cl_command_type type;
    cl_uint references;
    if (!event || !ASK(clGetEventInfo, event, CL_EVENT_COMMAND_TYPE, type) || type != CL_COMMAND_USER ||
        fy_event_status(event) <= CL_COMPLETE || !ASK(clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT, references) ||
        !add_known(event))
        return;
    fy_read_back_count_user_events(1);
    for (cl_uint i = 0; i < references; i++)
        fy_log_handle(fy_call_begin(false), event, FY_EVENT, i ? FY_RETAIN : FY_CREATE_USER_EVENT);
}

void fy_describe_earlier(const struct fy_attempt_record *attempt) {
    for (size_t i = 0; fy_is_late && !fy_is_nested_call() && i < FY_MOST_GIVEN_HANDLES; i++) {
        void *handle = (void *)(uintptr_t)attempt->handles[i]; /* NOLINT(performance-no-int-to-ptr) */
        uint64_t type = attempt->types >> FY_GIVEN_TYPE_BITS * i & ((1U << FY_GIVEN_TYPE_BITS) - 1);
        if (type == FY_QUEUE + 1)
            describe_queue(handle);
        else if (type == FY_MEMORY + 1)
            describe_memory(handle);
        else if (type == FY_EVENT + 1)
            describe_if_unset(handle);
        else if (type == FY_KERNEL + 1 && add_known(handle))
            fy_log_kernel((struct fy_call){0}, handle, NULL);
    }
}

/* For a kernel that does not tell its arguments' types. Every object of a driver begins with its table. */
static bool is_memory_of(cl_kernel kernel, void *value) {
    void *table;
    cl_context contexts[2];
    return (uintptr_t)value >= fy_page_bytes() &&
           fy_process_gather(&table, &(struct fy_piece){value, sizeof table}, 1) == 0 && table == *(void **)kernel &&
           ASK(clGetKernelInfo, kernel, CL_KERNEL_CONTEXT, contexts[0]) &&
           ASK(clGetMemObjectInfo, value, CL_MEM_CONTEXT, contexts[1]) && contexts[0] == contexts[1];
}

void fy_describe_earlier_argument(cl_kernel kernel, cl_uint index, void *value) {
    if (!fy_is_late || !value || fy_is_nested_call() || is_known(value))
        return;
    uint64_t qualifiers = fy_argument_qualifiers(kernel, index);
    if (qualifiers ? qualifiers & (FY_IS_POINTER | FY_IS_READ_IMAGE | FY_IS_WRITE_IMAGE) : is_memory_of(kernel, value))
        describe_memory(value);
}
