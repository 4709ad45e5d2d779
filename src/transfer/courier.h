/* A thread that runs errands in order while their senders go on. Thread-safe. */
#pragma once

#include "core/error.h"

#include <pthread.h>

struct fy_errand {
    void (*run)(struct fy_errand *errand); /* may free the errand */
    struct fy_errand *next;
};

struct fy_courier {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    pthread_t thread;
    bool is_started, is_stopping;
    struct fy_errand *first, *last;
};

void fy_courier_init(struct fy_courier *courier);

/* Fails only if the thread cannot start. */
ferry_status fy_courier_send(struct fy_courier *courier, struct fy_errand *errand, ferry_error *err);

void fy_courier_stop(struct fy_courier *courier);
