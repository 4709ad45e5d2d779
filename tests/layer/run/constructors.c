/* Uses OpenCL while a library's constructor on another thread holds the dynamic linker's lock and waits for the end.
 * Usage: run_constructors PLUGIN LOADER USER, where the threads that load and that use OpenCL are "main" or "other". */
#include "semantics.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <unistd.h>

static sem_t has_entered, may_leave;

void in_constructor(void);
void in_constructor(void) {
    sem_post(&has_entered);
    sem_wait(&may_leave);
}

static void *load_plugin(void *path) {
    EXPECT(dlopen(path, RTLD_NOW));
    return NULL;
}

/* The loader and the driver open libraries of their own in these calls. */
static void *load_opencl(void *unused) {
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    return unused;
}

static void *use_opencl(void *unused) {
    const size_t bytes = 16 * MiB;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = new_queue(0);
    cl_mem mem = new_buffer(0, bytes, NULL);
    for (uint32_t seed = 0; seed < 6; seed++) {
        void *source = fill(malloc(bytes), bytes, seed);
        void *result = malloc(bytes);
        upload(queue, mem, source, bytes);
        download(queue, mem, result, bytes);
        EXPECT(holds(result, bytes, seed, 0));
        free(source);
        free(result);
    }
    release(mem, NULL);
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseContext(context));
    return unused;
}

static void run_on(const char *thread, void *(*run)(void *)) {
    if (strcmp(thread, "main") == 0)
        run(NULL);
    else
        join_thread(start_thread(run, NULL));
}

int main(int argc, char **argv) {
    EXPECT(argc == 4 && sem_init(&has_entered, 0, 0) == 0 && sem_init(&may_leave, 0, 0) == 0);
    alarm(120);
    run_on(argv[2], load_opencl);
    pthread_t loading = start_thread(load_plugin, argv[1]);
    sem_wait(&has_entered);
    run_on(argv[3], use_opencl);
    sem_post(&may_leave);
    join_thread(loading);
    return 0;
}
