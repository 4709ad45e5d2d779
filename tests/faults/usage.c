#include "usage.h"

#include "base/base.h"
#include "check.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>

size_t entries_of(const char *path) {
    DIR *folder = opendir(path);
    REQUIRE(folder, "cannot list %s", path);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += *entry->d_name != '.';
    closedir(folder);
    return count;
}

size_t thread_count(void) {
    return entries_of("/proc/self/task");
}

/* Less the one that reads the list. */
size_t descriptor_count(void) {
    return entries_of("/proc/self/fd") - 1;
}

size_t resident_bytes(void) {
    char line[128];
    FILE *file = fopen("/proc/self/statm", "re");
    REQUIRE(file && fgets(line, sizeof line, file), "cannot read /proc/self/statm");
    fclose(file);
    return strtoul(strchr(line, ' '), NULL, 10) * fy_page_bytes();
}

size_t allocated_bytes(void) {
#if SANITIZED
    extern size_t __sanitizer_get_current_allocated_bytes(void); /* NOLINT(bugprone-reserved-identifier) */
    return __sanitizer_get_current_allocated_bytes();
#else
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
#endif
}
