#include "os/linux/cpus.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The default follows `ulimit -s` or the program's own choice, and may be too small for the library and a driver. */
#define SMALLEST_STACK_BYTES ((size_t)256 << 10)

int fy_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    size_t stack_bytes;
    if (pthread_attr_getstacksize(&attributes, &stack_bytes) == 0 && stack_bytes < SMALLEST_STACK_BYTES)
        pthread_attr_setstacksize(&attributes, SMALLEST_STACK_BYTES);
    bool is_unpinned = fy_unpin_new_thread(&attributes);
    sigset_t callers;
    fy_signals_block(&callers);
    int code = pthread_create(thread, &attributes, run, argument);
    fy_signals_restore(&callers);
    pthread_attr_destroy(&attributes);
    if (code == 0 && !is_unpinned)
        fy_unpin_thread(*thread);
    if (code == 0)
        pthread_setname_np(*thread, name);
    return code;
}

void fy_thread_join(fy_thread thread) {
    pthread_join(thread, NULL);
}

bool fy_thread_start_detached(const char *name, void *(*run)(void *), void *argument) {
    pthread_t thread;
    if (fy_thread_start(&thread, name, run, argument) != 0)
        return false;
    pthread_detach(thread);
    return true;
}

void fy_yield(void) {
    sched_yield();
}

uint64_t fy_thread_id(void) {
    return (uint64_t)syscall(SYS_gettid);
}

bool fy_thread_is_alive(uint64_t id) {
    return syscall(SYS_tgkill, getpid(), (pid_t)id, 0) == 0;
}

static FY_THREAD_LOCAL const void *thread_owner;

void fy_thread_set_owner(const void *owner) {
    thread_owner = owner;
}

const void *fy_thread_owner(void) {
    return thread_owner;
}
