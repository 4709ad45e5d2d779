/* Mistakes that may crash or hang, and their look-alikes. A comment with "culprit" marks what the report blames. */
#include "habits.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- use-after-release ---- */

static void release_array(struct array array) {
    if (array.svm)
        clSVMFree(context, array.svm);
    else
        clReleaseMemObject(array.mem);
}

static cl_kernel new_bound_kernel(struct array in, struct array out) {
    cl_kernel kernel = new_step_kernel();
    for (cl_uint i = 0; i < 2; i++) {
        struct array array = i ? out : in;
        OK(array.svm ? clSetKernelArgSVMPointer(kernel, i, array.svm)
                     : clSetKernelArg(kernel, i, sizeof(cl_mem), &array.mem));
    }
    OK(clSetKernelArg(kernel, 2, sizeof(cl_uint), &(cl_uint){0}));
    return kernel;
}

static void releases_argument_before_launch(void) {
    struct array in = new_input(0), out = new_array(0);
    cl_kernel kernel = new_bound_kernel(in, out);
    release_array(in);
    clEnqueueTask(queue, kernel, 0, NULL, NULL); /* use-after-release */
    DROP(out);
}

static void replaces_argument_without_setting_it(void) {
    ONLY(BUFFER);
    struct array in = new_input(0), out = new_array(0);
    cl_kernel kernel = new_bound_kernel(in, out);
    release_array(in);
    in = new_input(0);
    clEnqueueTask(queue, kernel, 0, NULL, NULL); /* use-after-release */
    DROP(in, out);
}

static void reads_released_array(void) {
    EXCEPT(SVM);
    struct array data = new_input(0);
    char *host = new_host(BYTES);
    release_array(data);
    get(data, host); /* use-after-release */
}

static void releases_array_twice(void) {
    struct array data = new_input(0);
    DROP(data);
    DROP(data); /* use-after-release */
}

static void waits_for_released_event(void) {
    ONLY(BUFFER);
    cl_event done;
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &done));
    await(done);
    clWaitForEvents(1, &done); /* use-after-release */
}

static void releases_kernel_twice(void) {
    ONLY(BUFFER);
    cl_kernel kernel = new_step_kernel();
    OK(clReleaseKernel(kernel));
    clReleaseKernel(kernel); /* use-after-release */
}

static void finishes_released_queue(void) {
    ONLY(BUFFER);
    cl_command_queue brief = new_queue(0);
    OK(clReleaseCommandQueue(brief));
    clFinish(brief); /* use-after-release */
}

static void releases_argument_after_launch(void) {
    EXCEPT(SVM);
    struct array in = new_input(0), out = new_array(0);
    cl_kernel kernel = new_bound_kernel(in, out);
    OK(clEnqueueTask(queue, kernel, 0, NULL, NULL));
    release_array(in);
    OK(clFinish(queue));
    OK(clReleaseKernel(kernel));
    DROP(out);
}

static void gets_released_parent_from_sub_buffer(void) {
    ONLY(SUB_BUFFER);
    struct array data = new_input(0);
    QUERY(clGetMemObjectInfo, data.mem, CL_MEM_ASSOCIATED_MEMOBJECT, cl_mem, parent);
    OK(clRetainMemObject(parent));
    OK(clReleaseMemObject(parent));
    DROP(data);
}

static void CL_CALLBACK ask_for_status(cl_event event, cl_int status, void *seen) {
    clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    *(_Atomic bool *)seen = true;
}

static void asks_about_released_event_in_callback(void) {
    static _Atomic bool seen;
    cl_event gate = new_gate(), done;
    OK(clEnqueueMarkerWithWaitList(queue, 1, &gate, &done));
    OK(clSetEventCallback(done, CL_COMPLETE, ask_for_status, (void *)&seen));
    OK(clReleaseEvent(done));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    for (OK(clFinish(queue)); !seen;)
        usleep(100);
    OK(clReleaseEvent(gate));
}

/* ---- wrong-context ---- */

static cl_mem new_foreign_buffer(void) {
    cl_context other = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_mem buffer = clCreateBuffer(other, CL_MEM_COPY_HOST_PTR, BYTES, new_host(BYTES), NULL);
    EXPECT(buffer);
    return buffer;
}

static void launches_on_foreign_buffer(void) {
    struct array foreign = {.mem = new_foreign_buffer(), .rows = ROWS};
    RUN("bump", foreign); /* wrong-context */
    finish();
}

static void reads_foreign_buffer(void) {
    clEnqueueReadBuffer(queue, new_foreign_buffer(), CL_TRUE, 0, BYTES, new_host(BYTES), 0, 0, 0); /* call-failed */
}

/* ---- used-after-fork ---- */

static void forks_and_opens_context(void) {
    if (!fork()) {
        alarm(2);
        clCreateContext(NULL, 1, &device, NULL, NULL, NULL); /* used-after-fork */
        _exit(0);
    }
    wait(NULL);
}

static void forks_and_uses_queue(void) {
    struct array data = new_input(0);
    if (!fork()) {
        alarm(2);
        RUN("bump", data); /* used-after-fork, culprit */
        OK(clFinish(queue));
        _exit(0);
    }
    wait(NULL);
}

static void forks_and_execs(void) {
    if (!fork())
        _exit(execl("/proc/self/exe", "habits", "flushes_just_before_waiting", NULL));
    int status;
    EXPECT(wait(&status) > 0 && status == 0);
}

/* ---- Crashes and hangs that no rule foresees ---- */

static void *forbidden_page(void) {
    return mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void crashes_in_own_code(void) {
    DROP(new_input(0));
    /* Only a built-in kernel has this, and the refusal is not to blame. */
    size_t sizes[3];
    EXPECT(clGetKernelWorkGroupInfo(new_step_kernel(), device, CL_KERNEL_GLOBAL_WORK_SIZE, sizeof sizes, sizes, NULL) ==
           CL_INVALID_VALUE);
    *(volatile char *)forbidden_page() = 1;
}

static void crashes_in_a_call(void) {
    cl_kernel kernel = new_step_kernel();
    clSetKernelArg(kernel, 0, sizeof(cl_mem), forbidden_page()); /* culprit */
}

static void crashes_in_a_kernel(void) {
    cl_kernel kernel = new_kernel("kernel void stray(global volatile int *none) { *none = 1; }", "stray");
    OK(clSetKernelArg(kernel, 0, sizeof(cl_mem), NULL));
    cl_event gate = new_gate();
    OK(clEnqueueTask(queue, kernel, 1, &gate, NULL)); /* culprit */
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(queue));
}

static void hangs_on_user_event(void) {
    cl_event gate = new_gate(); /* culprit */
    OK(clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL));
    alarm(2);
    OK(clFinish(queue));
}

static void hangs_in_a_kernel(void) {
    cl_kernel kernel = new_kernel("kernel void spin(global volatile int *flag) { while (!*flag); }", "spin");
    cl_mem flag = new_buffer(CL_MEM_COPY_HOST_PTR, sizeof(cl_int), &(cl_int){0});
    OK(clSetKernelArg(kernel, 0, sizeof(cl_mem), &flag));
    OK(clEnqueueTask(queue, kernel, 0, NULL, NULL)); /* culprit */
    alarm(2);
    download(queue, flag, &(cl_int){0}, sizeof(cl_int));
}

/* clang-format off */
const struct test_case fatal_cases[] = {
    CASE(releases_argument_before_launch), CASE(replaces_argument_without_setting_it), CASE(reads_released_array),
    CASE(releases_array_twice), CASE(waits_for_released_event), CASE(releases_kernel_twice),
    CASE(finishes_released_queue), CASE(releases_argument_after_launch), CASE(gets_released_parent_from_sub_buffer),
    CASE(asks_about_released_event_in_callback), CASE(launches_on_foreign_buffer), CASE(reads_foreign_buffer),
    CASE(forks_and_opens_context), CASE(forks_and_uses_queue), CASE(forks_and_execs), CASE(crashes_in_own_code),
    CASE(crashes_in_a_call), CASE(crashes_in_a_kernel), CASE(hangs_on_user_event), CASE(hangs_in_a_kernel), {0},
};
/* clang-format on */
