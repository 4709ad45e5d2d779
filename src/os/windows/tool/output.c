/* What the command has to know about the files and terminals that it uses. */
#include "os/windows/path.h"

#include <errno.h>
#include <io.h>
#include <string.h>

typedef BY_HANDLE_FILE_INFORMATION description;

static bool describe(const char *path, description *file) {
    struct fy_path resolved;
    return path && fy_path_resolve(path, &resolved) == 0 && fy_path_describe(&resolved, file);
}

static bool is_same(const description *a, const description *b) {
    return a->dwVolumeSerialNumber == b->dwVolumeSerialNumber && a->nFileIndexHigh == b->nFileIndexHigh &&
           a->nFileIndexLow == b->nFileIndexLow;
}

static bool is_open_as(DWORD standard, const description *file) {
    description opened;
    HANDLE handle = GetStdHandle(standard);
    return GetFileType(handle) == FILE_TYPE_DISK && GetFileInformationByHandle(handle, &opened) &&
           is_same(&opened, file);
}

bool fy_is_same_file(const char *path, const char *other) {
    description files[2];
    return describe(path, &files[0]) && describe(other, &files[1]) && is_same(&files[0], &files[1]);
}

static bool is_named_like_a_program(const char *path) {
    static const char *const endings[] = {".exe", ".com", ".bat", ".cmd", ".dll"};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < sizeof endings / sizeof *endings; i++)
        if (_stricmp(ending, endings[i]) == 0)
            return true;
    return false;
}

struct fy_file_status fy_file_status(const char *path) {
    description file;
    if (!describe(path, &file) || file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY)
        return (struct fy_file_status){0};
    const char *as_error = is_open_as(STD_ERROR_HANDLE, &file) ? FY_STANDARD_ERROR : NULL;
    return (struct fy_file_status){.is_regular = true,
                                   .has_data = file.nFileSizeLow || file.nFileSizeHigh,
                                   .is_executable = is_named_like_a_program(path),
                                   .is_standard_input = is_open_as(STD_INPUT_HANDLE, &file),
                                   .stream_path = is_open_as(STD_OUTPUT_HANDLE, &file) ? FY_STANDARD_OUTPUT : as_error};
}

/* SearchPathW adds an ending only to a name without a dot, which would miss python3.11.exe. */
bool fy_find_program(const char *name, char path[FY_PATH_BYTES]) {
    static const char *const endings[] = {"", ".exe"};
    char whole[FY_PATH_BYTES + 4];
    wchar_t wide[FY_PATH_BYTES];
    wchar_t found[FY_PATH_BYTES];
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        snprintf(whole, sizeof whole, "%s%s", name, endings[i]);
        if (fy_widen(whole, wide, FY_PATH_BYTES) != 0)
            return false;
        DWORD length = SearchPathW(NULL, wide, L".exe", FY_PATH_BYTES, found, NULL);
        if (length)
            return length < FY_PATH_BYTES && fy_narrow(found, path, FY_PATH_BYTES) == 0;
    }
    return false;
}

/* There is no such signal. */
void fy_ignore_file_size_signal(void) {}

static HANDLE handle_of(FILE *stream) {
    return fy_handle_of(_get_osfhandle(_fileno(stream)));
}

FILE *fy_stream_open(const char *path) {
    struct fy_path resolved;
    int cause = fy_path_resolve(path, &resolved);
    if (!cause)
        return _wfopen(resolved.text, L"rb");
    errno = cause;
    return NULL;
}

uint64_t fy_stream_bytes(FILE *stream) {
    HANDLE file = handle_of(stream);
    LARGE_INTEGER size;
    return GetFileType(file) == FILE_TYPE_DISK && GetFileSizeEx(file, &size) ? (uint64_t)size.QuadPart : 0;
}

/* Only a console that takes escape sequences counts. _isatty would take NUL for one. */
bool fy_is_terminal(FILE *stream) {
    DWORD mode;
    return GetConsoleMode(handle_of(stream), &mode) && mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING;
}

int fy_terminal_columns(FILE *stream) {
    CONSOLE_SCREEN_BUFFER_INFO console;
    if (!GetConsoleScreenBufferInfo(handle_of(stream), &console))
        return 0;
    return console.srWindow.Right - console.srWindow.Left + 1;
}
