/* What the accelerator has to let go of, and when. The first release makes buffers of this size recur. */
#include "attach.h"

#include <unistd.h>

#define BYTES (1 * MiB)

static cl_context context;
static cl_command_queue queue;
static char source[BYTES];

static cl_mem new_mem(void) {
    cl_int code;
    cl_mem mem = cl.clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, &code);
    CL(code);
    return mem;
}

/* A driver that allocates at first use, and has no room for this buffer while any ring is mapped. */
static cl_icd_dispatch real;
static cl_mem unplaced;

static cl_int CL_API_CALL write_if_room(cl_command_queue on, cl_mem mem, cl_bool blocks, size_t offset, size_t bytes,
                                        const void *from, cl_uint count, const cl_event *list, cl_event *event) {
    if (mem == unplaced && held_mappings())
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return real.clEnqueueWriteBuffer(on, mem, blocks, offset, bytes, from, count, list, event);
}

/* Keeps a thread inside its transfer, before that has used the ring. */
static _Thread_local bool is_held_back;
static atomic_bool is_waiting, may_go;

static cl_int CL_API_CALL wait_when_let(cl_uint count, const cl_event *list) {
    if (is_held_back)
        is_waiting = true;
    while (is_held_back && !may_go)
        fy_nap();
    return real.clWaitForEvents(count, list);
}

static void make_lazy(cl_icd_dispatch *driver) {
    real = *driver;
    driver->clEnqueueWriteBuffer = write_if_room;
    driver->clWaitForEvents = wait_when_let;
}

static void a_transfer_without_memory_frees_its_own_ring(void) {
    cl_mem mem = new_mem();
    CL(cl.clEnqueueWriteBuffer(queue, mem, CL_TRUE, 0, BYTES, source, 0, NULL, NULL));
    REQUIRE(held_mappings(), "there is no ring");
    unplaced = mem;
    CL(cl.clEnqueueWriteBuffer(queue, mem, CL_TRUE, 0, BYTES, source, 0, NULL, NULL));
    unplaced = NULL;
    CL(cl.clReleaseMemObject(mem));
}

static void *transfer_slowly(void *mem) {
    cl_command_queue own = cl.clCreateCommandQueue(context, device, 0, NULL);
    is_held_back = true;
    CL(cl.clEnqueueWriteBuffer(own, mem, CL_TRUE, 0, BYTES, source, 0, NULL, NULL));
    CL(cl.clReleaseCommandQueue(own));
    return NULL;
}

static void the_ring_is_freed_beside_another_call_and_a_user_event(void) {
    pthread_t thread;
    cl_mem mem = new_mem();
    cl_mem other = new_mem();
    CL(cl.clEnqueueWriteBuffer(queue, mem, CL_TRUE, 0, BYTES, source, 0, NULL, NULL));
    REQUIRE(held_mappings() && pthread_create(&thread, NULL, transfer_slowly, other) == 0, "there is no ring");
    SOON(is_waiting, "the other transfer has not begun");
    cl_event unset = cl.clCreateUserEvent(context, NULL);
    unplaced = mem;
    CL(cl.clEnqueueWriteBuffer(queue, mem, CL_TRUE, 0, BYTES, source, 0, NULL, NULL));
    CL(cl.clSetUserEventStatus(unset, CL_COMPLETE));
    may_go = true;
    pthread_join(thread, NULL);
    unplaced = NULL;
    CL(cl.clReleaseEvent(unset));
    CL(cl.clReleaseMemObject(mem));
    CL(cl.clReleaseMemObject(other));
}

static atomic_bool has_called_back;

static void CL_CALLBACK call_back_slowly(cl_event event, cl_int status, void *user) {
    (void)event, (void)status, (void)user;
    fy_nap();
    has_called_back = true;
}

/* The transfer ends on the spot, so its callback is relayed. A wait gives up on that only after 50 ms. */
static void waits_let_relayed_callbacks_end(void) {
    cl_mem mem = new_mem();
    for (int manner = 0; manner < 3; manner++) {
        cl_event event;
        cl_command_type type;
        has_called_back = false;
        CL(cl.clEnqueueWriteBuffer(queue, mem, CL_FALSE, 0, BYTES, source, 0, NULL, &event));
        CL(clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
        CL(cl.clSetEventCallback(event, CL_COMPLETE, call_back_slowly, NULL));
        double began = fy_seconds();
        if (manner == 0)
            CL(cl.clFinish(queue));
        else if (manner == 1)
            CL(cl.clWaitForEvents(1, &event));
        else
            CL(cl.clEnqueueReadBuffer(queue, mem, CL_TRUE, 0, 1, source, 0, NULL, NULL));
        REQUIRE(type != CL_COMMAND_MARKER || has_called_back || fy_seconds() - began >= 0.05, "the callback is late");
        SOON(has_called_back, "the callback is lost");
        CL(cl.clReleaseEvent(event));
    }
    CL(cl.clReleaseMemObject(mem));
}

static atomic_bool is_freed;

static void CL_CALLBACK note_freeing(cl_mem mem, void *user) {
    (void)mem, (void)user;
    is_freed = true;
}

/* The callback is set past the layer, which would not shelve the buffer otherwise. */
static cl_mem new_watched_mem(void) {
    cl_mem mem = new_mem();
    is_freed = false;
    CL(clSetMemObjectDestructorCallback(mem, note_freeing, NULL));
    return mem;
}

static void an_idle_buffer_goes_back_to_the_driver(void) {
    CL(cl.clReleaseMemObject(new_watched_mem()));
    double began = fy_seconds();
    while (!is_freed) {
        REQUIRE(fy_seconds() - began < 60, "the shelf keeps it for good");
        usleep(20000);
    }
    REQUIRE(fy_seconds() - began > 1, "it was never shelved");
}

static cl_mem left_for_exit;

/* It runs after the layer's own handler. */
static void a_release_at_exit_reaches_the_driver(void) {
    CL(cl.clReleaseMemObject(left_for_exit));
    CL(cl.clFinish(queue));
    SOON(is_freed, "a buffer was shelved during exit");
    CL(cl.clReleaseCommandQueue(queue));
    CL(cl.clReleaseContext(context));
    REQUIRE(held_objects() == 0, "%ld OpenCL objects are left", held_objects());
}

int main(void) {
    attach(make_lazy);
    atexit(a_release_at_exit_reaches_the_driver);
    context = cl.clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = cl.clCreateCommandQueue(context, device, 0, NULL);
    a_transfer_without_memory_frees_its_own_ring();
    the_ring_is_freed_beside_another_call_and_a_user_event();
    waits_let_relayed_callbacks_end();
    an_idle_buffer_goes_back_to_the_driver();
    left_for_exit = new_watched_mem();
    return 0;
}
