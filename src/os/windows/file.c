#include "os/windows/path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <io.h>
#include <stdlib.h>

/* A file cannot be replaced while it is open, and readers and virus scanners hold one for a moment. */
#define PATIENCE_SECONDS 2.0

static bool is_folder(const struct fy_path *path) {
    DWORD attributes = GetFileAttributesW(path->text);
    return attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY;
}

/* Sleeps a little, unless the time is over. */
static bool waits(double until) {
    if (fy_seconds() > until)
        return false;
    fy_sleep(2e-3);
    return true;
}

static int open_existing(const struct fy_path *path, DWORD access, HANDLE *file) {
    int cause;
    double until = fy_seconds() + PATIENCE_SECONDS;
    do {
        *file = CreateFileW(path->text, access, FY_SHARE_ALL, NULL, OPEN_EXISTING, 0, NULL);
        cause = *file == INVALID_HANDLE_VALUE ? fy_last_errno() : 0;
    } while (cause == EBUSY && waits(until));
    return cause == EACCES && is_folder(path) ? EISDIR : cause;
}

/* ---- Reading ---- */

int fy_file_read(const char *path, void *data, size_t capacity, size_t *bytes) {
    struct fy_path resolved;
    HANDLE file;
    *bytes = 0;
    int cause = fy_path_resolve(path, &resolved);
    if (cause || fy_path_is_device(&resolved) || (cause = open_existing(&resolved, GENERIC_READ, &file)))
        return cause;
    for (DWORD length = GetFileType(file) == FILE_TYPE_DISK; length && *bytes < capacity; *bytes += length) {
        size_t left = capacity - *bytes;
        if (!ReadFile(file, (char *)data + *bytes, left < MAXLONG ? (DWORD)left : MAXLONG, &length, NULL)) {
            cause = fy_last_errno();
            break;
        }
    }
    CloseHandle(file);
    return cause;
}

/* ---- Opening the draft, a temporary file that goes with its handle, however the process ends ---- */

static int create_beside(const struct fy_path *path, DWORD flags, SECURITY_ATTRIBUTES *security, struct fy_path *made,
                         HANDLE *file) {
    static atomic_uint serial; /* relaxed: it only tells names apart */
    char name[64];
    wchar_t wide_name[sizeof name];
    snprintf(name, sizeof name, ".clferry-%lu-%u-%" PRIx64, GetCurrentProcessId(),
             atomic_fetch_add_explicit(&serial, 1, memory_order_relaxed), fy_nanoseconds());
    int cause = fy_widen(name, wide_name, sizeof name);
    if (cause || (cause = fy_path_beside(path, wide_name, made)))
        return cause;
    *file = CreateFileW(made->text, GENERIC_READ | GENERIC_WRITE, 0, security, CREATE_NEW, flags, NULL);
    return *file == INVALID_HANDLE_VALUE ? fy_last_errno() : 0;
}

static int open_draft(const struct fy_path *path, HANDLE *draft) {
    HANDLE old;
    int cause = open_existing(path, GENERIC_WRITE, &old);
    if (!cause)
        CloseHandle(old);
    else if (cause != ENOENT)
        return cause;
    struct fy_path name;
    return create_beside(path, FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE, NULL, &name, draft);
}

/* To replace the file behind `> log` would lose what else is written there. */
static int open_directly(const struct fy_path *path, DWORD standard, HANDLE *file) {
    if (!standard)
        return open_existing(path, GENERIC_WRITE, file);
    HANDLE self = GetCurrentProcess();
    return DuplicateHandle(self, GetStdHandle(standard), self, file, 0, FALSE, DUPLICATE_SAME_ACCESS) ? 0
                                                                                                      : fy_last_errno();
}

/* Takes over the handle. The stream is binary, so a file has the same bytes on every system. */
static int open_stream(HANDLE handle, FILE **stream) {
    int descriptor = _open_osfhandle((intptr_t)handle, _O_WRONLY | _O_BINARY | _O_NOINHERIT);
    if (descriptor >= 0 && (*stream = _fdopen(descriptor, "wb")))
        return 0;
    if (descriptor >= 0)
        _close(descriptor);
    else
        CloseHandle(handle);
    return EMFILE;
}

int fy_file_open(const char *path, struct fy_file *file) {
    struct fy_path resolved;
    HANDLE handle;
    file->stream = NULL;
    int cause = fy_path_resolve(path, &resolved);
    if (cause || (cause = fy_path_text(&resolved, file->path)))
        return cause;
    DWORD standard = strcmp(path, FY_STANDARD_OUTPUT) == 0  ? STD_OUTPUT_HANDLE
                     : strcmp(path, FY_STANDARD_ERROR) == 0 ? STD_ERROR_HANDLE
                                                            : 0;
    file->is_direct = fy_path_is_device(&resolved);
    cause = file->is_direct ? open_directly(&resolved, standard, &handle) : open_draft(&resolved, &handle);
    return cause ? cause : open_stream(handle, &file->stream);
}

/* ---- Putting the draft in place ---- */

static int copy_draft(HANDLE draft, HANDLE to) {
    char block[16384];
    DWORD bytes;
    bool is_copied = SetFilePointerEx(draft, (LARGE_INTEGER){.QuadPart = 0}, NULL, FILE_BEGIN);
    while (is_copied && (is_copied = ReadFile(draft, block, sizeof block, &bytes, NULL)) && bytes) {
        DWORD written;
        if ((is_copied = WriteFile(to, block, bytes, &written, NULL)) && written != bytes)
            return ENOSPC;
    }
    return is_copied && FlushFileBuffers(to) ? 0 : fy_last_errno();
}

/* Who may use the file, to be passed to free. NULL if it does not exist, or its file system does not say. */
static void *read_access_list(const struct fy_path *path) {
    DWORD bytes = 0;
    GetFileSecurityW(path->text, DACL_SECURITY_INFORMATION, NULL, 0, &bytes);
    void *list = bytes ? malloc(bytes) : NULL;
    if (list && GetFileSecurityW(path->text, DACL_SECURITY_INFORMATION, list, bytes, &bytes))
        return list;
    free(list);
    return NULL;
}

/* Not ReplaceFile, which leaves a moment without the file. */
static int move_over(const struct fy_path *from, const struct fy_path *to) {
    int cause;
    double until = fy_seconds() + PATIENCE_SECONDS;
    do
        cause = MoveFileExW(from->text, to->text, MOVEFILE_REPLACE_EXISTING) ? 0 : fy_last_errno();
    while ((cause == EBUSY || cause == EACCES) && waits(until));
    return cause;
}

static int replace(HANDLE draft, const char *given) {
    struct fy_path path;
    struct fy_path name;
    HANDLE copy;
    int cause = fy_path_resolve(given, &path);
    if (cause)
        return cause;
    fy_path_make_folders(&path);
    SECURITY_ATTRIBUTES security = {sizeof security, read_access_list(&path), FALSE};
    cause = create_beside(&path, FILE_ATTRIBUTE_NORMAL, &security, &name, &copy);
    free(security.lpSecurityDescriptor);
    if (cause)
        return cause;
    cause = copy_draft(draft, copy);
    CloseHandle(copy);
    if (cause || (cause = move_over(&name, &path)))
        DeleteFileW(name.text);
    return cause;
}

int fy_file_commit(struct fy_file *file) {
    /* The stream does not keep the cause of an earlier failure. */
    int cause = fflush(file->stream) != 0 ? errno : ferror(file->stream) ? EIO : 0;
    if (!cause && !file->is_direct)
        cause = replace(fy_handle_of(_get_osfhandle(_fileno(file->stream))), file->path);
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
    int cause = fy_file_open(path, &file);
    if (cause)
        return cause;
    if (fwrite(data, 1, bytes, file.stream) == bytes)
        return fy_file_commit(&file);
    cause = errno;
    fy_file_discard(&file);
    return cause ? cause : EIO;
}

/* ---- Locking ---- */

/* A folder cannot be locked, and a lock file could stay behind. So the lock is a mutex that is named after the
 * folder's identity, for all sessions. One whose owner has died passes to the next. */
static HANDLE open_mutex(const struct fy_path *folder) {
    BY_HANDLE_FILE_INFORMATION identity;
    if (!fy_path_describe(folder, &identity))
        return NULL;
    char name[64];
    snprintf(name, sizeof name, "Global\\clferry-%08lx-%08lx%08lx", identity.dwVolumeSerialNumber,
             identity.nFileIndexHigh, identity.nFileIndexLow);
    return CreateMutexA(NULL, FALSE, name);
}

bool fy_folder_lock(const char *path, double seconds, struct fy_folder_lock *lock) {
    struct fy_path folder;
    lock->descriptor = 0;
    if (fy_path_resolve(path, &folder) != 0 || fy_path_is_device(&folder))
        return true;
    fy_path_make_folders(&folder);
    bool is_named = fy_path_beside(&folder, L"", &folder) == 0 && fy_path_text(&folder, lock->folder) == 0;
    HANDLE mutex = is_named ? open_mutex(&folder) : NULL;
    if (mutex && WaitForSingleObject(mutex, fy_milliseconds(seconds)) == WAIT_TIMEOUT) {
        CloseHandle(mutex);
        return false;
    }
    lock->descriptor = (fy_descriptor)mutex;
    return true;
}

void fy_folder_unlock(const struct fy_folder_lock *lock) {
    if (!lock->descriptor)
        return;
    ReleaseMutex(fy_handle_of(lock->descriptor));
    CloseHandle(fy_handle_of(lock->descriptor));
}
