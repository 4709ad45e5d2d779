#include "os/os.h"

#include <time.h>

static uint64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

uint64_t fy_nanoseconds(void) {
    return read_clock(CLOCK_MONOTONIC);
}

double fy_seconds(void) {
    return (double)read_clock(CLOCK_MONOTONIC) * 1e-9;
}

double fy_process_cpu_seconds(void) {
    return (double)read_clock(CLOCK_PROCESS_CPUTIME_ID) * 1e-9;
}

void fy_sleep(double seconds) {
    time_t whole = (time_t)seconds;
    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
}
