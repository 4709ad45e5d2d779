#include "layer/run/offload.h"

#include <semaphore.h>

/* Waking a thread takes up to 100 us, as long as a transfer of 2 MiB. So an idle thread polls for the next job of a
 * burst, and a caller for the end of a short job, before either sleeps. */
#define IDLE_POLLING_SECONDS 200e-6
#define CALLER_POLLING_SECONDS 1e-3

enum { IDLE_LIFE_SECONDS = 2 };

/* A job may be stuck behind a kernel that never ends. */
#define DRAIN_PATIENCE_SECONDS 2.0

/* NVIDIA's driver takes 15 KiB for a command, and 19 for a context. */
#define AMPLE_STACK_BYTES (64 * KiB)

struct awaited_job {
    struct fy_job job;
    void (*run)(void *);
    void *argument;
    sem_t done;
};

/* Under the lock. There is a thread for each waiting job, and `idle_threads` counts the others that have none. */
static struct fy_job *waiting_jobs;
static size_t idle_threads;
static bool has_semaphore;

static sem_t wakeups; /* posted for each job, and by fy_offload_prepare */

/* Raised under the lock. Lowered with release, for fy_offload_drain's acquire. */
static atomic_size_t unfinished_jobs;

static _Thread_local bool is_offload_thread;

static bool poll_semaphore(sem_t *semaphore, double seconds) {
    for (double until = fy_seconds() + seconds; sem_trywait(semaphore) != 0; fy_yield())
        if (fy_seconds() > until)
            return false;
    return true;
}

static bool await_wakeup(void) {
    if (poll_semaphore(&wakeups, IDLE_POLLING_SECONDS))
        return true;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += IDLE_LIFE_SECONDS;
    return sem_timedwait(&wakeups, &deadline) == 0;
}

/* NULL if the thread is to end. */
static struct fy_job *take_job(void) {
    for (;;) {
        bool is_woken = await_wakeup();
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

static void run_awaited(struct fy_job *job) {
    struct awaited_job *awaited = (struct awaited_job *)job;
    awaited->run(awaited->argument);
}

static void *serve(void *unused) {
    is_offload_thread = true;
    fy_critical_begin();
    for (struct fy_job *job; (job = take_job());) {
        sem_t *done = job->run == run_awaited ? &((struct awaited_job *)job)->done : NULL;
        job->run(job);
        /* Idle before the caller goes on, or its next job would start another thread. */
        fy_lock();
        idle_threads++;
        fy_unlock();
        atomic_fetch_sub_explicit(&unfinished_jobs, 1, memory_order_release);
        if (done)
            sem_post(done);
    }
    return unused;
}

void fy_offload_prepare(void) {
    fy_lock();
    bool has_idle = idle_threads != 0;
    fy_unlock();
    if (has_idle)
        sem_post(&wakeups);
}

bool fy_offload_start(struct fy_job *job) {
    fy_thread thread;
    fy_lock();
    if (!has_semaphore)
        has_semaphore = sem_init(&wakeups, 0, 0) == 0;
    if (!idle_threads && fy_thread_start(&thread, "clferry-offload", serve, NULL) == 0) {
        fy_thread_detach(thread);
        idle_threads++;
    }
    bool is_taken = idle_threads != 0;
    if (is_taken) {
        idle_threads--;
        atomic_fetch_add_explicit(&unfinished_jobs, 1, memory_order_relaxed);
        job->next = waiting_jobs;
        waiting_jobs = job;
    }
    fy_unlock();
    if (is_taken)
        sem_post(&wakeups);
    return is_taken;
}

static void await_job(void *done) {
    if (!poll_semaphore(done, CALLER_POLLING_SECONDS))
        while (sem_wait(done) != 0)
            continue;
}

bool fy_offload(void (*run)(void *), void *argument) {
    if (is_offload_thread) {
        run(argument);
        return true;
    }
    struct awaited_job awaited = {.job.run = run_awaited, .run = run, .argument = argument};
    sem_init(&awaited.done, 0, 0);
    fy_watch_thread_exit();
    bool is_taken = fy_offload_start(&awaited.job);
    if (is_taken)
        fy_critical_suspend(await_job, &awaited.done);
    sem_destroy(&awaited.done);
    return is_taken;
}

/* False on a coroutine's stack too, whose size is not known. */
static bool has_ample_stack(void) {
    static _Thread_local struct {
        bool is_known;
        void *bottom;
        size_t bytes;
    } stack;
    pthread_attr_t attributes;
    if (!stack.is_known && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &stack.bottom, &stack.bytes);
        pthread_attr_destroy(&attributes);
    }
    stack.is_known = true;
    uintptr_t left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stack.bottom;
    return left >= AMPLE_STACK_BYTES && left < stack.bytes;
}

void fy_call_with_stack(void (*run)(void *), void *argument) {
    /* A callback may hold a lock of the driver's, for which another thread would wait. */
    if (has_ample_stack() || fy_is_in_callback() || !fy_offload(run, argument))
        run(argument);
}

void fy_offload_drain(void) {
    /* A handler for a fault in a job may call exit on the job's own thread. */
    for (double until = fy_seconds() + DRAIN_PATIENCE_SECONDS;
         atomic_load_explicit(&unfinished_jobs, memory_order_acquire) > is_offload_thread && fy_seconds() < until;)
        fy_nap();
}

void fy_offload_forget(void) {
    waiting_jobs = NULL;
    idle_threads = 0;
    has_semaphore = false;
    atomic_store_explicit(&unfinished_jobs, 0, memory_order_relaxed);
}
