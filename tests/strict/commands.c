/* Transfers and kernels: checked, counted, held back, and then PoCL's. */
#include "state.h"

#define WAITS cl_uint wait_count, const cl_event *wait_list, cl_event *event

/* The body of every command. The arguments are PoCL's between the queue and the wait list. */
#define PASS_ON(call, blocks, ...)                                            \
    hold_back(queue);                                                         \
    cl_event done = NULL;                                                     \
    cl_int code = pocl.call(queue, __VA_ARGS__ wait_count, wait_list, &done); \
    return conclude(queue, code, done, blocks, event)

#define TRANSFER(call, use, bytes, ...)    \
    FAIL_IF_INJECTED(call);                \
    count_transfer(mem, use, bytes, host); \
    PASS_ON(call, blocks, mem, CL_FALSE, __VA_ARGS__, host, )

static void count_transfer(cl_mem mem, enum use use, size_t bytes, const void *host) {
    check_unmapped(mem, use);
    tallies.moved_bytes += bytes;
    if (!is_inside_mapping(host))
        tallies.pageable_bytes += bytes;
}

static size_t volume(const size_t *region) {
    return region[0] * region[1] * region[2];
}

static size_t image_bytes(cl_mem mem, const size_t *region) {
    size_t element_bytes = 0;
    pocl.clGetImageInfo(mem, CL_IMAGE_ELEMENT_SIZE, sizeof element_bytes, &element_bytes, NULL);
    return volume(region) * element_bytes;
}

#define TARGET cl_command_queue queue, cl_mem mem, cl_bool blocks

static cl_int write_buffer(TARGET, size_t offset, size_t bytes, const void *host, WAITS) {
    TRANSFER(clEnqueueWriteBuffer, WRITES, bytes, offset, bytes);
}

static cl_int read_buffer(TARGET, size_t offset, size_t bytes, void *host, WAITS) {
    TRANSFER(clEnqueueReadBuffer, READS, bytes, offset, bytes);
}

#define RECT                                                                                                          \
    const size_t *origin, const size_t *host_origin, const size_t *region, size_t row, size_t slice, size_t host_row, \
        size_t host_slice

static cl_int write_rect(TARGET, RECT, const void *host, WAITS) {
    TRANSFER(clEnqueueWriteBufferRect, WRITES, volume(region), origin, host_origin, region, row, slice, host_row,
             host_slice);
}

static cl_int read_rect(TARGET, RECT, void *host, WAITS) {
    TRANSFER(clEnqueueReadBufferRect, READS, volume(region), origin, host_origin, region, row, slice, host_row,
             host_slice);
}

static cl_int write_image(TARGET, const size_t *origin, const size_t *region, size_t row, size_t slice,
                          const void *host, WAITS) {
    TRANSFER(clEnqueueWriteImage, WRITES, image_bytes(mem, region), origin, region, row, slice);
}

static cl_int read_image(TARGET, const size_t *origin, const size_t *region, size_t row, size_t slice, void *host,
                         WAITS) {
    TRANSFER(clEnqueueReadImage, READS, image_bytes(mem, region), origin, region, row, slice);
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset,
                          size_t bytes, WAITS) {
    FAIL_IF_INJECTED(clEnqueueCopyBuffer);
    check_unmapped(from, READS);
    check_unmapped(to, WRITES);
    PASS_ON(clEnqueueCopyBuffer, CL_FALSE, from, to, from_offset, to_offset, bytes, );
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem mem, const void *pattern, size_t pattern_bytes, size_t offset,
                          size_t bytes, WAITS) {
    check_unmapped(mem, WRITES);
    PASS_ON(clEnqueueFillBuffer, CL_FALSE, mem, pattern, pattern_bytes, offset, bytes, );
}

static cl_int marker(cl_command_queue queue, WAITS) {
    FAIL_IF_INJECTED(clEnqueueMarkerWithWaitList);
    PASS_ON(clEnqueueMarkerWithWaitList, CL_FALSE, );
}

static cl_int barrier(cl_command_queue queue, WAITS) {
    FAIL_IF_INJECTED(clEnqueueBarrierWithWaitList);
    PASS_ON(clEnqueueBarrierWithWaitList, CL_FALSE, );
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
} arguments;

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t bytes, const void *value) {
    if (value && bytes == sizeof(cl_mem) && is_memory_object(*(const cl_mem *)value) &&
        arguments.count < sizeof arguments.buffers / sizeof(cl_mem))
        arguments.buffers[arguments.count++] = *(const cl_mem *)value;
    return pocl.clSetKernelArg(kernel, index, bytes, value);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *offset, const size_t *items,
                     const size_t *group, WAITS) {
    while (arguments.count)
        check_unmapped(arguments.buffers[--arguments.count], READS);
    PASS_ON(clEnqueueNDRangeKernel, CL_FALSE, kernel, axes, offset, items, group, );
}

static cl_program create_program(cl_context context, cl_uint count, const char **sources, const size_t *lengths,
                                 cl_int *result) {
    return capture(pocl.clCreateProgramWithSource(context, count, sources, lengths, result));
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *result) {
    return capture(pocl.clCreateKernel(program, name, result));
}

void install_commands(void) {
    table.clEnqueueWriteBuffer = write_buffer;
    table.clEnqueueReadBuffer = read_buffer;
    table.clEnqueueWriteBufferRect = write_rect;
    table.clEnqueueReadBufferRect = read_rect;
    table.clEnqueueWriteImage = write_image;
    table.clEnqueueReadImage = read_image;
    table.clEnqueueCopyBuffer = copy_buffer;
    table.clEnqueueFillBuffer = fill_buffer;
    table.clEnqueueMarkerWithWaitList = marker;
    table.clEnqueueBarrierWithWaitList = barrier;
    table.clEnqueueSVMMap = svm_map;
    table.clEnqueueSVMUnmap = svm_unmap;
    table.clSetKernelArg = set_argument;
    table.clEnqueueNDRangeKernel = launch;
    table.clCreateProgramWithSource = create_program;
    table.clCreateKernel = create_kernel;
}
