/* Locks, condition variables and semaphores. None holds a resource, so making one cannot fail. */
#include "os/windows/system.h"

_Static_assert(sizeof(fy_mutex) == sizeof(SRWLOCK) && sizeof(fy_cond) == sizeof(CONDITION_VARIABLE) &&
                   sizeof(fy_once_flag) == sizeof(INIT_ONCE),
               "types.h has the sizes of Windows' own types");

void fy_mutex_init(fy_mutex *mutex) {
    InitializeSRWLock((SRWLOCK *)mutex);
}

void fy_mutex_destroy(fy_mutex *mutex) {
    (void)mutex;
}

void fy_mutex_lock(fy_mutex *mutex) {
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

/* These locks have no timed wait. */
bool fy_mutex_lock_for(fy_mutex *mutex, double seconds) {
    double until = seconds > 0 ? fy_seconds() + seconds : 0;
    while (!TryAcquireSRWLockExclusive((SRWLOCK *)mutex)) {
        if (seconds <= 0 || fy_seconds() >= until)
            return false;
        fy_sleep(1e-3);
    }
    return true;
}

void fy_mutex_unlock(fy_mutex *mutex) {
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void fy_cond_init(fy_cond *cond) {
    InitializeConditionVariable((CONDITION_VARIABLE *)cond);
}

void fy_cond_destroy(fy_cond *cond) {
    (void)cond;
}

void fy_cond_wait(fy_cond *cond, fy_mutex *mutex) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)cond, (SRWLOCK *)mutex, INFINITE, 0);
}

bool fy_cond_wait_for(fy_cond *cond, fy_mutex *mutex, double seconds) {
    return SleepConditionVariableSRW((CONDITION_VARIABLE *)cond, (SRWLOCK *)mutex, fy_milliseconds(seconds), 0);
}

void fy_cond_signal(fy_cond *cond) {
    WakeConditionVariable((CONDITION_VARIABLE *)cond);
}

void fy_cond_broadcast(fy_cond *cond) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)cond);
}

void fy_semaphore_init(fy_semaphore *semaphore) {
    atomic_init(&semaphore->count, 0);
}

void fy_semaphore_destroy(fy_semaphore *semaphore) {
    (void)semaphore;
}

/* The release pairs with the acquire in `take`. Waking does not touch the memory, which may be freed by then. */
void fy_semaphore_post(fy_semaphore *semaphore) {
    atomic_fetch_add_explicit(&semaphore->count, 1, memory_order_release);
    WakeByAddressSingle((void *)&semaphore->count);
}

static bool take(fy_semaphore *semaphore) {
    uint32_t count = atomic_load_explicit(&semaphore->count, memory_order_relaxed);
    while (count && !atomic_compare_exchange_weak_explicit(&semaphore->count, &count, count - 1, memory_order_acquire,
                                                           memory_order_relaxed))
        continue;
    return count != 0;
}

static void sleep_while_empty(fy_semaphore *semaphore, DWORD milliseconds) {
    uint32_t empty = 0;
    WaitOnAddress((void *)&semaphore->count, &empty, sizeof empty, milliseconds);
}

void fy_semaphore_wait(fy_semaphore *semaphore) {
    while (!take(semaphore))
        sleep_while_empty(semaphore, INFINITE);
}

bool fy_semaphore_wait_for(fy_semaphore *semaphore, double seconds) {
    for (double until = fy_seconds() + seconds; !take(semaphore);) {
        double left = until - fy_seconds();
        if (left <= 0)
            return false;
        sleep_while_empty(semaphore, fy_milliseconds(left));
    }
    return true;
}

void fy_once(fy_once_flag *flag, void (*run)(void)) {
    BOOL is_first;
    if (InitOnceBeginInitialize((INIT_ONCE *)flag, 0, &is_first, NULL) && is_first) {
        run();
        InitOnceComplete((INIT_ONCE *)flag, 0, NULL);
    }
}
