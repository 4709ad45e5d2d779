#include "os/linux/cpus.h"

#include "os/linux/cgroup.h"

#include <ctype.h>
#include <dirent.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* The kernel refuses a mask narrower than its own, and this is its widest. */
enum { MOST_CPUS = 8192 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

static uint64_t quota_of(const char *folder, bool is_version_2) {
    long long quota = fy_cgroup_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    long long period = fy_cgroup_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_period_us", is_version_2);
    /* Rounded down: spinning threads that pass the quota get the whole group stopped for the rest of the period. */
    return quota > 0 && period > 0 ? (uint64_t)(quota < period ? 1 : quota / period) : UINT64_MAX;
}

size_t fy_cpu_quota(const char *membership_file, const char *cgroup_root) {
    uint64_t quota = fy_cgroup_limit(membership_file, cgroup_root, "cpu", quota_of);
    return quota < SIZE_MAX ? (size_t)quota : SIZE_MAX;
}

/* musl's sysconf counts only the CPUs of the calling thread. The kernel's list reads like "0-3,8". */
static long online_cpus(void) {
    char list[256] = "";
    long count = 0;
    if (!FY_IS_GLIBC)
        fy_file_read("/sys/devices/system/cpu/online", list, sizeof list - 1, &(size_t){0});
    for (char *rest = list; isdigit((unsigned char)*rest); rest += *rest == ',') {
        long first = strtol(rest, &rest, 10);
        count += 1 + (*rest == '-' ? strtol(rest + 1, &rest, 10) - first : 0);
    }
    long counted = sysconf(_SC_NPROCESSORS_ONLN);
    return count > counted ? count : counted;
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
    size_t online = (size_t)online_cpus();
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

long fy_idle_cpus(void) {
    /* Three averages come before the count of runnable threads. */
    char text[128] = "";
    size_t bytes;
    fy_file_read("/proc/loadavg", text, sizeof text - 1, &bytes);
    int start = 0;
    sscanf(text, "%*s %*s %*s %n", &start);
    return online_cpus() - strtol(text + start, NULL, 10);
}

void fy_unpin_thread(pthread_t thread) {
    struct mask mask;
    read_process_mask(&mask);
    pthread_setaffinity_np(thread, sizeof mask, mask.words);
}

bool fy_unpin_new_thread(pthread_attr_t *attributes) {
#if FY_IS_GLIBC
    /* One mask serves twice, since the caller may have a small stack. */
    struct mask mask = {0};
    add_thread(&mask, 0);
    size_t own_cpus = count_of(&mask);
    read_process_mask(&mask);
    if (count_of(&mask) > own_cpus)
        pthread_attr_setaffinity_np(attributes, sizeof mask, mask.words);
#endif
    (void)attributes;
    return FY_IS_GLIBC;
}
