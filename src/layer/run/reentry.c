#include "layer/run/reentry.h"

#include "layer/run/callbacks.h"
#include "layer/run/offload.h"

/* How C++ registers the destructor of a thread_local. glibc's exit runs those of its thread first. */
__attribute__((weak)) int at_thread_exit(void (*run)(void *), void *argument,
                                         void *module) __asm__("__cxa_thread_atexit_impl");

static _Thread_local unsigned calls;
static _Thread_local bool is_watched;
static atomic_bool was_interrupted; /* relaxed: it publishes nothing */

static void check_for_interruption(void *unused) {
    (void)unused;
    if (!calls || fy_is_in_callback() || atomic_exchange_explicit(&was_interrupted, true, memory_order_relaxed))
        return;
    fy_standing_reason = FY_PASS_LEAVING;
    /* The clean-up may free the memory that the interrupted call's job is copying. */
    fy_offload_drain();
}

void fy_call_begin(void) {
    if (calls)
        check_for_interruption(NULL);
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
        at_thread_exit(check_for_interruption, NULL, &was_interrupted);
    is_watched = true;
}
