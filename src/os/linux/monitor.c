/* Mapping events from userfaultfd. Ranges are registered in write-protect mode with nothing protected, so no fault is
 * ever delivered. A thread that unmaps, discards or moves such a range sleeps until the monitor's thread has read the
 * event, perhaps inside free or the driver. So that thread never allocates, locks or ends. */
#include "os/linux/monitor.h"

#include "os/linux/kernel.h"
#include "os/linux/libc_patches.h"
#include "os/linux/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RING_CHANGES = 256, YIELDS_BEFORE_SLEEP = 16 };
#define SLEEP_SECONDS 20e-6

/* A thread that has changed a mapping needs a CPU to finish. Past this, starting afresh is cheaper than waiting. */
#define LONGEST_SYNC_SECONDS 20e-3

static int descriptor = -1;
static struct stat identity; /* the program may close the descriptor, and open something else under its number */
static char *doorbell;       /* a watched page. Discarding it wakes the thread */
static fy_semaphore started, reported;
static bool has_own_descriptors, is_watching_forks;

/* Sequentially consistent, all of them. Between the thread and those who unmap, the kernel's own locks do the rest. */
static struct { uintptr_t start, end; } ring[RING_CHANGES];
static atomic_size_t ring_head, ring_tail;
static atomic_flag is_reporting = ATOMIC_FLAG_INIT;        /* guards the ring's tail. Nobody waits for it */
static atomic_size_t total_reports, total_reports_drained; /* of a change of everything */
static atomic_size_t reads;         /* odd from before the thread reads events until it has reported them */
static atomic_size_t registrations; /* under way */
static _Atomic(const char *) failure = "it has not started";
static _Atomic pid_t process; /* 0 until the monitor runs */
static atomic_bool wants_release, has_released;

#define LOAD(object) atomic_load_explicit(&(object), memory_order_seq_cst)
#define STORE(object, value) atomic_store_explicit(&(object), value, memory_order_seq_cst)
#define ADD(object, amount) atomic_fetch_add_explicit(&(object), (size_t)(amount), memory_order_seq_cst)

static int control(unsigned long request, void *argument) {
    return fy_unhooked_syscall(SYS_ioctl, descriptor, (long)request, (long)argument) == 0 ? 0 : errno;
}

static int register_range(uintptr_t start, uintptr_t end) {
    return control(FY_UFFDIO_REGISTER,
                   &(struct fy_uffdio_register){{start, end - start}, FY_UFFDIO_REGISTER_MODE_WP, 0});
}

/* A real-time caller's yield would never let the thread run. */
static void pause_briefly(unsigned *rounds) {
    if (++*rounds < YIELDS_BEFORE_SLEEP)
        fy_yield();
    else
        fy_sleep(SLEEP_SECONDS);
}

/* ---- The thread ---- */

void fy_monitor_report_everything(void) {
    ADD(total_reports, 1);
    if (LOAD(process))
        fy_semaphore_post(&reported);
}

static void report(uint64_t start, uint64_t end) {
    if (atomic_flag_test_and_set_explicit(&is_reporting, memory_order_seq_cst)) {
        ADD(total_reports, 1);
        return;
    }
    size_t tail = LOAD(ring_tail);
    if (tail - LOAD(ring_head) == RING_CHANGES) {
        ADD(total_reports, 1);
    } else {
        ring[tail % RING_CHANGES].start = (uintptr_t)start;
        ring[tail % RING_CHANGES].end = (uintptr_t)end;
        STORE(ring_tail, tail + 1);
    }
    atomic_flag_clear_explicit(&is_reporting, memory_order_seq_cst);
}

void fy_monitor_report(uintptr_t start, uintptr_t end) {
    report(start, end);
    fy_semaphore_post(&reported);
}

/* Older kernels let one userfaultfd unregister another's range, but never register it. */
static bool release_mapping(const struct fy_memory_area *mapping, void *unused) {
    (void)unused;
    if (mapping->is_anonymous && register_range(mapping->start, mapping->end) == 0)
        control(FY_UFFDIO_UNREGISTER, &(struct fy_uffdio_range){mapping->start, mapping->end - mapping->start});
    return true;
}

static void *read_events(void *unused) {
    /* With a table of its own, the thread keeps its descriptor whatever the program closes, and reads no other. */
    has_own_descriptors = syscall(FY_SYS_CLOSE_RANGE, descriptor + 1, ~0U, FY_CLOSE_RANGE_UNSHARE) == 0 &&
                          (descriptor == 0 || syscall(FY_SYS_CLOSE_RANGE, 0, descriptor - 1, 0) == 0);
    bool runs = has_own_descriptors;
    fy_semaphore_post(&started);
    if (!runs)
        return unused;
    for (;;) {
        struct fy_uffd_msg events[16] = {0};
        syscall(SYS_ppoll, &(struct pollfd){descriptor, POLLIN, 0}, 1, NULL, NULL, 0);
        ADD(reads, 1);
        long count = syscall(SYS_read, descriptor, events, sizeof events) / (long)sizeof *events;
        for (const struct fy_uffd_msg *event = events; event < events + count; event++)
            if (event->event == FY_UFFD_EVENT_REMAP)
                report(event->remap.from, event->remap.from + event->remap.bytes);
            else
                report(event->remove.start, event->remove.end);
        ADD(reads, 1);
        fy_semaphore_post(&reported);
        if (LOAD(wants_release) && !LOAD(has_released)) {
            fy_mappings_each(release_mapping, NULL);
            STORE(has_released, true);
        }
    }
}

/* ---- Starting and stopping ---- */

static int open_descriptor(void) {
    return (int)fy_unhooked_syscall(FY_SYS_USERFAULTFD, O_CLOEXEC | O_NONBLOCK | FY_UFFD_USER_MODE_ONLY, 0, 0);
}

/* A seccomp filter may kill for a call instead of refusing it, so a child tries first. It raises no SIGCHLD. */
static bool survives_the_calls(void) {
    if (prctl(PR_GET_SECCOMP) == 0)
        return true;
    long child = syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_SETMASK, &all, NULL);
        syscall(FY_SYS_CLOSE_RANGE, open_descriptor(), ~0U, 0);
        syscall(SYS_exit_group, 0);
    }
    int status = -1;
    return child > 0 && waitpid((pid_t)child, &status, __WALL) == child && status == 0;
}

static bool has_descriptor(void) {
    struct stat now;
    return fstat(descriptor, &now) == 0 && now.st_dev == identity.st_dev && now.st_ino == identity.st_ino;
}

/* The child's mappings are not registered, and its copy of the descriptor would act on the parent's. */
static void in_child(void) {
    if (descriptor < 0)
        return;
    STORE(failure, "the process was forked");
    STORE(process, 0);
    if (has_descriptor())
        close(descriptor);
}

__attribute__((constructor)) static void watch_forks(void) {
    is_watching_forks = fy_on_fork(NULL, NULL, in_child) == 0;
}

static const char *start(void) {
    struct fy_uffdio_api api = {
        FY_UFFD_API, FY_UFFD_FEATURE_EVENT_UNMAP | FY_UFFD_FEATURE_EVENT_REMOVE | FY_UFFD_FEATURE_EVENT_REMAP, 0};
    if (fy_is_libc_patched())
        return FY_LIBC_IS_PATCHED;
    if (!survives_the_calls() || (descriptor = open_descriptor()) < 0 || control(FY_UFFDIO_API, &api) != 0)
        return "the system forbids userfaultfd, as containers often do, or is older than Linux 5.11";
    /* A closed standard stream must stay closed. */
    int lowest = descriptor;
    descriptor = fcntl(lowest, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(lowest);
    doorbell = mmap(NULL, fy_page_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (doorbell == MAP_FAILED || fstat(descriptor, &identity) != 0 ||
        register_range((uintptr_t)doorbell, (uintptr_t)doorbell + fy_page_bytes()) != 0)
        return "this kernel's userfaultfd has no write-protect mode";
    if (!fy_monitor_hook_libc())
        return "the C library's calls that change mappings cannot be hooked";
    fy_semaphore_init(&started);
    fy_semaphore_init(&reported);
    if (!is_watching_forks || !fy_thread_start_detached("clferry-monitor", read_events, NULL))
        return "its thread could not start";
    fy_semaphore_wait(&started);
    if (!has_own_descriptors)
        return "the system forbids close_range";
    return NULL;
}

const char *fy_monitor_start(void) {
    const char *reason = start();
    if (reason && descriptor >= 0) {
        close(descriptor);
        descriptor = -1;
    }
    STORE(failure, reason);
    STORE(process, reason ? 0 : getpid());
    return reason;
}

const char *fy_monitor_failure(void) {
    return LOAD(failure);
}

bool fy_monitor_has_run(void) {
    return LOAD(process) != 0;
}

static bool ring_doorbell(void) {
    return fy_unhooked_syscall(SYS_madvise, (long)doorbell, 1, MADV_DONTNEED) == 0;
}

void fy_monitor_stop(const char *reason) {
    int saved_errno = errno;
    /* A child has no thread to wait for. */
    if (LOAD(process) == getpid() && !LOAD(has_released)) {
        STORE(failure, reason);
        for (unsigned rounds = 0; LOAD(registrations);)
            pause_briefly(&rounds);
        fy_monitor_report_everything();
        STORE(wants_release, true);
        /* After the program's mlockall the page cannot be discarded. */
        bool has_rung =
            ring_doorbell() || (fy_unhooked_syscall(SYS_munlock, (long)doorbell, 1, 0) == 0 && ring_doorbell());
        for (unsigned rounds = 0; has_rung && !LOAD(has_released);)
            pause_briefly(&rounds);
    }
    errno = saved_errno;
}

/* ---- Its users ---- */

/* Whole mappings, since registering a part would split one, and mremap refuses a range that spans two. */
bool fy_monitor_watch(const struct fy_memory_area *mapping) {
    ADD(registrations, 1);
    bool is_watched = !LOAD(failure) && has_descriptor() && register_range(mapping->start, mapping->end) == 0;
    ADD(registrations, -1);
    return is_watched;
}

/* The kernel lets the unmapping thread go as soon as its event is read, before that has been reported. */
static void await_events_read(void) {
    unsigned rounds = 0;
    for (size_t read = LOAD(reads); read % 2 && LOAD(reads) == read;)
        pause_briefly(&rounds);
}

void fy_monitor_sync(bool is_thorough) {
    if (!LOAD(process) || LOAD(wants_release))
        return;
    int saved_errno = errno;
    /* One thread may have unmapped a range and another mapped it anew before the event is even queued. Meanwhile an
     * empty request fails with EAGAIN instead of EINVAL. */
    int code = EINVAL;
    unsigned rounds = 0;
    for (double until = 0; is_thorough && (code = control(FY_UFFDIO_WRITEPROTECT, (uint64_t[3]){0})) == EAGAIN;
         pause_briefly(&rounds)) {
        until = rounds ? until : fy_seconds() + LONGEST_SYNC_SECONDS;
        if (fy_seconds() > until) {
            fy_monitor_report_everything();
            break;
        }
    }
    if (code != EINVAL && code != EAGAIN)
        fy_monitor_stop("the program has closed its descriptor, or forbidden its calls");
    await_events_read();
    errno = saved_errno;
}

bool fy_monitor_has_changes(void) {
    return LOAD(ring_head) != LOAD(ring_tail) || LOAD(total_reports_drained) != LOAD(total_reports);
}

void fy_monitor_drain(void (*mark)(uintptr_t start, uintptr_t end)) {
    await_events_read();
    for (size_t head = LOAD(ring_head); head != LOAD(ring_tail); head++) {
        mark(ring[head % RING_CHANGES].start, ring[head % RING_CHANGES].end);
        STORE(ring_head, head + 1);
    }
    size_t total = LOAD(total_reports);
    if (total != LOAD(total_reports_drained))
        mark(0, UINTPTR_MAX);
    STORE(total_reports_drained, total);
}

void fy_monitor_wait(void) {
    fy_semaphore_wait(&reported);
}
