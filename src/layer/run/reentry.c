#include "layer/run/reentry.h"

#include "layer/run/callbacks.h"
#include "layer/run/offload.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* How C++ registers the destructor of a thread_local. glibc's exit runs those of its thread first. */
__attribute__((weak)) int at_thread_exit(void (*run)(void *), void *argument,
                                         void *module) __asm__("__cxa_thread_atexit_impl");

static _Thread_local unsigned calls;
static _Thread_local bool is_watched;
static atomic_bool was_interrupted; /* relaxed: it publishes nothing */

static void note_interruption(void) {
    if (atomic_exchange_explicit(&was_interrupted, true, memory_order_relaxed))
        return;
    fy_standing_reason = FY_PASS_LEAVING;
    /* The clean-up may free the memory that the interrupted call's job is copying. */
    fy_offload_drain();
}

static bool is_main_thread(void) {
    return syscall(SYS_gettid) == getpid();
}

/* A signal is blocked while its handler runs. */
static bool may_be_in_handler(void) {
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

/* The handler may have interrupted a call that the layer does not see. Only the main thread's end is known to be the
 * process's, where a wrong guess costs nothing. */
static void on_thread_exit(void *unused) {
    (void)unused;
    if (calls ? !fy_is_in_callback() : is_main_thread() && may_be_in_handler())
        note_interruption();
}

void fy_call_begin(void) {
    if (calls && !fy_is_in_callback())
        note_interruption();
    calls++;
}

void fy_call_end(void) {
    calls--;
}

bool fy_is_in_call(void) {
    return calls != 0;
}

bool fy_was_interrupted(void) {
    return atomic_load_explicit(&was_interrupted, memory_order_relaxed);
}

void fy_watch_thread_exit(void) {
    if (!is_watched && at_thread_exit)
        at_thread_exit(on_thread_exit, NULL, &was_interrupted);
    is_watched = true;
}

void fy_watch_main_thread_exit(void) {
    if (!is_watched && is_main_thread())
        fy_watch_thread_exit();
}
