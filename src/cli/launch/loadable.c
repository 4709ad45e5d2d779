#include "cli/launch/loadable.h"

#include "base/base.h"
#include "layer/common/protocol.h"
#include "trace/hash.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The dynamic linker splits LD_PRELOAD at the first two, and expands names that begin with the third. */
#define SPECIAL_CHARACTERS " :$"

static bool join_path(char path[FY_PATH_BYTES], const char *folder, const char *name) {
    return snprintf(path, FY_PATH_BYTES, "%s/%s", folder, name) < FY_PATH_BYTES;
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
static bool copy_platforms(const char *from, const char *to) {
    DIR *entries = opendir(from);
    bool is_copied = entries;
    for (const struct dirent *entry; is_copied && (entry = readdir(entries));) {
        char source[FY_PATH_BYTES];
        char target[FY_PATH_BYTES];
        if (entry->d_name[0] != '.' && join_path(target, entry->d_name, FY_PRELOAD_LIBRARY) &&
            faccessat(dirfd(entries), target, F_OK, 0) == 0)
            is_copied = join_path(source, from, entry->d_name) && join_path(target, to, entry->d_name) &&
                        copy_unless_there(source, target, FY_PRELOAD_LIBRARY);
    }
    if (entries)
        closedir(entries);
    return is_copied;
}

/* The copy stays, since processes may outlive the command: if it were removed, they would load whatever another user
 * put in its place. Its name comes from its contents, so later runs share it. TMPDIR is not used, as it is often
 * private or short-lived. */
static bool copy_into(const char *parent, char folder[FY_PATH_BYTES], const char *layer) {
    char copy[128];
    struct statvfs system;
    size_t length = (size_t)snprintf(copy, sizeof copy, "%s/clferry-libraries-%u", parent, geteuid());
    if (statvfs(parent, &system) != 0 || system.f_flag & ST_NOEXEC || !make_own_folder(copy))
        return false;
    snprintf(copy + length, sizeof copy - length, "/%016" PRIx64,
             hash_file(folder, layer, hash_file(folder, FY_PRELOAD_LIBRARY, 0)));
    if (!copy_unless_there(folder, copy, layer) || !copy_unless_there(folder, copy, FY_PRELOAD_LIBRARY) ||
        !copy_platforms(folder, copy))
        return false;
    snprintf(folder, FY_PATH_BYTES, "%s", copy);
    return true;
}

bool make_loadable(char folder[FY_PATH_BYTES], const char *layer) {
    bool can_be_named = !strpbrk(folder, SPECIAL_CHARACTERS);
    bool can_be_read =
        geteuid() != 0 || (can_others_read(folder, layer) && can_others_read(folder, FY_PRELOAD_LIBRARY));
    if ((can_be_named && can_be_read) || copy_into("/tmp", folder, layer) || copy_into("/var/tmp", folder, layer) ||
        can_be_named)
        return true;
    /* This needs nothing writable, but serves only this user, and only while the command runs. */
    int descriptor = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    snprintf(folder, FY_PATH_BYTES, "/proc/%d/fd/%d", getpid(), descriptor);
    return descriptor >= 0 && access(folder, X_OK) == 0;
}
