/* Every call that enqueues. */
#include "layer/record/budget.h"
#include "layer/record/command.h"
#include "layer/record/free_watch.h"
#include "layer/record/objects.h"
#include "layer/record/read_back.h"
#include "layer/record/snapshots.h"
#include "layer/record/wrappers.h"

#define BEGIN(operation, type, blocks, follows) \
    struct fy_enqueue command;                  \
    fy_command_begin(&command, operation, type, queue, blocks, follows, wait_count, wait_list, event)

#define SUCCEEDS(name, ...) \
    fy_command_returned(&command, fy_next.name(queue, __VA_ARGS__, wait_count, wait_list, command.event))

static struct fy_place line(const void *memory, size_t offset, size_t bytes) {
    return (struct fy_place){.memory = fy_number(memory), .start = {offset}, .size = {bytes}};
}

static struct fy_place box(cl_mem mem, fy_sizes origin, fy_sizes region, size_t row, size_t slice) {
    return (struct fy_place){
        fy_number(mem), {origin[0], origin[1], origin[2]}, {region[0], region[1], region[2]}, row, slice};
}

static size_t volume(fy_sizes region) {
    return region[0] * region[1] * region[2];
}

static size_t image_bytes(cl_mem image, fy_sizes region) {
    struct fy_rows rows = fy_image_rows(image, NULL, region, 0, 0);
    return fy_rows_bytes(&rows);
}

/* ---- Reads and writes ---- */

/* Ask before the read, which brings the pages. It probes two, away from the ends, where malloc keeps its headers. */
static uint64_t untouched_flag(enum fy_operation operation, const char *host, size_t bytes) {
    bool is_probed = operation == FY_OP_READ && host && bytes >= FY_RECORD_SMALLEST_PROBED_BYTES;
    return is_probed && fy_page_is_absent(host + bytes / 3) && fy_page_is_absent(host + bytes / 3 * 2) ? FY_IS_UNTOUCHED
                                                                                                       : 0;
}

/* A command that is followed needs an event and system calls, which would outweigh a small one. */
static bool is_worth_following(size_t bytes) {
    return bytes >= FY_RECORD_ALWAYS_FOLLOWED_BYTES || fy_budget_take(FY_FOLLOWING, 1);
}

static void describe_transfer(struct fy_enqueue *command, struct fy_place place, struct fy_rows rows) {
    command->record.place = place;
    command->record.bytes = fy_rows_bytes(&rows);
    command->rows = rows;
}

#define BEGIN_TRANSFER(operation, type, place, host_rows)                                \
    struct fy_rows rows = (host_rows);                                                   \
    uint64_t untouched = untouched_flag(operation, rows.start, fy_rows_bytes(&rows));    \
    fy_follow_array(rows.start, fy_rows_bytes(&rows), false);                            \
    BEGIN(operation, type, blocks, !blocks && is_worth_following(fy_rows_bytes(&rows))); \
    command.record.flags |= untouched;                                                   \
    describe_transfer(&command, place, rows);                                            \
    fy_command_prepare_transfer(&command)

#define DEFINE_LINE(call, operation, type, pointer)                                      \
    cl_int fy_wrap_##call(TARGET, size_t offset, size_t bytes, pointer host, WAITS) {    \
        BEGIN_TRANSFER(operation, type, line(mem, offset, bytes), fy_line(host, bytes)); \
        SUCCEEDS(call, mem, blocks, offset, bytes, host);                                \
        return fy_command_end(&command);                                                 \
    }

/* The driver will refuse a call that lacks one of these. */
static fy_sizes or_zeros(fy_sizes sizes) {
    static const size_t zeros[3];
    return sizes ? sizes : zeros;
}

static struct fy_rows rectangle_rows(const void *host, fy_sizes origin, fy_sizes region, size_t row, size_t slice) {
    struct fy_rows rows = fy_box_rows(host, region, row, slice);
    if (host)
        rows.start += origin[0] + origin[1] * rows.row + origin[2] * rows.slice;
    return rows;
}

#define DEFINE_RECTANGLE(call, operation, type, pointer)                                                            \
    cl_int fy_wrap_##call(TARGET, fy_sizes origin, fy_sizes host_origin, fy_sizes region, size_t row, size_t slice, \
                          size_t host_row, size_t host_slice, pointer host, WAITS) {                                \
        BEGIN_TRANSFER(operation, type, box(mem, or_zeros(origin), or_zeros(region), row, slice),                   \
                       rectangle_rows(host, or_zeros(host_origin), or_zeros(region), host_row, host_slice));        \
        SUCCEEDS(call, mem, blocks, origin, host_origin, region, row, slice, host_row, host_slice, host);           \
        return fy_command_end(&command);                                                                            \
    }

#define DEFINE_IMAGE(call, operation, type, pointer)                                                                 \
    cl_int fy_wrap_##call(TARGET, fy_sizes origin, fy_sizes region, size_t row, size_t slice, pointer host, WAITS) { \
        BEGIN_TRANSFER(operation, type, box(mem, or_zeros(origin), or_zeros(region), 0, 0),                          \
                       (mem && region) ? fy_image_rows(mem, host, region, row, slice) : fy_line(NULL, 0));           \
        SUCCEEDS(call, mem, blocks, origin, region, row, slice, host);                                               \
        return fy_command_end(&command);                                                                             \
    }

DEFINE_LINE(clEnqueueReadBuffer, FY_OP_READ, CL_COMMAND_READ_BUFFER, void *)
DEFINE_LINE(clEnqueueWriteBuffer, FY_OP_WRITE, CL_COMMAND_WRITE_BUFFER, const void *)
DEFINE_RECTANGLE(clEnqueueReadBufferRect, FY_OP_READ, CL_COMMAND_READ_BUFFER_RECT, void *)
DEFINE_RECTANGLE(clEnqueueWriteBufferRect, FY_OP_WRITE, CL_COMMAND_WRITE_BUFFER_RECT, const void *)
DEFINE_IMAGE(clEnqueueReadImage, FY_OP_READ, CL_COMMAND_READ_IMAGE, void *)
DEFINE_IMAGE(clEnqueueWriteImage, FY_OP_WRITE, CL_COMMAND_WRITE_IMAGE, const void *)

cl_int fy_wrap_clEnqueueSVMMemcpy(cl_command_queue queue, cl_bool blocks, void *to, const void *from, size_t bytes,
                                  WAITS) {
    bool is_from_svm = fy_is_svm(from);
    bool is_to_svm = fy_is_svm(to);
    fy_views_take(is_from_svm ? from : NULL);
    if (is_from_svm != is_to_svm) {
        BEGIN_TRANSFER(is_to_svm ? FY_OP_WRITE : FY_OP_READ, CL_COMMAND_SVM_MEMCPY,
                       line(is_to_svm ? to : from, 0, bytes), fy_line(is_to_svm ? from : to, bytes));
        SUCCEEDS(clEnqueueSVMMemcpy, blocks, to, from, bytes);
        return fy_command_end(&command);
    }
    BEGIN(FY_OP_COPY, CL_COMMAND_SVM_MEMCPY, blocks, false);
    if (SUCCEEDS(clEnqueueSVMMemcpy, blocks, to, from, bytes)) {
        describe_transfer(&command, line(to, 0, bytes), fy_line(NULL, bytes));
        command.record.source = line(from, 0, bytes);
    }
    return fy_command_end(&command);
}

/* ---- Maps ---- */

#define BEGIN_MAP(type, object)                                                                               \
    BEGIN(FY_OP_MAP, type, blocks, flags == CL_MAP_WRITE || (flags == CL_MAP_READ && is_worth_following(0))); \
    command.mem = (cl_mem)(object);                                                                           \
    command.record.place.memory = fy_number(object);                                                          \
    command.record.map_flags = flags

void *fy_wrap_clEnqueueMapBuffer(TARGET, cl_map_flags flags, size_t offset, size_t bytes, WAITS, cl_int *result) {
    BEGIN_MAP(CL_COMMAND_MAP_BUFFER, mem);
    cl_int code = CL_SUCCESS;
    void *pointer = fy_next.clEnqueueMapBuffer(queue, mem, blocks, flags, offset, bytes, wait_count, wait_list,
                                               command.event, &code);
    if (fy_command_returned(&command, code))
        describe_transfer(&command, line(mem, offset, bytes), fy_line(pointer, bytes));
    fy_report(fy_command_end(&command), result);
    return pointer;
}

void *fy_wrap_clEnqueueMapImage(TARGET, cl_map_flags flags, fy_sizes origin, fy_sizes region, size_t *row,
                                size_t *slice, WAITS, cl_int *result) {
    BEGIN_MAP(CL_COMMAND_MAP_IMAGE, mem);
    cl_int code = CL_SUCCESS;
    void *pointer = fy_next.clEnqueueMapImage(queue, mem, blocks, flags, origin, region, row, slice, wait_count,
                                              wait_list, command.event, &code);
    if (fy_command_returned(&command, code) && row) {
        describe_transfer(&command, box(mem, origin, region, 0, 0),
                          fy_image_rows(mem, pointer, region, *row, slice ? *slice : 0));
        command.record.host = fy_number(pointer);
    }
    fy_report(fy_command_end(&command), result);
    return pointer;
}

cl_int fy_wrap_clEnqueueSVMMap(cl_command_queue queue, cl_bool blocks, cl_map_flags flags, void *pointer, size_t bytes,
                               WAITS) {
    BEGIN_MAP(CL_COMMAND_SVM_MAP, pointer);
    if (SUCCEEDS(clEnqueueSVMMap, blocks, flags, pointer, bytes))
        describe_transfer(&command, line(pointer, 0, bytes), fy_line(pointer, bytes));
    return fy_command_end(&command);
}

/* Returns the flags for the record. */
static uint64_t before_unmap(cl_mem mem, const void *pointer) {
    if (!pointer)
        return 0;
    fy_in_flight_drop_map(mem, pointer);
    fy_views_take_before_unmap(mem);
    return fy_snapshot_compare(mem, pointer);
}

#define BEGIN_UNMAP(type, object)                             \
    uint64_t flags = before_unmap((cl_mem)(object), pointer); \
    BEGIN(FY_OP_UNMAP, type, CL_FALSE, false);                \
    command.record.flags |= flags;                            \
    command.record.place.memory = fy_number(object);          \
    command.record.host = fy_number(pointer)

cl_int fy_wrap_clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem mem, void *pointer, WAITS) {
    BEGIN_UNMAP(CL_COMMAND_UNMAP_MEM_OBJECT, mem);
    SUCCEEDS(clEnqueueUnmapMemObject, mem, pointer);
    return fy_command_end(&command);
}

cl_int fy_wrap_clEnqueueSVMUnmap(cl_command_queue queue, void *pointer, WAITS) {
    BEGIN_UNMAP(CL_COMMAND_SVM_UNMAP, pointer);
    SUCCEEDS(clEnqueueSVMUnmap, pointer);
    return fy_command_end(&command);
}

/* ---- Copies and fills ---- */

static void describe_copy(struct fy_enqueue *command, struct fy_place to, struct fy_place from, size_t bytes) {
    command->record.place = to;
    command->record.source = from;
    command->record.bytes = bytes;
}

#define COPYING cl_command_queue queue, cl_mem from, cl_mem to

cl_int fy_wrap_clEnqueueCopyBuffer(COPYING, size_t from_offset, size_t to_offset, size_t bytes, WAITS) {
    fy_views_take(from);
    BEGIN(FY_OP_COPY, CL_COMMAND_COPY_BUFFER, CL_FALSE, false);
    if (SUCCEEDS(clEnqueueCopyBuffer, from, to, from_offset, to_offset, bytes))
        describe_copy(&command, line(to, to_offset, bytes), line(from, from_offset, bytes), bytes);
    return fy_command_end(&command);
}

cl_int fy_wrap_clEnqueueCopyBufferRect(COPYING, fy_sizes from_origin, fy_sizes to_origin, fy_sizes region,
                                       size_t from_row, size_t from_slice, size_t to_row, size_t to_slice, WAITS) {
    fy_views_take(from);
    BEGIN(FY_OP_COPY, CL_COMMAND_COPY_BUFFER_RECT, CL_FALSE, false);
    if (SUCCEEDS(clEnqueueCopyBufferRect, from, to, from_origin, to_origin, region, from_row, from_slice, to_row,
                 to_slice))
        describe_copy(&command, box(to, to_origin, region, to_row, to_slice),
                      box(from, from_origin, region, from_row, from_slice), volume(region));
    return fy_command_end(&command);
}

cl_int fy_wrap_clEnqueueCopyImage(COPYING, fy_sizes from_origin, fy_sizes to_origin, fy_sizes region, WAITS) {
    fy_views_take(from);
    BEGIN(FY_OP_COPY, CL_COMMAND_COPY_IMAGE, CL_FALSE, false);
    if (SUCCEEDS(clEnqueueCopyImage, from, to, from_origin, to_origin, region))
        describe_copy(&command, box(to, to_origin, region, 0, 0), box(from, from_origin, region, 0, 0),
                      image_bytes(to, region));
    return fy_command_end(&command);
}

cl_int fy_wrap_clEnqueueCopyImageToBuffer(COPYING, fy_sizes origin, fy_sizes region, size_t offset, WAITS) {
    fy_views_take(from);
    BEGIN(FY_OP_COPY, CL_COMMAND_COPY_IMAGE_TO_BUFFER, CL_FALSE, false);
    if (SUCCEEDS(clEnqueueCopyImageToBuffer, from, to, origin, region, offset)) {
        size_t bytes = image_bytes(from, region);
        describe_copy(&command, line(to, offset, bytes), box(from, origin, region, 0, 0), bytes);
    }
    return fy_command_end(&command);
}

cl_int fy_wrap_clEnqueueCopyBufferToImage(COPYING, size_t offset, fy_sizes origin, fy_sizes region, WAITS) {
    fy_views_take(from);
    BEGIN(FY_OP_COPY, CL_COMMAND_COPY_BUFFER_TO_IMAGE, CL_FALSE, false);
    if (SUCCEEDS(clEnqueueCopyBufferToImage, from, to, offset, origin, region)) {
        size_t bytes = image_bytes(to, region);
        describe_copy(&command, box(to, origin, region, 0, 0), line(from, offset, bytes), bytes);
    }
    return fy_command_end(&command);
}

cl_int fy_wrap_clEnqueueFillBuffer(cl_command_queue queue, cl_mem mem, const void *pattern, size_t pattern_bytes,
                                   size_t offset, size_t bytes, WAITS) {
    BEGIN(FY_OP_FILL, CL_COMMAND_FILL_BUFFER, CL_FALSE, false);
    if (SUCCEEDS(clEnqueueFillBuffer, mem, pattern, pattern_bytes, offset, bytes))
        describe_transfer(&command, line(mem, offset, bytes), fy_line(NULL, bytes));
    return fy_command_end(&command);
}

cl_int fy_wrap_clEnqueueFillImage(cl_command_queue queue, cl_mem mem, const void *colour, fy_sizes origin,
                                  fy_sizes region, WAITS) {
    BEGIN(FY_OP_FILL, CL_COMMAND_FILL_IMAGE, CL_FALSE, false);
    if (SUCCEEDS(clEnqueueFillImage, mem, colour, origin, region))
        describe_transfer(&command, box(mem, origin, region, 0, 0), fy_image_rows(mem, NULL, region, 0, 0));
    return fy_command_end(&command);
}

cl_int fy_wrap_clEnqueueSVMMemFill(cl_command_queue queue, void *pointer, const void *pattern, size_t pattern_bytes,
                                   size_t bytes, WAITS) {
    BEGIN(FY_OP_FILL, CL_COMMAND_SVM_MEMFILL, CL_FALSE, false);
    if (SUCCEEDS(clEnqueueSVMMemFill, pointer, pattern, pattern_bytes, bytes))
        describe_transfer(&command, line(pointer, 0, bytes), fy_line(NULL, bytes));
    return fy_command_end(&command);
}

/* ---- Kernels and the rest ---- */

static void before_launch(cl_kernel kernel) {
    fy_views_take_arguments(kernel);
    fy_read_back_note_launch();
}

cl_int fy_wrap_clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes, fy_sizes offset,
                                      fy_sizes items, fy_sizes group, WAITS) {
    before_launch(kernel);
    BEGIN(FY_OP_KERNEL, CL_COMMAND_NDRANGE_KERNEL, CL_FALSE, false);
    command.record.kernel = fy_number(kernel);
    bool succeeded = SUCCEEDS(clEnqueueNDRangeKernel, kernel, axes, offset, items, group);
    for (cl_uint axis = 0; succeeded && offset && axis < axes; axis++)
        command.record.flags |= offset[axis] ? FY_HAS_OFFSET : 0;
    return fy_command_end(&command);
}

cl_int fy_wrap_clEnqueueTask(cl_command_queue queue, cl_kernel kernel, WAITS) {
    before_launch(kernel);
    BEGIN(FY_OP_KERNEL, CL_COMMAND_TASK, CL_FALSE, false);
    command.record.kernel = fy_number(kernel);
    SUCCEEDS(clEnqueueTask, kernel);
    return fy_command_end(&command);
}

/* Commands of which only the order is recorded. The types are those between the queue and the wait list. */
#define DEFINE_OTHER(name, operation, type, ...)                                                              \
    cl_int fy_wrap_##name(FY_PARAMETERS(cl_command_queue, ##__VA_ARGS__), WAITS) {                            \
        cl_command_queue queue = first;                                                                       \
        BEGIN(operation, type, CL_FALSE, false);                                                              \
        fy_command_returned(&command, fy_next.name(FY_ARGUMENTS(cl_command_queue, ##__VA_ARGS__), wait_count, \
                                                   wait_list, command.event));                                \
        return fy_command_end(&command);                                                                      \
    }

DEFINE_OTHER(clEnqueueMarkerWithWaitList, FY_OP_MARKER, CL_COMMAND_MARKER)
DEFINE_OTHER(clEnqueueBarrierWithWaitList, FY_OP_BARRIER, CL_COMMAND_BARRIER)
DEFINE_OTHER(clEnqueueNativeKernel, FY_OP_HOST_CODE, CL_COMMAND_NATIVE_KERNEL, fy_native_kernel *, void *, size_t,
             cl_uint, const cl_mem *, const void **)
DEFINE_OTHER(clEnqueueMigrateMemObjects, FY_OP_OTHER, CL_COMMAND_MIGRATE_MEM_OBJECTS, cl_uint, const cl_mem *,
             cl_mem_migration_flags)
DEFINE_OTHER(clEnqueueSVMMigrateMem, FY_OP_OTHER, CL_COMMAND_SVM_MIGRATE_MEM, cl_uint, const void **, fy_sizes,
             cl_mem_migration_flags)
DEFINE_OTHER(clEnqueueAcquireGLObjects, FY_OP_HOST_CODE, CL_COMMAND_ACQUIRE_GL_OBJECTS, cl_uint, const cl_mem *)
DEFINE_OTHER(clEnqueueReleaseGLObjects, FY_OP_HOST_CODE, CL_COMMAND_RELEASE_GL_OBJECTS, cl_uint, const cl_mem *)
DEFINE_OTHER(clEnqueueAcquireEGLObjectsKHR, FY_OP_HOST_CODE, CL_COMMAND_ACQUIRE_EGL_OBJECTS_KHR, cl_uint,
             const cl_mem *)
DEFINE_OTHER(clEnqueueReleaseEGLObjectsKHR, FY_OP_HOST_CODE, CL_COMMAND_RELEASE_EGL_OBJECTS_KHR, cl_uint,
             const cl_mem *)

cl_int fy_wrap_clEnqueueSVMFree(cl_command_queue queue, cl_uint count, void **pointers, fy_svm_freer *freer, void *user,
                                WAITS) {
    /* The queue frees them in its own time, so for the analysis they just end. */
    for (cl_uint i = 0; !freer && pointers && i < count; i++) {
        fy_log_handle(fy_call_begin(false), pointers[i], FY_MEMORY, FY_RELEASE);
        fy_svm_remove(pointers[i]);
        fy_forget_contents(pointers[i]);
    }
    BEGIN(FY_OP_HOST_CODE, CL_COMMAND_SVM_FREE, CL_FALSE, false);
    SUCCEEDS(clEnqueueSVMFree, count, pointers, freer, user);
    return fy_command_end(&command);
}

/* The three commands of OpenCL 1.1 that lack a wait list or an event. */
#define DEFINE_OLD(name, operation, type, count, list, result, parameters, ...)                   \
    cl_int fy_wrap_##name parameters {                                                            \
        struct fy_enqueue command;                                                                \
        fy_command_begin(&command, operation, type, queue, CL_FALSE, false, count, list, result); \
        fy_command_returned(&command, fy_next.__VA_ARGS__);                                       \
        return fy_command_end(&command);                                                          \
    }
DEFINE_OLD(clEnqueueMarker, FY_OP_MARKER, CL_COMMAND_MARKER, 0, NULL, event, (cl_command_queue queue, cl_event *event),
           clEnqueueMarker(queue, event))
DEFINE_OLD(clEnqueueBarrier, FY_OP_BARRIER, CL_COMMAND_BARRIER, 0, NULL, NULL, (cl_command_queue queue),
           clEnqueueBarrier(queue))
DEFINE_OLD(clEnqueueWaitForEvents, FY_OP_BARRIER, CL_COMMAND_BARRIER, count, events, NULL,
           (cl_command_queue queue, cl_uint count, const cl_event *events),
           clEnqueueWaitForEvents(queue, count, events))
