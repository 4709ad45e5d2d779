/* Preloaded into Wine, as a library for Linux. Wine kills threads with SIGQUIT, as in ExitProcess. With a Linux driver
 * in the process, that goes wrong in two ways that Windows does not have. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

int sigaction_unless_one_shot(int number, const struct sigaction *action, struct sigaction *old) __asm__("sigaction");
void exit_thread(void *result) __asm__("pthread_exit");

/* PoCL's LLVM puts one-shot handlers in the place of Wine's, so killing a second thread would kill the process. */
int sigaction_unless_one_shot(int number, const struct sigaction *action, struct sigaction *old) {
    __typeof__(sigaction) *next = (__typeof__(next))dlsym(RTLD_NEXT, "sigaction");
    return next(number, action && (unsigned)action->sa_flags & SA_RESETHAND ? NULL : action, old);
}

/* Wine's handler rewinds the stack and calls pthread_exit, whose frames overwrite the cleanup record of a
 * pthread_cond_wait in the driver, and which then calls through it. On Windows a killed thread runs no cleanup. */
void exit_thread(void *result) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (sigismember(&blocked, SIGQUIT))
        syscall(SYS_exit, 0);
    ((__typeof__(exit_thread) *)dlsym(RTLD_NEXT, "pthread_exit"))(result);
}
