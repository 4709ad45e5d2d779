/* How many threads can really run at once. */
#pragma once

#include <stddef.h>

/* The CPUs in the calling thread's affinity mask, or the control group's quota if that is less. */
size_t fy_usable_cpus(void);

/* The quota in whole CPUs, at least 1, or FY_NEVER without one. The arguments stand for /proc/self/cgroup and
 * /sys/fs/cgroup. */
size_t fy_cpu_quota(const char *membership_file, const char *cgroup_root);
