#include "os/linux/memory_limit.h"

#include "os/linux/cgroup.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static uint64_t available_memory(void) {
    static const char key[] = "MemAvailable:";
    FILE *file = fopen("/proc/meminfo", "re");
    if (!file)
        return UINT64_MAX;
    uint64_t kib = 0;
    for (char line[128]; !kib && fgets(line, sizeof line, file);)
        if (!strncmp(line, key, strlen(key)))
            kib = strtoull(line + strlen(key), NULL, 10);
    fclose(file);
    return kib ? kib << 10 : UINT64_MAX;
}

static uint64_t limit_of(const char *folder, bool is_version_2) {
    long long bytes = fy_cgroup_number(folder, is_version_2 ? "memory.max" : "memory.limit_in_bytes", 0);
    return bytes > 0 ? (uint64_t)bytes : UINT64_MAX;
}

uint64_t fy_memory_limit(void) {
    uint64_t available = available_memory();
    uint64_t limit = fy_cgroup_limit("/proc/self/cgroup", "/sys/fs/cgroup", "memory", limit_of);
    return limit < available ? limit : available;
}

bool fy_is_address_space_limited(void) {
    struct rlimit limit;
    return (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) ||
           (getrlimit(RLIMIT_DATA, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY);
}

bool fy_is_overcommit_strict(void) {
    return fy_cgroup_number("/proc/sys/vm", "overcommit_memory", 0) == 2;
}
