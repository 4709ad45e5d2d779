/* A plain OpenCL program runs through the layer that is linked in, and meets a fault in every place. It may see the
 * driver's failures but never the layer's own, gets the right bytes, and leaves nothing behind. A layer's state lasts
 * as long as its process, so each attempt has a child of its own. */
#include "attach.h"

#include "faults/usage.h"
#include "measure/random_data.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#define BYTES (512 * KiB)
enum { WIDTH = 512, HEIGHT = 256, MOST_MEMS = 4 };

static cl_context context;
static cl_command_queue queue;
static cl_mem mems[MOST_MEMS];
static cl_event event;
static void *svm;
static char source[BYTES], result[BYTES];

static bool may_retry(cl_int code, const char *call) {
    static int failures;
    struct fault fault = current_fault();
    REQUIRE(*fault.call && fault.resource == DRIVER && failures++ == 0, "%s gives %d", call, code);
    REQUIRE(code == CL_OUT_OF_RESOURCES, "%s gives %d, which is not the driver's code", call, code);
    return faults_relent();
}

static cl_int code;
#define STEP(call)                        \
    while ((code = (call)) != CL_SUCCESS) \
        if (!may_retry(code, #call))      \
    return
#define MAKE(variable, call, ...) STEP(((variable) = cl.call(__VA_ARGS__, &code), code))

static void release_mems(void) {
    for (size_t i = 0; i < MOST_MEMS; i++)
        if (mems[i])
            cl.clReleaseMemObject(mems[i]);
    memset(mems, 0, sizeof mems);
}

static void release_event(void) {
    if (event)
        cl.clReleaseEvent(event);
    event = NULL;
}

static cl_int expect_contents(cl_mem mem, const void *expected) {
    cl_int read = cl.clEnqueueReadBuffer(queue, mem, CL_TRUE, 0, BYTES, memset(result, 1, BYTES), 0, NULL, NULL);
    if (read == CL_SUCCESS)
        SAME(result, expected, BYTES);
    return read;
}

/* ---- Programs ---- */

static void transfer_lines(void) {
    MAKE(mems[0], clCreateBuffer, context, CL_MEM_READ_WRITE, BYTES, NULL);
    STEP(cl.clEnqueueWriteBuffer(queue, mems[0], CL_TRUE, 0, BYTES, source, 0, NULL, NULL));
    STEP(expect_contents(mems[0], source));
}

static sem_t called_back;

static void CL_CALLBACK on_event(cl_event done, cl_int status, void *user) {
    (void)done, (void)status, (void)user;
    sem_post(&called_back);
}

static cl_int await_event(void) {
    cl_int state = CL_COMPLETE;
    cl_int waited = cl.clWaitForEvents(1, &event);
    if (waited == CL_SUCCESS)
        waited = cl.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    return waited == CL_SUCCESS ? state : waited;
}

static void transfer_with_events(void) {
    cl_command_type type = 0;
    MAKE(mems[0], clCreateBuffer, context, CL_MEM_READ_WRITE, BYTES, NULL);
    STEP(cl.clEnqueueWriteBuffer(queue, mems[0], CL_FALSE, 0, BYTES, source, 0, NULL, &event));
    STEP(cl.clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
    REQUIRE(type == CL_COMMAND_WRITE_BUFFER || current_fault().mode == DEVICE_LOST, "the event is of another command");
    STEP(cl.clSetEventCallback(event, CL_COMPLETE, on_event, NULL));
    cl_event later;
    STEP(cl.clEnqueueReadBuffer(queue, mems[0], CL_FALSE, 0, BYTES, result, 1, &event, &later));
    release_event();
    event = later;
    STEP(await_event());
    SAME(result, source, BYTES);
    sem_wait(&called_back);
}

static void transfer_image(void) {
    const size_t origin[3] = {0};
    const size_t region[3] = {WIDTH, HEIGHT, 1};
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = WIDTH, .image_height = HEIGHT};
    MAKE(mems[0], clCreateImage, context, CL_MEM_COPY_HOST_PTR, &format, &shape, source);
    STEP(cl.clEnqueueReadImage(queue, mems[0], CL_TRUE, origin, region, 0, 0, result, 0, NULL, NULL));
    SAME(result, source, BYTES);
}

/* From the second round on the buffers come from the shelf. */
static void create_each_time(void) {
    static const char zeros[BYTES];
    for (int round = 0; round < 3; round++) {
        fy_random_data_fill(source, BYTES, (uint32_t)round);
        MAKE(mems[0], clCreateBuffer, context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, BYTES, source);
        MAKE(mems[1], clCreateBuffer, context, CL_MEM_READ_WRITE, BYTES, NULL);
        if (getenv("STRICT_DRIVER"))
            STEP(expect_contents(mems[1], zeros));
        STEP(cl.clEnqueueCopyBuffer(queue, mems[0], mems[1], 0, 0, BYTES, 0, NULL, NULL));
        STEP(expect_contents(mems[1], source));
        release_mems();
    }
}

static void create_unwritable_parent(void) {
    cl_mem_flags flags;
    MAKE(mems[0], clCreateBuffer, context, CL_MEM_HOST_READ_ONLY | CL_MEM_COPY_HOST_PTR, BYTES, source);
    MAKE(mems[1], clCreateSubBuffer, mems[0], 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, BYTES});
    STEP(cl.clGetMemObjectInfo(mems[0], CL_MEM_FLAGS, sizeof flags, &flags, NULL));
    REQUIRE(flags & CL_MEM_COPY_HOST_PTR, "the buffer has lost a flag");
    STEP(expect_contents(mems[1], source));
}

/* A handle that the driver refused to give must not be counted, or the buffer is shelved while the program holds it. */
static void retain_and_map(void) {
    void *mapped;
    for (int round = 0; round < 2; round++) {
        MAKE(mems[0], clCreateBuffer, context, CL_MEM_READ_WRITE, BYTES, NULL);
        STEP(cl.clRetainMemObject(mems[0]));
        mems[1] = mems[0];
        STEP(cl.clRetainCommandQueue(queue));
        cl.clReleaseCommandQueue(queue);
        STEP(cl.clRetainContext(context));
        cl.clReleaseContext(context);
        MAKE(mapped, clEnqueueMapBuffer, queue, mems[0], CL_TRUE, CL_MAP_WRITE, 0, BYTES, 0, NULL, NULL);
        memcpy(mapped, source, BYTES);
        STEP(cl.clEnqueueUnmapMemObject(queue, mems[0], mapped, 0, NULL, &event));
        STEP(cl.clRetainEvent(event));
        cl.clReleaseEvent(event);
        release_event();
        STEP(expect_contents(mems[0], source));
        release_mems();
    }
}

/* An earlier call that failed may still have set it. */
static cl_int set_user_event(void) {
    cl_int set = cl.clSetUserEventStatus(event, CL_COMPLETE);
    return set == CL_INVALID_OPERATION && *current_fault().call ? CL_SUCCESS : set;
}

static void use_svm_and_user_event(void) {
    MAKE(event, clCreateUserEvent, context);
    STEP(set_user_event());
    svm = cl.clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    transfer_lines();
}

/* The recorder adds an option to each build. This one is refused for its options, to be quick. */
static void build_in_vain(void) {
    const char *text = "kernel void nothing() {}";
    char options[64];
    cl_program program = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
    cl_int built = cl.clBuildProgram(program, 0, NULL, "-no-such-option", NULL, NULL);
    REQUIRE(built == CL_INVALID_BUILD_OPTIONS || built == CL_OUT_OF_RESOURCES, "the build gives %d", built);
    cl.clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_OPTIONS, sizeof options, options, NULL);
    CL(clReleaseProgram(program));
}

static const struct program {
    const char *name;
    void (*run)(void);
} programs[] = {
    {"lines", transfer_lines},
    {"events", transfer_with_events},
    {"image", transfer_image},
    {"each time", create_each_time},
    {"parent", create_unwritable_parent},
    {"handles", retain_and_map},
    {"svm", use_svm_and_user_event},
    {"build", build_in_vain},
};

/* ---- Attempts ---- */

static void open_and_run(const struct program *program) {
    MAKE(context, clCreateContext, NULL, 1, &device, NULL, NULL);
    MAKE(queue, clCreateCommandQueue, context, device, 0);
    program->run();
}

static void release_everything(void) {
    if (queue)
        clFinish(queue);
    release_mems();
    release_event();
    if (svm)
        cl.clSVMFree(context, svm);
    if (queue)
        cl.clReleaseCommandQueue(queue);
    if (context)
        cl.clReleaseContext(context);
}

static void attempt_here(const struct program *program) {
    attach(NULL);
    sem_init(&called_back, 0, 0);
    size_t descriptors = descriptor_count();
    faults_begin();
    open_and_run(program);
    release_everything();
    faults_end();
    SOON(held_objects() == 0, "%ld OpenCL objects are left", held_objects());
    /* The record of a queue stays for good: one allocation, and in the recorder a node of a tree. */
    SOON(held_allocations() <= 2, "%ld allocations are left", held_allocations());
    REQUIRE(descriptor_count() == descriptors, "a descriptor is left");
}

static void attempt(const void *argument) {
    const struct program *program = argument;
    doing = program->name;
    pid_t child = fork();
    if (child == 0) {
        attempt_here(program);
        _exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0, "the child has failed");
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2, "Usage: %s quick|full|thorough", argv[0]);
    choose_effort(argv[1]);
    fy_random_data_fill(source, BYTES, 9);
    scratch_folder();
    /* Loading it takes most of an attempt's time, and starts no thread yet. */
    dlopen(POCL_LIBRARY, RTLD_NOW);
    for (size_t i = 0; i < FY_COUNT(programs); i++)
        sweep(attempt, &programs[i]);
    report_sweeps();
    return 0;
}
