/* Decides how many copy workers would get a core: from the system's count of idle CPUs, and from what the workers have
 * lately saved or cost. The caller locks and reads the clock. A zeroed struct is ready. */
#pragma once

#include "base/tuning.h"

struct fy_spare_cores {
    size_t idle_cpus;
    double recount_at;
    double trial_at; /* when workers are tried although no CPU is idle; 0 while one is */
    double saved_seconds;
    double paused_until;
};

/* Call with a new count whenever `recount_at` has passed. */
void fy_spare_cores_count(struct fy_spare_cores *cores, double now, size_t idle_cpus);

/* What workers and their callers have copied since the last call, and how long callers waited for a stalled worker.
 * Returns true if workers must now pause. */
bool fy_spare_cores_observe(struct fy_spare_cores *cores, double now, double worker_bytes, double caller_bytes,
                            double stalled_seconds);

size_t fy_spare_cores_at(const struct fy_spare_cores *cores, double now);
