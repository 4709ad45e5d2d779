/* Starts and stops the recorder, and sends each call to its wrapper. docs/doctor.md lists what a program can notice. */
#include "layer/record/device_times.h"
#include "layer/record/in_flight.h"
#include "layer/record/objects.h"
#include "layer/record/snapshots.h"
#include "layer/record/stacks.h"
#include "layer/record/wrappers.h"

#include <errno.h>

const char fy_layer_name[] = "clferry doctor";

#define WRAPPER(result, name, ...) .name = fy_wrap_##name,
static const cl_icd_dispatch wrappers = {FY_WRAPPED_CALLS(WRAPPER)};

/* Returns the program's errno, which no OpenCL call is meant to set. */
static int enter_call(void) {
    fy_thread_calls.depth++;
    return errno;
}

static void leave_call(const int *programs_errno) {
    fy_thread_calls.depth--;
    errno = *programs_errno;
}

#define DEFINE_ENTRY(result, name, ...)                                                       \
    static result entry_##name(FY_PARAMETERS(__VA_ARGS__)) {                                  \
        __attribute__((cleanup(leave_call), unused)) const int programs_errno = enter_call(); \
        return wrappers.name(FY_ARGUMENTS(__VA_ARGS__));                                      \
    }
FY_WRAPPED_CALLS(DEFINE_ENTRY)

static _Thread_local bool is_locked_for_fork[FY_LOCKS];

static void before_fork(void) {
    for (int lock = 0; lock < FY_LOCKS; lock++)
        is_locked_for_fork[lock] = fy_lock_take((enum fy_lock)lock);
}

static void after_fork(void) {
    for (int lock = 0; lock < FY_LOCKS; lock++)
        if (is_locked_for_fork[lock])
            fy_lock_release((enum fy_lock)lock);
}

/* The child forgets its parent's events and log. Without the locks, what they guard may be half changed, and the child
 * goes unrecorded. */
static void in_child(void) {
    if (is_locked_for_fork[FY_LISTS_LOCK] && is_locked_for_fork[FY_LOG_LOCK]) {
        fy_devices_after_fork();
        fy_log_after_fork();
        fy_stacks_after_fork();
        fy_snapshots_after_fork();
        fy_in_flight_after_fork();
        fy_times_after_fork();
    } else {
        fy_recording_stop();
    }
    after_fork();
}

void fy_layer_start(cl_icd_dispatch *table) {
    fy_recording_start();
    if (!fy_is_recording() || fy_on_fork(before_fork, after_fork, in_child) != 0)
        return;
#define OFFER(result, name, ...) table->name = wrappers.name ? entry_##name : NULL;
    FY_WRAPPED_CALLS(OFFER)
}

/* The last chance to call the driver. The recorder has no thread and no exit handler, only events to release. */
void fy_layer_stop(void) {
    fy_thread_calls.depth++;
    fy_times_drop_all();
    fy_in_flight_drop_queue(NULL);
    fy_thread_calls.depth--;
}
