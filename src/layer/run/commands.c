/* Commands that pass through, in their turn. */
#include "layer/run/commands.h"

#include "layer/run/host_memory.h"
#include "layer/run/queues.h"

#include <string.h>

/* Lazy drivers find that memory is short only when a command first uses a buffer. */
#define DEFINE_COMMAND(result, name, ...)                            \
    static cl_int pass_##name(FY_PARAMETERS(__VA_ARGS__)) {          \
        struct fy_queue *queue = fy_queue_enter(first, false, NULL); \
        cl_int code = fy_next.name(FY_ARGUMENTS(__VA_ARGS__));       \
        if (fy_relieves(code))                                       \
            code = fy_next.name(FY_ARGUMENTS(__VA_ARGS__));          \
        fy_queue_leave(queue);                                       \
        return code;                                                 \
    }
FY_PLAIN_COMMANDS(DEFINE_COMMAND)
DEFINE_COMMAND(cl_int, clEnqueueNativeKernel, cl_command_queue, fy_native_kernel *, void *, size_t, cl_uint,
               const cl_mem *, const void **, FY_WAITS)
DEFINE_COMMAND(cl_int, clEnqueueSVMFree, cl_command_queue, cl_uint, void **, fy_svm_freer *, void *, FY_WAITS)

static cl_int native_kernel(cl_command_queue queue, fy_native_kernel *function, void *arguments, size_t bytes,
                            cl_uint count, const cl_mem *mems, const void **places, cl_uint wait_count,
                            const cl_event *wait_list, cl_event *event) {
    fy_expect_host_work();
    return pass_clEnqueueNativeKernel(queue, function, arguments, bytes, count, mems, places, wait_count, wait_list,
                                      event);
}

static cl_int svm_free(cl_command_queue queue, cl_uint count, void **pointers, fy_svm_freer *freer, void *user,
                       cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
    if (freer)
        fy_expect_host_work();
    for (cl_uint i = 0; !freer && pointers && i < count; i++)
        fy_forget_svm(pointers[i]);
    return pass_clEnqueueSVMFree(queue, count, pointers, freer, user, wait_count, wait_list, event);
}

void *fy_find_command(const char *name) {
#define OFFER(result, call, ...)              \
    if (fy_next.call && !strcmp(name, #call)) \
        return (void *)pass_##call;
    FY_PLAIN_COMMANDS(OFFER)
    return NULL;
}

void fy_wrap_commands(cl_icd_dispatch *table) {
#define WRAP(result, name, ...) table->name = pass_##name;
    FY_PLAIN_COMMANDS(WRAP)
    table->clEnqueueNativeKernel = native_kernel;
    table->clEnqueueSVMFree = svm_free;
}
