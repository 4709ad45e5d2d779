/* Counts are of one processor group, of at most 64 CPUs. Before Windows 11 a process's threads start in no other. */
#include "os/windows/system.h"

static size_t count_of(DWORD_PTR mask) {
    return mask ? (size_t)__builtin_popcountll(mask) : 1;
}

size_t fy_thread_cpus(void) {
    GROUP_AFFINITY affinity = {0};
    GetThreadGroupAffinity(GetCurrentThread(), &affinity);
    return count_of(affinity.Mask);
}

size_t fy_process_cpus(void) {
    DWORD_PTR process = 0;
    DWORD_PTR system;
    GetProcessAffinityMask(GetCurrentProcess(), &process, &system);
    if (process)
        return count_of(process);
    /* A process that has put threads in several groups has no mask. */
    PROCESSOR_NUMBER current;
    GetCurrentProcessorNumberEx(&current);
    return GetActiveProcessorCount(current.Group);
}

size_t fy_usable_cpus(void) {
    return fy_process_cpus();
}

/* Windows tells how many threads are ready only in a list of all threads, which takes longer than a transfer. */
long fy_idle_cpus(void) {
    return (long)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}
