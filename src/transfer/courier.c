#include "transfer/courier.h"

#include "core/thread.h"

#include <errno.h>

void fy_courier_init(struct fy_courier *courier) {
    *courier = (struct fy_courier){0};
    pthread_mutex_init(&courier->lock, NULL);
    pthread_cond_init(&courier->has_work, NULL);
}

static struct fy_errand *next_errand(struct fy_courier *courier) {
    pthread_mutex_lock(&courier->lock);
    while (!courier->first && !courier->is_stopping)
        pthread_cond_wait(&courier->has_work, &courier->lock);
    struct fy_errand *errand = courier->first;
    if (errand)
        courier->first = errand->next;
    pthread_mutex_unlock(&courier->lock);
    return errand;
}

static void *run_errands(void *courier) {
    for (struct fy_errand *errand; (errand = next_errand(courier));)
        errand->run(errand);
    return NULL;
}

ferry_status fy_courier_send(struct fy_courier *courier, struct fy_errand *errand, ferry_error *err) {
    pthread_mutex_lock(&courier->lock);
    int code = courier->is_started ? 0 : fy_thread_start(&courier->thread, "clferry-ticket", run_errands, courier);
    if (code == 0) {
        courier->is_started = true;
        errand->next = NULL;
        *(courier->first ? &courier->last->next : &courier->first) = errand;
        courier->last = errand;
        pthread_cond_signal(&courier->has_work);
    }
    pthread_mutex_unlock(&courier->lock);
    if (code == 0)
        return FERRY_OK;
    errno = code;
    return fy_fail(err, FERRY_FAILED, "a thread could not start: %m");
}

void fy_courier_stop(struct fy_courier *courier) {
    pthread_mutex_lock(&courier->lock);
    courier->is_stopping = true;
    pthread_cond_signal(&courier->has_work);
    pthread_mutex_unlock(&courier->lock);
    if (courier->is_started)
        pthread_join(courier->thread, NULL);
    pthread_cond_destroy(&courier->has_work);
    pthread_mutex_destroy(&courier->lock);
}
