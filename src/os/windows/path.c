#include "os/windows/path.h"

#include <errno.h>
#include <wchar.h>

#define FILE_PREFIX L"\\\\?\\"
#define SHARE_PREFIX L"\\\\?\\UNC\\"
#define DEVICE_PREFIX L"\\\\.\\"

static bool begins_with(const wchar_t *text, const wchar_t *start) {
    return wcsncmp(text, start, wcslen(start)) == 0;
}

static int join(const wchar_t *head, size_t head_length, const wchar_t *tail, struct fy_path *result) {
    size_t tail_length = wcslen(tail);
    if (head_length + tail_length >= FY_PATH_BYTES)
        return ENAMETOOLONG;
    wmemmove(result->text, head, head_length);
    wmemcpy(result->text + head_length, tail, tail_length + 1);
    return 0;
}

bool fy_path_is_device(const struct fy_path *path) {
    return begins_with(path->text, DEVICE_PREFIX);
}

static HANDLE open_without_access(const struct fy_path *path) {
    return CreateFileW(path->text, 0, FY_SHARE_ALL, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
}

/* Some file systems cannot name a file. They have no links either. */
static void follow_links(struct fy_path *path) {
    HANDLE file = open_without_access(path);
    if (file == INVALID_HANDLE_VALUE)
        return;
    struct fy_path target;
    DWORD length = GetFinalPathNameByHandleW(file, target.text, FY_PATH_BYTES, 0);
    if (length && length < FY_PATH_BYTES)
        *path = target;
    CloseHandle(file);
}

int fy_path_resolve(const char *given, struct fy_path *path) {
    int cause = *given ? fy_widen(given, path->text, FY_PATH_BYTES) : ENOENT;
    if (cause)
        return cause;
    /* The prefix switches off all that this does, such as turning slashes round. */
    wchar_t full[FY_PATH_BYTES];
    DWORD length = GetFullPathNameW(path->text, FY_PATH_BYTES, full, NULL);
    if (!length || length >= FY_PATH_BYTES)
        return length ? ENAMETOOLONG : fy_last_errno();
    if (begins_with(full, FILE_PREFIX) || begins_with(full, DEVICE_PREFIX))
        cause = join(L"", 0, full, path);
    else if (begins_with(full, L"\\\\"))
        cause = join(SHARE_PREFIX, wcslen(SHARE_PREFIX), full + 2, path);
    else
        cause = join(FILE_PREFIX, wcslen(FILE_PREFIX), full, path);
    if (!cause && !fy_path_is_device(path))
        follow_links(path);
    return cause;
}

int fy_path_text(const struct fy_path *path, char text[FY_PATH_BYTES]) {
    if (begins_with(path->text, SHARE_PREFIX)) {
        text[0] = text[1] = '\\';
        return fy_narrow(path->text + wcslen(SHARE_PREFIX), text + 2, FY_PATH_BYTES - 2);
    }
    const wchar_t *rest = path->text + wcslen(FILE_PREFIX);
    bool has_drive = begins_with(path->text, FILE_PREFIX) && rest[0] && rest[1] == L':';
    return fy_narrow(has_drive ? rest : path->text, text, FY_PATH_BYTES);
}

int fy_path_beside(const struct fy_path *path, const wchar_t *name, struct fy_path *result) {
    return join(path->text, (size_t)(wcsrchr(path->text, L'\\') + 1 - path->text), name, result);
}

void fy_path_make_folders(const struct fy_path *path) {
    struct fy_path folder = *path;
    for (wchar_t *slash = folder.text + wcslen(FILE_PREFIX); (slash = wcschr(slash, L'\\')); *slash++ = L'\\') {
        *slash = L'\0';
        CreateDirectoryW(folder.text, NULL);
    }
}

bool fy_path_describe(const struct fy_path *path, BY_HANDLE_FILE_INFORMATION *description) {
    HANDLE file = fy_path_is_device(path) ? INVALID_HANDLE_VALUE : open_without_access(path);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    bool is_described = GetFileInformationByHandle(file, description);
    CloseHandle(file);
    return is_described;
}
