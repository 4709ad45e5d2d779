/* A DLL that uses clferry, also in DllMain, as the constructors and destructors of a C++ DLL's globals would. */
#include <clferry.h>

#include <stdio.h>
#include <string.h>
#include <windows.h>

enum { BYTES = 16 << 20, EXIT_WAIT_MILLISECONDS = 2000 };

static char source[BYTES], found[BYTES];
static ferry_device *dev;
static cl_mem mem;
static cl_event gate;
static ferry_ticket *ticket;
static ferry_error err;
static ULONGLONG gate_timed_at;

static void require(bool holds, const char *complaint) {
    if (holds)
        return;
    fprintf(stderr, "%s; the last error: %s\n", complaint, err.text);
    fflush(stderr);
    TerminateProcess(GetCurrentProcess(), 1);
}

/* Leaves copy workers asleep, and a staged read that waits at the gate. */
__declspec(dllexport) void start(void) {
    memset(source, 0x5A, BYTES);
    require(ferry_open(ferry_open_params(.profile = "none", .copy_threads = 3), &dev, &err) == FERRY_OK, "no device");
    mem = clCreateBuffer(ferry_cl_context(dev), CL_MEM_READ_WRITE, BYTES, NULL, NULL);
    gate = clCreateUserEvent(ferry_cl_context(dev), NULL);
    struct ferry_device_info info = FERRY_INIT(ferry_device_info);
    require(ferry_write(dev, mem, 0, BYTES, source, &err) == FERRY_OK &&
                ferry_device_query(dev, &info, &err) == FERRY_OK && info.staged_bytes == BYTES,
            "the write was not staged");
    require(ferry_transfer(dev,
                           ferry_transfer_params(.mem = mem, .to = found, .bytes = BYTES, .wait_list = &gate,
                                                 .wait_count = 1, .ticket = &ticket),
                           &err) == FERRY_OK,
            "no ticket");
    Sleep(100); /* for the ticket's thread to reach its wait in the driver */
}

/* Returns once the read has ended, and leaves the ticket to DllMain. */
__declspec(dllexport) void finish(void) {
    clSetUserEventStatus(gate, CL_COMPLETE);
    while (!ferry_ticket_done(ticket))
        Sleep(1);
}

static DWORD WINAPI open_gate(void *unused) {
    (void)unused;
    Sleep(200);
    return clSetUserEventStatus(gate, CL_COMPLETE) != CL_SUCCESS;
}

__declspec(dllexport) void finish_soon(void) {
    gate_timed_at = GetTickCount64();
    require(CreateThread(NULL, 0, open_gate, NULL, 0, NULL), "no thread");
}

/* No thread can begin here, so the library has to do without, and say so. */
static void transfer_under_the_loaders_lock(void) {
    require(ferry_open(ferry_open_params(.profile = "none", .copy_threads = 3), &dev, &err) == FERRY_OK, "no device");
    mem = clCreateBuffer(ferry_cl_context(dev), CL_MEM_READ_WRITE, BYTES, NULL, NULL);
    memset(source, 0xA5, BYTES);
    struct ferry_device_info info = FERRY_INIT(ferry_device_info);
    require(ferry_write(dev, mem, 0, BYTES, source, &err) == FERRY_OK &&
                ferry_transfer(dev, ferry_transfer_params(.mem = mem, .to = found, .bytes = BYTES, .ticket = &ticket),
                               &err) == FERRY_OK &&
                ferry_ticket_wait(&ticket, &err) == FERRY_OK && memcmp(found, source, BYTES) == 0,
            "a transfer in DllMain failed");
    require(ferry_device_query(dev, &info, &err) == FERRY_OK && info.fallbacks, "no fallback was reported");
    clReleaseMemObject(mem);
    ferry_close(&dev);
}

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *is_exiting) {
    (void)self;
    if (reason == DLL_PROCESS_ATTACH)
        transfer_under_the_loaders_lock();
    if (reason != DLL_PROCESS_DETACH)
        return TRUE;
    bool has_arrived = memcmp(found, source, BYTES) == 0;
    /* On a busy machine the read may outlast exit's wait. */
    if (gate_timed_at)
        require(has_arrived || GetTickCount64() - gate_timed_at > EXIT_WAIT_MILLISECONDS / 2, "exit did not wait");
    ferry_status status = ferry_ticket_wait(&ticket, &err);
    if (is_exiting)
        require(status == FERRY_UNSUPPORTED && strstr(err.text, "exiting"), "a dead thread's ticket was not refused");
    else
        require(status == FERRY_OK && has_arrived, "the read failed");
    ferry_close(&dev);
    require(!dev && !ticket, "a handle is still set");
    puts("the plugin has closed");
    fflush(stdout);
    return TRUE;
}
