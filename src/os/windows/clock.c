#include "os/windows/system.h"

/* For headers that are too old to have it. */
enum { HIGH_RESOLUTION_TIMER = 2 };

#define BILLION 1000000000U

uint64_t fy_nanoseconds(void) {
    LARGE_INTEGER count;
    LARGE_INTEGER frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    uint64_t ticks = (uint64_t)count.QuadPart;
    uint64_t per_second = (uint64_t)frequency.QuadPart;
    return ticks / per_second * BILLION + ticks % per_second * BILLION / per_second;
}

double fy_seconds(void) {
    return (double)fy_nanoseconds() * 1e-9;
}

static double seconds_of(FILETIME time) {
    return (double)((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) * 1e-7;
}

double fy_process_cpu_seconds(void) {
    FILETIME unused;
    FILETIME kernel = {0};
    FILETIME user = {0};
    GetProcessTimes(GetCurrentProcess(), &unused, &unused, &kernel, &user);
    return seconds_of(kernel) + seconds_of(user);
}

/* Sleep waits for the system's next tick, up to 16 ms. Windows 10 has had a finer timer since its release 1803. */
void fy_sleep(double seconds) {
    HANDLE timer = CreateWaitableTimerExW(NULL, NULL, HIGH_RESOLUTION_TIMER, TIMER_MODIFY_STATE | SYNCHRONIZE);
    LARGE_INTEGER due = {.QuadPart = -1 - (LONGLONG)(seconds * 1e7)}; /* negative: from now */
    if (timer && SetWaitableTimer(timer, &due, 0, NULL, NULL, FALSE))
        WaitForSingleObject(timer, INFINITE);
    else
        Sleep(fy_milliseconds(seconds));
    if (timer)
        CloseHandle(timer);
}
