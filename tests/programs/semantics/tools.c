#include "semantics.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum shape shape_count(void) {
    return has_images() ? IMAGE + 1 : IMAGE;
}

cl_int transfer(struct transfer call) {
    const size_t zero[3] = {0};
    const size_t region[3] = {call.shape == IMAGE ? ROW_BYTES / 4 : ROW_BYTES, case_bytes / ROW_BYTES, 1};
#define ENQUEUE(function, ...)                                                                          \
    function(call.on ? call.on : queue, call.mem, call.blocks, __VA_ARGS__, call.host, call.wait_count, \
             call.wait_list, call.event)
    if (call.shape == LINEAR)
        return call.writes ? ENQUEUE(clEnqueueWriteBuffer, 0, case_bytes) : ENQUEUE(clEnqueueReadBuffer, 0, case_bytes);
    if (call.shape == RECTANGLE)
        return call.writes ? ENQUEUE(clEnqueueWriteBufferRect, zero, zero, region, 0, 0, 0, 0)
                           : ENQUEUE(clEnqueueReadBufferRect, zero, zero, region, 0, 0, 0, 0);
    return call.writes ? ENQUEUE(clEnqueueWriteImage, zero, region, 0, 0)
                       : ENQUEUE(clEnqueueReadImage, zero, region, 0, 0);
}

cl_command_type command_type(struct transfer call) {
    static const cl_command_type types[][2] = {
        [LINEAR] = {CL_COMMAND_READ_BUFFER, CL_COMMAND_WRITE_BUFFER},
        [RECTANGLE] = {CL_COMMAND_READ_BUFFER_RECT, CL_COMMAND_WRITE_BUFFER_RECT},
        [IMAGE] = {CL_COMMAND_READ_IMAGE, CL_COMMAND_WRITE_IMAGE},
    };
    return types[call.shape][call.writes];
}

void for_each_transfer(void (*check)(struct transfer call)) {
    void *host = host_array(case_bytes, 2);
    for (enum shape shape = LINEAR; shape < shape_count(); shape++) {
        for (int kind = 0; kind < 4; kind++) {
            struct transfer call = {.shape = shape,
                                    .mem = new_filled(shape, 0, 1),
                                    .host = fill(host, case_bytes, 2),
                                    .writes = kind & 1,
                                    .blocks = kind & 2};
            check(call);
            release(call.mem, NULL);
        }
    }
}

cl_mem new_filled(enum shape shape, cl_mem_flags flags, uint32_t seed) {
    void *host = fill(fresh_pages(case_bytes), case_bytes, seed);
    flags |= CL_MEM_COPY_HOST_PTR;
    cl_mem made = shape == IMAGE ? new_rgba_image(flags, ROW_BYTES / 4, case_bytes / ROW_BYTES, host)
                                 : new_buffer(flags, case_bytes, host);
    munmap(host, case_bytes);
    return made;
}

bool object_holds(enum shape shape, cl_mem mem, uint32_t seed, uint32_t added) {
    void *found = fresh_pages(case_bytes);
    OK(READ(.shape = shape, .mem = mem, .host = found, .blocks = true));
    bool matches = holds(found, case_bytes, seed, added);
    munmap(found, case_bytes);
    return matches;
}

bool has_moved(struct transfer call) {
    return call.writes ? object_holds(call.shape, call.mem, 2, 0) : holds(call.host, case_bytes, 1, 0);
}

bool has_changed_nothing(struct transfer call) {
    return object_holds(call.shape, call.mem, 1, 0) && holds(call.host, case_bytes, 2, 0);
}

void sleep_milliseconds(unsigned milliseconds) {
    usleep(milliseconds * 1000);
}

int wait_for(atomic_int *count) {
    for (double deadline = now() + 10; !*count && now() < deadline;)
        sleep_milliseconds(1);
    return *count;
}

void CL_CALLBACK count_event(cl_event event, cl_int status, void *count) {
    (void)event;
    OK(status);
    ++*(atomic_int *)count;
}

pthread_t start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

void join_thread(pthread_t thread) {
    EXPECT(pthread_join(thread, NULL) == 0);
}

static void *sleep_and_open(void *gate) {
    sleep_milliseconds(50);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    return NULL;
}

pthread_t open_soon(cl_event gate) {
    return start_thread(sleep_and_open, gate);
}

static void *run_background(void *argument) {
    struct background *job = argument;
    job->has_started = 1;
    OK(transfer(job->call));
    job->has_ended = 1;
    return NULL;
}

void start_background(struct background *job, struct transfer call) {
    call.blocks = true;
    job->call = call;
    job->has_started = job->has_ended = 0;
    job->thread = start_thread(run_background, job);
    EXPECT(wait_for(&job->has_started));
}

cl_int status_of(cl_event event) {
    QUERY(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, cl_int, status);
    return status;
}

void wait_and_release(cl_event event) {
    OK(clWaitForEvents(1, &event));
    OK(clReleaseEvent(event));
}

bool is_strict_driver(void) {
    char name[256];
    OK(clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL));
    return !strcmp(name, "Strict");
}

bool has_opencl_3(void) {
    char version[256];
    OK(clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof version, version, NULL));
    return version[strlen("OpenCL ")] >= '3';
}

static char **saved_variables;
static size_t saved_count;

void save_environment(void) {
    while (environ[saved_count])
        saved_count++;
    EXPECT(saved_variables = calloc(saved_count + 1, sizeof *saved_variables));
    for (size_t i = 0; i < saved_count; i++)
        EXPECT(saved_variables[i] = strdup(environ[i]));
}

bool ran_in_child(const char *setting) {
    if (getenv("CASE_IN_CHILD"))
        return false;
    /* The first of two variables with one name wins. */
    const char **variables = calloc(saved_count + 3, sizeof *variables);
    EXPECT(variables);
    variables[0] = "CASE_IN_CHILD=1";
    variables[1] = setting;
    memcpy(variables + (setting ? 2 : 1), saved_variables, saved_count * sizeof *variables);

    char *arguments[] = {"semantics", (char *)case_name, NULL};
    pid_t child;
    int status;
    EXPECT(posix_spawn(&child, "/proc/self/exe", NULL, NULL, arguments, (char **)variables) == 0);
    free(variables);
    EXPECT(waitpid(child, &status, 0) == child);
    EXPECT_CODE(status, 0);
    return true;
}
