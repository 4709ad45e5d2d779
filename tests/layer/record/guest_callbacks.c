/* Callbacks that call OpenCL or wait for the program. rusticl holds an event's lock while it runs the event's. */
#include "guest.h"

#include <semaphore.h>

static char host[4 * KiB];
static cl_mem data;
static cl_event earlier;
static sem_t entered, may_return, returned;

/* Calls `callback` at the end of a read on `on`, which is behind a gate until the callback has been set. */
static void read_and_call(cl_command_queue on, void(CL_CALLBACK *callback)(cl_event, cl_int, void *)) {
    cl_event gate = new_gate();
    cl_event read;
    OK(clEnqueueReadBuffer(on, data, CL_FALSE, 0, sizeof host, host, 1, &gate, &read));
    OK(clSetEventCallback(read, CL_COMPLETE, callback, on));
    OK(clFlush(on));
    open_and_release(gate);
    OK(clReleaseEvent(read));
}

static void begin(void) {
    EXPECT(sem_init(&entered, 0, 0) == 0 && sem_init(&may_return, 0, 0) == 0 && sem_init(&returned, 0, 0) == 0);
    data = new_buffer(0, sizeof host, NULL);
    OK(clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, sizeof host, host, 0, NULL, &earlier));
}

static void end(void) {
    sem_wait(&returned);
    OK(clReleaseEvent(earlier));
    release(data, NULL);
}

static void poll_and_signal(void) {
    QUERY(clGetEventInfo, earlier, CL_EVENT_COMMAND_EXECUTION_STATUS, cl_int, status);
    EXPECT(status == CL_COMPLETE);
    open_and_release(new_gate());
}

static void CL_CALLBACK poll_in_callback(cl_event event, cl_int status, void *user) {
    (void)event, (void)status, (void)user;
    poll_and_signal();
    sem_post(&returned);
}

static void callback_polls_another_event(void) {
    begin();
    read_and_call(queue, poll_in_callback);
    end();
}

static void CL_CALLBACK wait_in_callback(cl_event event, cl_int status, void *user) {
    (void)event, (void)status, (void)user;
    sem_post(&entered);
    sem_wait(&may_return);
    sem_post(&returned);
}

static void callback_waits_for_a_thread_that_calls(void) {
    begin();
    cl_command_queue other = new_queue(0);
    read_and_call(other, wait_in_callback);
    sem_wait(&entered);
    poll_and_signal();
    OK(clWaitForEvents(1, &earlier));
    sem_post(&may_return);
    OK(clFinish(other));
    OK(clReleaseCommandQueue(other));
    end();
}

static void CL_CALLBACK poll_in_destructor(cl_mem mem, void *user) {
    (void)mem, (void)user;
    poll_and_signal();
    sem_post(&returned);
}

/* The command has the last handle of the buffer. */
static void destructor_polls_an_event(void) {
    begin();
    cl_event gate = new_gate();
    cl_mem doomed = new_buffer(0, sizeof host, NULL);
    OK(clSetMemObjectDestructorCallback(doomed, poll_in_destructor, NULL));
    OK(clEnqueueWriteBuffer(queue, doomed, CL_FALSE, 0, sizeof host, host, 1, &gate, NULL));
    OK(clReleaseMemObject(doomed));
    open_and_release(gate);
    OK(clFinish(queue));
    end();
}

const struct test_case callback_cases[] = {CASE(callback_polls_another_event),
                                           CASE(callback_waits_for_a_thread_that_calls),
                                           CASE(destructor_polls_an_event),
                                           {0}};
