/* The process and the thread that a layer finds itself in. */
#include "os/windows/system.h"

#include <string.h>
#include <tlhelp32.h>

uint64_t fy_process_id(void) {
    return GetCurrentProcessId();
}

const char *fy_process_name(void) {
    const char *path = fy_module_at((uintptr_t)GetModuleHandleW(NULL), &(uintptr_t){0});
    const char *slash = path ? strrchr(path, '/') : NULL;
    return slash ? slash + 1 : "";
}

static DWORD main_thread;

/* Windows marks no thread as the main one, but lists them in the order of their creation. */
static void find_main_thread(void) {
    HANDLE threads = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    if (threads == INVALID_HANDLE_VALUE)
        return;
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    for (bool has_entry = Thread32First(threads, &entry); has_entry && !main_thread;
         has_entry = Thread32Next(threads, &entry))
        if (entry.th32OwnerProcessID == GetCurrentProcessId())
            main_thread = entry.th32ThreadID;
    CloseHandle(threads);
}

bool fy_is_main_thread(void) {
    static fy_once_flag once = FY_ONCE_INIT;
    fy_once(&once, find_main_thread);
    return GetCurrentThreadId() == main_thread;
}

/* The limits follow a switch to a fiber. */
size_t fy_stack_bytes_left(void) {
    ULONG_PTR bottom;
    ULONG_PTR top;
    GetCurrentThreadStackLimits(&bottom, &top);
    uintptr_t left = (uintptr_t)__builtin_frame_address(0) - bottom;
    return left < top - bottom ? left : 0;
}

void fy_write_stderr(const char *text, size_t bytes) {
    WriteFile(GetStdHandle(STD_ERROR_HANDLE), text, (DWORD)bytes, &(DWORD){0}, NULL);
}
