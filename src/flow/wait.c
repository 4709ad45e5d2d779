#include "flow/wait.h"

#include "base/base.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A thread that has yet to make its first call cannot be told from one that does not exist. So a wait is given up only
 * after this many seconds in a row in each of which the process has used less CPU time than this. */
enum { IDLE_SECONDS = 3 };
#define IDLE_CPU_SECONDS 0.005

struct waiter {
    const struct fy_wait *wait;
    pid_t thread, expected;
    struct waiter *next;
};

static fy_mutex waiters_lock = FY_MUTEX_INIT;
static struct waiter *waiters;
static size_t waiter_count;

pid_t fy_this_thread(void) {
    return (pid_t)syscall(SYS_gettid);
}

static bool is_another_living_thread(pid_t thread) {
    return thread && thread != fy_this_thread() && syscall(SYS_tgkill, getpid(), thread, 0) == 0;
}

static void enlist(struct waiter *waiter) {
    fy_mutex_lock(&waiters_lock);
    waiter->next = waiters;
    waiters = waiter;
    waiter_count++;
    fy_mutex_unlock(&waiters_lock);
}

static void delist(const struct waiter *waiter) {
    fy_mutex_lock(&waiters_lock);
    struct waiter **link = &waiters;
    while (*link != waiter)
        link = &(*link)->next;
    *link = waiter->next;
    waiter_count--;
    fy_mutex_unlock(&waiters_lock);
}

/* Called with `waiters_lock` held. 0 for a thread that is not waiting. */
static pid_t expected_by(pid_t thread) {
    const struct waiter *waiter = waiters;
    while (waiter && waiter->thread != thread)
        waiter = waiter->next;
    return waiter ? waiter->expected : 0;
}

static bool is_stuck(struct waiter *waiter) {
    const struct fy_wait *wait = waiter->wait;
    pid_t expected = is_another_living_thread(*wait->partner) ? *wait->partner : wait->creator;
    if (!is_another_living_thread(expected))
        expected = 0;
    fy_mutex_lock(&waiters_lock);
    pid_t link = waiter->expected = expected;
    for (size_t i = 0; i < waiter_count && link && link != waiter->thread; i++)
        link = expected_by(link);
    fy_mutex_unlock(&waiters_lock);
    return !expected || link == waiter->thread;
}

static double cpu_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

static void wait_while_possible(struct waiter *waiter) {
    const struct fy_wait *wait = waiter->wait;
    for (int idle_seconds = 0; idle_seconds < IDLE_SECONDS && !wait->is_over(wait->object);) {
        double used = cpu_seconds();
        struct timespec deadline;
        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec++;
        bool is_quiet = pthread_cond_timedwait(wait->changed, wait->lock, &deadline) == ETIMEDOUT;
        idle_seconds = is_quiet && is_stuck(waiter) && cpu_seconds() - used < IDLE_CPU_SECONDS ? idle_seconds + 1 : 0;
    }
}

static void cancel(void *argument) {
    const struct waiter *waiter = argument;
    delist(waiter);
    fy_mutex_unlock(waiter->wait->lock);
}

bool fy_wait_for_partner(const struct fy_wait *wait) {
    if (wait->is_over(wait->object))
        return true;
    struct waiter waiter = {.wait = wait, .thread = fy_this_thread()};
    enlist(&waiter);
    pthread_cleanup_push(cancel, &waiter);
    wait_while_possible(&waiter);
    pthread_cleanup_pop(0);
    delist(&waiter);
    return wait->is_over(wait->object);
}
