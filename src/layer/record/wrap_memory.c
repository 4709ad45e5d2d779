/* New buffers, images and SVM. */
#include "layer/record/describe.h"
#include "layer/record/digest.h"
#include "layer/record/earlier.h"
#include "layer/record/free_watch.h"
#include "layer/record/host_views.h"
#include "layer/record/objects.h"
#include "layer/record/overrun.h"
#include "layer/record/wrappers.h"

/* Returns `made`. `rows` has the host memory, if there is any. */
static void *log_memory(struct fy_memory_record *record, void *made, cl_context context, struct fy_rows rows,
                        cl_int code, cl_int *result) {
    fy_note_created(made);
    record->memory = fy_number(made);
    record->host = fy_number(rows.start);
    fy_describe_context(made || record->form == FY_SUB_BUFFER ? context : NULL, record);
    if (made && record->flags & CL_MEM_USE_HOST_PTR)
        fy_watch_for_free(rows.start, fy_rows_extent(&rows));
    if (made && record->flags & CL_MEM_COPY_HOST_PTR)
        fy_follow_array(rows.start, fy_rows_bytes(&rows), true);
    if (made && record->flags & CL_MEM_COPY_HOST_PTR && rows.start && fy_is_hashing && fy_is_recording() &&
        fy_rows_bytes(&rows) >= FY_SMALLEST_HASHED_BYTES) {
        uint64_t began = fy_run_time();
        struct fy_digest digest = fy_digest_transfer(&rows, FY_READ_DIRECTLY, FY_OP_WRITE, record->call.stack);
        record->hash = digest.hash;
        record->sample = digest.sample;
        fy_log_hashing(began);
    }
    FY_LOG(FY_RECORD_MEMORY, record);
    if (made && record->flags & CL_MEM_USE_HOST_PTR)
        fy_views_add(made, &rows);
    fy_report(code, result);
    return made;
}

/* Vendors' flags and properties import memory. */
#define CORE_FLAGS ((CL_MEM_KERNEL_READ_AND_WRITE << 1) - 1)
#define HOST_POINTER_FLAGS (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR)

static struct fy_memory_record begin_memory(enum fy_memory_form form, cl_mem_flags flags, const void *host,
                                            size_t host_bytes) {
    if (flags & CL_MEM_COPY_HOST_PTR)
        fy_follow_array(host, host_bytes, false);
    struct fy_memory_record record = {.call = fy_call_begin(true), .form = form, .flags = flags};
    record.is_blank = !host && !(flags & ~(cl_mem_flags)CORE_FLAGS);
    if (flags & HOST_POINTER_FLAGS && !(flags & ~(cl_mem_flags)CORE_FLAGS)) {
        struct fy_rows rows = fy_line(host, host_bytes);
        fy_check_overrun(&record.call, &rows, false);
    }
    return record;
}

#define CREATE(form, host, host_bytes, name, ...)                                 \
    struct fy_memory_record record = begin_memory(form, flags, host, host_bytes); \
    cl_int code = CL_SUCCESS;                                                     \
    cl_mem mem = fy_next.name(__VA_ARGS__, &code);                                \
    fy_call_end(&record.call, code)

cl_mem fy_wrap_clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host, cl_int *result) {
    CREATE(FY_BUFFER, host, bytes, clCreateBuffer, context, flags, bytes, host);
    record.bytes = bytes;
    return log_memory(&record, mem, context, fy_line(host, bytes), code, result);
}

cl_mem fy_wrap_clCreateBufferWithProperties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                            size_t bytes, void *host, cl_int *result) {
    CREATE(FY_BUFFER, host, bytes, clCreateBufferWithProperties, context, properties, flags, bytes, host);
    record.is_blank &= !properties || !*properties;
    record.bytes = bytes;
    return log_memory(&record, mem, context, fy_line(host, bytes), code, result);
}

cl_mem fy_wrap_clCreateSubBuffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type, const void *info,
                                 cl_int *result) {
    CREATE(FY_SUB_BUFFER, NULL, 0, clCreateSubBuffer, parent, flags, type, info);
    cl_context context = NULL;
    if (mem || code == CL_MISALIGNED_SUB_BUFFER_OFFSET) {
        const cl_buffer_region *region = info;
        fy_next.clGetMemObjectInfo(parent, CL_MEM_CONTEXT, sizeof(cl_context), &context, NULL);
        record.parent = fy_number(parent);
        record.origin = region->origin;
        record.bytes = region->size;
    }
    log_memory(&record, mem, context, fy_line(NULL, 0), code, result);
    if (mem)
        fy_views_add_sub_buffer(mem, parent, (size_t)record.origin, (size_t)record.bytes);
    return mem;
}

static cl_mem log_image(struct fy_memory_record *record, cl_mem mem, cl_context context, const cl_image_desc *shape,
                        const void *host, cl_int code, cl_int *result) {
    struct fy_rows rows = fy_line(host, 0);
    size_t element_bytes = 0;
    if (mem &&
        fy_next.clGetImageInfo(mem, CL_IMAGE_ELEMENT_SIZE, sizeof element_bytes, &element_bytes, NULL) == CL_SUCCESS) {
        cl_mem_object_type type = shape->image_type;
        bool has_rows =
            type == CL_MEM_OBJECT_IMAGE2D || type == CL_MEM_OBJECT_IMAGE2D_ARRAY || type == CL_MEM_OBJECT_IMAGE3D;
        const size_t pixels[3] = {shape->image_width,
                                  has_rows                              ? shape->image_height
                                  : type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? shape->image_array_size
                                                                        : 1,
                                  type == CL_MEM_OBJECT_IMAGE3D         ? shape->image_depth
                                  : type == CL_MEM_OBJECT_IMAGE2D_ARRAY ? shape->image_array_size
                                                                        : 1};
        rows = fy_image_rows(mem, host, pixels, shape->image_row_pitch, shape->image_slice_pitch);
        record->bytes = pixels[0] * pixels[1] * pixels[2] * element_bytes;
        for (int axis = 0; axis < 3; axis++)
            record->size[axis] = pixels[axis];
        record->parent = fy_number(shape->buffer);
        record->host_row = rows.row;
        record->host_slice = rows.slice;
        /* Only the driver knows the size of every format's pixels, so this check comes after the call. */
        if (record->flags & HOST_POINTER_FLAGS && !(record->flags & ~(cl_mem_flags)CORE_FLAGS))
            fy_check_overrun(&record->call, &rows, false);
    }
    return log_memory(record, mem, context, rows, code, result);
}

cl_mem fy_wrap_clCreateImage(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                             const cl_image_desc *shape, void *host, cl_int *result) {
    CREATE(FY_IMAGE, host, 0, clCreateImage, context, flags, format, shape, host);
    return log_image(&record, mem, context, shape, host, code, result);
}

cl_mem fy_wrap_clCreateImageWithProperties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                           const cl_image_format *format, const cl_image_desc *shape, void *host,
                                           cl_int *result) {
    CREATE(FY_IMAGE, host, 0, clCreateImageWithProperties, context, properties, flags, format, shape, host);
    record.is_blank &= !properties || !*properties;
    return log_image(&record, mem, context, shape, host, code, result);
}

cl_mem fy_wrap_clCreateImage2D(cl_context context, cl_mem_flags flags, const cl_image_format *format, size_t width,
                               size_t height, size_t row, void *host, cl_int *result) {
    CREATE(FY_IMAGE, host, 0, clCreateImage2D, context, flags, format, width, height, row, host);
    cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = width, .image_height = height, .image_row_pitch = row};
    return log_image(&record, mem, context, &shape, host, code, result);
}

cl_mem fy_wrap_clCreateImage3D(cl_context context, cl_mem_flags flags, const cl_image_format *format, size_t width,
                               size_t height, size_t depth, size_t row, size_t slice, void *host, cl_int *result) {
    CREATE(FY_IMAGE, host, 0, clCreateImage3D, context, flags, format, width, height, depth, row, slice, host);
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE3D,
                           .image_width = width,
                           .image_height = height,
                           .image_depth = depth,
                           .image_row_pitch = row,
                           .image_slice_pitch = slice};
    return log_image(&record, mem, context, &shape, host, code, result);
}

void *fy_wrap_clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t bytes, cl_uint alignment) {
    struct fy_memory_record record = begin_memory(FY_SVM, flags, NULL, 0);
    record.bytes = bytes;
    void *pointer = fy_next.clSVMAlloc(context, flags, bytes, alignment);
    fy_call_end(&record.call, pointer ? CL_SUCCESS : CL_OUT_OF_RESOURCES);
    if (pointer)
        fy_svm_add(pointer, bytes);
    log_memory(&record, pointer, context, fy_line(NULL, 0), CL_SUCCESS, NULL);
    struct fy_rows rows = fy_line(pointer, bytes);
    if (!(flags & CL_MEM_SVM_FINE_GRAIN_BUFFER))
        fy_views_add(pointer, &rows);
    return pointer;
}
