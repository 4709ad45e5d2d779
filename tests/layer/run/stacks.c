/* Runs each step on a thread of its own. `measured` prints how many bytes of stack each has used. */
#include "semantics.h"

#include <limits.h>
#include <sys/mman.h>

#define STACK_BYTES (48 * KiB)
enum { PAINT = 0xA5 };

static void *host;

static void create_context(void) {
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = new_queue(0);
}

static void transfer_each_way(struct transfer call) {
    OK(transfer(call));
}

static void transfers(void) {
    for_each_transfer(transfer_each_way);
}

static void recycle(void) {
    for (int round = 0; round < 3; round++)
        release(new_buffer(0, case_bytes, NULL), new_buffer(CL_MEM_COPY_HOST_PTR, 2 * MiB, host));
}

static void create_unwritable(void) {
    release(new_filled(LINEAR, CL_MEM_HOST_NO_ACCESS, 1), NULL);
}

static void release_busy_queue(void) {
    cl_command_queue other = new_queue(0);
    OK(clEnqueueBarrierWithWaitList(other, 0, NULL, NULL));
    OK(clReleaseCommandQueue(other));
}

static void count_references(void) {
    QUERY(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT, cl_uint, references);
}

static void release_context(void) {
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseContext(context));
}

static const struct test_case steps[] = {
    CASE(create_context),    CASE(transfers),          CASE(recycle),
    CASE(create_unwritable), CASE(release_busy_queue), CASE(count_references),
    CASE(transfers),         CASE(release_context),    {0},
};

static char *top;

static void *run_step(void *step) {
    top = __builtin_frame_address(0);
    ((const struct test_case *)step)->run();
    return NULL;
}

static void run_steps(char *stack) {
    cl_context outer_context = context;
    cl_command_queue outer_queue = queue;
    host = host_array(case_bytes, 1);
    for (const struct test_case *step = steps; step->name; step++) {
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        OK(stack ? pthread_attr_setstack(&attributes, memset(stack, PAINT, STACK_BYTES), STACK_BYTES)
                 : pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN));
        OK(pthread_create(&thread, &attributes, run_step, (void *)step));
        join_thread(thread);
        pthread_attr_destroy(&attributes);
        char *deepest = stack;
        while (stack && *deepest == (char)PAINT)
            deepest++;
        if (stack)
            printf("%s %td\n", step->name, top - deepest);
    }
    context = outer_context;
    queue = outer_queue;
}

static void measured(void) {
    run_steps(fresh_pages(STACK_BYTES));
}

static void smallest(void) {
    /* As under a low `ulimit -s`. The driver has its threads by now. */
    pthread_attr_t usual;
    pthread_attr_init(&usual);
    OK(pthread_attr_setstacksize(&usual, (size_t)PTHREAD_STACK_MIN));
    OK(pthread_setattr_default_np(&usual));
    run_steps(NULL);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(measured), CASE(smallest), {0}};
    choose_size(16 * MiB, 2 * MiB);
    return run_cases((const struct test_case *[]){cases, NULL}, argc, argv);
}
