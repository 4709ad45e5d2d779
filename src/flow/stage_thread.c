/* The thread of a FERRY_THREADED stage. It takes the bands in order, and ends at the stage's first failure. */
#include "flow/run.h"

#include <stdlib.h>
#include <string.h>

struct fy_stage_thread {
    struct fy_run *run;
    size_t stage;
    fy_thread thread;
    ferry_error error; /* others read it once `has_failed` is set */

    fy_mutex lock; /* guards what follows; the stage's thread, the only writer of `done`, may read that without */
    fy_cond changed;
    size_t sent, done; /* bands */
    bool has_failed;   /* on band `done` */
    bool is_stopping;
};

static FY_THREAD_LOCAL const struct fy_plan *served_plan;

bool fy_is_stage_thread_of(const struct fy_plan *plan) {
    return served_plan == plan;
}

static bool wait_for_band(struct fy_stage_thread *thread) {
    fy_mutex_lock(&thread->lock);
    while (!thread->is_stopping && thread->done == thread->sent)
        fy_cond_wait(&thread->changed, &thread->lock);
    bool has_band = !thread->is_stopping && !thread->has_failed;
    fy_mutex_unlock(&thread->lock);
    return has_band;
}

static void report(struct fy_stage_thread *thread, bool has_failed) {
    fy_mutex_lock(&thread->lock);
    thread->has_failed = has_failed;
    thread->done += !has_failed;
    fy_cond_broadcast(&thread->changed);
    fy_mutex_unlock(&thread->lock);
}

static void report_escape(struct fy_stage_thread *thread, const char *what) {
    fy_stage_error(fy_slot_of(thread->run, thread->done), thread->stage, what, &thread->error);
    report(thread, true);
}

static void report_exit(void *thread) {
    if (!fy_is_forked)
        report_escape(thread, "ended its thread");
}

static void call_stage(void *argument) {
    struct fy_stage_thread *thread = argument;
    report(thread, fy_stage_call(fy_slot_of(thread->run, thread->done), thread->stage, &thread->error) != FERRY_OK);
}

static void serve_bands(void *thread) {
    while (wait_for_band(thread))
        if (!fy_catch(call_stage, thread))
            report_escape(thread, "threw an exception");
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
    return fy_fail(err, FERRY_FAILED, "a thread could not start: %s", strerror(code));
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
    return slot->thread->done > slot->band.index || slot->thread->has_failed;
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
    bool is_done = thread->done > slot->band.index;
    fy_mutex_unlock(&thread->lock);
    slot->thread = NULL;
    if (!is_done && err)
        *err = thread->error;
    return is_done ? FERRY_OK : FERRY_FAILED;
}

/* All are told first, so that none starts another band while we wait for one. */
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
}
