/* Calls that do not wait bare, made while the device's only thread is held up by the program. A failure is a hang. */
#include "semantics.h"

static void *source;

/* Moves enough for the engine to open, and makes small buffers recur. */
static void warm_up(cl_context in, cl_command_queue on) {
    cl_mem data = clCreateBuffer(in, 0, case_bytes, NULL, NULL);
    source = host_array(case_bytes, 1);
    for (int round = 0; round < 4; round++) {
        upload(on, data, source, case_bytes);
        OK(clFinish(on));
        OK(clReleaseMemObject(clCreateBuffer(in, CL_MEM_COPY_HOST_PTR, 2 * MiB, source, NULL)));
    }
    OK(clReleaseMemObject(data));
}

/* ---- A kernel that runs until the host lets it go ---- */

static volatile cl_uint *flags; /* has started, may end */
static cl_context busy_context;
static cl_event spinning;

static void occupy_device(cl_context in, cl_command_queue on) {
    const char *text = "kernel void spin(volatile global uint *flags) { flags[0] = 1; while (!flags[1]); }";
    cl_program program = clCreateProgramWithSource(busy_context = in, 1, &text, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "spin", NULL);
    EXPECT((flags = clSVMAlloc(in, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, 64, 0)));
    flags[0] = flags[1] = 0;
    OK(clSetKernelArgSVMPointer(kernel, 0, (void *)flags));
    OK(clEnqueueTask(on, kernel, 0, NULL, &spinning));
    OK(clFlush(on));
    while (!flags[0])
        sleep_milliseconds(1);
    OK(clReleaseKernel(kernel));
    OK(clReleaseProgram(program));
}

static void free_device(void) {
    flags[1] = 1;
    wait_and_release(spinning);
    clSVMFree(busy_context, (void *)flags);
}

static void create_and_free_device(void) {
    cl_mem small = new_buffer(CL_MEM_COPY_HOST_PTR, 2 * MiB, source);
    cl_mem large = new_filled(LINEAR, 0, 2);
    cl_mem image = new_filled(IMAGE, 0, 3);
    free_device();
    EXPECT(object_holds(LINEAR, large, 2, 0) && object_holds(IMAGE, image, 3, 0));
    release(small, large);
    release(image, NULL);
}

static void creation_behind_a_kernel(void) {
    warm_up(context, queue);
    occupy_device(context, queue);
    create_and_free_device();
}

static void creation_behind_a_released_queue(void) {
    cl_command_queue other = new_queue(0);
    warm_up(context, queue);
    occupy_device(context, other);
    OK(clReleaseCommandQueue(other));
    create_and_free_device();
}

static void creation_behind_another_context(void) {
    cl_context other = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue on = clCreateCommandQueue(other, device, 0, NULL);
    warm_up(context, queue);
    occupy_device(other, on);
    create_and_free_device();
    OK(clReleaseCommandQueue(on));
    OK(clReleaseContext(other));
}

static void context_is_queried_and_released_behind_a_kernel(void) {
    cl_context other = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue on = clCreateCommandQueue(other, device, 0, NULL);
    warm_up(context, queue);
    warm_up(other, on);
    occupy_device(context, queue);
    QUERY(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT, cl_uint, references);
    OK(clReleaseCommandQueue(on));
    OK(clReleaseContext(other));
    free_device();
}

/* ---- Callbacks ---- */

static pthread_mutex_t program_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int callbacks;

static void CL_CALLBACK take_lock(cl_mem mem, void *user) {
    (void)mem, (void)user;
    pthread_mutex_lock(&program_lock);
    pthread_mutex_unlock(&program_lock);
    callbacks++;
}

static void destructor_takes_the_creators_mutex(void) {
    warm_up(context, queue);
    for (enum shape shape = LINEAR; shape <= IMAGE; shape += IMAGE) {
        cl_mem doomed = new_buffer(0, 64, NULL);
        callbacks = 0;
        OK(clSetMemObjectDestructorCallback(doomed, take_lock, NULL));
        launch(queue, doomed, doomed, 64);
        OK(clReleaseMemObject(doomed));
        pthread_mutex_lock(&program_lock);
        OK(clFlush(queue));
        cl_mem made = new_filled(shape, 0, 2);
        pthread_mutex_unlock(&program_lock);
        EXPECT(object_holds(shape, made, 2, 0) && wait_for(&callbacks));
        release(made, NULL);
    }
}

static void enqueue_marker(void *unused) {
    (void)unused;
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL));
    callbacks++;
}

static void *launch_native_kernels(void *on) {
    for (int round = 0; round < 16; round++) {
        sleep_milliseconds(3);
        OK(clEnqueueNativeKernel(on, enqueue_marker, &round, sizeof round, 0, NULL, NULL, 0, NULL, NULL));
        OK(clFinish(on));
    }
    return NULL;
}

static void native_kernel_enqueues_during_a_transfer(void) {
    cl_command_queue other = new_queue(0);
    cl_mem data = new_buffer(0, case_bytes, NULL);
    warm_up(context, queue);
    callbacks = 0;
    pthread_t thread = start_thread(launch_native_kernels, other);
    while (callbacks < 16)
        upload(queue, data, source, case_bytes);
    join_thread(thread);
    OK(clReleaseCommandQueue(other));
    release(data, NULL);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(creation_behind_a_kernel),
        CASE(creation_behind_a_released_queue),
        CASE(creation_behind_another_context),
        CASE(context_is_queried_and_released_behind_a_kernel),
        CASE(destructor_takes_the_creators_mutex),
        CASE(native_kernel_enqueues_during_a_transfer),
        {0},
    };
    choose_size(16 * MiB, 2 * MiB);
    return run_cases((const struct test_case *[]){cases, NULL}, argc, argv);
}
