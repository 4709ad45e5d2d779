#include "cli/launch/memory_limit.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* The number after `key` at the start of a line, times `unit`. UINT64_MAX if there is none, as for "max". */
static uint64_t read_number(const char *path, const char *key, uint64_t unit) {
    FILE *file = fopen(path, "re");
    uint64_t number = 0;
    char line[128];
    while (file && !number && fgets(line, sizeof line, file))
        if (!strncmp(line, key, strlen(key)))
            number = strtoull(line + strlen(key), NULL, 10);
    if (file)
        fclose(file);
    return number ? number * unit : UINT64_MAX;
}

/* The limits of a group's ancestors hold too. A container has its own group mounted as the root. */
static uint64_t group_limit(const char *mount, char *group, const char *name) {
    uint64_t limit = UINT64_MAX;
    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
        char path[2 * FY_PATH_BYTES];
        *end = '\0';
        snprintf(path, sizeof path, "%s%s/%s", mount, group, name);
        limit = least(limit, read_number(path, "", 1));
    }
    return limit;
}

uint64_t memory_limit(void) {
    uint64_t limit = read_number("/proc/meminfo", "MemAvailable:", 1024);
    FILE *groups = fopen("/proc/self/cgroup", "re");
    for (char line[FY_PATH_BYTES]; groups && fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        char *version_1 = strstr(line, ":memory:");
        if (version_1)
            limit = least(
                limit, group_limit("/sys/fs/cgroup/memory", strchr(version_1 + 1, ':') + 1, "memory.limit_in_bytes"));
        else if (!strncmp(line, "0::", 3))
            limit = least(limit, group_limit("/sys/fs/cgroup", line + 3, "memory.max"));
    }
    if (groups)
        fclose(groups);
    return limit;
}
