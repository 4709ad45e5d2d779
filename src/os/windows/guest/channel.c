/* A layer's end of a channel. The variable holds the name of a file mapping, of which the layer maps all: its pages are
 * only reserved until someone commits them, and addresses are plenty. */
#include "os/windows/system.h"

void *fy_channel_map(const char *variable, size_t bytes) {
    const char *name = fy_getenv(variable);
    wchar_t wide[128];
    if (!name || fy_widen(name, wide, sizeof wide / sizeof *wide) != 0)
        return NULL;
    HANDLE memory = OpenFileMappingW(FILE_MAP_READ | FILE_MAP_WRITE, FALSE, wide);
    if (!memory)
        return NULL;
    void *start = MapViewOfFile(memory, FILE_MAP_READ | FILE_MAP_WRITE, 0, 0, 0);
    CloseHandle(memory);
    if (!start || fy_channel_commit(start, bytes))
        return start;
    UnmapViewOfFile(start);
    return NULL;
}

void *fy_channel_advance(void *window, size_t bytes, size_t distance, size_t new_bytes) {
    (void)bytes, (void)new_bytes;
    return (char *)window + distance;
}

bool fy_channel_commit(void *window, size_t bytes) {
    return VirtualAlloc(window, bytes, MEM_COMMIT, PAGE_READWRITE);
}
