/* Fork handlers, and the sections that a fork must not interrupt.
 *
 * Both sides wait for a limited time. A fork may come from a signal handler inside a section, and the program's own
 * fork handlers may wait for a thread that is about to begin one. */
#include "os/os.h"

#include <errno.h>
#include <stdatomic.h>

enum { PAUSES_FOR_SECTIONS = 5000, PAUSES_FOR_A_FORK = 1250 };
#define PAUSE_SECONDS 200e-6

/* The open sections, plus ONE_FORK for each fork that is under way. A fork that still waits is not counted, so
 * sections can nest. */
static atomic_uint state;
enum { ONE_FORK = 1 << 20 };

/* Relaxed: they only spare a wait. */
static _Atomic pthread_t forking_thread;
static atomic_bool is_fork_overdue;

int fy_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    return pthread_atfork(before, in_parent, in_child);
}

static void pause_briefly(void) {
    int saved_errno = errno;
    int cancellation = fy_cancellation_disable();
    fy_sleep(PAUSE_SECONDS);
    fy_cancellation_restore(cancellation);
    errno = saved_errno;
}

/* Adds to the state once none of the `obstacles` is set in it. False if it has stopped waiting, and added anyway. */
static bool add_when_clear(unsigned amount, unsigned obstacles, int pauses) {
    for (;;) {
        unsigned old = atomic_load_explicit(&state, memory_order_relaxed);
        if (old & obstacles && pauses-- > 0)
            pause_briefly();
        else if (atomic_compare_exchange_weak_explicit(&state, &old, old + amount, memory_order_acquire,
                                                       memory_order_relaxed))
            return !(old & obstacles);
    }
}

void fy_fork_block(void) {
    bool may_pass = atomic_load_explicit(&is_fork_overdue, memory_order_relaxed) ||
                    pthread_equal(atomic_load_explicit(&forking_thread, memory_order_relaxed), pthread_self());
    if (!add_when_clear(1, may_pass ? 0 : ~(ONE_FORK - 1U), PAUSES_FOR_A_FORK))
        atomic_store_explicit(&is_fork_overdue, true, memory_order_relaxed);
}

void fy_fork_unblock(void) {
    atomic_fetch_sub_explicit(&state, 1, memory_order_release);
}

static void before_fork(void) {
    atomic_store_explicit(&is_fork_overdue, false, memory_order_relaxed);
    add_when_clear(ONE_FORK, ONE_FORK - 1, PAUSES_FOR_SECTIONS);
    atomic_store_explicit(&forking_thread, pthread_self(), memory_order_relaxed);
}

static void in_parent(void) {
    atomic_store_explicit(&forking_thread, 0, memory_order_relaxed);
    atomic_fetch_sub_explicit(&state, ONE_FORK, memory_order_release);
}

static void in_child(void) {
    atomic_store_explicit(&forking_thread, 0, memory_order_relaxed);
    atomic_fetch_and_explicit(&state, ONE_FORK - 1, memory_order_relaxed);
}

/* Not on first use, since a fork that has begun ignores new handlers. */
__attribute__((constructor)) static void watch_forks(void) {
    fy_on_fork(before_fork, in_parent, in_child);
}
