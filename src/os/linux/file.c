#define _FILE_OFFSET_BITS 64 /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "os/linux/kernel.h"
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* As many as the kernel follows. */
enum { MOST_LINKS = 40 };

/* Helpers here return false or -1 with errno set. */
static bool fail_with(int cause) {
    errno = cause;
    return false;
}

static void close_keeping_errno(int descriptor) {
    int cause = errno;
    close(descriptor);
    errno = cause;
}

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The path of `name` in the folder of `path`. */
static bool beside(const char *path, const char *name, char result[PATH_MAX]) {
    return snprintf(result, PATH_MAX, "%.*s%s", (int)(last_part(path) - path), path, name) < PATH_MAX ||
           fail_with(ENAMETOOLONG);
}

/* Like realpath, but the file need not exist. It stops at a link in /proc, which stands for an open file. */
static bool resolve(const char *given, char path[PATH_MAX], bool *is_open_file) {
    char next[PATH_MAX];
    char part[PATH_MAX];
    if (!*given || snprintf(next, sizeof next, "%s", given) >= PATH_MAX)
        return fail_with(*given ? ENAMETOOLONG : ENOENT);
    for (int links = 0; links < MOST_LINKS; links++) {
        struct statfs system;
        if (!beside(next, ".", part) || !realpath(part, path) || statfs(path, &system) != 0)
            return false;
        size_t length = path[1] ? strlen(path) : 0;
        if ((size_t)snprintf(path + length, PATH_MAX - length, "/%s", last_part(next)) >= PATH_MAX - length)
            return fail_with(ENAMETOOLONG);
        ssize_t bytes = readlink(path, part, sizeof part - 1);
        *is_open_file = bytes >= 0 && system.f_type == FY_PROC_SUPER_MAGIC;
        if (bytes < 0 || *is_open_file)
            return bytes >= 0 || errno == EINVAL || errno == ENOENT;
        part[bytes] = '\0';
        if (!beside(*part == '/' ? "" : path, part, next))
            return false;
    }
    return fail_with(ELOOP);
}

/* Creates the folders above `path`. One that cannot be made shows when it is used. */
static void make_folders(const char *path) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = folder; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(folder, 0700);
    }
}

int fy_descriptor_duplicate(fy_descriptor descriptor, fy_descriptor *copy) {
    *copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    return *copy < 0 ? errno : 0;
}

void fy_descriptor_close(fy_descriptor descriptor) {
    close(descriptor);
}

/* ---- Reading ---- */

int fy_file_read(const char *path, void *data, size_t capacity, size_t *bytes) {
    struct stat status;
    *bytes = 0;
    if (stat(path, &status) != 0)
        return errno;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return 0;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return errno;
    ssize_t length = 0;
    while (*bytes < capacity && (length = read(descriptor, (char *)data + *bytes, capacity - *bytes)) > 0)
        *bytes += (size_t)length;
    close_keeping_errno(descriptor);
    return length < 0 ? errno : 0;
}

/* ---- Opening the draft, a temporary file without a name ---- */

/* One of our own descriptors is duplicated, so that we write after what others have written through it. */
static int open_directly(const char *path, int flags) {
    char own[32];
    size_t length = (size_t)snprintf(own, sizeof own, "/proc/%d/fd/", getpid());
    if (strncmp(path, own, length) == 0) {
        int descriptor = (int)strtol(path + length, NULL, 10);
        if ((fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY)
            return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
        errno = EBADF;
        return -1;
    }
    return open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC | flags);
}

static bool make_draft_name(const char *path, char draft[PATH_MAX]) {
    char name[48];
    snprintf(name, sizeof name, ".clferry-%ld-%" PRIx64, syscall(SYS_gettid), fy_nanoseconds());
    return beside(path, name, draft);
}

static bool is_writable(const char *path, bool exists) {
    char trial[PATH_MAX];
    if (!exists && !make_draft_name(path, trial))
        return false;
    int descriptor =
        exists ? open(path, O_WRONLY | O_CLOEXEC) : open(trial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (descriptor < 0)
        return false;
    close(descriptor);
    return exists || unlink(trial) == 0;
}

/* In memory if the folder is not ours to write in, or its file system has no unnamed files, as with NFS. */
static int open_draft(const char *path, bool exists) {
    char folder[PATH_MAX];
    if (!beside(path, ".", folder) || (exists && !is_writable(path, true)))
        return -1;
    int draft = open(folder, FY_O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    return draft < 0 && (exists || is_writable(path, false)) ? fy_memfd_create("clferry-draft", 0) : draft;
}

static int open_file(const char *path, int flags, struct fy_file *file) {
    struct stat status;
    file->stream = NULL;
    if (!resolve(path, file->path, &file->is_direct))
        return errno;
    bool exists = stat(file->path, &status) == 0;
    file->is_direct |= exists && !S_ISREG(status.st_mode);
    int descriptor = file->is_direct ? open_directly(file->path, flags) : open_draft(file->path, exists);
    if (descriptor >= 0 && !(file->stream = fdopen(descriptor, "w")))
        close_keeping_errno(descriptor);
    return file->stream ? 0 : errno;
}

int fy_file_open(const char *path, struct fy_file *file) {
    return open_file(path, 0, file);
}

/* ---- Putting the draft in place ---- */

/* Closes `to`. The space is claimed first, so that a full disk fails before a byte has changed. */
static bool copy_draft(int draft, int to) {
    if (to < 0)
        return false;
    off_t bytes = lseek(draft, 0, SEEK_END);
    bool is_copied = !bytes || fallocate(to, FY_FALLOC_FL_KEEP_SIZE, 0, bytes) == 0 || errno == EOPNOTSUPP;
    for (off_t done = 0; is_copied && done < bytes;)
        is_copied = sendfile(to, draft, &done, (size_t)1 << 30) > 0;
    is_copied = is_copied && ftruncate(to, bytes) == 0 && fsync(to) == 0;
    close_keeping_errno(to);
    return is_copied;
}

static bool name_draft(int draft, const char *name, mode_t mode) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", draft);
    return linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0 ||
           copy_draft(draft, open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

static bool replace(int draft, const char *path) {
    char name[PATH_MAX];
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return fail_with(EEXIST);
    if (!exists)
        make_folders(path);
    if (!make_draft_name(path, name))
        return false;
    bool is_named = name_draft(draft, name, exists ? 0600 : 0666);
    if (is_named && exists) {
        /* Only root may give a file away, and some file systems have neither owners nor modes. */
        (void)!(chown(name, old.st_uid, old.st_gid) == 0 || chown(name, (uid_t)-1, old.st_gid) == 0);
        chmod(name, old.st_mode & 0777);
    }
    if (is_named && rename(name, path) == 0)
        return true;
    int cause = errno;
    unlink(name);
    /* A file that is a mount point, or lies in another user's folder, can only be overwritten. */
    if (exists && (cause == EBUSY || cause == EACCES || cause == EPERM || cause == EROFS))
        return copy_draft(draft, open(path, O_WRONLY | O_CLOEXEC));
    return fail_with(cause);
}

/* A signal between naming the draft and renaming it would leave it behind. */
static bool replace_uninterrupted(int draft, const char *path) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool is_replaced = replace(draft, path);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return is_replaced;
}

/* The stream does not keep the cause of an earlier failure. One more write meets it again, and adds nothing to a file
 * that others can see. */
static bool flush(const struct fy_file *file) {
    if (!ferror(file->stream))
        return fflush(file->stream) == 0;
    if (file->is_direct ? write(fileno(file->stream), "", 0) == 0
                        : fputc(0, file->stream) != EOF && fflush(file->stream) == 0)
        errno = EIO;
    return false;
}

int fy_file_commit(struct fy_file *file) {
    int draft = fileno(file->stream);
    bool is_written =
        flush(file) && (file->is_direct || (fsync(draft) == 0 && replace_uninterrupted(draft, file->path)));
    int cause = is_written ? 0 : errno;
    fy_file_discard(file);
    return cause;
}

void fy_file_discard(struct fy_file *file) {
    if (file->stream)
        fclose(file->stream);
    file->stream = NULL;
}

int fy_file_write(const char *path, const void *data, size_t bytes) {
    struct fy_file file;
    int cause = open_file(path, O_NONBLOCK, &file);
    if (cause)
        return cause;
    sigset_t fatal;
    sigset_t before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    fwrite(data, 1, bytes, file.stream);
    cause = fy_file_commit(&file);
    while (cause && sigtimedwait(&fatal, NULL, &(struct timespec){0}) > 0)
        continue;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return cause;
}

/* ---- Locking ---- */

/* The lock is on the folder, since the file is replaced and a lock file would stay behind. */
bool fy_folder_lock(const char *path, double seconds, struct fy_folder_lock *lock) {
    bool is_open_file;
    make_folders(path);
    lock->descriptor = -1;
    if (resolve(path, lock->folder, &is_open_file))
        lock->descriptor = open(dirname(lock->folder), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    double until = fy_seconds() + seconds;
    while (lock->descriptor >= 0 && flock(lock->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (fy_seconds() > until) {
            close(lock->descriptor);
            return false;
        }
        fy_sleep(1e-3);
    }
    return true;
}

/* Closing alone would leave the lock with a child that was forked meanwhile. */
void fy_folder_unlock(const struct fy_folder_lock *lock) {
    if (lock->descriptor < 0)
        return;
    flock(lock->descriptor, LOCK_UN);
    close(lock->descriptor);
}
