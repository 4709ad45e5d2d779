/* Runs queued items in order on one background thread. Submitting never blocks. Thread-safe. */
#pragma once

#include "base/error.h"

struct fy_work_item {
    void (*run)(struct fy_work_item *item); /* may free the item */
    struct fy_work_item *next;
};

struct fy_work_queue {
    fy_mutex lock;
    fy_cond has_work;
    fy_thread thread;
    bool is_started, is_stopping;
    struct fy_work_item *first, *last;
};

void fy_work_queue_init(struct fy_work_queue *queue);

/* Fails only if the thread cannot start. */
ferry_status fy_work_queue_submit(struct fy_work_queue *queue, struct fy_work_item *item, ferry_error *err);

void fy_work_queue_stop(struct fy_work_queue *queue);
