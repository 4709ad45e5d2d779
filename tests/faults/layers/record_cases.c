/* A signal handler calls exit while the recorder has its lists locked, and the program's clean-up has to get through.
 */
#include "attach.h"

#include "layer/record/recorder.h"

#include <signal.h>

static cl_context context;
static cl_command_queue queue;

static void clean_up(void) {
    CL(cl.clFinish(queue));
    CL(cl.clReleaseCommandQueue(queue));
    CL(cl.clReleaseContext(context));
    REQUIRE(held_objects() == 0, "%ld OpenCL objects are left", held_objects());
}

static void leave(int number) {
    (void)number;
    exit(0); /* NOLINT(bugprone-signal-handler): programs do it all the same */
}

int main(void) {
    attach(NULL);
    context = cl.clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = cl.clCreateCommandQueue(context, device, 0, NULL);
    atexit(clean_up);
    signal(SIGINT, leave);
    alarm(20);
    REQUIRE(fy_lists_lock(), "the lock is taken");
    raise(SIGINT);
    return 1;
}
