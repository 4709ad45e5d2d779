/* Commands that pass through, in their turn. */
#include "layer/run/host_memory.h"
#include "layer/run/queues.h"

#include <string.h>

/* Lazy drivers find that memory is short only when a command first uses a buffer. */
#define DEFINE_COMMAND(result, name, ...)                      \
    static cl_int pass_##name(FY_PARAMETERS(__VA_ARGS__)) {    \
        struct fy_queue *queue = fy_queue_enter(first, NULL);  \
        cl_int code = fy_next.name(FY_ARGUMENTS(__VA_ARGS__)); \
        if (fy_relieves(code))                                 \
            code = fy_next.name(FY_ARGUMENTS(__VA_ARGS__));    \
        fy_queue_leave(queue);                                 \
        return code;                                           \
    }
FY_PLAIN_COMMANDS(DEFINE_COMMAND)
DEFINE_COMMAND(cl_int, clEnqueueNativeKernel, cl_command_queue, fy_native_kernel *, void *, size_t, cl_uint,
               const cl_mem *, const void **, FY_WAITS)
DEFINE_COMMAND(cl_int, clEnqueueSVMFree, cl_command_queue, cl_uint, void **, fy_svm_freer *, void *, FY_WAITS)

static cl_int native_kernel(cl_command_queue queue, fy_native_kernel *function, void *arguments, size_t bytes,
                            cl_uint count, const cl_mem *mems, const void **places, cl_uint wait_count,
                            const cl_event *wait_list, cl_event *event) {
    fy_device_may_wait_for_host = true;
    return pass_clEnqueueNativeKernel(queue, function, arguments, bytes, count, mems, places, wait_count, wait_list,
                                      event);
}

static cl_int svm_free(cl_command_queue queue, cl_uint count, void **pointers, fy_svm_freer *freer, void *user,
                       cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
    if (freer)
        fy_device_may_wait_for_host = true;
    for (cl_uint i = 0; !freer && pointers && i < count; i++)
        fy_forget_svm(pointers[i]);
    return pass_clEnqueueSVMFree(queue, count, pointers, freer, user, wait_count, wait_list, event);
}

/* An extension's own commands go straight to the driver, so nothing could keep them out of a transfer, or tell that
 * they still use a buffer. */
static void *note_extension(const char *name, void *function) {
    static const char prefix[] = "clEnqueue";
#define OFFER(result, call, ...)                          \
    if (function && fy_next.call && !strcmp(name, #call)) \
        return (void *)pass_##call;
    FY_PLAIN_COMMANDS(OFFER)
    if (function && !strncmp(name, prefix, strlen(prefix)))
        fy_stand_down(FY_PASS_UNSEEN_WORK);
    return function;
}

static void *get_extension(const char *name) {
    return note_extension(name, fy_next.clGetExtensionFunctionAddress(name));
}

static void *get_platform_extension(cl_platform_id platform, const char *name) {
    return note_extension(name, fy_next.clGetExtensionFunctionAddressForPlatform(platform, name));
}

void fy_wrap_commands(cl_icd_dispatch *table) {
#define WRAP(result, name, ...) table->name = pass_##name;
    FY_PLAIN_COMMANDS(WRAP)
    table->clEnqueueNativeKernel = native_kernel;
    table->clEnqueueSVMFree = svm_free;
    table->clGetExtensionFunctionAddress = get_extension;
    table->clGetExtensionFunctionAddressForPlatform = get_platform_extension;
}
