/* A large read into pinned memory starts at a cache line, and still looks like one command. */
#include "faults/layers/attach.h"

#include "base/tuning.h"
#include "driver/calls.h"

#define BYTES FY_SMALLEST_ALIGNED_READ_BYTES
enum { LINE = 64, OFFSET = 16, ROW_BYTES = 16384 };

static cl_icd_dispatch real;
static cl_command_queue shared_queue;
static cl_mem buffer;
static size_t misaligned_bytes;
static void (*after_next_read)(void);
static bool refuses_next_read, fails_next_wait;

static cl_int CL_API_CALL read_buffer(cl_command_queue on, cl_mem mem, cl_bool blocks, size_t offset, size_t bytes,
                                      void *to, cl_uint count, const cl_event *list, cl_event *event) {
    if (refuses_next_read) {
        refuses_next_read = false;
        return CL_INVALID_OPERATION;
    }
    misaligned_bytes += (uintptr_t)to % LINE ? bytes : 0;
    cl_int code = real.clEnqueueReadBuffer(on, mem, blocks, offset, bytes, to, count, list, event);
    void (*then)(void) = after_next_read;
    after_next_read = NULL;
    if (then)
        then();
    return code;
}

static cl_int CL_API_CALL read_image(cl_command_queue on, cl_mem mem, cl_bool blocks, fy_sizes origin, fy_sizes region,
                                     size_t row, size_t slice, void *to, cl_uint count, const cl_event *list,
                                     cl_event *event) {
    misaligned_bytes += (uintptr_t)to % LINE ? 4 * region[0] * region[1] : 0;
    return real.clEnqueueReadImage(on, mem, blocks, origin, region, row, slice, to, count, list, event);
}

static cl_int CL_API_CALL wait_for_events(cl_uint count, const cl_event *events) {
    cl_int code = real.clWaitForEvents(count, events);
    bool fails = fails_next_wait;
    fails_next_wait = false;
    return fails ? CL_OUT_OF_RESOURCES : code;
}

static void change_driver(cl_icd_dispatch *driver) {
    real = *driver;
    driver->clEnqueueReadBuffer = read_buffer;
    driver->clEnqueueReadImage = read_image;
    driver->clWaitForEvents = wait_for_events;
}

static void *clear_buffer(void *unused) {
    CL(cl.clEnqueueFillBuffer(shared_queue, buffer, &(uint32_t){0}, 4, 0, BYTES, 0, NULL, NULL));
    return unused;
}

static void clear_on_another_thread(void) {
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, clear_buffer, NULL) && !pthread_join(thread, NULL), "no thread");
}

static void refuse_next_read(void) {
    refuses_next_read = true;
}

static void expect_read(uint8_t *to, const uint8_t *wanted, size_t misaligned, cl_event *event) {
    memset(to - 1, 7, BYTES + 2);
    misaligned_bytes = 0;
    CL(cl.clEnqueueReadBuffer(shared_queue, buffer, CL_TRUE, 0, BYTES, to, 0, NULL, event));
    REQUIRE(!memcmp(to, wanted, BYTES) && to[-1] == 7 && to[BYTES] == 7, "wrong bytes");
    REQUIRE(misaligned_bytes == misaligned, "%zu bytes were misaligned, not %zu", misaligned_bytes, misaligned);
}

static void read_an_image(cl_context context, uint8_t *to, uint8_t *model) {
    const size_t region[3] = {ROW_BYTES / 4, BYTES / ROW_BYTES, 1};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = region[0], .image_height = region[1]};
    cl_mem image = cl.clCreateImage(context, CL_MEM_COPY_HOST_PTR, &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8},
                                    &shape, model, NULL);
    misaligned_bytes = 0;
    CL(cl.clEnqueueReadImage(shared_queue, image, CL_TRUE, (size_t[3]){0}, region, 0, 0, memset(to, 0, BYTES), 0, NULL,
                             NULL));
    REQUIRE(!memcmp(to, model, BYTES), "wrong pixels");
    REQUIRE(misaligned_bytes == (LINE - OFFSET) * region[1], "%zu bytes were misaligned", misaligned_bytes);
    CL(cl.clReleaseMemObject(image));
}

int main(void) {
    attach(change_driver);
    uint8_t *model = malloc(BYTES);
    uint8_t *block = aligned_alloc(LINE, BYTES + LINE);
    uint8_t *to = block + OFFSET;
    for (size_t i = 0; i < BYTES; i++)
        model[i] = (uint8_t)(i % 251 + 1);
    cl_context context = cl.clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    shared_queue = cl.clCreateCommandQueue(context, device, 0, NULL);
    buffer = cl.clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, model, NULL);
    for (int until_pinned = 0; until_pinned < 2; until_pinned++)
        CL(cl.clEnqueueReadBuffer(shared_queue, buffer, CL_TRUE, 0, BYTES, to, 0, NULL, NULL));

    expect_read(to, model, LINE - OFFSET, NULL);
    read_an_image(context, to, model);

    cl_event event;
    expect_read(to, model, BYTES, &event);
    CL(cl.clReleaseEvent(event));

    after_next_read = refuse_next_read;
    expect_read(to, model, LINE - OFFSET + BYTES, NULL);

    fails_next_wait = true;
    REQUIRE(cl.clEnqueueReadBuffer(shared_queue, buffer, CL_TRUE, 0, BYTES, to, 0, NULL, NULL) == CL_OUT_OF_RESOURCES,
            "a failed read passes for a good one");

    after_next_read = clear_on_another_thread;
    expect_read(to, memset(model, 0, BYTES), LINE - OFFSET + BYTES, NULL);

    CL(cl.clReleaseMemObject(buffer));
    CL(cl.clReleaseCommandQueue(shared_queue));
    CL(cl.clReleaseContext(context));
    free(block);
    free(model);
    return 0;
}
