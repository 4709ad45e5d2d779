/* A plain OpenCL program for the scripts beside it. */
#include "guest.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* About 6 MiB of log. */
enum { MANY_PAIRS = 150000 };

static void make_calls(int pairs) {
    for (int i = 0; i < pairs; i++) {
        OK(clRetainContext(context));
        OK(clReleaseContext(context));
    }
}

static void few_calls(void) {
    make_calls(1);
}

static void many_calls(void) {
    make_calls(MANY_PAIRS);
}

/* As a daemon does, after it has opened the device. */
static void many_calls_in_a_sandbox(void) {
    closefrom(STDERR_FILENO + 1);
    EXPECT(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0 &&
           setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}) == 0);
    many_calls();
}

static void many_calls_as_nobody(void) {
    EXPECT(chroot("/proc") == 0 && setgid(65534) == 0 && setuid(65534) == 0);
    many_calls();
}

static void many_calls_beside_a_fork(void) {
    pid_t child = fork();
    many_calls();
    if (child == 0)
        _exit(0);
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

/* Says that it has attached, and goes on when its input ends. */
static void many_calls_later(void) {
    EXPECT(write(STDOUT_FILENO, "ready\n", 6) == 6 && getchar() == EOF);
    many_calls();
    puts("done");
}

/* ---- Data that no trace may hold ---- */

#define SOURCE "kernel void crypt(global ulong *data, ulong key) { *data ^= key; }"

/* A kernel that tells nothing of its arguments, like one from a cache of binaries. */
static cl_kernel undescribed_kernel(void) {
    const char *source = SOURCE;
    cl_program part = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    OK(clCompileProgram(part, 0, NULL, "-DKEY=hunter2", 0, NULL, NULL, NULL, NULL));
    cl_program whole = clLinkProgram(context, 0, NULL, NULL, 1, &part, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(whole, "crypt", NULL);
    EXPECT(kernel && clReleaseProgram(part) == CL_SUCCESS && clReleaseProgram(whole) == CL_SUCCESS);
    return kernel;
}

/* It takes 8 bytes from its input, and hands them to OpenCL in every way. */
static void secrets(void) {
    cl_ulong key;
    EXPECT(fread(&key, sizeof key, 1, stdin) == 1);
    static cl_ulong page[512];
    static cl_ulong copy[512];
    page[0] = key;
    cl_mem data = new_buffer(CL_MEM_COPY_HOST_PTR, sizeof page, page);
    cl_kernel kernels[] = {new_kernel(SOURCE, "crypt"), undescribed_kernel()};
    for (size_t i = 0; i < COUNT(kernels); i++) {
        clSetKernelArgSVMPointer(kernels[i], 1, (void *)(uintptr_t)key); /* NOLINT(performance-no-int-to-ptr) */
        OK(clSetKernelArg(kernels[i], 0, sizeof(cl_mem), &data));
        OK(clSetKernelArg(kernels[i], 1, sizeof key, &key));
        OK(clEnqueueNDRangeKernel(queue, kernels[i], 1, NULL, (size_t[]){1}, NULL, 0, NULL, NULL));
    }
    OK(clSetKernelArg(kernels[0], 1, sizeof(cl_ulong), &(cl_ulong){(uintptr_t)data}));
    OK(clEnqueueFillBuffer(queue, data, &key, sizeof key, 0, sizeof page, 0, NULL, NULL));
    for (size_t i = 0; i < sizeof key; i++)
        OK(clEnqueueWriteBuffer(queue, data, CL_FALSE, i, 1, (const char *)&key + i, 0, NULL, NULL));
    upload(queue, data, page, sizeof page);
    OK(clEnqueueReadBuffer(queue, data, CL_FALSE, 0, sizeof copy, copy, 0, NULL, NULL));
    release(data, NULL);
    for (size_t i = 0; i < COUNT(kernels); i++)
        OK(clReleaseKernel(kernels[i]));
}

/* ---- What a program can see of a layer ---- */

static void use_everything(void) {
    static char host[64 * KiB];
    cl_event done;
    cl_context own = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue on = clCreateCommandQueueWithProperties(own, device, NULL, NULL);
    cl_mem data = clCreateBuffer(own, CL_MEM_COPY_HOST_PTR, sizeof host, host, NULL);
    OK(clEnqueueWriteBufferRect(on, data, CL_FALSE, (size_t[3]){0}, (size_t[3]){0}, (size_t[]){512, 8, 1}, 1024, 0,
                                1024, 0, host, 0, NULL, NULL));
    OK(clEnqueueReadBuffer(on, data, CL_FALSE, 0, sizeof host / 2, host + sizeof host / 2, 0, NULL, &done));
    OK(clWaitForEvents(1, &done));
    void *mapped = clEnqueueMapBuffer(on, data, CL_FALSE, CL_MAP_WRITE, 0, sizeof host, 0, NULL, NULL, NULL);
    OK(clFinish(on));
    OK(clEnqueueUnmapMemObject(on, data, mapped, 0, NULL, NULL));
    upload(on, data, host, sizeof host);
    OK(clReleaseEvent(done));
    OK(clReleaseMemObject(data));
    OK(clReleaseCommandQueue(on));
    OK(clReleaseContext(own));
}

static void errno_and_dlerror_stay(void) {
    EXPECT(!dlopen("/no/such/library", RTLD_NOW));
    errno = EDOM;
    use_everything();
    many_calls();
    EXPECT(errno == EDOM);
    const char *error = dlerror();
    EXPECT(error && strstr(error, "/no/such/library"));
}

static void *work(void *unused) {
    use_everything();
    return unused;
}

/* Prints how many bytes of its stack a thread has touched. */
static void stack_use(void) {
    enum { UNTOUCHED = 0xA5 };
    const size_t bytes = 1 * MiB;
    unsigned char *stack = memset(fresh_pages(bytes), UNTOUCHED, bytes);
    pthread_attr_t attributes;
    pthread_t thread;
    EXPECT(pthread_attr_init(&attributes) == 0 && pthread_attr_setstack(&attributes, stack, bytes) == 0);
    EXPECT(pthread_create(&thread, &attributes, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
    size_t untouched = 0;
    while (stack[untouched] == UNTOUCHED)
        untouched++;
    printf("%zu\n", bytes - untouched);
    munmap(stack, bytes);
}

/* The driver may refuse a released handle or take it. If it takes it, it crashes on this place for the answer. */
static void *forbidden_page(void) {
    EXPECT(setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0);
    return mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void asks_about_released_buffer(void) {
    cl_mem buffer = clCreateBuffer(context, 0, 64, NULL, NULL);
    OK(clReleaseMemObject(buffer));
    clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof(size_t), forbidden_page(), NULL);
}

static void asks_about_released_image(void) {
    cl_mem image = new_rgba_image(0, 8, 8, NULL);
    OK(clReleaseMemObject(image));
    clGetImageInfo(image, CL_IMAGE_WIDTH, sizeof(size_t), forbidden_page(), NULL);
}

static void asks_about_released_kernel(void) {
    cl_kernel kernel = new_kernel("kernel void nothing(void) {}", "nothing");
    OK(clReleaseKernel(kernel));
    clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof(size_t), forbidden_page(), NULL);
}

static void asks_about_released_program(void) {
    cl_program program = clCreateProgramWithSource(context, 1, &(const char *){"kernel void f(void) {}"}, NULL, NULL);
    OK(clReleaseProgram(program));
    clGetProgramInfo(program, CL_PROGRAM_NUM_DEVICES, sizeof(cl_uint), forbidden_page(), NULL);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(few_calls),
                                             CASE(many_calls),
                                             CASE(many_calls_in_a_sandbox),
                                             CASE(many_calls_as_nobody),
                                             CASE(many_calls_beside_a_fork),
                                             CASE(many_calls_later),
                                             CASE(secrets),
                                             CASE(errno_and_dlerror_stay),
                                             CASE(stack_use),
                                             CASE(asks_about_released_buffer),
                                             CASE(asks_about_released_image),
                                             CASE(asks_about_released_kernel),
                                             CASE(asks_about_released_program),
                                             {0}};
    return run_cases((const struct test_case *const[]){cases, callback_cases, NULL}, argc, argv);
}
