#include "layer/run/critical.h"

static fy_mutex lock = FY_MUTEX_INIT;

/* The depth changes only while signals are blocked, so a handler always finds it at zero. */
static _Thread_local struct section {
    unsigned depth;
    int programs_cancellation;
    fy_signal_mask programs_mask;
} section;

void fy_critical_begin(void) {
    struct section *own = &section;
    if (!own->depth) {
        fy_signals_block(&own->programs_mask);
        own->programs_cancellation = fy_cancellation_disable();
    }
    own->depth++;
}

void fy_critical_end(void) {
    struct section *own = &section;
    if (--own->depth)
        return;
    fy_cancellation_restore(own->programs_cancellation);
    fy_signals_restore(&own->programs_mask);
}

bool fy_is_critical(void) {
    return section.depth != 0;
}

void fy_critical_suspend(void (*wait)(void *), void *argument) {
    struct section *own = &section;
    unsigned depth = own->depth;
    int cancellation = own->programs_cancellation;
    own->depth = 0;
    fy_signals_restore(&own->programs_mask);
    wait(argument);
    fy_signals_block(&own->programs_mask);
    own->depth = depth;
    own->programs_cancellation = cancellation;
}

void fy_lock(void) {
    fy_critical_begin();
    fy_mutex_lock(&lock);
}

void fy_unlock(void) {
    fy_mutex_unlock(&lock);
    fy_critical_end();
}

void fy_lock_wait(fy_cond *condition) {
    fy_cond_wait(condition, &lock);
}

bool fy_lock_reset_after_fork(void) {
    if (fy_mutex_lock_for(&lock, 0)) {
        fy_mutex_unlock(&lock);
        return false;
    }
    lock = (fy_mutex)FY_MUTEX_INIT;
    return true;
}
