#include "transfer/spare_cores.h"

void fy_spare_cores_count(struct fy_spare_cores *cores, double now, size_t idle_cpus) {
    cores->idle_cpus = idle_cpus;
    cores->recount_at = now + FY_RECOUNT_SECONDS;
    if (idle_cpus)
        cores->trial_at = 0;
    else if (cores->trial_at == 0)
        cores->trial_at = now + FY_BUSY_TRIAL_SECONDS;
}

/* The driver alone would copy on one thread, so each byte that a worker copies is time saved. */
bool fy_spare_cores_observe(struct fy_spare_cores *cores, double now, double worker_bytes, double caller_bytes,
                            double stalled_seconds) {
    double saved = cores->saved_seconds - stalled_seconds +
                   (worker_bytes - caller_bytes * FY_LONE_COPY_LOSS) / FY_THREAD_BYTES_A_SECOND;
    cores->saved_seconds = saved < FY_MOST_SAVED_SECONDS ? saved : FY_MOST_SAVED_SECONDS;
    if (saved > -FY_TOLERATED_LOSS_SECONDS)
        return false;
    double pause = -saved * FY_PAUSE_PER_LOSS;
    cores->paused_until = now + (pause < FY_LONGEST_PAUSE_SECONDS ? pause : FY_LONGEST_PAUSE_SECONDS);
    cores->saved_seconds = 0;
    if (cores->trial_at != 0)
        cores->trial_at = cores->paused_until + FY_BUSY_TRIAL_SECONDS;
    return true;
}

size_t fy_spare_cores_at(const struct fy_spare_cores *cores, double now) {
    if (now < cores->paused_until)
        return 0;
    return cores->trial_at != 0 && now >= cores->trial_at ? SIZE_MAX : cores->idle_cpus;
}
