/* The limits that control groups, of version 1 or 2, put on this process. */
#pragma once

#include "os/os.h"

/* The number in column 0 or 1 of a file's first line; 0 for "max" and for a missing file. */
long long fy_cgroup_number(const char *folder, const char *name, int column);

/* The least that `limit_of` gives for the folders of the process's group and its ancestors. UINT64_MAX stands for no
 * limit. The first two arguments are /proc/self/cgroup and /sys/fs/cgroup, except in tests. */
uint64_t fy_cgroup_limit(const char *membership_file, const char *root, const char *controller,
                         uint64_t (*limit_of)(const char *folder, bool is_version_2));
