#include "layer/run/reentry.h"

static atomic_bool was_interrupted; /* relaxed: it publishes nothing */

static void note_interruption(void) {
    if (!atomic_exchange_explicit(&was_interrupted, true, memory_order_relaxed))
        fy_shut_down();
}

void fy_call_begin(void) {
    struct fy_thread_state *self = &fy_self;
    if (self->calls && !self->callbacks)
        note_interruption();
    self->calls++;
}

bool fy_may_call_driver(void) {
    return !fy_is_forked_child && !atomic_load_explicit(&was_interrupted, memory_order_relaxed);
}

/* The handler may have interrupted a call that the layer does not wrap. Only the main thread's end is known to be the
 * process's, where a wrong guess costs nothing. */
static void on_thread_exit(void *unused) {
    (void)unused;
    if (fy_self.calls ? !fy_self.callbacks : fy_is_main_thread() && fy_may_be_in_signal_handler())
        note_interruption();
}

__attribute__((constructor)) static void watch_loading_thread_exit(void) {
    if (fy_on_loading_thread_exit(on_thread_exit))
        fy_self.is_exit_watched = true;
}

void fy_watch_thread_exit(void) {
    if (!fy_self.is_exit_watched)
        fy_on_thread_exit(on_thread_exit);
}
