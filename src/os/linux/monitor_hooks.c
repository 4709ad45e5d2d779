/* What userfaultfd does not report, and what it would break, caught in the C library's calls. */
#include "os/linux/elf.h"
#include "os/linux/hook_arguments.h"
#include "os/linux/kernel.h"
#include "os/linux/libc_patches.h"
#include "os/linux/mappings.h"
#include "os/linux/monitor.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/utsname.h>
#include <unistd.h>

static long (*real_syscall)(long, ...);
static int (*real_madvise)(void *, size_t, int), (*real_posix_madvise)(void *, size_t, int);
static long (*real_process_madvise)(int, const void *, size_t, int, unsigned);
static void *(*real_shmat)(int, const void *, int);
static int (*real_ioctl)(int, unsigned long, ...);
static int (*real_mprotect)(void *, size_t, int), (*real_pkey_mprotect)(void *, size_t, int, int);
typedef void *mremap_function(void *, size_t, size_t, int, ...);
static mremap_function *real_mremap;

long fy_unhooked_syscall(long number, long first, long second, long third) {
    return (real_syscall ? real_syscall : syscall)(number, first, second, third);
}

/* ---- Guard regions and SHM_REMAP replace pages without an event. Both are rare, so every pin goes. ---- */

static long after_advice(long result, long advice) {
    if ((int)advice == FY_MADV_GUARD_INSTALL)
        fy_monitor_report_everything();
    return result;
}

static int hook_madvise(void *start, size_t bytes, int advice) {
    return (int)after_advice(real_madvise(start, bytes, advice), advice);
}

static int hook_posix_madvise(void *start, size_t bytes, int advice) {
    return (int)after_advice(real_posix_madvise(start, bytes, advice), advice);
}

static long hook_process_madvise(int process, const void *ranges, size_t count, int advice, unsigned flags) {
    return after_advice(real_process_madvise(process, ranges, count, advice, flags), advice);
}

static void *hook_shmat(int segment, const void *address, int flags) {
    void *result = real_shmat(segment, address, flags);
    if (flags & SHM_REMAP)
        fy_monitor_report_everything();
    return result;
}

/* ---- Before Linux 5.19, mprotect write-protects private pages, and the next store copies one that is pinned. ---- */

static bool is_before_linux_5_19(void) {
    struct utsname system = {0};
    uname(&system);
    char *rest;
    long major = strtol(system.release, &rest, 10);
    return major < 5 || (major == 5 && strtol(rest + 1, NULL, 10) < 19);
}

bool fy_mprotect_ends_pins(void) {
    enum { UNKNOWN, NO, YES };
    static atomic_int answer; /* relaxed: every thread would store the same */
    if (atomic_load_explicit(&answer, memory_order_relaxed) == UNKNOWN)
        atomic_store_explicit(&answer, is_before_linux_5_19() ? YES : NO, memory_order_relaxed);
    return atomic_load_explicit(&answer, memory_order_relaxed) == YES;
}

static long after_mprotect(long result, uintptr_t start, size_t bytes) {
    if (fy_mprotect_ends_pins() && fy_monitor_has_run())
        fy_monitor_report(start, start + fy_whole_pages(bytes));
    return result;
}

static int hook_mprotect(void *start, size_t bytes, int rights) {
    return (int)after_mprotect(real_mprotect(start, bytes, rights), (uintptr_t)start, bytes);
}

static int hook_pkey_mprotect(void *start, size_t bytes, int rights, int key) {
    return (int)after_mprotect(real_pkey_mprotect(start, bytes, rights, key), (uintptr_t)start, bytes);
}

/* ---- A range belongs to one userfaultfd at a time, and the program's own comes first. ---- */

static void before_ioctl(unsigned long request) {
    if ((unsigned)request == (unsigned)FY_UFFDIO_REGISTER)
        fy_monitor_stop("the program uses userfaultfd itself");
}

static int hook_ioctl(int descriptor, unsigned long request, ...) {
    va_list list;
    va_start(list, request);
    void *argument = va_arg(list, void *);
    va_end(list);
    before_ioctl(request);
    return real_ioctl(descriptor, request, argument);
}

/* ---- A watched mapping does not merge with a new neighbour, and mremap refuses a range that spans both. ---- */

struct move {
    mremap_function *call;
    char *from, *end, *to; /* what is left to move, and where that goes */
    int flags;
    bool has_begun, has_failed;
};

static bool move_piece(const struct fy_memory_area *mapping, void *argument) {
    struct move *move = argument;
    uintptr_t from = (uintptr_t)move->from;
    uintptr_t end = mapping->end < (uintptr_t)move->end ? mapping->end : (uintptr_t)move->end;
    if (mapping->end <= from)
        return true;
    /* As in the kernel, there may be gaps, but not at the start. */
    size_t gap = mapping->start > from ? mapping->start - from : 0;
    if (from + gap >= end || (gap && !move->has_begun))
        return false;
    size_t bytes = end - from - gap;
    move->has_begun = true;
    move->has_failed = move->call(move->from + gap, bytes, bytes, move->flags, move->to + gap) == MAP_FAILED;
    move->from += gap + bytes;
    move->to += gap + bytes;
    return !move->has_failed;
}

struct tail {
    uintptr_t start, end; /* of the part of a range that lies in its last mapping */
};

static bool find_tail(const struct fy_memory_area *mapping, void *argument) {
    struct tail *tail = argument;
    tail->start = mapping->start;
    return mapping->end < tail->end;
}

/* After EFAULT, does mapping by mapping what the kernel would have done with the merged one. */
static void *resize_in_pieces(mremap_function *call, char *old, size_t old_bytes, size_t new_bytes, int flags,
                              char *target) {
    old_bytes = old_bytes < new_bytes ? old_bytes : new_bytes;
    struct fy_memory_area whole;
    struct tail tail = {0, (uintptr_t)old + old_bytes};
    if (old_bytes && fy_mapping_of(old, old_bytes, &whole) && whole.is_anonymous)
        fy_mappings_each(find_tail, &tail);
    errno = EFAULT;
    if (tail.start <= (uintptr_t)old)
        return MAP_FAILED;
    size_t head = tail.start - (uintptr_t)old;
    if (!(flags & MREMAP_MAYMOVE))
        return call(old + head, old_bytes - head, new_bytes - head, 0, NULL) == MAP_FAILED ? MAP_FAILED : old;
    if (!(flags & MREMAP_FIXED) &&
        (target = mmap(NULL, new_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) == MAP_FAILED)
        return MAP_FAILED;
    /* The last one first: it grows, so it alone can lack memory. */
    if (call(old + head, old_bytes - head, new_bytes - head, flags | MREMAP_FIXED, target + head) == MAP_FAILED) {
        munmap(target, new_bytes);
        return MAP_FAILED;
    }
    fy_mappings_each(move_piece, &(struct move){call, old, old + head, target, .flags = flags | MREMAP_FIXED});
    return target;
}

static void *remap(mremap_function *call, char *old, size_t old_bytes, size_t new_bytes, int flags, char *target) {
    if (!fy_monitor_has_run())
        return call(old, old_bytes, new_bytes, flags, target);
    size_t bytes = fy_whole_pages(old_bytes);
    bool is_apart = (uintptr_t)target - (uintptr_t)old >= bytes && (uintptr_t)old - (uintptr_t)target >= bytes;
    /* A plain move cannot be tried first: from Linux 6.17 on it fails only after moving all up to a watched mapping. */
    if (flags & MREMAP_FIXED && bytes == fy_whole_pages(new_bytes) && is_apart) {
        struct move move = {call, old, old + bytes, target, .flags = flags};
        fy_mappings_each(move_piece, &move);
        if (move.has_begun)
            return move.has_failed ? MAP_FAILED : target;
    }
    void *result = call(old, old_bytes, new_bytes, flags, target);
    if (result != MAP_FAILED || errno != EFAULT)
        return result;
    return resize_in_pieces(call, old, bytes, fy_whole_pages(new_bytes), flags, target);
}

static void *hook_mremap(void *old, size_t old_bytes, size_t new_bytes, int flags, ...) {
    va_list list;
    va_start(list, flags);
    void *target = fy_read_mremap_target(list, flags);
    va_end(list);
    return remap(real_mremap, old, old_bytes, new_bytes, flags, target);
}

/* ---- All of these by number ---- */

/* NOLINTBEGIN(performance-no-int-to-ptr) */

/* Not real_mremap, which may be another library's, and come back through syscall. */
static void *mremap_by_number(void *old, size_t old_bytes, size_t new_bytes, int flags, ...) {
    va_list list;
    va_start(list, flags);
    void *target = va_arg(list, void *);
    va_end(list);
    return (void *)real_syscall(SYS_mremap, old, old_bytes, new_bytes, (long)flags, target);
}

__attribute__((no_sanitize_address)) static long hook_syscall(long number, ...) {
    long a[FY_SYSCALL_ARGUMENTS];
    va_list list;
    va_start(list, number);
    fy_read_syscall_arguments(list, a);
    va_end(list);
    if (number == SYS_ioctl)
        before_ioctl((unsigned long)a[1]);
    /* For a program whose ioctl is a sanitizer's, which cannot be hooked. */
    if (number == FY_SYS_USERFAULTFD && !real_ioctl)
        before_ioctl(FY_UFFDIO_REGISTER);
    if (number == SYS_mremap)
        return (long)remap(mremap_by_number, (char *)a[0], (size_t)a[1], (size_t)a[2], (int)a[3], (char *)a[4]);
    long result = real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (number == SYS_shmat && a[2] & SHM_REMAP)
        fy_monitor_report_everything();
    if (number == SYS_mprotect || number == FY_SYS_PKEY_MPROTECT)
        return after_mprotect(result, (uintptr_t)a[0], (size_t)a[1]);
    return after_advice(result, number == SYS_madvise ? a[2] : number == FY_SYS_PROCESS_MADVISE ? a[3] : 0);
}

/* NOLINTEND(performance-no-int-to-ptr) */

#define HOOK(name) fy_hook_function(#name, (void *)hook_##name, (void **)&real_##name)
#define HOOK_UNTIL_PATCHED(name) fy_hook_until_patched(#name, (void *)hook_##name, (void **)&real_##name, give_way)

static void give_way(void) {
    fy_monitor_stop(FY_LIBC_IS_PATCHED);
}

static bool hook_all(void) {
    fy_library_keep_loaded(&real_syscall);
    bool is_hooked =
        HOOK(syscall) && HOOK_UNTIL_PATCHED(madvise) && HOOK(posix_madvise) && HOOK(shmat) &&
        (!fy_mprotect_ends_pins() || (HOOK(mprotect) && (HOOK(pkey_mprotect) || !fy_elf_is_defined("pkey_mprotect"))));
    /* The C library may lack the first. The others guard no byte, and a sanitizer in the program may own them. */
    HOOK(process_madvise);
    HOOK(ioctl);
    HOOK_UNTIL_PATCHED(mremap);
    return is_hooked;
}

/* A second caller does not wait: it may be a constructor, and hooking can wait for those. */
bool fy_monitor_hook_libc(void) {
    static atomic_flag has_begun = ATOMIC_FLAG_INIT;
    static atomic_bool is_hooked; /* its release publishes the real functions */
    if (!atomic_flag_test_and_set_explicit(&has_begun, memory_order_relaxed))
        atomic_store_explicit(&is_hooked, hook_all(), memory_order_release);
    return atomic_load_explicit(&is_hooked, memory_order_acquire);
}
