#include "core/cpus.h"

#include "core/base.h"
#include "core/text.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The kernel refuses a mask narrower than its own, and this is its widest. */
enum { MOST_CPUS = 8192 };

/* The number in column 0 or 1 of a file's first line; 0 for "max" and for a missing file. */
static long long read_number(const char *folder, const char *name, int column) {
    char path[PATH_MAX + 32];
    char line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    bool has_line = fgets(line, sizeof line, file);
    fclose(file);
    return has_line ? strtoll(column ? line + strcspn(line, " ") : line, NULL, 10) : 0;
}

static size_t quota_of(const char *folder, bool is_version_2) {
    long long quota = read_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    long long period = is_version_2 ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    /* Rounded down: spinning threads that pass the quota get the whole group stopped for the rest of the period. */
    return quota > 0 && period > 0 ? fy_max((size_t)(quota / period), 1) : FY_NEVER;
}

/* A parent's limit binds its children, and a container sees its own group at the root. */
static size_t tightest_quota(const char *root, const char *controllers, const char *group) {
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group) >= (int)sizeof folder)
        return FY_NEVER;
    size_t tightest = FY_NEVER;
    for (char *slash; (slash = strrchr(folder + strlen(root), '/')); *slash = '\0')
        tightest = fy_min(tightest, quota_of(folder, !*controllers));
    return tightest;
}

size_t fy_cpu_quota(const char *membership_file, const char *cgroup_root) {
    FILE *file = fopen(membership_file, "re");
    if (!file)
        return FY_NEVER;
    size_t quota = FY_NEVER;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *group = fy_trim(line);
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (group && (!*controllers || strstr(controllers, "cpu")))
            quota = fy_min(quota, tightest_quota(cgroup_root, controllers, group));
    }
    fclose(file);
    return quota;
}

size_t fy_usable_cpus(void) {
    cpu_set_t mask[MOST_CPUS / CPU_SETSIZE];
    size_t allowed = sched_getaffinity(0, sizeof mask, mask) == 0 ? (size_t)CPU_COUNT_S(sizeof mask, mask) : 1;
    return fy_min(allowed, fy_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}
