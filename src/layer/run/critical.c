#include "layer/run/critical.h"

#include <signal.h>

static fy_mutex lock = FY_MUTEX_INIT;

static _Thread_local struct section {
    unsigned depth;
    int cancel_state;
    sigset_t mask; /* the thread's own */
} section;

/* A blocked fault would kill the process past its handler. */
static void block_signals(sigset_t *previous) {
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGFPE);
    sigdelset(&blocked, SIGILL);
    sigdelset(&blocked, SIGTRAP);
    sigdelset(&blocked, SIGSYS);
    pthread_sigmask(SIG_BLOCK, &blocked, previous);
}

/* The depth changes only while signals are blocked, so a handler always finds it at zero. */
void fy_critical_begin(void) {
    struct section *own = &section;
    if (!own->depth) {
        block_signals(&own->mask);
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &own->cancel_state);
    }
    own->depth++;
}

void fy_critical_end(void) {
    struct section *own = &section;
    if (--own->depth)
        return;
    pthread_setcancelstate(own->cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &own->mask, NULL);
}

bool fy_is_critical(void) {
    return section.depth != 0;
}

void fy_critical_suspend(void (*wait)(void *), void *argument) {
    struct section *own = &section;
    unsigned depth = own->depth;
    int cancel_state = own->cancel_state;
    own->depth = 0;
    pthread_sigmask(SIG_SETMASK, &own->mask, NULL);
    wait(argument);
    block_signals(&own->mask);
    own->depth = depth;
    own->cancel_state = cancel_state;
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
