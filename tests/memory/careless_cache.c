/* A pin cache that never notices a change of pages. Linked into a program, it shows that the program can tell. */
#include "harness.h"

#include <pthread.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(clEnqueueWriteBuffer) __real_clEnqueueWriteBuffer, __wrap_clEnqueueWriteBuffer;

cl_int __wrap_clEnqueueWriteBuffer(cl_command_queue on, cl_mem to, cl_bool blocks, size_t offset, size_t bytes,
                                   const void *from, cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static cl_mem pins[4096];
    static size_t count;
    pthread_mutex_lock(&lock);
    if (count < COUNT(pins))
        pins[count++] = new_buffer(CL_MEM_USE_HOST_PTR, bytes, (void *)from);
    pthread_mutex_unlock(&lock);
    return __real_clEnqueueWriteBuffer(on, to, blocks, offset, bytes, from, wait_count, wait_list, event);
}
/* NOLINTEND(bugprone-reserved-identifier) */
