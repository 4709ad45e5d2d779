/* Starts and stops the recorder, and sends each call to its wrapper. docs/doctor.md lists what a program can notice. */
#include "layer/record/attempt.h"
#include "layer/record/device_times.h"
#include "layer/record/in_flight.h"
#include "layer/record/objects.h"
#include "layer/record/snapshots.h"
#include "layer/record/stacks.h"
#include "layer/record/wrappers.h"

const char fy_layer_name[] = "clferry doctor";

/* A missing wrapper is NULL. Only these references are weak, since a DLL has no sound weak definitions. */
#define WEAKEN(result, name, ...) __attribute__((weak)) FY_DECLARE_WRAPPER(result, name, __VA_ARGS__)
FY_WRAPPED_CALLS(WEAKEN)

#define WRAPPER(result, name, ...) .name = fy_wrap_##name,
static const cl_icd_dispatch wrappers = {FY_WRAPPED_CALLS(WRAPPER)};

/* The wrapper's type, as if it returned a code. Only for those that do is the cast evaluated. */
#define AS_RETURNING_CODE(name, ...) ((cl_int(*)(__VA_ARGS__))(void (*)(void))wrappers.name)

#define DEFINE_ENTRY(result, name, ...)                                                                              \
    static result entry_##name(FY_PARAMETERS(__VA_ARGS__)) {                                                         \
        __attribute__((cleanup(fy_attempt_end))) struct fy_attempt attempt = {.function = FY_FUNCTION_##name};       \
        FY_EACH(FY_GIVE, __VA_ARGS__);                                                                               \
        fy_attempt_begin(&attempt);                                                                                  \
        return __builtin_choose_expr(__builtin_types_compatible_p(result, cl_int),                                   \
                                     attempt.code = AS_RETURNING_CODE(name, __VA_ARGS__)(FY_ARGUMENTS(__VA_ARGS__)), \
                                     wrappers.name(FY_ARGUMENTS(__VA_ARGS__)));                                      \
    }
FY_WRAPPED_CALLS(DEFINE_ENTRY)

/* The child forgets its parent's events and log. What a held lock guards may be half changed, and then the child goes
 * unrecorded. */
static void in_child(void) {
    if (fy_locks_survived_fork()) {
        fy_devices_after_fork();
        fy_log_after_fork();
        fy_stacks_after_fork();
        fy_attempts_after_fork();
        fy_snapshots_after_fork();
        fy_in_flight_after_fork();
        fy_times_after_fork();
    } else {
        fy_recording_stop();
    }
    fy_locks_after_fork();
}

void fy_layer_start(cl_icd_dispatch *table) {
    fy_recording_start();
    if (!fy_is_recording() || fy_on_fork(fy_locks_before_fork, fy_locks_after_fork, in_child) != 0)
        return;
#define OFFER(result, name, ...) table->name = wrappers.name ? entry_##name : NULL;
    FY_WRAPPED_CALLS(OFFER)
}

/* The last chance to call the driver. The recorder has no thread and no exit handler, only events to release. */
void fy_layer_stop(void) {
    if (fy_exit_has_killed_threads())
        return;
    fy_thread_calls.depth++;
    fy_times_drop_all();
    fy_in_flight_drop_queue(NULL);
    fy_thread_calls.depth--;
}

void fy_layer_switch(const struct fy_switch_request *request) {
    if (request->is_on)
        return;
    fy_layer_stop();
    fy_log_close();
}
