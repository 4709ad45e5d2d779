#include "os/linux/cgroup.h"

#include <stdlib.h>
#include <string.h>

long long fy_cgroup_number(const char *folder, const char *name, int column) {
    char path[PATH_MAX + 32];
    char line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    fy_file_read(path, line, sizeof line - 1, &(size_t){0});
    return strtoll(column ? line + strcspn(line, " ") : line, NULL, 10);
}

uint64_t fy_cgroup_limit(const char *membership_file, const char *root, const char *controller,
                         uint64_t (*limit_of)(const char *folder, bool is_version_2)) {
    uint64_t least = UINT64_MAX;
    FILE *file = fopen(membership_file, "re");
    if (!file)
        return least;
    /* A line is "number:controllers:group", with no controllers in version 2. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char folder[PATH_MAX];
        char *group = line;
        line[strcspn(line, "\n")] = '\0';
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (!group || (*controllers && !strstr(controllers, controller)) ||
            snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group) >= (int)sizeof folder)
            continue;
        /* A container sees its own group at the root, and the folders below may be missing. */
        for (char *slash; (slash = strrchr(folder + strlen(root), '/')); *slash = '\0') {
            uint64_t limit = limit_of(folder, !*controllers);
            least = limit < least ? limit : least;
        }
    }
    fclose(file);
    return least;
}
