/* How many threads can really run at once. */
#pragma once

#include <pthread.h>
#include <stddef.h>

/* fy_process_cpus, or the control group's quota if that is less. */
size_t fy_usable_cpus(void);

/* The quota in whole CPUs, at least 1, or FY_NEVER without one. The arguments stand for /proc/self/cgroup and
 * /sys/fs/cgroup. */
size_t fy_cpu_quota(const char *membership_file, const char *cgroup_root);

/* How many CPUs the calling thread may run on, and how many at least one thread of the process may. */
size_t fy_thread_cpus(void);
size_t fy_process_cpus(void);

/* Lets a thread that is running, or one that is to be created, use all CPUs of the process. */
void fy_unpin_thread(pthread_t thread);
void fy_unpin_new_thread(pthread_attr_t *attributes);
