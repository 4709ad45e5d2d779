#include "os/linux/guest/mapping_hooks.h"

#include "os/linux/elf.h"
#include "os/linux/hook_arguments.h"
#include "os/linux/kernel.h"

#include <limits.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>

/* musl makes it another name for mmap. */
#undef mmap64

#ifdef SYS_mmap2
#define MAP_CALL SYS_mmap2
#else
#define MAP_CALL SYS_mmap
#endif

static struct {
    void *(*mmap)(void *, size_t, int, int, int, long), *(*mmap64)(void *, size_t, int, int, int, int64_t);
    void *(*mremap)(void *, size_t, size_t, int, ...), *(*shmat)(int, const void *, int);
    int (*mprotect)(void *, size_t, int), (*pkey_mprotect)(void *, size_t, int, int), (*madvise)(void *, size_t, int);
    int (*mlock)(const void *, size_t), (*mlock2)(const void *, size_t, unsigned);
    ssize_t (*vmsplice)(int, const struct iovec *, size_t, unsigned);
    long (*syscall)(long, ...);
} real;

static void (*observe)(const void *, size_t); /* set before any hook is installed */

/* Without MAP_FIXED the address is a hint, which an allocator may give for memory that is in use. */
static void before_mmap(const void *start, size_t bytes, int flags) {
    if (flags & MAP_FIXED)
        observe(start, bytes);
}

static void before_mremap(const void *target, size_t bytes, int flags) {
    if (flags & MREMAP_FIXED)
        observe(target, bytes);
}

static void before_shmat(int segment, const void *start, int flags) {
    struct shmid_ds status;
    if (flags & SHM_REMAP && shmctl(segment, IPC_STAT, &status) == 0)
        observe(start, status.shm_segsz);
}

/* Other advice bears only on speed or on core dumps, or ends with the call. */
static void before_madvise(const void *start, size_t bytes, int advice) {
    if (advice == MADV_DONTFORK || advice == FY_MADV_WIPEONFORK || advice == FY_MADV_GUARD_INSTALL)
        observe(start, bytes);
}

/* A pipe refers to the pages until they are read. The list is good only if the kernel has taken it. */
static long after_vmsplice(long result, const struct iovec *ranges, size_t count) {
    for (size_t i = 0; result > 0 && i < count; i++)
        observe(ranges[i].iov_base, ranges[i].iov_len);
    return result;
}

static void *hooked_mmap(void *start, size_t bytes, int rights, int flags, int descriptor, long offset) {
    before_mmap(start, bytes, flags);
    return real.mmap(start, bytes, rights, flags, descriptor, offset);
}

static void *hooked_mmap64(void *start, size_t bytes, int rights, int flags, int descriptor, int64_t offset) {
    /* Where the two are one function, a library that patches mmap expects to hear of both. */
    __typeof__(real.mmap) volatile not_inlined = hooked_mmap;
    if ((void *)real.mmap64 == (void *)real.mmap)
        return not_inlined(start, bytes, rights, flags, descriptor, (long)offset);
    before_mmap(start, bytes, flags);
    return real.mmap64(start, bytes, rights, flags, descriptor, offset);
}

static void *hooked_mremap(void *old, size_t old_bytes, size_t new_bytes, int flags, ...) {
    va_list list;
    va_start(list, flags);
    void *target = fy_read_mremap_target(list, flags);
    va_end(list);
    before_mremap(target, new_bytes, flags);
    return real.mremap(old, old_bytes, new_bytes, flags, target);
}

static void *hooked_shmat(int segment, const void *start, int flags) {
    before_shmat(segment, start, flags);
    return real.shmat(segment, start, flags);
}

static int hooked_mprotect(void *start, size_t bytes, int rights) {
    observe(start, bytes);
    return real.mprotect(start, bytes, rights);
}

int fy_unobserved_mprotect(void *start, size_t bytes, int rights) {
    return real.mprotect(start, bytes, rights);
}

static int hooked_pkey_mprotect(void *start, size_t bytes, int rights, int key) {
    observe(start, bytes);
    return real.pkey_mprotect(start, bytes, rights, key);
}

static int hooked_madvise(void *start, size_t bytes, int advice) {
    before_madvise(start, bytes, advice);
    return real.madvise(start, bytes, advice);
}

static int hooked_mlock(const void *start, size_t bytes) {
    observe(start, bytes);
    return real.mlock(start, bytes);
}

static int hooked_mlock2(const void *start, size_t bytes, unsigned flags) {
    observe(start, bytes);
    return real.mlock2(start, bytes, flags);
}

static ssize_t hooked_vmsplice(int descriptor, const struct iovec *ranges, size_t count, unsigned flags) {
    return after_vmsplice(real.vmsplice(descriptor, ranges, count, flags), ranges, count);
}

static long hooked_syscall(long number, ...) {
    long a[FY_SYSCALL_ARGUMENTS];
    va_list list;
    va_start(list, number);
    fy_read_syscall_arguments(list, a);
    va_end(list);
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    if (number == MAP_CALL)
        before_mmap((void *)a[0], (size_t)a[1], (int)a[3]);
    else if (number == SYS_mremap)
        before_mremap((void *)a[4], (size_t)a[2], (int)a[3]);
    else if (number == SYS_shmat)
        before_shmat((int)a[0], (void *)a[1], (int)a[2]);
    else if (number == SYS_madvise)
        before_madvise((void *)a[0], (size_t)a[1], (int)a[2]);
    else if (number == SYS_mprotect || number == FY_SYS_PKEY_MPROTECT || number == SYS_mlock || number == FY_SYS_MLOCK2)
        observe((void *)a[0], (size_t)a[1]);
    long result = real.syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    return number == SYS_vmsplice ? after_vmsplice(result, (void *)a[1], (size_t)a[2]) : result;
    /* NOLINTEND(performance-no-int-to-ptr) */
}

#define HOOK(name) \
    { {#name, NULL, (void *)hooked_##name}, (void **)&real.name, false }

bool fy_observe_mapping_changes(void (*observer)(const void *start, size_t bytes)) {
    observe = observer;
    struct fy_hook hooks[] = {
#if FY_IS_GLIBC || LONG_MAX == INT64_MAX /* elsewhere its offset is wider than a long */
        HOOK(mmap),
#endif
        HOOK(mmap64),
        HOOK(mremap),
        HOOK(shmat),
        HOOK(mprotect),
        HOOK(pkey_mprotect),
        HOOK(madvise),
        HOOK(mlock),
        HOOK(mlock2),
        HOOK(vmsplice),
        HOOK(syscall)
    };
    _Static_assert(sizeof hooks / sizeof *hooks <= FY_MOST_HOOKS, "too many for one pass");
    return fy_elf_hook(hooks, sizeof hooks / sizeof *hooks);
}
