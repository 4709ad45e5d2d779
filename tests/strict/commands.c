/* Copies, fills and kernels: checked, counted, held back, and then PoCL's. */
#include "state.h"

#include <stdlib.h>
#include <string.h>

#define COPY(call, ...)             \
    FAIL_IF_INJECTED(call);         \
    FAIL_IF_FOR_KERNELS_ONLY(from); \
    FAIL_IF_FOR_KERNELS_ONLY(to);   \
    check_unmapped(from, READS);    \
    check_unmapped(to, WRITES);     \
    PASS_ON(call, CL_FALSE, from, to, __VA_ARGS__, )

#define PAIR cl_command_queue queue, cl_mem from, cl_mem to

static cl_int copy_buffer(PAIR, size_t from_offset, size_t to_offset, size_t bytes, WAITS) {
    COPY(clEnqueueCopyBuffer, from_offset, to_offset, bytes);
}

static cl_int copy_rect(PAIR, const size_t *from_origin, const size_t *to_origin, const size_t *region, size_t from_row,
                        size_t from_slice, size_t to_row, size_t to_slice, WAITS) {
    COPY(clEnqueueCopyBufferRect, from_origin, to_origin, region, from_row, from_slice, to_row, to_slice);
}

static cl_int copy_image(PAIR, const size_t *from_origin, const size_t *to_origin, const size_t *region, WAITS) {
    COPY(clEnqueueCopyImage, from_origin, to_origin, region);
}

static cl_int copy_image_to_buffer(PAIR, const size_t *origin, const size_t *region, size_t offset, WAITS) {
    COPY(clEnqueueCopyImageToBuffer, origin, region, offset);
}

static cl_int copy_buffer_to_image(PAIR, size_t offset, const size_t *origin, const size_t *region, WAITS) {
    COPY(clEnqueueCopyBufferToImage, offset, origin, region);
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem mem, const void *pattern, size_t pattern_bytes, size_t offset,
                          size_t bytes, WAITS) {
    FAIL_IF_FOR_KERNELS_ONLY(mem);
    check_unmapped(mem, WRITES);
    PASS_ON(clEnqueueFillBuffer, CL_FALSE, mem, pattern, pattern_bytes, offset, bytes, );
}

static cl_int fill_image(cl_command_queue queue, cl_mem mem, const void *colour, const size_t origin[3],
                         const size_t region[3], WAITS) {
    check_unmapped(mem, WRITES);
    PASS_ON(clEnqueueFillImage, CL_FALSE, mem, colour, origin, region, );
}

static cl_int migrate(cl_command_queue queue, cl_uint count, const cl_mem *mems, cl_mem_migration_flags flags, WAITS) {
    if (count == 1 && getenv("STRICT_KEEPS_LISTS") &&
        (uintptr_t)mems - (uintptr_t)__builtin_frame_address(0) < 64 << 10)
        violation("a migration's list lies on the stack");
    PASS_ON(clEnqueueMigrateMemObjects, CL_FALSE, count, mems, flags, );
}

/* On an out-of-order queue an empty wait list means all earlier commands, and a gate would change that. */
static cl_int synchronise(__typeof__(clEnqueueMarkerWithWaitList) *call, cl_command_queue queue, WAITS) {
    cl_command_queue_properties properties = 0;
    pocl.clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    struct hold hold = {.queue = queue, .list = wait_list};
    if (wait_count || !(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE))
        hold = hold_back(queue, wait_count, wait_list);
    cl_event done = NULL;
    cl_int code = call(queue, hold.count, hold.list, &done);
    return conclude(hold, code, done, CL_FALSE, event);
}

static cl_int marker(cl_command_queue queue, WAITS) {
    FAIL_IF_INJECTED(clEnqueueMarkerWithWaitList);
    return synchronise(pocl.clEnqueueMarkerWithWaitList, queue, wait_count, wait_list, event);
}

static cl_int barrier(cl_command_queue queue, WAITS) {
    FAIL_IF_INJECTED(clEnqueueBarrierWithWaitList);
    return synchronise(pocl.clEnqueueBarrierWithWaitList, queue, wait_count, wait_list, event);
}

static cl_int old_marker(cl_command_queue queue, cl_event *event) {
    return event ? marker(queue, 0, NULL, event) : CL_INVALID_VALUE;
}

static cl_int old_barrier(cl_command_queue queue) {
    return barrier(queue, 0, NULL, NULL);
}

static cl_int old_wait(cl_command_queue queue, cl_uint count, const cl_event *events) {
    return count && events ? barrier(queue, count, events, NULL) : CL_INVALID_VALUE;
}

static cl_int svm_copy(cl_command_queue queue, cl_bool blocks, void *to, const void *from, size_t bytes, WAITS) {
    PASS_ON(clEnqueueSVMMemcpy, blocks, CL_FALSE, to, from, bytes, );
}

static cl_int svm_fill(cl_command_queue queue, void *to, const void *pattern, size_t pattern_bytes, size_t bytes,
                       WAITS) {
    PASS_ON(clEnqueueSVMMemFill, CL_FALSE, to, pattern, pattern_bytes, bytes, );
}

static cl_int svm_migrate(cl_command_queue queue, cl_uint count, const void **pointers, const size_t *sizes,
                          cl_mem_migration_flags flags, WAITS) {
    PASS_ON(clEnqueueSVMMigrateMem, CL_FALSE, count, pointers, sizes, flags, );
}

static cl_int svm_map(cl_command_queue queue, cl_bool blocks, cl_map_flags flags, void *pointer, size_t bytes, WAITS) {
    PASS_ON(clEnqueueSVMMap, blocks, CL_FALSE, flags, pointer, bytes, );
}

static cl_int svm_unmap(cl_command_queue queue, void *pointer, WAITS) {
    PASS_ON(clEnqueueSVMUnmap, CL_FALSE, pointer, );
}

/* The buffers that this thread has set as arguments since its last launch. */
static _Thread_local struct {
    cl_mem buffers[16];
    size_t count;
    size_t svm_bytes;
} arguments;

void forget_argument(cl_mem mem) {
    for (size_t i = arguments.count; i-- > 0;)
        if (arguments.buffers[i] == mem)
            arguments.buffers[i] = arguments.buffers[--arguments.count];
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t bytes, const void *value) {
    if (value && bytes == sizeof(cl_mem))
        fill_at_first_use(*(const cl_mem *)value);
    if (value && bytes == sizeof(cl_mem) && look_up(*(const cl_mem *)value).mem &&
        arguments.count < sizeof arguments.buffers / sizeof(cl_mem))
        arguments.buffers[arguments.count++] = *(const cl_mem *)value;
    return pocl.clSetKernelArg(kernel, index, bytes, value);
}

static cl_int set_svm_argument(cl_kernel kernel, cl_uint index, const void *pointer) {
    arguments.svm_bytes += svm_bytes(pointer);
    return pocl.clSetKernelArgSVMPointer(kernel, index, pointer);
}

static void count_pass(size_t bytes, bool is_shared) {
    *(is_shared && is(BUS) ? &tallies.kernel_bus_bytes : &tallies.kernel_bytes) += bytes;
}

/* It goes by the whole program's source. */
static bool uses_atomics(cl_kernel kernel) {
    cl_program program = NULL;
    size_t bytes = 0;
    pocl.clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, NULL);
    pocl.clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &bytes);
    char *source = calloc(bytes + 1, 1);
    pocl.clGetProgramInfo(program, CL_PROGRAM_SOURCE, bytes, source, NULL);
    bool uses = strstr(source, "atomic_") || strstr(source, "atom_");
    free(source);
    return uses;
}

static void check_arguments(cl_kernel kernel) {
    size_t host_bytes = arguments.svm_bytes;
    while (arguments.count) {
        struct object object = look_up(arguments.buffers[--arguments.count]);
        check_unmapped(object.mem, READS);
        count_pass(object.bytes, object.is_shared);
        /* Where plain buffers are shared, they are the device's own memory all the same. */
        bool asks_for_host = object.flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR);
        host_bytes += object.is_shared && (asks_for_host || !is(SHARES_PLAIN)) ? object.bytes : 0;
    }
    tallies.kernel_host_bytes += host_bytes;
    if (host_bytes && is(LACKS_HOST_ATOMICS) && uses_atomics(kernel))
        violation("a kernel with atomics is given host memory");
    count_pass(arguments.svm_bytes, true);
    arguments.svm_bytes = 0;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *offset, const size_t *items,
                     const size_t *group, WAITS) {
    check_arguments(kernel);
    PASS_ON(clEnqueueNDRangeKernel, CL_FALSE, kernel, axes, offset, items, group, );
}

static cl_int task(cl_command_queue queue, cl_kernel kernel, WAITS) {
    check_arguments(kernel);
    PASS_ON(clEnqueueTask, CL_FALSE, kernel, );
}

static cl_int native_kernel(cl_command_queue queue, void(CL_CALLBACK *function)(void *), void *block, size_t bytes,
                            cl_uint count, const cl_mem *mems, const void **places, WAITS) {
    PASS_ON(clEnqueueNativeKernel, CL_FALSE, function, block, bytes, count, mems, places, );
}

void install_commands(void) {
    table.clEnqueueCopyBuffer = copy_buffer;
    table.clEnqueueCopyBufferRect = copy_rect;
    table.clEnqueueCopyImage = copy_image;
    table.clEnqueueCopyImageToBuffer = copy_image_to_buffer;
    table.clEnqueueCopyBufferToImage = copy_buffer_to_image;
    table.clEnqueueFillBuffer = fill_buffer;
    table.clEnqueueFillImage = fill_image;
    table.clEnqueueMigrateMemObjects = migrate;
    table.clEnqueueMarkerWithWaitList = marker;
    table.clEnqueueBarrierWithWaitList = barrier;
    table.clEnqueueMarker = old_marker;
    table.clEnqueueBarrier = old_barrier;
    table.clEnqueueWaitForEvents = old_wait;
    table.clEnqueueSVMMemcpy = svm_copy;
    table.clEnqueueSVMMemFill = svm_fill;
    table.clEnqueueSVMMigrateMem = pocl.clEnqueueSVMMigrateMem ? svm_migrate : NULL;
    table.clEnqueueSVMMap = svm_map;
    table.clEnqueueSVMUnmap = svm_unmap;
    table.clSetKernelArg = set_argument;
    table.clSetKernelArgSVMPointer = set_svm_argument;
    table.clEnqueueNDRangeKernel = launch;
    table.clEnqueueTask = task;
    table.clEnqueueNativeKernel = native_kernel;
}
