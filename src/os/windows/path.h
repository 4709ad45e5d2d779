/* Paths as Windows' calls take them. Functions that return int give 0 or an errno value. */
#pragma once

#include "os/windows/system.h"

#define FY_SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

/* Our own names for the standard streams, which fy_file_open takes. */
#define FY_STANDARD_OUTPUT "\\\\.\\clferry-stdout"
#define FY_STANDARD_ERROR "\\\\.\\clferry-stderr"

/* Absolute. A file's begins with \\?\, which lifts the limit of 260 characters, and a device's with \\.\. */
struct fy_path {
    wchar_t text[FY_PATH_BYTES];
};

/* Follows links if the file exists. */
int fy_path_resolve(const char *given, struct fy_path *path);

/* In UTF-8, and without the prefix of a file's. */
int fy_path_text(const struct fy_path *path, char text[FY_PATH_BYTES]);

/* Such as NUL, CON or a named pipe. */
bool fy_path_is_device(const struct fy_path *path);

/* The path of `name` in the folder of `path`. */
int fy_path_beside(const struct fy_path *path, const wchar_t *name, struct fy_path *result);

/* Creates the folders above `path`. One that cannot be made shows when it is used. */
void fy_path_make_folders(const struct fy_path *path);

/* Describes a file or folder, without getting in the way of its users. */
bool fy_path_describe(const struct fy_path *path, BY_HANDLE_FILE_INFORMATION *description);
