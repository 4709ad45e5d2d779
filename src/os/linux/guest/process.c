/* The process and the thread that a layer finds itself in. */
#include "os/os.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

uint64_t fy_process_id(void) {
    return (uint64_t)getpid();
}

const char *fy_process_name(void) {
    return program_invocation_short_name;
}

bool fy_is_main_thread(void) {
    return syscall(SYS_gettid) == getpid();
}

size_t fy_stack_bytes_left(void) {
    static _Thread_local struct {
        bool is_known;
        void *bottom;
        size_t bytes;
    } stack;
    pthread_attr_t attributes;
    if (!stack.is_known && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &stack.bottom, &stack.bytes);
        pthread_attr_destroy(&attributes);
    }
    stack.is_known = true;
    uintptr_t left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stack.bottom;
    return left < stack.bytes ? left : 0;
}

void fy_write_stderr(const char *text, size_t bytes) {
    while (write(STDERR_FILENO, text, bytes) < 0 && errno == EINTR)
        continue;
}
