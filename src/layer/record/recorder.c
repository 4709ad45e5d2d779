#include "layer/record/recorder.h"

#include "core/caps.h"
#include "layer/record/flights.h"
#include "layer/record/queues.h"

#include <stdlib.h>

enum { MOST_DEVICES = 256 };

const char fy_layer_name[] = "clferry doctor";

pthread_mutex_t fy_lock = PTHREAD_MUTEX_INITIALIZER;
bool fy_is_hashing;

static cl_device_id devices[MOST_DEVICES];
static size_t device_count;

struct fy_call fy_call_begin(bool wants_stack) {
    static _Atomic uint64_t thread_count;
    static _Thread_local uint64_t thread;
    if (!thread)
        thread = ++thread_count;
    uint64_t stack = wants_stack && fy_is_recording ? fy_stack_number() : 0;
    return (struct fy_call){.thread = thread, .stack = stack, .start = fy_log_time()};
}

void fy_note_device(cl_device_id id) {
    pthread_mutex_lock(&fy_lock);
    size_t index = 0;
    while (index < device_count && devices[index] != id)
        index++;
    bool is_new = index == device_count && index < MOST_DEVICES;
    if (is_new)
        devices[device_count++] = id;
    pthread_mutex_unlock(&fy_lock);
    struct fy_caps caps;
    if (!is_new || fy_caps_query(&fy_next, id, &caps, NULL) != FERRY_OK)
        return;
    char text[FY_MOST_TEXT_BYTES];
    size_t length = fy_text_append(text, 0, caps.name);
    length = fy_text_append(text, length, caps.platform);
    length = fy_text_append(text, length, caps.driver);
    struct fy_device_record record = {
        fy_number(id),
        (caps.claims_unified_memory ? FY_ZERO_COPY : 0) | (caps.type & CL_DEVICE_TYPE_CPU ? FY_IS_CPU : 0), 0};
    fy_log_append(FY_RECORD_DEVICE, &record, sizeof record, text, length);
}

static void before_fork(void) {
    pthread_mutex_lock(&fy_lock);
}

static void after_fork(void) {
    pthread_mutex_unlock(&fy_lock);
}

static void in_child(void) {
    device_count = 0;
    fy_log_restart();
    fy_stacks_forget();
    fy_flights_forget();
    fy_timing_forget();
    after_fork();
}

void fy_layer_start(cl_icd_dispatch *table) {
    fy_log_start();
    if (!fy_is_recording || pthread_atfork(before_fork, after_fork, in_child) != 0)
        return;
    fy_is_hashing = !secure_getenv(FY_NO_HASH_VARIABLE);
    fy_wrap_commands(table);
    fy_wrap_handles(table);
    fy_wrap_kernels(table);
    fy_wrap_memory(table);
    fy_wrap_queues(table);
    fy_wrap_waits(table);
}

void fy_layer_misses_calls(void) {
    fy_log_append(FY_RECORD_UNSEEN, NULL, 0, NULL, 0);
}

void fy_layer_stop(void) {}
