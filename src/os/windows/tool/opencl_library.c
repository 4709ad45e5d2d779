#include "os/windows/system.h"

void *fy_opencl_library_open(const char **failure) {
    static char text[64];
    /* Beside the command or in the system's folder, and never in the current one. */
    HMODULE library = LoadLibraryExW(L"OpenCL.dll", NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    if (!library) {
        snprintf(text, sizeof text, "OpenCL.dll cannot be loaded: Windows error %lu", GetLastError());
        *failure = text;
    }
    return library;
}

void *fy_library_function(void *library, const char *name) {
    return (void *)GetProcAddress(library, name);
}
