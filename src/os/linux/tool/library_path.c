/* Finds the command's libraries, and a path by which every process of a run can load them. */
#include "os/os.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Compiled in, except for the analyser, which would spend its time there. */
#ifndef __clang_analyzer__
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

/* The dynamic linker splits LD_PRELOAD at the first two, and expands names that begin with the third. */
#define SPECIAL_CHARACTERS " :$"

static bool join_path(char path[FY_PATH_BYTES], const char *folder, const char *name) {
    return snprintf(path, FY_PATH_BYTES, "%s/%s", folder, name) < FY_PATH_BYTES;
}

static bool folder_has(const char *folder, const char *name) {
    char path[FY_PATH_BYTES];
    return join_path(path, folder, name) && access(path, F_OK) == 0;
}

bool fy_find_libraries(const char *relative, char folder[FY_PATH_BYTES], const char *preload, const char *layer) {
    char path[FY_PATH_BYTES];
    if (!join_path(folder, realpath("/proc/self/exe", path) ? dirname(path) : ".", relative) || !realpath(folder, path))
        return false;
    snprintf(folder, FY_PATH_BYTES, "%s", path);
    return folder_has(folder, preload) && folder_has(folder, layer);
}

/* Each child's dynamic linker expands $PLATFORM, so a 32-bit one finds a library that it can load. musl's does not. */
bool fy_preload_in_children(const char *folder, const char *name) {
    char path[2 * FY_PATH_BYTES];
    const char *platform = (const char *)getauxval(AT_PLATFORM); /* NOLINT(performance-no-int-to-ptr) */
    bool expands = FY_IS_GLIBC && platform && folder_has(folder, platform);
    snprintf(path, sizeof path, "%s/%s%s", folder, expands ? "$PLATFORM/" : "", name);
    return fy_setenv_list("LD_PRELOAD", getenv("LD_PRELOAD"), path);
}

static bool can_others_read(const char *folder, const char *name) {
    char path[FY_PATH_BYTES];
    struct stat status;
    if (!join_path(path, folder, name) || stat(path, &status) != 0 || !(status.st_mode & S_IROTH))
        return false;
    for (char *slash; (slash = strrchr(path, '/')) != path;) {
        *slash = '\0';
        if (stat(path, &status) != 0 || !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

struct contents {
    void *data; /* MAP_FAILED if the file cannot be read */
    size_t bytes;
};

static struct contents map_file(const char *folder, const char *name) {
    char path[FY_PATH_BYTES];
    struct stat status;
    struct contents contents = {MAP_FAILED, 0};
    int file = join_path(path, folder, name) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return contents;
    if (fstat(file, &status) == 0) {
        contents.bytes = (size_t)status.st_size;
        contents.data = mmap(NULL, contents.bytes, PROT_READ, MAP_PRIVATE, file, 0);
    }
    close(file);
    return contents;
}

static uint64_t hash_file(const char *folder, const char *name, uint64_t seed) {
    struct contents contents = map_file(folder, name);
    if (contents.data == MAP_FAILED)
        return seed;
    uint64_t hash = XXH64(contents.data, contents.bytes, seed);
    munmap(contents.data, contents.bytes);
    return hash;
}

/* Code is loaded from it, so it must be this user's own, and nobody else's to write. */
static bool make_own_folder(const char *path) {
    struct stat status;
    if (mkdir(path, 0755) != 0 && errno != EEXIST)
        return false;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH)) && chmod(path, 0755) == 0;
}

static bool copy_unless_there(const char *from, const char *to, const char *name) {
    char path[FY_PATH_BYTES];
    if (!make_own_folder(to) || !join_path(path, to, name))
        return false;
    if (access(path, F_OK) != 0) {
        struct contents contents = map_file(from, name);
        if (contents.data == MAP_FAILED)
            return false;
        fy_file_write(path, contents.data, contents.bytes);
        munmap(contents.data, contents.bytes);
    }
    return chmod(path, 0644) == 0;
}

/* The preloaded library has a folder for each $PLATFORM. */
static bool copy_platforms(const char *from, const char *to, const char *preload) {
    DIR *entries = opendir(from);
    bool is_copied = entries;
    for (const struct dirent *entry; is_copied && (entry = readdir(entries));) {
        char source[FY_PATH_BYTES];
        char target[FY_PATH_BYTES];
        if (entry->d_name[0] != '.' && join_path(source, from, entry->d_name) && folder_has(source, preload))
            is_copied = join_path(target, to, entry->d_name) && copy_unless_there(source, target, preload);
    }
    if (entries)
        closedir(entries);
    return is_copied;
}

/* The copy stays, since processes may outlive the command: if it were removed, they would load whatever another user
 * put in its place. Its name comes from its contents, so later runs share it. TMPDIR is not used, as it is often
 * private or short-lived. */
static bool copy_into(const char *parent, char folder[FY_PATH_BYTES], const char *preload, const char *layer) {
    char copy[128];
    struct statvfs system;
    size_t length = (size_t)snprintf(copy, sizeof copy, "%s/clferry-libraries-%u", parent, geteuid());
    if (statvfs(parent, &system) != 0 || system.f_flag & ST_NOEXEC || !make_own_folder(copy))
        return false;
    snprintf(copy + length, sizeof copy - length, "/%016" PRIx64,
             hash_file(folder, layer, hash_file(folder, preload, 0)));
    if (!copy_unless_there(folder, copy, layer) || !copy_unless_there(folder, copy, preload) ||
        !copy_platforms(folder, copy, preload))
        return false;
    snprintf(folder, FY_PATH_BYTES, "%s", copy);
    return true;
}

/* LD_PRELOAD and OPENCL_LAYERS have no quoting, and a child of root may become a user who cannot read the folder. */
bool fy_make_loadable(char folder[FY_PATH_BYTES], const char *preload, const char *layer) {
    bool can_be_named = !strpbrk(folder, SPECIAL_CHARACTERS);
    bool can_be_read = geteuid() != 0 || (can_others_read(folder, layer) && can_others_read(folder, preload));
    if ((can_be_named && can_be_read) || copy_into("/tmp", folder, preload, layer) ||
        copy_into("/var/tmp", folder, preload, layer) || can_be_named)
        return true;
    /* This needs nothing writable, but serves only this user, and only while the command runs. */
    int descriptor = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    snprintf(folder, FY_PATH_BYTES, "/proc/%d/fd/%d", getpid(), descriptor);
    return descriptor >= 0 && access(folder, X_OK) == 0;
}
