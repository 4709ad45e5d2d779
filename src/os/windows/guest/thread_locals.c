/* The layers' thread-local variables. gcc's own emulation frees a thread's when the DLL hears of its end, and then goes
 * on using them. But a layer is loaded late and so hears early: the destructors of the program's thread_local objects
 * still call OpenCL. Here they stay until the thread is gone. Only the layers link this. */
#include "os/windows/system.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_VARIABLES = 32 };

/* As the compiler lays it out. `number` is set under the lock, and read without it: relaxed, as it guards no data. */
struct variable {
    size_t bytes, alignment;
    atomic_size_t number; /* from 1 */
    const void *initial_value;
};

struct thread {
    struct thread *next;
    HANDLE handle; /* NULL if it cannot be had, and the variables then stay for good */
    void *values[MOST_VARIABLES];
};

static fy_mutex lock = FY_MUTEX_INIT;
static struct thread *threads;
static size_t variable_count;
static DWORD slot; /* set before any other code of the DLL runs */

__attribute__((constructor)) static void take_slot(void) {
    slot = TlsAlloc();
}

static void free_ended_threads(void) {
    for (struct thread **link = &threads, *thread; (thread = *link);) {
        if (!thread->handle || WaitForSingleObject(thread->handle, 0) != WAIT_OBJECT_0) {
            link = &thread->next;
            continue;
        }
        *link = thread->next;
        for (size_t i = 0; i < MOST_VARIABLES; i++)
            fy_aligned_free(thread->values[i]);
        CloseHandle(thread->handle);
        free(thread);
    }
}

/* The compiler's code has no way to fail, so without memory the process ends, as it does with gcc's emulation. */
static void *make_value(struct thread *own, struct variable *variable) {
    /* Once exit has killed the other threads, one of them may have the lock for good. */
    bool is_alone = fy_exit_has_killed_threads();
    if (!is_alone)
        fy_mutex_lock(&lock);
    if (!own) {
        if (!(own = calloc(1, sizeof *own)) || !TlsSetValue(slot, own))
            abort();
        if (!is_alone)
            free_ended_threads();
        own->handle = OpenThread(SYNCHRONIZE, FALSE, GetCurrentThreadId());
        own->next = threads;
        threads = own;
    }
    size_t number = atomic_load_explicit(&variable->number, memory_order_relaxed);
    if (!number)
        atomic_store_explicit(&variable->number, number = ++variable_count, memory_order_relaxed);
    if (!is_alone)
        fy_mutex_unlock(&lock);

    void *value = number <= MOST_VARIABLES ? fy_aligned_alloc(variable->alignment, variable->bytes) : NULL;
    if (!value)
        abort();
    own->values[number - 1] = value;
    return variable->initial_value ? memcpy(value, variable->initial_value, variable->bytes)
                                   : memset(value, 0, variable->bytes);
}

void *fy_thread_local_address(struct variable *variable) __asm__("__emutls_get_address");

void *fy_thread_local_address(struct variable *variable) {
    DWORD programs_error = GetLastError();
    struct thread *own = TlsGetValue(slot);
    size_t number = atomic_load_explicit(&variable->number, memory_order_relaxed);
    void *value = own && number && own->values[number - 1] ? own->values[number - 1] : make_value(own, variable);
    SetLastError(programs_error);
    return value;
}
