/* A DLL that uses OpenCL until the last moment, for plugin_host.c. Windows tells it of the end of a thread, or of the
 * process, after it has told the layer, which was loaded later. */
#include "programs/harness.h"

#include <windows.h>

#define BYTES MiB

static cl_mem kept;
static DWORD worker;

static void round_trip(cl_command_queue on, uint32_t seed) {
    void *host = fill(fresh_pages(BYTES), BYTES, seed);
    cl_mem data = new_buffer(0, BYTES, NULL);
    upload(on, data, host, BYTES);
    download(on, data, memset(host, 0, BYTES), BYTES);
    EXPECT(holds(host, BYTES, seed, 0));
    OK(clReleaseMemObject(data));
    VirtualFree(host, 0, MEM_RELEASE);
}

static DWORD WINAPI work_once(void *unused) {
    (void)unused;
    worker = GetCurrentThreadId();
    round_trip(queue, 1);
    return 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): Windows' type */
BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *is_exit) {
    (void)module;
    if (reason == DLL_THREAD_DETACH && GetCurrentThreadId() == worker) {
        /* What the layer has freed of this thread's is used again, and overwritten. */
        for (size_t i = 0; i < 4096; i++)
            memset(HeapAlloc(GetProcessHeap(), 0, i % 256), 0xFF, i % 256), memset(malloc(i % 256 + 1), 0xFF, i % 256);
        OK(clRetainMemObject(kept));
        OK(clReleaseMemObject(kept));
        worker = 0;
        puts("the thread has ended");
    } else if (reason == DLL_PROCESS_DETACH && kept) {
        /* The layer would count this invalid call, if it saw it. */
        if (is_exit)
            clEnqueueWriteBuffer(queue, kept, CL_TRUE, 0, BYTES, NULL, 0, NULL, NULL);
        OK(clReleaseMemObject(kept));
        OK(clReleaseCommandQueue(queue));
        OK(clReleaseContext(context));
        printf("the plugin has closed%s\n", is_exit ? " at exit" : "");
    }
    fflush(stdout);
    return TRUE;
}

__declspec(dllexport) void start(void) {
    open_device();
    kept = new_buffer(0, BYTES, NULL);
    HANDLE thread = CreateThread(NULL, 0, work_once, NULL, 0, NULL);
    EXPECT(thread && WaitForSingleObject(thread, INFINITE) == WAIT_OBJECT_0);
    round_trip(queue, 2);
}

__declspec(dllexport) void finish(void) {
    round_trip(queue, 3);
}

__declspec(dllexport) void finish_soon(void) {
    round_trip(queue, 4);
}
