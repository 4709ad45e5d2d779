#include "transfer/work_queue.h"

#include <errno.h>

void fy_work_queue_init(struct fy_work_queue *courier) {
    *courier = (struct fy_work_queue){0};
    fy_mutex_init(&courier->lock);
    fy_cond_init(&courier->has_work);
}

static struct fy_work_item *next_item(struct fy_work_queue *courier) {
    fy_mutex_lock(&courier->lock);
    while (!courier->first && !courier->is_stopping)
        fy_cond_wait(&courier->has_work, &courier->lock);
    struct fy_work_item *item = courier->first;
    if (item)
        courier->first = item->next;
    fy_mutex_unlock(&courier->lock);
    return item;
}

static void *run_items(void *courier) {
    for (struct fy_work_item *item; (item = next_item(courier));)
        item->run(item);
    return NULL;
}

ferry_status fy_work_queue_submit(struct fy_work_queue *courier, struct fy_work_item *item, ferry_error *err) {
    fy_mutex_lock(&courier->lock);
    int code = courier->is_started ? 0 : fy_thread_start(&courier->thread, "clferry-ticket", run_items, courier);
    if (code == 0) {
        courier->is_started = true;
        item->next = NULL;
        *(courier->first ? &courier->last->next : &courier->first) = item;
        courier->last = item;
        fy_cond_signal(&courier->has_work);
    }
    fy_mutex_unlock(&courier->lock);
    if (code == 0)
        return FERRY_OK;
    errno = code;
    return fy_fail(err, FERRY_FAILED, "a thread could not start: %m");
}

void fy_work_queue_stop(struct fy_work_queue *courier) {
    fy_mutex_lock(&courier->lock);
    courier->is_stopping = true;
    fy_cond_signal(&courier->has_work);
    fy_mutex_unlock(&courier->lock);
    if (courier->is_started)
        fy_thread_join(courier->thread);
    fy_cond_destroy(&courier->has_work);
    fy_mutex_destroy(&courier->lock);
}
