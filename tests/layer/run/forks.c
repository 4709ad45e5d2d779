/* The child of a fork counts the calls that it passes on. If another thread was changing the records, it bypasses the
 * layer. */
#include "faults/layers/attach.h"

#include "layer/run/critical.h"
#include "layer/run/state.h"

#include <sys/wait.h>
#include <unistd.h>

#define BYTES (1 * MiB)

cl_int CL_API_CALL clInitLayer(cl_uint count, const cl_icd_dispatch *next, cl_uint *our_count,
                               const cl_icd_dispatch **ours);

static const cl_icd_dispatch *layer;
static fy_semaphore locked, forked;

static void *hold_lock(void *unused) {
    fy_lock();
    fy_semaphore_post(&locked);
    fy_semaphore_wait(&forked);
    fy_unlock();
    return unused;
}

static cl_context context;

/* It runs before the layer's own handler. */
static void call_in_child(void) {
    static char source[BYTES];
    alarm(10);
    if (!layer->clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, source, NULL))
        _exit(2);
}

static bool has_counted(void) {
    for (size_t i = 0; i < FY_COUNT(fy_row->counts); i++)
        if (fy_row->counts[i])
            return true;
    return false;
}

/* The child tells whether the layer has seen its call. */
static bool is_call_counted(void) {
    int status;
    pid_t child = fork();
    if (!child)
        _exit(has_counted());
    REQUIRE(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) < 2, "the child failed");
    return WEXITSTATUS(status);
}

int main(void) {
    setenv("CLFERRY_FORCE", "1", true);
    cl_platform_id platform;
    CL(clGetPlatformIDs(1, &platform, NULL));
    CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    REQUIRE(pthread_atfork(NULL, NULL, call_in_child) == 0, "there is no fork handler");
    cl_uint count;
    CL(clInitLayer(FY_TABLE_SLOTS, *(const cl_icd_dispatch **)platform, &count, &layer));
    context = layer->clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    REQUIRE(is_call_counted(), "a child with whole records has bypassed the layer");

    fy_thread thread;
    fy_semaphore_init(&locked);
    fy_semaphore_init(&forked);
    REQUIRE(fy_thread_start(&thread, "holder", hold_lock, NULL) == 0, "there is no thread");
    fy_semaphore_wait(&locked);
    REQUIRE(!is_call_counted(), "a child has used records that were being changed");
    fy_semaphore_post(&forked);
    fy_thread_join(thread);
    CL(layer->clReleaseContext(context));
    return 0;
}
