/* Handles whose objects the program has released, until a new object gets the same one. */
#include "doctor/replay/replay.h"

#include <stdlib.h>

void fy_released_forget(struct fy_process *process, enum fy_handle_type type, uint64_t handle) {
    free(fy_table_get(&process->released[type], handle));
    fy_table_remove(&process->released[type], handle);
}

/* Dependants keep a context, a queue, a program or a buffer alive and tell its handle, and callbacks get theirs. */
static bool is_reachable(enum fy_handle_type type, const struct fy_object *object) {
    if (type == FY_EVENT)
        return ((const struct fy_event *)object)->has_callback;
    if (type != FY_MEMORY)
        return type != FY_KERNEL;
    const struct fy_memory *memory = (const struct fy_memory *)object;
    return memory->form != FY_SVM && memory->root == memory && memory->children;
}

void fy_released_add(struct fy_process *process, enum fy_handle_type type, const struct fy_object *object,
                     const struct fy_call *release) {
    struct fy_released *released =
        fy_table_ensure(&process->released[type], object->handle, sizeof *released, FY_REPLAY_MOST_OBJECTS);
    if (released)
        *released =
            (struct fy_released){.stack = fy_stack_of(process, release->stack),
                                 .time = release->start,
                                 .form = type == FY_MEMORY ? ((const struct fy_memory *)object)->form : FY_BUFFER,
                                 .is_reachable = is_reachable(type, object)};
}

struct fy_released *fy_released_before(const struct fy_process *process, enum fy_handle_type type, uint64_t handle,
                                       const struct fy_call *call) {
    struct fy_released *released = fy_table_get(&process->released[type], handle);
    /* A call is logged when it returns, and another thread may release its objects while it waits. */
    return released && (!call->start || call->start > released->time) ? released : NULL;
}

bool fy_argument_is_released(struct fy_process *process, const struct fy_argument *argument) {
    if (argument->is_svm)
        return argument->serial && !fy_svm_find(process, argument->value);
    const struct fy_released *released = fy_table_get(&process->released[FY_MEMORY], argument->value);
    if (released)
        return !released->is_reachable && (argument->serial || !process->has_unseen_objects);
    const struct fy_object *object = fy_table_get(&process->objects[FY_MEMORY], argument->value);
    return argument->serial && object && object->serial != argument->serial;
}

bool fy_attempt_has_released(struct fy_process *process, const struct fy_record *record) {
    FOR_EACH_GIVEN(&record->attempt, given) {
        const struct fy_released *released = fy_released_before(process, given.type, given.handle, &record->call);
        if (released && fy_is_handle_error(record->call.error))
            return true;
    }
    const struct fy_kernel *kernel = fy_launched_kernel(process, record);
    for (size_t i = 0; kernel && i < kernel->count; i++)
        if (fy_argument_is_released(process, &kernel->arguments[i]))
            return true;
    return false;
}
