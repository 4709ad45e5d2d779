/* What userfaultfd does not report, and what it would break, caught in the C library's calls. */
#include "os/linux/mappings.h"
#include "os/linux/monitor.h"

#include <errno.h>
#include <linux/userfaultfd.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For headers older than Linux 6.13. */
enum { GUARD_INSTALL = 102, KEEP_SOURCE_MAPPED = 4, CALL_PROCESS_MADVISE = 440 };

static long (*real_syscall)(long, ...);
static int (*real_madvise)(void *, size_t, int), (*real_posix_madvise)(void *, size_t, int);
static long (*real_process_madvise)(int, const void *, size_t, int, unsigned);
static void *(*real_shmat)(int, const void *, int);
static int (*real_ioctl)(int, unsigned long, ...);
static void *(*real_mremap)(void *, size_t, size_t, int, ...);

long fy_unhooked_syscall(long number, long first, long second, long third) {
    return (real_syscall ? real_syscall : syscall)(number, first, second, third);
}

/* ---- Guard regions and SHM_REMAP replace pages without an event. Both are rare, so every pin goes. ---- */

static long after_advice(long result, long advice) {
    if ((int)advice == GUARD_INSTALL)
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

/* ---- A range belongs to one userfaultfd at a time, and the program's own comes first. ---- */

static void before_ioctl(unsigned long request) {
    if ((unsigned)request == (unsigned)UFFDIO_REGISTER)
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
    uintptr_t start, end, last; /* of the source, and where its last mapping begins */
    char *target;
    int flags;
};

static bool find_last(const struct fy_memory_area *mapping, void *argument) {
    struct move *move = argument;
    move->last = mapping->start;
    return mapping->end < move->end;
}

static bool move_piece(const struct fy_memory_area *mapping, void *argument) {
    const struct move *move = argument;
    uintptr_t start = mapping->start > move->start ? mapping->start : move->start;
    if (start < mapping->end && start < move->last)
        real_syscall(SYS_mremap, start, mapping->end - start, mapping->end - start, move->flags,
                     move->target + (start - move->start));
    return mapping->end < move->last;
}

/* After EFAULT, does mapping by mapping what the kernel would have done with the merged one. */
static void *remap_in_pieces(char *old, size_t old_bytes, size_t new_bytes, int flags, char *target) {
    size_t page = fy_page_bytes();
    new_bytes += -new_bytes % page;
    old_bytes = old_bytes < new_bytes ? old_bytes + -old_bytes % page : new_bytes;
    struct move move = {(uintptr_t)old, (uintptr_t)old + old_bytes, 0, target, flags | MREMAP_FIXED};
    struct fy_memory_area whole;
    bool is_anonymous =
        fy_monitor_has_run() && old_bytes && fy_mapping_of(old, old_bytes, &whole) && whole.is_anonymous;
    fy_mappings_each(find_last, &move);
    errno = EFAULT;
    if (!is_anonymous || move.last <= move.start)
        return MAP_FAILED;
    size_t head = move.last - move.start;
    if (!(flags & MREMAP_MAYMOVE))
        return real_syscall(SYS_mremap, move.last, old_bytes - head, new_bytes - head, 0) == -1 ? MAP_FAILED : old;
    if (!(flags & MREMAP_FIXED) &&
        (move.target = mmap(NULL, new_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) == MAP_FAILED)
        return MAP_FAILED;
    /* The last one first: it grows, so it alone can lack memory. */
    if (real_syscall(SYS_mremap, move.last, old_bytes - head, new_bytes - head, move.flags, move.target + head) == -1) {
        munmap(move.target, new_bytes);
        return MAP_FAILED;
    }
    fy_mappings_each(move_piece, &move);
    return move.target;
}

static void *hook_mremap(void *old, size_t old_bytes, size_t new_bytes, int flags, ...) {
    va_list list;
    va_start(list, flags);
    void *target = flags & (MREMAP_FIXED | KEEP_SOURCE_MAPPED) ? va_arg(list, void *) : NULL;
    va_end(list);
    void *result = real_mremap(old, old_bytes, new_bytes, flags, target);
    return result == MAP_FAILED && errno == EFAULT ? remap_in_pieces(old, old_bytes, new_bytes, flags, target) : result;
}

/* ---- All of these by number ---- */

static long hook_syscall(long number, ...) {
    long a[6];
    va_list list;
    va_start(list, number);
    for (size_t i = 0; i < 6; i++)
        a[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_ioctl)
        before_ioctl((unsigned long)a[1]);
    /* For a program whose ioctl is a sanitizer's, which cannot be hooked. */
    if (number == SYS_userfaultfd && !real_ioctl)
        before_ioctl(UFFDIO_REGISTER);
    long result = real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (number == SYS_shmat && a[2] & SHM_REMAP)
        fy_monitor_report_everything();
    if (number == SYS_mremap && result == -1 && errno == EFAULT) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        return (long)remap_in_pieces((char *)a[0], (size_t)a[1], (size_t)a[2], (int)a[3], (char *)a[4]);
    return after_advice(result, number == SYS_madvise ? a[2] : number == CALL_PROCESS_MADVISE ? a[3] : 0);
}

#define HOOK(name) fy_hook_function(#name, (void *)hook_##name, (void **)&real_##name)

static bool hook_all(void) {
    fy_library_keep_loaded(&real_syscall);
    bool is_hooked = HOOK(syscall) && HOOK(madvise) && HOOK(posix_madvise) && HOOK(shmat);
    /* The C library may lack the first. The others guard no byte, and a sanitizer in the program may own them. */
    HOOK(process_madvise);
    HOOK(ioctl);
    HOOK(mremap);
    return is_hooked;
}

/* A second caller does not wait: it may be a constructor, and hooking waits for those. */
bool fy_monitor_hook_libc(void) {
    static atomic_flag has_begun = ATOMIC_FLAG_INIT;
    static atomic_bool is_hooked; /* its release publishes the real functions */
    if (!atomic_flag_test_and_set_explicit(&has_begun, memory_order_relaxed))
        atomic_store_explicit(&is_hooked, hook_all(), memory_order_release);
    return atomic_load_explicit(&is_hooked, memory_order_acquire);
}
