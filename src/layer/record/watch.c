/* The command also preloads the recorder, for the sake of these stand-ins. */
#include "layer/record/watch.h"

#include "layer/attach/protocol.h"
#include "layer/record/recorder.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { WATCHED = 32 };

/* A torn pair only causes a record that the analysis dismisses, or a miss. */
static _Atomic uintptr_t starts[WATCHED], ends[WATCHED];
static atomic_size_t next_slot;

/* NULL unless it belongs to the allocator that `free` does. */
static _Atomic(size_t (*)(void *)) usable_size;
static _Atomic(void (*)(void *)) real_free;
static _Atomic(int (*)(void *, size_t)) real_munmap;

/* Against calls from within these. Another TLS model may call malloc. */
static _Thread_local __attribute__((tls_model("initial-exec"))) volatile bool is_inside;

void fy_watch(const void *start, size_t bytes) {
    for (size_t i = 0; i < WATCHED; i++)
        if (atomic_load_explicit(&starts[i], memory_order_relaxed) == (uintptr_t)start &&
            ends[i] == (uintptr_t)start + bytes)
            return;
    size_t slot = next_slot++ % WATCHED;
    atomic_store_explicit(&starts[slot], (uintptr_t)start, memory_order_relaxed);
    atomic_store_explicit(&ends[slot], (uintptr_t)start + bytes, memory_order_relaxed);
}

static void check(uintptr_t start, size_t bytes) {
    bool is_hit = false;
    for (size_t i = 0; i < WATCHED; i++)
        if (atomic_load_explicit(&starts[i], memory_order_relaxed) < start + bytes &&
            start < atomic_load_explicit(&ends[i], memory_order_relaxed)) {
            starts[i] = ends[i] = 0;
            is_hit = true;
        }
    if (!is_hit || fy_is_appending())
        return;
    is_inside = true;
    struct fy_host_lost_record record = {FY_HOST_FREED, 0, 0, start, bytes, fy_stack_number()};
    FY_LOG(FY_RECORD_HOST_LOST, &record);
    is_inside = false;
}

static void find_real_calls(void) {
    Dl_info freeing;
    Dl_info sizing;
    is_inside = true;
    void *freer = dlsym(RTLD_NEXT, "free");
    void *sizer = dlsym(RTLD_NEXT, "malloc_usable_size");
    /* A sanitizer would report a double free as our misuse of this one. */
    if (!dlsym(RTLD_NEXT, "__asan_init") && dladdr(freer, &freeing) && dladdr(sizer, &sizing) &&
        freeing.dli_fbase == sizing.dli_fbase)
        usable_size = (size_t(*)(void *))sizer;
    dlerror();
    real_munmap = (int (*)(void *, size_t))dlsym(RTLD_NEXT, "munmap");
    real_free = (void (*)(void *))freer;
    is_inside = false;
}

/* Before the program can have an error for dlerror, which dlsym would free. */
__attribute__((constructor)) static void begin(void) {
    find_real_calls();
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved */
FY_EXPORT void free(void *memory) {
    if (!real_free && !is_inside)
        find_real_calls();
    if (next_slot && memory && !is_inside)
        check((uintptr_t)memory, usable_size ? usable_size(memory) : 1);
    /* What dlsym frees while it looks for free is lost. */
    if (real_free)
        real_free(memory);
}

FY_EXPORT int munmap(void *start, size_t bytes) {
    if (next_slot && !is_inside)
        check((uintptr_t)start, bytes);
    /* An allocator may get here first, and cannot yet serve dlsym. */
    return real_munmap ? real_munmap(start, bytes) : (int)syscall(SYS_munmap, start, bytes);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
