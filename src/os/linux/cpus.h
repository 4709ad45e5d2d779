/* What cpus.c offers to this folder and to tests. */
#pragma once

#include "os/os.h"

/* The quota in whole CPUs, at least 1, or SIZE_MAX without one. The arguments stand for /proc/self/cgroup and
 * /sys/fs/cgroup. */
size_t fy_cpu_quota(const char *membership_file, const char *cgroup_root);

/* fy_unpin_thread, for a thread that is to be created. False with musl, whose attributes hold no mask. */
bool fy_unpin_new_thread(pthread_attr_t *attributes);
