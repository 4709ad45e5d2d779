/* Keeping signal handlers and cancellation out of a thread. */
#include "os/os.h"

void fy_signals_block(fy_signal_mask *previous) {
    /* A fault that is blocked kills the process without running its handler. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, previous);
}

void fy_signals_restore(const fy_signal_mask *previous) {
    pthread_sigmask(SIG_SETMASK, previous, NULL);
}

/* A signal is blocked while its handler runs. */
bool fy_may_be_in_signal_handler(void) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigismember(&blocked, number) == 1 && sigaction(number, NULL, &action) == 0 &&
            action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
            return true;
    }
    return false;
}

int fy_cancellation_disable(void) {
    int previous;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous);
    return previous;
}

void fy_cancellation_restore(int previous) {
    pthread_setcancelstate(previous, NULL);
}
