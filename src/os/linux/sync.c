/* Locks, condition variables and semaphores. */
#include "os/os.h"

#include <errno.h>
#include <time.h>

static struct timespec deadline_after(clockid_t clock, double seconds) {
    struct timespec now;
    clock_gettime(clock, &now);
    int64_t nanoseconds = now.tv_nsec + (int64_t)(seconds * 1e9);
    return (struct timespec){now.tv_sec + (time_t)(nanoseconds / 1000000000), (long)(nanoseconds % 1000000000)};
}

void fy_mutex_init(fy_mutex *mutex) {
    pthread_mutex_init(mutex, NULL);
}

void fy_mutex_destroy(fy_mutex *mutex) {
    pthread_mutex_destroy(mutex);
}

void fy_mutex_lock(fy_mutex *mutex) {
    pthread_mutex_lock(mutex);
}

bool fy_mutex_lock_for(fy_mutex *mutex, double seconds) {
    if (seconds <= 0)
        return pthread_mutex_trylock(mutex) == 0;
    struct timespec deadline = deadline_after(CLOCK_REALTIME, seconds);
    return pthread_mutex_timedlock(mutex, &deadline) == 0;
}

void fy_mutex_unlock(fy_mutex *mutex) {
    pthread_mutex_unlock(mutex);
}

void fy_cond_init(fy_cond *cond) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

void fy_cond_wait(fy_cond *cond, fy_mutex *mutex) {
    pthread_cond_wait(cond, mutex);
}

bool fy_cond_wait_for(fy_cond *cond, fy_mutex *mutex, double seconds) {
    struct timespec deadline = deadline_after(CLOCK_MONOTONIC, seconds);
    return pthread_cond_timedwait(cond, mutex, &deadline) != ETIMEDOUT;
}

void fy_cond_destroy(fy_cond *cond) {
    pthread_cond_destroy(cond);
}

void fy_cond_signal(fy_cond *cond) {
    pthread_cond_signal(cond);
}

void fy_cond_broadcast(fy_cond *cond) {
    pthread_cond_broadcast(cond);
}

void fy_semaphore_init(fy_semaphore *semaphore) {
    sem_init(semaphore, 0, 0);
}

void fy_semaphore_destroy(fy_semaphore *semaphore) {
    sem_destroy(semaphore);
}

void fy_semaphore_post(fy_semaphore *semaphore) {
    sem_post(semaphore);
}

void fy_semaphore_wait(fy_semaphore *semaphore) {
    while (sem_wait(semaphore) != 0)
        continue;
}

bool fy_semaphore_wait_for(fy_semaphore *semaphore, double seconds) {
    if (seconds <= 0)
        return sem_trywait(semaphore) == 0;
    struct timespec deadline = deadline_after(CLOCK_REALTIME, seconds);
    int result;
    do
        result = sem_timedwait(semaphore, &deadline);
    while (result != 0 && errno == EINTR);
    return result == 0;
}

void fy_once(fy_once_flag *flag, void (*run)(void)) {
    pthread_once(flag, run);
}
