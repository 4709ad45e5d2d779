/* Programs that the pin cache and deferred writes speed up. test_guest.py checks the statistics. */
#include "harness.h"

#include <sys/mman.h>

enum { FRAMES = 8 };

/* Larger than the allocator would keep by itself. */
static void fresh_arrays_for_each_frame(void) {
    const size_t bytes = 33 * MiB;
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, bytes, NULL);
    for (uint32_t frame = 0; frame < FRAMES / 2; frame++) {
        char *source = calloc(1, bytes);
        char *result = malloc(bytes);
        upload(queue, buffer, fill(source, MiB, frame), bytes);
        download(queue, buffer, result, bytes);
        EXPECT(!memcmp(source, result, bytes));
        free(source);
        free(result);
    }
    release(buffer, NULL);
}

static void non_blocking_calls(void) {
    const size_t bytes = 2 * MiB;
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, bytes, NULL);
    void *host = host_array(bytes, 1);
    for (int frame = 0; frame < FRAMES; frame++) {
        OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, bytes, host, 0, NULL, NULL));
        launch(queue, buffer, buffer, bytes);
        OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, bytes, host, 0, NULL, NULL));
        OK(clFinish(queue));
    }
    EXPECT(holds(host, bytes, 1, FRAMES));
    release(buffer, NULL);
}

static void buffers_created_as_copies(void) {
    const size_t bytes = 2 * MiB;
    void *host = host_array(bytes, 0);
    for (uint32_t frame = 0; frame < FRAMES; frame++) {
        cl_mem buffer = new_buffer(CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, bytes, fill(host, bytes, frame));
        download(queue, buffer, memset(host, 0, bytes), bytes);
        EXPECT(holds(host, bytes, frame, 0));
        release(buffer, NULL);
    }
}

static void shared_memory(void) {
    const size_t bytes = 2 * MiB;
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, bytes, NULL);
    void *host = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int frame = 0; frame < FRAMES; frame++)
        upload(queue, buffer, host, bytes);
    release(buffer, NULL);
}

static void migrations(void) {
    cl_mem buffers[] = {new_buffer(CL_MEM_READ_WRITE, KiB, NULL), new_buffer(CL_MEM_READ_WRITE, KiB, NULL)};
    cl_event done;
    OK(clEnqueueMigrateMemObjects(queue, 1, buffers, 0, 0, NULL, NULL));
    OK(clEnqueueMigrateMemObjects(queue, 2, buffers, 0, 0, NULL, &done));
    EXPECT_CODE(clEnqueueMigrateMemObjects(queue, 0, buffers, 0, 0, NULL, NULL), CL_INVALID_VALUE);
    EXPECT_CODE(clEnqueueMigrateMemObjects(queue, 1, buffers, 1 << 9, 0, NULL, NULL), CL_INVALID_VALUE);
    OK(clWaitForEvents(1, &done));
    QUERY(clGetEventInfo, done, CL_EVENT_COMMAND_TYPE, cl_command_type, type);
    EXPECT(type == CL_COMMAND_MIGRATE_MEM_OBJECTS);
    OK(clReleaseEvent(done));
    release(buffers[0], buffers[1]);
}

/* ---- Deferred writes ---- */

enum { SMALL = 4096 };

static void expect_on(cl_command_queue on, cl_mem buffer, uint32_t seed, uint32_t added) {
    uint32_t words[SMALL / 4];
    download(on, buffer, words, SMALL);
    EXPECT(holds(words, SMALL, seed, added));
}

static void small_writes_from_one_array(void) {
    cl_mem buffers[] = {new_buffer(CL_MEM_READ_WRITE, SMALL, NULL), new_buffer(CL_MEM_READ_WRITE, SMALL, NULL)};
    void *host = host_array(SMALL, 0);
    for (uint32_t frame = 0; frame < 100; frame++) {
        for (uint32_t i = 0; i < 2; i++)
            upload(queue, buffers[i], fill(host, SMALL, frame + i), SMALL);
        memset(host, 0, SMALL);
        launch(queue, buffers[0], buffers[0], SMALL);
        expect_on(queue, buffers[0], frame, 1);
        expect_on(queue, buffers[1], frame + 1, 0);
    }
    release(buffers[0], buffers[1]);
}

/* These are copied to pinned memory, from which the driver reads only when the command runs. */
static void larger_writes_from_one_array(void) {
    const size_t bytes = 60 * KiB;
    cl_mem buffers[5];
    void *host = host_array(bytes, 0);
    for (uint32_t i = 0; i < COUNT(buffers); i++)
        buffers[i] = new_buffer(CL_MEM_READ_WRITE, bytes, NULL);
    for (uint32_t frame = 0; frame < 20; frame++) {
        for (uint32_t i = 0; i < COUNT(buffers); i++)
            upload(queue, buffers[i], fill(host, bytes, frame + i), bytes);
        for (uint32_t i = 0; i < COUNT(buffers); i++) {
            download(queue, buffers[i], host, bytes);
            EXPECT(holds(host, bytes, frame + i, 0));
        }
    }
    for (uint32_t i = 0; i < COUNT(buffers); i++)
        release(buffers[i], NULL);
}

static void small_write_then_another_queue(void) {
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, SMALL, NULL);
    for (uint32_t frame = 0; frame < FRAMES; frame++) {
        OK(clFinish(queue));
        upload(queue, buffer, host_array(SMALL, frame), SMALL);
        cl_command_queue other = new_queue(0);
        expect_on(other, buffer, frame, 0);
        OK(clReleaseCommandQueue(other));
    }
    release(buffer, NULL);
}

/* The program counts on the write to wait for the read before it. */
static void small_write_behind_a_read(void) {
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, SMALL, host_array(SMALL, 1));
    void *result = host_array(SMALL, 0);
    OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, SMALL, result, 0, NULL, NULL));
    upload(queue, buffer, host_array(SMALL, 2), SMALL);
    EXPECT(holds(result, SMALL, 1, 0));
    release(buffer, NULL);
}

static void small_write_to_host_memory(void) {
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, SMALL, host_array(SMALL, 0));
    upload(queue, buffer, host_array(SMALL, 1), SMALL);
    expect_on(queue, buffer, 1, 0);
    release(buffer, NULL);
}

/* The CPU may not read coarse-grained SVM that is not mapped. */
static void small_write_from_svm(void) {
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, SMALL, NULL);
    void *svm = clSVMAlloc(context, CL_MEM_READ_WRITE, SMALL, 0);
    EXPECT(svm);
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, svm, host_array(SMALL, 1), SMALL, 0, NULL, NULL));
    OK(clFinish(queue));
    upload(queue, buffer, svm, SMALL);
    expect_on(queue, buffer, 1, 0);
    clSVMFree(context, svm);
    release(buffer, NULL);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(fresh_arrays_for_each_frame),
        CASE(non_blocking_calls),
        CASE(buffers_created_as_copies),
        CASE(shared_memory),
        CASE(migrations),
        CASE(small_writes_from_one_array),
        CASE(small_write_then_another_queue),
        CASE(small_write_behind_a_read),
        CASE(small_write_to_host_memory),
        CASE(small_write_from_svm),
        CASE(larger_writes_from_one_array),
        {0},
    };
    return run_cases((const struct test_case *const[]){cases, NULL}, argc, argv);
}
