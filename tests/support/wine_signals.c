/* Preloaded into Wine, as a library for Linux. PoCL's LLVM puts one-shot handlers in the place of Wine's. Wine ends
 * threads with SIGQUIT, so the second thread that it ends would kill the process. */
#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>

int sigaction_unless_one_shot(int number, const struct sigaction *action, struct sigaction *old) __asm__("sigaction");

int sigaction_unless_one_shot(int number, const struct sigaction *action, struct sigaction *old) {
    __typeof__(sigaction) *next = (__typeof__(next))dlsym(RTLD_NEXT, "sigaction");
    return next(number, action && (unsigned)action->sa_flags & SA_RESETHAND ? NULL : action, old);
}
