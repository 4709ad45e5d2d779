/* Preloaded into a program, it attaches a layer in the middle of the run: at its LATE_AT-th read, write or launch.
 * LATE_RUN and LATE_RECORD are the layers' paths. With LATE_EVERY the accelerator goes off and on that often. */
#include "driver/calls.h"
#include "layer/attach/attach.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct fy_run_span *span;
static bool is_recording;
static unsigned long long accelerated_calls;

static void check(const char *failure) {
    if (failure) {
        fprintf(stderr, "cannot attach: %s\n", failure);
        _Exit(1);
    }
}

static void switch_accelerator(void) {
    struct fy_run_result result;
    if (!span) {
        check(fy_attach_run_begin(getenv("LATE_RUN"), &span));
        return;
    }
    fy_attach_run_end(span, &result);
    span = NULL;
    accelerated_calls += result.accelerated_calls;
}

static void detach(void) {
    if (is_recording)
        fy_attach_record_end();
    if (span)
        switch_accelerator();
    fprintf(stderr, "late: accelerated %llu\n", accelerated_calls);
}

static void attach(void) {
    cl_platform_id platforms[4];
    cl_uint count = 0;
    clGetPlatformIDs(4, platforms, &count);
    for (cl_uint i = 0; i < count; i++)
        check(fy_attach_driver(platforms[i]));
    if ((is_recording = getenv("LATE_RECORD")))
        check(fy_attach_record_begin(getenv("LATE_RECORD"), NULL));
    if (getenv("LATE_RUN"))
        switch_accelerator();
    atexit(detach);
}

static unsigned long setting(const char *name) {
    const char *text = getenv(name);
    return text ? strtoul(text, NULL, 10) : 0;
}

/* A callback may come here while another thread is switching, and must not wait for it. */
static void count_call(void) {
    static unsigned long calls;
    unsigned long every = setting("LATE_EVERY");
    if (pthread_mutex_trylock(&lock) != 0)
        return;
    if (++calls == setting("LATE_AT"))
        attach();
    else if (calls > setting("LATE_AT") && every && calls % every == 0)
        switch_accelerator();
    pthread_mutex_unlock(&lock);
}

#define DEFINE(name, ...)                                                                \
    FY_EXPORT cl_int counted_##name(FY_PARAMETERS(__VA_ARGS__)) __asm__(#name);          \
    cl_int counted_##name(FY_PARAMETERS(__VA_ARGS__)) {                                  \
        count_call();                                                                    \
        return ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))(FY_ARGUMENTS(__VA_ARGS__)); \
    }
DEFINE(clEnqueueReadBuffer, cl_command_queue, cl_mem, cl_bool, size_t, size_t, void *, FY_WAITS)
DEFINE(clEnqueueWriteBuffer, cl_command_queue, cl_mem, cl_bool, size_t, size_t, const void *, FY_WAITS)
DEFINE(clEnqueueNDRangeKernel, cl_command_queue, cl_kernel, cl_uint, fy_sizes, fy_sizes, fy_sizes, FY_WAITS)
