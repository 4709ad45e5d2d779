#include "layer/record/recording.h"

struct fy_logs_head *fy_logs;
bool fy_is_hashing;

/* Relaxed: it guards no data, and the log checks it again under its lock. */
static atomic_bool is_recording;

void fy_recording_start(void) {
    fy_logs = fy_channel_map(FY_LOGS_VARIABLE, 2 * fy_page_bytes()); /* the head, and a first window for the log */
    fy_is_hashing = !fy_getenv(FY_NO_HASH_VARIABLE);
    atomic_store_explicit(&is_recording, fy_logs != NULL, memory_order_relaxed);
}

bool fy_is_recording(void) {
    return atomic_load_explicit(&is_recording, memory_order_relaxed);
}

bool fy_recording_stop(void) {
    return atomic_exchange_explicit(&is_recording, false, memory_order_relaxed);
}

void fy_recording_fail(enum fy_loss_cause cause) {
    if (!fy_recording_stop())
        return;
    atomic_store_explicit(&fy_logs->loss_time, fy_run_time(), memory_order_relaxed);
    atomic_store_explicit(&fy_logs->loss_cause, cause, memory_order_relaxed);
}
