#include "transfer/work_queue.h"

#include <string.h>

void fy_work_queue_init(struct fy_work_queue *queue) {
    *queue = (struct fy_work_queue){0};
    fy_mutex_init(&queue->lock);
    fy_cond_init(&queue->has_work);
}

static struct fy_work_item *next_item(struct fy_work_queue *queue) {
    fy_mutex_lock(&queue->lock);
    while (!queue->first && !queue->is_stopping)
        fy_cond_wait(&queue->has_work, &queue->lock);
    struct fy_work_item *item = queue->first;
    if (item)
        queue->first = item->next;
    fy_mutex_unlock(&queue->lock);
    return item;
}

static void *run_items(void *queue) {
    for (struct fy_work_item *item; (item = next_item(queue));)
        item->run(item);
    return NULL;
}

ferry_status fy_work_queue_submit(struct fy_work_queue *queue, struct fy_work_item *item, ferry_error *err) {
    fy_mutex_lock(&queue->lock);
    int code = queue->is_started ? 0 : fy_thread_start(&queue->thread, "clferry-ticket", run_items, queue);
    if (code == 0) {
        queue->is_started = true;
        item->next = NULL;
        *(queue->first ? &queue->last->next : &queue->first) = item;
        queue->last = item;
        fy_cond_signal(&queue->has_work);
    }
    fy_mutex_unlock(&queue->lock);
    return code ? fy_fail(err, FERRY_FAILED, "a thread could not start: %s", strerror(code)) : FERRY_OK;
}

void fy_work_queue_stop(struct fy_work_queue *queue) {
    fy_mutex_lock(&queue->lock);
    queue->is_stopping = true;
    fy_cond_signal(&queue->has_work);
    fy_mutex_unlock(&queue->lock);
    if (queue->is_started)
        fy_thread_join(queue->thread);
    fy_cond_destroy(&queue->has_work);
    fy_mutex_destroy(&queue->lock);
}
