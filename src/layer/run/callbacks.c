#include "layer/run/callbacks.h"

/* Sequentially consistent: each side raises its own count and then reads the other's, so one sees the other. */
static atomic_size_t waiting_threads, running_callbacks;

/* Under the lock. */
static struct fy_job *first_job, **end_of_jobs = &first_job;

/* `has_thread` and `jobs_done` are written with release after a job, for the acquire in fy_callbacks_drain. */
static atomic_bool has_thread;
static _Atomic uint64_t jobs_done, jobs_queued, stuck_job;

bool fy_own_wait_begin_anyway(void) {
    if (fy_self.callbacks)
        return false;
    atomic_fetch_add_explicit(&waiting_threads, 1, memory_order_seq_cst);
    FY_SPIN_WHILE(atomic_load_explicit(&running_callbacks, memory_order_seq_cst), FY_RUN_CALLBACK_SECONDS);
    if (!atomic_load_explicit(&running_callbacks, memory_order_seq_cst))
        return true;
    fy_own_wait_end();
    return false;
}

enum fy_reason fy_own_wait_begin(void) {
    if (!fy_own_wait_begin_anyway())
        return FY_PASS_CALLBACK;
    enum fy_reason reason = fy_passthrough_reason();
    if (reason)
        fy_own_wait_end();
    return reason;
}

void fy_own_wait_end(void) {
    atomic_fetch_sub_explicit(&waiting_threads, 1, memory_order_seq_cst);
}

void fy_expect_host_work(void) {
    fy_disable(FY_PASS_HOST_WORK);
    while (atomic_load_explicit(&waiting_threads, memory_order_seq_cst) && !fy_is_critical() && fy_may_call_driver())
        fy_yield();
}

bool fy_callback_begin(void) {
    fy_self.callbacks++;
    atomic_fetch_add_explicit(&running_callbacks, 1, memory_order_seq_cst);
    /* In a critical section it comes from a call of the layer's, where the program may hold any lock. Later callbacks
     * follow deferred ones, as they would on a driver with one thread for them. */
    return atomic_load_explicit(&waiting_threads, memory_order_seq_cst) || fy_is_critical() ||
           atomic_load_explicit(&has_thread, memory_order_acquire);
}

void fy_callback_end(void) {
    atomic_fetch_sub_explicit(&running_callbacks, 1, memory_order_seq_cst);
    fy_self.callbacks--;
}

static struct fy_job *next_job(void) {
    fy_lock();
    struct fy_job *job = first_job;
    if (job && !(first_job = job->next))
        end_of_jobs = &first_job;
    atomic_store_explicit(&has_thread, job != NULL, memory_order_release);
    fy_unlock();
    return job;
}

static void *run_deferred(void *unused) {
    fy_self.callbacks = 1;
    for (struct fy_job *job; (job = next_job()); atomic_fetch_add_explicit(&jobs_done, 1, memory_order_release))
        job->run(job->argument);
    return unused;
}

void fy_callback_defer(struct fy_job *job) {
    fy_lock();
    bool is_queued = atomic_load_explicit(&has_thread, memory_order_relaxed) ||
                     fy_thread_start_detached("clferry-defer", run_deferred, NULL);
    if (is_queued) {
        atomic_fetch_add_explicit(&jobs_queued, 1, memory_order_relaxed);
        atomic_store_explicit(&has_thread, true, memory_order_release);
        job->next = NULL;
        *end_of_jobs = job;
        end_of_jobs = &job->next;
    }
    fy_unlock();
    if (!is_queued)
        job->run(job->argument);
}

void fy_callbacks_drain(void) {
    if (!atomic_load_explicit(&has_thread, memory_order_acquire) || fy_self.callbacks)
        return;
    uint64_t last = atomic_load_explicit(&jobs_queued, memory_order_relaxed);
    for (double until = fy_seconds() + FY_RUN_DEFERRED_CALLBACK_SECONDS;; fy_yield()) {
        /* A job that has outlasted one wait does not slow the next. */
        uint64_t running = atomic_load_explicit(&jobs_done, memory_order_acquire) + 1;
        if (running > last || running == atomic_load_explicit(&stuck_job, memory_order_relaxed))
            return;
        if (fy_seconds() > until)
            atomic_store_explicit(&stuck_job, running, memory_order_relaxed);
    }
}

void fy_callbacks_reset_after_fork(void) {
    atomic_store_explicit(&jobs_done, atomic_load_explicit(&jobs_queued, memory_order_relaxed), memory_order_relaxed);
    atomic_store_explicit(&waiting_threads, 0, memory_order_relaxed);
    atomic_store_explicit(&has_thread, false, memory_order_relaxed);
    first_job = NULL;
    end_of_jobs = &first_job;
}
