/* The thread of a FERRY_THREADED stage. It takes the bands in order, and ends at the stage's first failure. */
#include "flow/run.h"
#include "flow/unwind.h"

#include <errno.h>
#include <stdlib.h>

enum failure { NONE, RETURNED, THREW, EXITED };

struct fy_stage_thread {
    struct fy_run *run;
    size_t stage;
    fy_thread thread;
    int result; /* of the latest call; others read it once `failure` is set */

    fy_mutex lock; /* guards what follows */
    fy_cond changed;
    size_t sent, done;    /* bands */
    enum failure failure; /* on band `done` */
    bool is_stopping;
};

static FY_THREAD_LOCAL const struct fy_plan *served_plan;

bool fy_is_stage_thread_of(const struct fy_plan *plan) {
    return served_plan == plan;
}

static bool await_band(struct fy_stage_thread *thread) {
    fy_mutex_lock(&thread->lock);
    while (!thread->is_stopping && thread->done == thread->sent)
        fy_cond_wait(&thread->changed, &thread->lock);
    bool has_band = !thread->is_stopping;
    fy_mutex_unlock(&thread->lock);
    return has_band;
}

static void report(struct fy_stage_thread *thread, enum failure failure) {
    fy_mutex_lock(&thread->lock);
    thread->failure = failure;
    thread->done += failure == NONE;
    fy_cond_broadcast(&thread->changed);
    fy_mutex_unlock(&thread->lock);
}

static void report_exit(void *thread) {
    report(thread, EXITED);
}

static ferry_status call_stage(void *argument) {
    struct fy_stage_thread *thread = argument;
    thread->result = fy_call_stage(fy_slot_of(thread->run, thread->done), thread->stage);
    return FERRY_OK;
}

static ferry_status serve_bands(void *argument) {
    struct fy_stage_thread *thread = argument;
    for (enum failure failure = NONE; failure == NONE && await_band(thread);) {
        failure = !fy_catch(call_stage, thread) ? THREW : thread->result ? RETURNED : NONE;
        report(thread, failure);
    }
    return FERRY_OK;
}

static void *serve(void *argument) {
    struct fy_stage_thread *thread = argument;
    served_plan = thread->run->plan;
    fy_with_cleanup(serve_bands, report_exit, thread);
    return NULL;
}

static void destroy(struct fy_stage_thread *thread) {
    fy_cond_destroy(&thread->changed);
    fy_mutex_destroy(&thread->lock);
    free(thread);
}

static ferry_status start(struct fy_run *run, size_t stage, size_t first_band, ferry_error *err) {
    struct fy_stage_thread *thread = malloc(sizeof *thread);
    if (!thread)
        return fy_no_host_memory(sizeof *thread, err);
    *thread = (struct fy_stage_thread){.run = run, .stage = stage, .sent = first_band, .done = first_band};
    fy_mutex_init(&thread->lock);
    fy_cond_init(&thread->changed);
    int code = fy_thread_start(&thread->thread, "clferry-stage", serve, thread);
    if (code == 0) {
        run->threads[stage] = thread;
        return FERRY_OK;
    }
    destroy(thread);
    errno = code;
    return fy_fail(err, FERRY_FAILED, "a thread could not start: %m");
}

ferry_status fy_stage_thread_send(struct fy_slot *slot, size_t stage, ferry_error *err) {
    if (!slot->run->threads[stage])
        FY_TRY(start(slot->run, stage, slot->band.index, err));
    struct fy_stage_thread *thread = slot->thread = slot->run->threads[stage];
    fy_mutex_lock(&thread->lock);
    thread->sent++;
    fy_cond_broadcast(&thread->changed);
    fy_mutex_unlock(&thread->lock);
    return FERRY_OK;
}

/* Called with the lock held. */
static bool is_over(const struct fy_slot *slot) {
    return slot->thread->done > slot->band.index || slot->thread->failure != NONE;
}

bool fy_stage_thread_is_done(const struct fy_slot *slot) {
    fy_mutex_lock(&slot->thread->lock);
    bool is_done = is_over(slot);
    fy_mutex_unlock(&slot->thread->lock);
    return is_done;
}

ferry_status fy_stage_thread_wait(struct fy_slot *slot, ferry_error *err) {
    struct fy_stage_thread *thread = slot->thread;
    fy_mutex_lock(&thread->lock);
    while (!is_over(slot))
        fy_cond_wait(&thread->changed, &thread->lock);
    size_t done = thread->done;
    enum failure failure = thread->failure;
    fy_mutex_unlock(&thread->lock);
    slot->thread = NULL;
    if (done > slot->band.index)
        return FERRY_OK;
    const struct fy_slot *failed = fy_slot_of(thread->run, done);
    if (failure == RETURNED)
        return fy_stage_status(failed, thread->stage, thread->result, err);
    return fy_stage_failure(failed, thread->stage, failure == THREW ? "threw an exception" : "ended its thread", err);
}

void fy_stage_threads_stop(struct fy_run *run) {
    for (size_t s = 0; s < run->plan->stage_count; s++) {
        struct fy_stage_thread *thread = run->threads[s];
        if (!thread)
            continue;
        fy_mutex_lock(&thread->lock);
        thread->is_stopping = true;
        fy_cond_broadcast(&thread->changed);
        fy_mutex_unlock(&thread->lock);
    }
    for (size_t s = 0; s < run->plan->stage_count; s++) {
        if (!run->threads[s])
            continue;
        fy_thread_join(run->threads[s]->thread);
        destroy(run->threads[s]);
        run->threads[s] = NULL;
    }
    for (size_t s = 0; run->slots && s < run->info.depth; s++)
        run->slots[s].thread = NULL;
}
