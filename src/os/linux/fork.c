/* Fork handlers, and the sections that a fork must not interrupt.
 *
 * Both sides wait for a limited time. A fork may come from a signal handler inside a section, and the program's own
 * fork handlers may wait for a thread that is about to begin one. */
#include "os/os.h"

#include <errno.h>
#include <stdatomic.h>

#define WAIT_FOR_SECTIONS_SECONDS 1.0
#define WAIT_FOR_A_FORK_SECONDS 0.25
#define PAUSE_SECONDS 200e-6

/* The open sections, plus ONE_FORK for each fork that is under way. A fork that still waits is not counted, so
 * sections can nest. */
static atomic_uint state;
enum { ONE_FORK = 1 << 20, SECTIONS = ONE_FORK - 1 };

/* Relaxed: they only add or spare a wait. */
static atomic_uint waiting_forks;
static _Atomic pthread_t forking_thread;
static atomic_bool is_fork_overdue;

int fy_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    return pthread_atfork(before, in_parent, in_child);
}

/* False once that time has passed since the first pause. `until` starts at 0. */
static bool pause_within(double seconds, double *until) {
    if (*until == 0)
        *until = fy_seconds() + seconds;
    else if (fy_seconds() > *until)
        return false;
    int saved_errno = errno;
    int cancellation = fy_cancellation_disable();
    fy_sleep(PAUSE_SECONDS);
    fy_cancellation_restore(cancellation);
    errno = saved_errno;
    return true;
}

/* Once one thread has waited for a fork in vain, no other does. */
static bool pause_for_fork(double *until) {
    if (atomic_load_explicit(&is_fork_overdue, memory_order_relaxed) ||
        pthread_equal(atomic_load_explicit(&forking_thread, memory_order_relaxed), pthread_self()))
        return false;
    if (pause_within(WAIT_FOR_A_FORK_SECONDS, until))
        return true;
    atomic_store_explicit(&is_fork_overdue, true, memory_order_relaxed);
    return false;
}

static bool replace_state(unsigned old, unsigned new) {
    return atomic_compare_exchange_weak_explicit(&state, &old, new, memory_order_acq_rel, memory_order_relaxed);
}

void fy_fork_give_way(void) {
    double until = 0;
    while (atomic_load_explicit(&waiting_forks, memory_order_relaxed) && pause_for_fork(&until))
        continue;
}

void fy_fork_block(void) {
    double until = 0;
    unsigned old;
    do
        old = atomic_load_explicit(&state, memory_order_relaxed);
    while ((old >= ONE_FORK && pause_for_fork(&until)) || !replace_state(old, old + 1));
}

/* A child has forgotten all sections, even one that its own thread is in. */
void fy_fork_unblock(void) {
    unsigned old;
    do
        old = atomic_load_explicit(&state, memory_order_relaxed);
    while (old & SECTIONS && !replace_state(old, old - 1));
}

static void before_fork(void) {
    atomic_store_explicit(&is_fork_overdue, false, memory_order_relaxed);
    atomic_fetch_add_explicit(&waiting_forks, 1, memory_order_relaxed);
    double until = 0;
    unsigned old;
    do
        old = atomic_load_explicit(&state, memory_order_relaxed);
    while ((old & SECTIONS && pause_within(WAIT_FOR_SECTIONS_SECONDS, &until)) || !replace_state(old, old + ONE_FORK));
    atomic_fetch_sub_explicit(&waiting_forks, 1, memory_order_relaxed);
    atomic_store_explicit(&forking_thread, pthread_self(), memory_order_relaxed);
}

static void in_parent(void) {
    atomic_store_explicit(&forking_thread, 0, memory_order_relaxed);
    atomic_fetch_sub_explicit(&state, ONE_FORK, memory_order_release);
}

static void in_child(void) {
    atomic_store_explicit(&forking_thread, 0, memory_order_relaxed);
    atomic_store_explicit(&waiting_forks, 0, memory_order_relaxed);
    atomic_store_explicit(&state, 0, memory_order_relaxed);
}

/* Not on first use, since a fork that has begun ignores new handlers. */
__attribute__((constructor)) static void watch_forks(void) {
    fy_on_fork(before_fork, in_parent, in_child);
}
