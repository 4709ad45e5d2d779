#include "layer/run/callbacks.h"

/* Most callbacks only set a flag or release something. */
#define CALLBACK_PATIENCE_SECONDS 1e-3

/* A relayed one may be waiting for a lock that the waiting thread holds. */
#define DRAIN_PATIENCE_SECONDS 0.05

/* Each side raises its own count and then reads the other's, so at least one sees the other. */
static atomic_size_t working_threads, running_callbacks;
static _Thread_local size_t depth;

static struct fy_job *first_job, **end_of_jobs = &first_job;
static atomic_bool is_relaying;
static _Atomic uint64_t jobs_taken, jobs_done, stuck_job;

bool fy_is_in_callback(void) {
    return depth != 0;
}

bool fy_work_insist(void) {
    working_threads++;
    if (running_callbacks)
        for (double until = fy_seconds() + CALLBACK_PATIENCE_SECONDS; running_callbacks && fy_seconds() < until;)
            fy_yield();
    if (!running_callbacks)
        return true;
    fy_work_end();
    return false;
}

enum fy_reason fy_work_begin(void) {
    if (!fy_work_insist())
        return FY_PASS_CALLBACK;
    enum fy_reason reason = fy_passthrough_reason();
    if (reason)
        fy_work_end();
    return reason;
}

void fy_expect_host_work(void) {
    /* Sequentially consistent: fy_work_begin raises the count and then reads the reason. */
    fy_stand_down(FY_PASS_HOST_WORK);
    while (working_threads && !fy_is_critical() && !fy_was_interrupted())
        fy_yield();
}

void fy_work_end(void) {
    working_threads--;
}

bool fy_callback_begin(void) {
    depth++;
    running_callbacks++;
    /* In a critical section it comes from a call of the layer's, where the program may hold any lock. Later callbacks
     * follow relayed ones, as they would on a driver with one thread for them. */
    return working_threads || fy_is_critical() || is_relaying;
}

void fy_callback_end(void) {
    running_callbacks--;
    depth--;
}

static struct fy_job *next_job(void) {
    fy_lock();
    struct fy_job *job = first_job;
    if (job && !(first_job = job->next))
        end_of_jobs = &first_job;
    is_relaying = job != NULL;
    fy_unlock();
    return job;
}

static void *relay(void *unused) {
    depth = 1;
    for (struct fy_job *job; (job = next_job()); jobs_done++)
        job->run(job);
    return unused;
}

bool fy_relay(struct fy_job *job) {
    fy_thread thread;
    fy_lock();
    if (!is_relaying && fy_thread_start(&thread, "clferry-relay", relay, NULL) == 0) {
        fy_thread_detach(thread);
        is_relaying = true;
    }
    bool is_taken = is_relaying;
    if (is_taken) {
        jobs_taken++;
        job->next = NULL;
        *end_of_jobs = job;
        end_of_jobs = &job->next;
    }
    fy_unlock();
    return is_taken;
}

void fy_relay_drain(void) {
    if (!is_relaying || depth)
        return;
    /* A job that has outlasted one wait does not slow the next. */
    uint64_t wanted = jobs_taken;
    for (double until = fy_seconds() + DRAIN_PATIENCE_SECONDS; jobs_done < wanted && jobs_done + 1 != stuck_job;
         fy_yield())
        if (fy_seconds() > until)
            stuck_job = jobs_done + 1;
}

void fy_callbacks_forget(void) {
    jobs_done = jobs_taken;
    working_threads = 0;
    first_job = NULL;
    end_of_jobs = &first_job;
    is_relaying = false;
}
