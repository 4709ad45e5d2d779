/* The process's own environment, which children inherit and fy_getenv reads. The C library's copy stays as it is. */
#include "os/windows/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool fy_setenv(const char *name, const char *value) {
    wchar_t wide_name[128];
    size_t capacity = value ? strlen(value) + 1 : 0;
    wchar_t *wide = value ? calloc(capacity, sizeof *wide) : NULL;
    int cause = value && !wide ? ENOMEM : fy_widen(name, wide_name, sizeof wide_name / sizeof *wide_name);
    if (!cause && value)
        cause = fy_widen(value, wide, capacity);
    if (!cause && !SetEnvironmentVariableW(wide_name, wide) && GetLastError() != ERROR_ENVVAR_NOT_FOUND)
        cause = fy_last_errno();
    free(wide);
    if (cause)
        errno = cause;
    return !cause;
}
