/* Bands come to a stage's queue from any device's thread, and the stage takes them in order: on its own thread if it is
 * FERRY_THREADED, and else on the caller's. */
#include "flow/run.h"

#include <string.h>

void fy_stage_queues_init(struct fy_stage_queues *queues, const struct fy_plan *plan) {
    *queues = (struct fy_stage_queues){.plan = plan, .lost_band = SIZE_MAX};
    fy_mutex_init(&queues->lock);
    fy_cond_init(&queues->changed);
    for (size_t s = 0; s < FY_MOST_STAGES; s++)
        queues->stages[s].all = queues;
}

void fy_stage_queues_destroy(struct fy_stage_queues *queues) {
    fy_cond_destroy(&queues->changed);
    fy_mutex_destroy(&queues->lock);
}

/* ---- Running stages. The lock is held, unless a function takes it. ---- */

void fy_stage_queues_fail(struct fy_stage_queues *queues, size_t band, const ferry_error *cause) {
    if (!queues->error.status)
        queues->error = *cause;
    queues->lost_band = fy_min(queues->lost_band, band);
    fy_cond_broadcast(&queues->changed);
}

static size_t stage_of(const struct fy_stage_queue *queue) {
    return (size_t)(queue - queue->all->stages);
}

/* The link to the sent slot that has this band, or to the end of the list. */
static struct fy_slot **find(struct fy_stage_queue *queue, size_t band) {
    struct fy_slot **link = &queue->sent;
    while (*link && (*link)->band.index != band)
        link = &(*link)->next_sent;
    return link;
}

static bool is_ready(struct fy_stage_queue *queue) {
    return queue->next_band < queue->all->lost_band && *find(queue, queue->next_band);
}

static void end_band(struct fy_stage_queue *queue, const ferry_error *failure) {
    queue->running = NULL;
    if (failure)
        fy_stage_queues_fail(queue->all, queue->next_band, failure);
    else
        queue->next_band++;
    fy_cond_broadcast(&queue->all->changed);
}

/* Drops the lock meanwhile. */
static void run_next_band(struct fy_stage_queue *queue) {
    struct fy_slot **link = find(queue, queue->next_band);
    struct fy_slot *slot = queue->running = *link;
    *link = slot->next_sent;
    bool has_thread = queue->has_thread;
    fy_mutex_unlock(&queue->all->lock);
    ferry_error failure;
    ferry_status status = (has_thread ? fy_stage_call_catching : fy_stage_call)(slot, stage_of(queue), &failure);
    fy_mutex_lock(&queue->all->lock);
    end_band(queue, status == FERRY_OK ? NULL : &failure);
}

bool fy_stage_queues_serve(struct fy_stage_queues *queues) {
    /* An early stage feeds the devices, so it goes first. */
    for (struct fy_stage_queue *queue = queues->stages; queue < queues->stages + queues->plan->stage_count; queue++)
        if (!queue->has_thread && is_ready(queue)) {
            run_next_band(queue);
            return true;
        }
    return false;
}

static void serve_bands(void *argument) {
    struct fy_stage_queue *queue = argument;
    struct fy_stage_queues *queues = queue->all;
    fy_mutex_lock(&queues->lock);
    while (queue->next_band < queues->lost_band) {
        if (is_ready(queue))
            run_next_band(queue);
        else
            fy_cond_wait(&queues->changed, &queues->lock);
    }
    fy_mutex_unlock(&queues->lock);
}

static void report_exit(void *argument) {
    struct fy_stage_queue *queue = argument;
    if (fy_is_forked)
        return;
    ferry_error failure;
    fy_mutex_lock(&queue->all->lock);
    fy_stage_error(queue->running, stage_of(queue), "ended its thread", &failure);
    end_band(queue, &failure);
    fy_mutex_unlock(&queue->all->lock);
}

static void *serve(void *argument) {
    struct fy_stage_queue *queue = argument;
    fy_thread_set_owner(queue->all->plan);
    fy_with_cleanup(serve_bands, report_exit, queue);
    return NULL;
}

ferry_status fy_stage_thread_start(struct fy_stage_queues *queues, size_t stage, size_t first_band, ferry_error *err) {
    struct fy_stage_queue *queue = &queues->stages[stage];
    int code = 0;
    fy_mutex_lock(&queues->lock);
    if (!queue->has_thread) {
        queue->next_band = first_band;
        code = fy_thread_start(&queue->thread, "clferry-stage", serve, queue);
        queue->has_thread = code == 0;
    }
    fy_mutex_unlock(&queues->lock);
    return code ? fy_fail(err, FERRY_FAILED, "a thread could not start: %s", strerror(code)) : FERRY_OK;
}

void fy_stage_queues_stop(struct fy_stage_queues *queues) {
    struct fy_stage_queue *end = queues->stages + queues->plan->stage_count;
    fy_mutex_lock(&queues->lock);
    queues->lost_band = 0;
    /* A stage of the caller's that is still marked has been left by an exception or the like. */
    for (struct fy_stage_queue *queue = queues->stages; queue < end; queue++)
        if (!queue->has_thread)
            queue->running = NULL;
    fy_cond_broadcast(&queues->changed);
    fy_mutex_unlock(&queues->lock);
    for (struct fy_stage_queue *queue = queues->stages; queue < end; queue++)
        if (queue->has_thread)
            fy_thread_join(queue->thread);
}

/* ---- The band's side ---- */

static struct fy_stage_queue *lock_queue_of(const struct fy_slot *slot) {
    fy_mutex_lock(&slot->run->queues->lock);
    return &slot->run->queues->stages[slot->stage - 1];
}

void fy_slot_send(struct fy_slot *slot) {
    struct fy_stage_queue *queue = lock_queue_of(slot);
    slot->next_sent = queue->sent;
    queue->sent = slot;
    slot->is_sent = true;
    fy_cond_broadcast(&queue->all->changed);
    fy_mutex_unlock(&queue->all->lock);
}

static bool is_lost(const struct fy_slot *slot, const struct fy_stage_queue *queue) {
    return slot->band.index >= queue->all->lost_band && queue->running != slot;
}

bool fy_slot_is_served(const struct fy_slot *slot) {
    struct fy_stage_queue *queue = lock_queue_of(slot);
    /* One of several devices first finishes its bands from before the failure. */
    bool is_over =
        queue->next_band > slot->band.index || (is_lost(slot, queue) && !fy_has_several_devices(queue->all->plan));
    fy_mutex_unlock(&queue->all->lock);
    return is_over;
}

/* Returns whether the stage has had the band. Unlocks. */
static bool take_back(struct fy_slot *slot, struct fy_stage_queue *queue) {
    struct fy_slot **link = find(queue, slot->band.index);
    if (*link)
        *link = slot->next_sent;
    while (queue->running == slot)
        fy_cond_wait(&queue->all->changed, &queue->all->lock);
    bool is_served = queue->next_band > slot->band.index;
    fy_mutex_unlock(&queue->all->lock);
    slot->is_sent = false;
    return is_served;
}

ferry_status fy_slot_wait_until_served(struct fy_slot *slot, ferry_error *err) {
    struct fy_stage_queue *queue = lock_queue_of(slot);
    while (queue->next_band <= slot->band.index && !is_lost(slot, queue))
        fy_cond_wait(&queue->all->changed, &queue->all->lock);
    if (queue->next_band <= slot->band.index && err)
        *err = queue->all->error;
    return take_back(slot, queue) ? FERRY_OK : FERRY_FAILED;
}

void fy_slot_withdraw(struct fy_slot *slot) {
    take_back(slot, lock_queue_of(slot));
}
