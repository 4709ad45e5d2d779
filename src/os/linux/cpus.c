#include "os/linux/cpus.h"

#include <dirent.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The kernel refuses a mask narrower than its own, and this is its widest. */
enum { MOST_CPUS = 8192 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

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
    return quota > 0 && period > 0 ? (size_t)(quota < period ? 1 : quota / period) : SIZE_MAX;
}

/* A parent's limit binds its children, and a container sees its own group at the root. */
static size_t tightest_quota(const char *root, const char *controllers, const char *group) {
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group) >= (int)sizeof folder)
        return SIZE_MAX;
    size_t tightest = SIZE_MAX;
    for (char *slash; (slash = strrchr(folder + strlen(root), '/')); *slash = '\0')
        tightest = least(tightest, quota_of(folder, !*controllers));
    return tightest;
}

size_t fy_cpu_quota(const char *membership_file, const char *cgroup_root) {
    FILE *file = fopen(membership_file, "re");
    if (!file)
        return SIZE_MAX;
    size_t quota = SIZE_MAX;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *group = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (group && (!*controllers || strstr(controllers, "cpu")))
            quota = least(quota, tightest_quota(cgroup_root, controllers, group));
    }
    fclose(file);
    return quota;
}

struct mask {
    cpu_set_t words[MOST_CPUS / CPU_SETSIZE];
};

static size_t count_of(const struct mask *mask) {
    return (size_t)CPU_COUNT_S(sizeof *mask, mask->words);
}

static void add_thread(struct mask *mask, pid_t thread) {
    struct mask own;
    if (sched_getaffinity(thread, sizeof own, own.words) == 0)
        CPU_OR_S(sizeof own, mask->words, mask->words, own.words);
}

/* Linux keeps a mask for each thread and none for the process. taskset and cpusets narrow them all. */
static void read_process_mask(struct mask *mask) {
    *mask = (struct mask){0};
    add_thread(mask, 0);
    size_t online = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    DIR *threads = count_of(mask) < online ? opendir("/proc/self/task") : NULL;
    if (!threads)
        return;
    for (const struct dirent *entry; count_of(mask) < online && (entry = readdir(threads));)
        add_thread(mask, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(threads);
}

size_t fy_thread_cpus(void) {
    struct mask mask = {0};
    add_thread(&mask, 0);
    return count_of(&mask);
}

size_t fy_process_cpus(void) {
    struct mask mask;
    read_process_mask(&mask);
    return count_of(&mask) ? count_of(&mask) : 1;
}

size_t fy_usable_cpus(void) {
    return least(fy_process_cpus(), fy_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}

void fy_unpin_thread(pthread_t thread) {
    struct mask mask;
    read_process_mask(&mask);
    pthread_setaffinity_np(thread, sizeof mask, mask.words);
}

void fy_unpin_new_thread(pthread_attr_t *attributes) {
    /* One mask serves twice, since the caller may have a small stack. */
    struct mask mask = {0};
    add_thread(&mask, 0);
    size_t own_cpus = count_of(&mask);
    read_process_mask(&mask);
    if (count_of(&mask) > own_cpus)
        pthread_attr_setaffinity_np(attributes, sizeof mask, mask.words);
}
