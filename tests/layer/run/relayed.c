/* A driver calls the program back inside a call of the layer's, while the program holds the mutex that its callback
 * takes. A failure is a hang. */
#include "faults/layers/attach.h"

#include "driver/calls.h"

#define BYTES (1 * MiB)

static pthread_mutex_t program_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int callbacks;

static void take_lock(void) {
    pthread_mutex_lock(&program_lock);
    pthread_mutex_unlock(&program_lock);
    callbacks++;
}

static void CL_CALLBACK on_mem(cl_mem mem, void *user) {
    (void)mem, (void)user;
    take_lock();
}

static void CL_CALLBACK on_context(cl_context context, void *user) {
    (void)context, (void)user;
    take_lock();
}

static void CL_CALLBACK on_error(const char *text, const void *data, size_t bytes, void *user) {
    take_lock();
    REQUIRE(!strcmp(text, "text") && bytes == 4 && !memcmp(data, "data", 4) && user == &callbacks, "it is garbled");
}

/* ---- The driver ---- */

static cl_icd_dispatch real;
static fy_destructor *mem_callback;
static fy_context_destructor *context_callback;
static fy_context_notice *error_callback;
static void *mem_user, *context_user, *error_user;
static void (*_Atomic in_next_write)(void);

static cl_int CL_API_CALL set_for_mem(cl_mem mem, fy_destructor *callback, void *user) {
    (void)mem;
    mem_callback = callback;
    mem_user = user;
    return CL_SUCCESS;
}

static cl_int CL_API_CALL set_for_context(cl_context context, fy_context_destructor *callback, void *user) {
    (void)context;
    context_callback = callback;
    context_user = user;
    return CL_SUCCESS;
}

static cl_context CL_API_CALL create_context(const cl_context_properties *properties, cl_uint count,
                                             const cl_device_id *ids, fy_context_notice *callback, void *user,
                                             cl_int *result) {
    error_callback = callback;
    error_user = user;
    return real.clCreateContext(properties, count, ids, NULL, NULL, result);
}

static cl_int CL_API_CALL write_buffer(cl_command_queue on, cl_mem mem, cl_bool blocks, size_t offset, size_t bytes,
                                       const void *from, cl_uint count, const cl_event *list, cl_event *event) {
    void (*call_back)(void) = atomic_exchange(&in_next_write, NULL);
    if (call_back)
        call_back();
    return real.clEnqueueWriteBuffer(on, mem, blocks, offset, bytes, from, count, list, event);
}

static void change_driver(cl_icd_dispatch *driver) {
    real = *driver;
    driver->clSetMemObjectDestructorCallback = set_for_mem;
    driver->clSetContextDestructorCallback = set_for_context;
    driver->clCreateContext = create_context;
    driver->clEnqueueWriteBuffer = write_buffer;
}

static void destroy_mem(void) {
    mem_callback(NULL, mem_user);
}

static void destroy_context(void) {
    context_callback(NULL, context_user);
}

static void report_error(void) {
    char passing[] = "data"
                     "text";
    error_callback(passing + 4, passing, 4, error_user);
    explicit_bzero(passing, sizeof passing);
}

int main(void) {
    static char source[BYTES];
    void (*const kinds[])(void) = {destroy_mem, destroy_context, report_error};
    attach(change_driver);
    cl_context context = cl.clCreateContext(NULL, 1, &device, on_error, &callbacks, NULL);
    cl_mem watched = cl.clCreateBuffer(context, 0, 64, NULL, NULL);
    CL(cl.clSetMemObjectDestructorCallback(watched, on_mem, NULL));
    CL(cl.clSetContextDestructorCallback(context, on_context, NULL));
    for (int kind = 0; kind < (int)FY_COUNT(kinds); kind++) {
        in_next_write = kinds[kind];
        pthread_mutex_lock(&program_lock);
        cl_mem made = cl.clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, source, NULL);
        REQUIRE(made && !in_next_write, "the layer did not fill the buffer");
        pthread_mutex_unlock(&program_lock);
        SOON(callbacks == kind + 1, "the callback is lost");
        CL(cl.clReleaseMemObject(made));
    }
    CL(cl.clReleaseMemObject(watched));
    CL(cl.clReleaseContext(context));
    return 0;
}
