#include "os/windows/system.h"

#include <errno.h>
#include <process.h>
#include <stdlib.h>

/* The default is the program's own choice, and may be too small for the library and a driver. Only address space. */
#define STACK_BYTES (8U << 20)

struct fy_windows_thread {
    HANDLE handle;
    HANDLE returned; /* an event; NULL if nobody joins the thread, which then frees this itself */
    void *(*run)(void *);
    void *argument;
};

static unsigned WINAPI begin(void *argument) {
    struct fy_windows_thread *thread = argument;
    thread->run(thread->argument);
    if (thread->returned)
        SetEvent(thread->returned);
    else
        free(thread);
    return 0;
}

/* Windows 10 has had names since its release 1607. */
static void set_name(HANDLE thread, const char *name) {
    typedef HRESULT WINAPI describer(HANDLE, const wchar_t *);
    describer *describe = (describer *)fy_loaded_function(L"kernelbase.dll", "SetThreadDescription");
    wchar_t wide[32];
    if (describe && fy_widen(name, wide, sizeof wide / sizeof *wide) == 0)
        describe(thread, wide);
}

/* As in DllMain and a DLL's global constructors. On x86-64 the process's environment block has the lock at 0x110. */
static bool holds_loader_lock(void) {
    const char *block;
    __asm__("mov %%gs:0x60, %0" : "=r"(block));
    const CRITICAL_SECTION *lock = *(CRITICAL_SECTION *const *)(block + 0x110);
    return (uintptr_t)lock->OwningThread == GetCurrentThreadId();
}

/* A new thread takes the affinity of the process, not its creator's. It cannot begin while the loader's lock is held,
 * so a creator that holds it would wait for good. */
static HANDLE start(struct fy_windows_thread *thread, const char *name) {
    if (holds_loader_lock())
        return NULL;
    uintptr_t made = _beginthreadex(NULL, STACK_BYTES, begin, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    HANDLE handle = fy_handle_of((fy_descriptor)made);
    if (handle)
        set_name(handle, name);
    return handle;
}

int fy_thread_start(fy_thread *thread, const char *name, void *(*run)(void *), void *argument) {
    struct fy_windows_thread *made = malloc(sizeof *made);
    if (!made)
        return ENOMEM;
    *made = (struct fy_windows_thread){NULL, CreateEventW(NULL, TRUE, FALSE, NULL), run, argument};
    if (made->returned && (made->handle = start(made, name))) {
        *thread = made;
        return 0;
    }
    if (made->returned)
        CloseHandle(made->returned);
    free(made);
    return EAGAIN;
}

/* A thread cannot end while another is in DllMain, where the destructors of a DLL's globals run. So it is enough that
 * its function has returned; the code that is left stays loaded. */
void fy_thread_join(fy_thread thread) {
    const HANDLE ends[] = {thread->returned, thread->handle};
    WaitForMultipleObjects(2, ends, FALSE, INFINITE);
    CloseHandle(thread->returned);
    CloseHandle(thread->handle);
    free(thread);
}

bool fy_thread_start_detached(const char *name, void *(*run)(void *), void *argument) {
    struct fy_windows_thread *made = malloc(sizeof *made);
    if (!made)
        return false;
    *made = (struct fy_windows_thread){.run = run, .argument = argument};
    HANDLE handle = start(made, name);
    if (handle)
        CloseHandle(handle);
    else
        free(made);
    return handle;
}

void fy_unpin_thread(fy_thread thread) {
    DWORD_PTR process;
    DWORD_PTR system;
    /* Where the process has every CPU, a mask could only tie the thread to one processor group. */
    if (GetProcessAffinityMask(GetCurrentProcess(), &process, &system) && process &&
        (process != system || GetActiveProcessorGroupCount() == 1))
        SetThreadAffinityMask(thread->handle, process);
}

void fy_yield(void) {
    SwitchToThread();
}

uint64_t fy_thread_id(void) {
    return GetCurrentThreadId();
}

bool fy_thread_is_alive(uint64_t id) {
    HANDLE thread = OpenThread(SYNCHRONIZE | THREAD_QUERY_LIMITED_INFORMATION, FALSE, (DWORD)id);
    if (!thread)
        return false;
    bool is_alive =
        GetProcessIdOfThread(thread) == GetCurrentProcessId() && WaitForSingleObject(thread, 0) == WAIT_TIMEOUT;
    CloseHandle(thread);
    return is_alive;
}

static DWORD slot;

static void allocate_slot(void) {
    slot = TlsAlloc();
}

static DWORD owner_slot(void) {
    static fy_once_flag once = FY_ONCE_INIT;
    fy_once(&once, allocate_slot);
    return slot;
}

void fy_thread_set_owner(const void *owner) {
    TlsSetValue(owner_slot(), (void *)owner);
}

const void *fy_thread_owner(void) {
    return TlsGetValue(owner_slot());
}
