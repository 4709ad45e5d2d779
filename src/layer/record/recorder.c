#include "layer/record/recorder.h"

#include "device/caps.h"
#include "layer/record/flights.h"
#include "layer/record/queues.h"
#include "trace/logs.h"

#include <errno.h>
#include <stdlib.h>

enum { MOST_DEVICES = 256 };

const char fy_layer_name[] = "clferry doctor";

bool fy_is_hashing;

static cl_device_id devices[MOST_DEVICES];
static size_t device_count;

_Thread_local volatile struct fy_this_recorder fy_this_recorder;

/* Returns the program's errno, which no OpenCL call is meant to set. */
static int enter_call(void) {
    fy_this_recorder.depth++;
    return errno;
}

static void leave_call(const int *programs_errno) {
    fy_this_recorder.depth--;
    errno = *programs_errno;
}

static cl_icd_dispatch recording;
#define DEFINE_GATE(result, name, ...)                                                        \
    static result gate_##name(FY_PARAMETERS(__VA_ARGS__)) {                                   \
        __attribute__((cleanup(leave_call), unused)) const int programs_errno = enter_call(); \
        return recording.name(FY_ARGUMENTS(__VA_ARGS__));                                     \
    }
FY_WRAPPED_CALLS(DEFINE_GATE)

struct fy_call fy_call_begin(bool wants_stack) {
    static _Atomic uint64_t thread_count;
    static _Thread_local uint64_t thread;
    if (!thread)
        thread = ++thread_count;
    uint64_t stack = wants_stack && fy_is_recording ? fy_stack_number() : 0;
    return (struct fy_call){.thread = thread, .stack = stack, .start = fy_log_time()};
}

/* Not inlined, so that only a new device takes this much of the stack. */
__attribute__((noinline)) static void log_device(cl_device_id id) {
    struct fy_caps caps;
    if (fy_caps_query(&fy_next, id, &caps, NULL) != FERRY_OK)
        return;
    char text[3 * FY_NAME_BYTES];
    size_t length = fy_text_append(text, 0, caps.name);
    length = fy_text_append(text, length, caps.platform);
    length = fy_text_append(text, length, caps.driver);
    struct fy_device_record record = {
        fy_number(id),
        (caps.claims_unified_memory ? FY_ZERO_COPY : 0) | (caps.type & CL_DEVICE_TYPE_CPU ? FY_IS_CPU : 0), 0};
    fy_log_append(FY_RECORD_DEVICE, &record, sizeof record, text, length);
}

void fy_note_device(cl_device_id id) {
    if (!fy_lists_lock())
        return;
    size_t index = 0;
    while (index < device_count && devices[index] != id)
        index++;
    bool is_new = index == device_count && index < MOST_DEVICES;
    if (is_new)
        devices[device_count++] = id;
    fy_lists_unlock();
    if (is_new)
        log_device(id);
}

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

/* Without the locks, what they guard may be half changed, and the child goes unrecorded. */
static void in_child(void) {
    if (is_locked_for_fork[FY_LISTS_LOCK] && is_locked_for_fork[FY_LOG_LOCK]) {
        device_count = 0;
        fy_log_restart();
        fy_stacks_forget();
        fy_flights_forget();
        fy_timing_forget();
    } else {
        fy_is_recording = false;
    }
    after_fork();
}

void fy_layer_start(cl_icd_dispatch *table) {
    fy_log_start();
    if (!fy_is_recording || fy_on_fork(before_fork, after_fork, in_child) != 0)
        return;
    fy_is_hashing = !fy_getenv(FY_NO_HASH_VARIABLE);
    fy_wrap_commands(&recording);
    fy_wrap_handles(&recording);
    fy_wrap_kernels(&recording);
    fy_wrap_memory(&recording);
    fy_wrap_queues(&recording);
    fy_wrap_waits(&recording);
#define OFFER(result, name, ...) table->name = recording.name ? gate_##name : NULL;
    FY_WRAPPED_CALLS(OFFER)
}

/* The next table works for the last time. The recorder has no thread and no exit handler, only events to give back. */
void fy_layer_stop(void) {
    fy_this_recorder.depth++;
    fy_timing_stop();
    fy_flights_abandon(NULL);
    fy_this_recorder.depth--;
}
