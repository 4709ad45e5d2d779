#include "buffer/wait.h"

#include "base/tuning.h"

struct waiter {
    const struct fy_wait *wait;
    uint64_t thread, expected;
    struct waiter *next;
};

/* The wait-for graph of the process. */
static fy_mutex waiters_lock = FY_MUTEX_INIT;
static struct waiter *waiters;
static size_t waiter_count;

static bool is_another_living_thread(uint64_t thread) {
    return thread && thread != fy_thread_id() && fy_thread_is_alive(thread);
}

static void add_waiter(struct waiter *waiter) {
    fy_mutex_lock(&waiters_lock);
    waiter->next = waiters;
    waiters = waiter;
    waiter_count++;
    fy_mutex_unlock(&waiters_lock);
}

static void remove_waiter(const struct waiter *waiter) {
    fy_mutex_lock(&waiters_lock);
    struct waiter **link = &waiters;
    while (*link != waiter)
        link = &(*link)->next;
    *link = waiter->next;
    waiter_count--;
    fy_mutex_unlock(&waiters_lock);
}

/* Called with `waiters_lock` held. 0 for a thread that is not waiting. */
static uint64_t expected_by(uint64_t thread) {
    const struct waiter *waiter = waiters;
    while (waiter && waiter->thread != thread)
        waiter = waiter->next;
    return waiter ? waiter->expected : 0;
}

static bool is_deadlocked(struct waiter *waiter) {
    const struct fy_wait *wait = waiter->wait;
    uint64_t expected = is_another_living_thread(*wait->partner) ? *wait->partner : wait->creator;
    if (!is_another_living_thread(expected))
        expected = 0;
    fy_mutex_lock(&waiters_lock);
    uint64_t link = waiter->expected = expected;
    for (size_t i = 0; i < waiter_count && link && link != waiter->thread; i++)
        link = expected_by(link);
    fy_mutex_unlock(&waiters_lock);
    return !expected || link == waiter->thread;
}

static void wait_while_possible(void *argument) {
    struct waiter *waiter = argument;
    const struct fy_wait *wait = waiter->wait;
    for (int idle_seconds = 0; idle_seconds < FY_DEADLOCK_SECONDS && !wait->is_over(wait->object);) {
        double used = fy_process_cpu_seconds();
        fy_cancel_allow();
        bool is_woken = fy_cond_wait_for(wait->changed, wait->lock, 1);
        fy_cancel_forbid();
        bool is_idle = !is_woken && is_deadlocked(waiter) && fy_process_cpu_seconds() - used < FY_IDLE_CPU_SECONDS;
        idle_seconds = is_idle ? idle_seconds + 1 : 0;
    }
}

static void on_cancel(void *argument) {
    const struct waiter *waiter = argument;
    remove_waiter(waiter);
    fy_mutex_unlock(waiter->wait->lock);
}

bool fy_wait_for_partner(const struct fy_wait *wait) {
    if (wait->is_over(wait->object))
        return true;
    struct waiter waiter = {.wait = wait, .thread = fy_thread_id()};
    add_waiter(&waiter);
    fy_with_cleanup(wait_while_possible, on_cancel, &waiter);
    remove_waiter(&waiter);
    return wait->is_over(wait->object);
}
