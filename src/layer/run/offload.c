#include "layer/run/offload.h"

/* Under the lock. There is a thread for each waiting job, and `idle_threads` counts the others that have none. */
static struct fy_job *waiting_jobs;
static size_t idle_threads;

static fy_semaphore wakeups; /* posted for each job, and by fy_offload_prepare */

static bool spin_for(fy_semaphore *semaphore, double seconds) {
    bool is_posted;
    FY_SPIN_WHILE(!(is_posted = fy_semaphore_wait_for(semaphore, 0)), seconds);
    return is_posted;
}

/* NULL if the thread is to end. */
static struct fy_job *take_job(void) {
    for (;;) {
        bool is_woken = spin_for(&wakeups, FY_RUN_OFFLOAD_SPIN_SECONDS) ||
                        fy_semaphore_wait_for(&wakeups, FY_RUN_OFFLOAD_IDLE_SECONDS);
        fy_lock();
        struct fy_job *job = waiting_jobs;
        if (job)
            waiting_jobs = job->next;
        bool ends = !job && !is_woken;
        idle_threads -= ends;
        fy_unlock();
        if (job || ends)
            return job;
    }
}

static void *serve(void *unused) {
    fy_self.is_offload_thread = true;
    fy_critical_begin();
    for (struct fy_job *job; (job = take_job());) {
        fy_semaphore *done = job->done; /* the job may free itself */
        job->run(job->argument);
        /* Idle before the caller goes on, or its next job would start another thread. */
        fy_lock();
        idle_threads++;
        fy_unlock();
        atomic_fetch_sub_explicit(&fy_unfinished_jobs, 1, memory_order_release);
        if (done)
            fy_semaphore_post(done);
    }
    return unused;
}

void fy_offload_prepare(void) {
    fy_lock();
    bool has_idle = idle_threads != 0;
    fy_unlock();
    if (has_idle)
        fy_semaphore_post(&wakeups);
}

bool fy_offload_start(struct fy_job *job) {
    fy_lock();
    bool is_taken = idle_threads || fy_thread_start_detached("clferry-offload", serve, NULL);
    if (is_taken) {
        idle_threads -= idle_threads != 0;
        atomic_fetch_add_explicit(&fy_unfinished_jobs, 1, memory_order_relaxed);
        job->next = waiting_jobs;
        waiting_jobs = job;
    }
    fy_unlock();
    if (is_taken)
        fy_semaphore_post(&wakeups);
    return is_taken;
}

static void await_job(void *done) {
    if (!spin_for(done, FY_RUN_CALLER_SPIN_SECONDS))
        fy_semaphore_wait(done);
}

bool fy_offload(void (*run)(void *), void *argument) {
    if (fy_self.is_offload_thread) {
        run(argument);
        return true;
    }
    fy_semaphore done;
    struct fy_job job = {run, argument, &done, NULL};
    fy_semaphore_init(&done);
    fy_watch_thread_exit();
    bool is_taken = fy_offload_start(&job);
    if (is_taken)
        fy_critical_suspend(await_job, &done);
    fy_semaphore_destroy(&done);
    return is_taken;
}

void fy_call_with_stack(void (*run)(void *), void *argument) {
    fy_critical_begin();
    /* A callback may hold a lock of the driver's, for which another thread would wait. */
    if (fy_stack_bytes_left() >= FY_RUN_AMPLE_STACK_BYTES || fy_self.callbacks || !fy_offload(run, argument))
        run(argument);
    fy_critical_end();
}

void fy_offload_reset(void) {
    waiting_jobs = NULL;
    idle_threads = 0;
    fy_semaphore_init(&wakeups);
    atomic_store_explicit(&fy_unfinished_jobs, 0, memory_order_relaxed);
}
