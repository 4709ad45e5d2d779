/* The creation, reference counts and release of OpenCL objects. */
#include "doctor/replay/replay.h"

#include <stdlib.h>

static const size_t most_alive[FY_HANDLE_TYPES] = {
    [FY_CONTEXT] = FY_REPLAY_MOST_OBJECTS,       [FY_QUEUE] = FY_REPLAY_MOST_OBJECTS,
    [FY_MEMORY] = FY_REPLAY_MOST_MEMORY_OBJECTS, [FY_KERNEL] = FY_REPLAY_MOST_OBJECTS,
    [FY_EVENT] = FY_REPLAY_MOST_EVENTS,          [FY_PROGRAM] = FY_REPLAY_MOST_OBJECTS};

void *fy_object_find(struct fy_process *process, enum fy_handle_type type, uint64_t handle) {
    struct fy_object *object = fy_table_get(&process->objects[type], handle);
    if (object)
        object->used_at = process->commands;
    return object;
}

static void end(struct fy_process *process, enum fy_handle_type type, struct fy_object *object) {
    fy_table_remove(&process->objects[type], object->handle);
    object->references = 0;
    object->stack->releases++;
    if (type == FY_MEMORY)
        fy_memory_end(process, (struct fy_memory *)object);
    else
        free(object);
}

void *fy_object_add(struct fy_process *process, enum fy_handle_type type, uint64_t handle, uint64_t stack_number,
                    size_t bytes) {
    if (!handle)
        return NULL;
    fy_released_forget(process, type, handle);
    /* If the handle is in use, the trace lacks its release. */
    struct fy_object *object = fy_table_get(&process->objects[type], handle);
    if (object)
        end(process, type, object);
    struct fy_stack *stack = fy_stack_of(process, stack_number);
    if (!stack->first_created_at)
        stack->first_created_at = process->commands;
    stack->last_created_at = process->commands;
    if (process->objects[type].count == most_alive[type]) {
        process->diagnosis->caveats.lost_objects = true;
        process->misses_commands |= type != FY_EVENT;
        return NULL;
    }
    object = fy_allocate(bytes);
    *object = (struct fy_object){handle, 1, process->commands, process->commands, stack, ++process->object_count};
    fy_table_put(&process->objects[type], handle, object);
    return object;
}

void fy_replay_queue(struct fy_process *process, const struct fy_queue_record *record) {
    struct fy_queue *queue = fy_object_add(process, FY_QUEUE, record->queue, record->call.stack, sizeof *queue);
    fy_object_find(process, FY_CONTEXT, record->context);
    if (!queue)
        return;
    fy_released_forget(process, FY_CONTEXT, record->context); /* a second loader creates contexts unseen */
    queue->context = record->context;
    queue->is_out_of_order = record->is_out_of_order;
    queue->device = fy_table_get(&process->devices, record->device);
    queue->number = ++process->queue_count;
}

struct fy_memory *fy_replay_memory(struct fy_process *process, const struct fy_memory_record *record) {
    bool is_valid = record->form <= FY_SVM && record->bytes &&
                    (record->form != FY_SVM || record->memory + record->bytes > record->memory);
    struct fy_memory *memory =
        is_valid ? fy_object_add(process, FY_MEMORY, record->memory, record->call.stack, sizeof *memory) : NULL;
    fy_object_find(process, FY_CONTEXT, record->context);
    if (memory)
        fy_memory_begin(process, memory, record, fy_object_find(process, FY_MEMORY, record->parent));
    return memory;
}

void fy_replay_program(struct fy_process *process, const struct fy_program_record *record) {
    struct fy_program *program =
        fy_object_add(process, FY_PROGRAM, record->program, record->call.stack, sizeof *program);
    if (!program)
        return;
    program->context = record->context;
    program->hash = record->hash;
}

void fy_replay_kernel(struct fy_process *process, const struct fy_record *record) {
    size_t count = (size_t)fy_min64(record->kernel.argument_count, FY_MOST_ARGUMENTS);
    struct fy_kernel *kernel = fy_object_add(process, FY_KERNEL, record->kernel.kernel, record->call.stack,
                                             sizeof *kernel + count * sizeof *kernel->arguments);
    if (!kernel)
        return;
    const struct fy_kernel *original = fy_object_find(process, FY_KERNEL, record->kernel.original);
    process->misses_commands |= record->kernel.argument_count > count;
    kernel->name = fy_intern(process->diagnosis, record->text);
    kernel->count = count;
    kernel->is_described = true;
    for (size_t i = 0; i < count; i++) {
        struct fy_argument *argument = &kernel->arguments[i];
        if (original && i < original->count)
            *argument = original->arguments[i];
        argument->kernel_name = kernel->name;
        argument->index = i;
        argument->qualifiers = record->kernel.qualifiers[i];
        kernel->is_described &= argument->qualifiers & FY_IS_DESCRIBED;
    }
}

void fy_replay_argument(struct fy_process *process, const struct fy_argument_record *record) {
    struct fy_kernel *kernel = fy_object_find(process, FY_KERNEL, record->kernel);
    if (record->form == FY_ARGUMENT_INDIRECT) {
        process->has_indirect_svm = true;
        /* Each list replaces the last. */
        if (kernel && !record->index)
            memset(kernel->indirect, 0, sizeof kernel->indirect);
        if (kernel && record->index < FY_COUNT(kernel->indirect))
            kernel->indirect[record->index] = record->value;
    } else if (kernel && record->index < kernel->count && !record->call.error) {
        struct fy_argument *argument = &kernel->arguments[record->index];
        argument->value = record->value;
        argument->is_set = true;
        argument->is_svm = record->form == FY_ARGUMENT_SVM;
        const struct fy_memory *memory = argument->is_svm ? fy_svm_find(process, record->value)
                                                          : fy_table_get(&process->objects[FY_MEMORY], record->value);
        argument->serial = memory ? memory->object.serial : 0;
    }
}

bool fy_replay_earlier(struct fy_process *process, const struct fy_record *record) {
    enum fy_record_kind kind = record->kind;
    if (!(process->flags & FY_JOINED_LATE) ||
        (kind != FY_RECORD_QUEUE && kind != FY_RECORD_MEMORY && kind != FY_RECORD_KERNEL) || record->call.thread)
        return false;
    struct fy_object *object;
    if (kind == FY_RECORD_QUEUE) {
        fy_replay_queue(process, &record->queue);
        if ((object = fy_object_find(process, FY_QUEUE, record->queue.queue)))
            ((struct fy_queue *)object)->is_busy = true;
        process->diagnosis->caveats.lacks_profiling |= record->queue.lacks_profiling != 0;
    } else if (kind == FY_RECORD_MEMORY) {
        struct fy_memory *memory = fy_replay_memory(process, &record->memory);
        if ((object = (struct fy_object *)memory))
            memory->root->has_been_used = true;
    } else {
        fy_replay_kernel(process, record);
        object = fy_object_find(process, FY_KERNEL, record->kernel.kernel);
    }
    /* Its references are unknown, so no release ends it. Nor is it part of a leak. */
    if (object) {
        object->references = UINT64_MAX / 2;
        object->stack->first_created_at = object->stack->last_created_at = 0;
    }
    return true;
}

void fy_replay_handle(struct fy_process *process, const struct fy_handle_record *record) {
    if (record->type >= FY_HANDLE_TYPES)
        return;
    enum fy_handle_type type = (enum fy_handle_type)record->type;
    struct fy_object *object = fy_object_find(process, type, record->handle);
    if (!object && type == FY_MEMORY && record->action == FY_RELEASE)
        fy_unpin_host(process, record->handle);
    process->has_unseen_objects |= record->action == FY_LOOK_UP_CREATOR;
    if (!object && (record->action == FY_RETAIN || record->action == FY_CREATE_UNDESCRIBED))
        fy_released_forget(process, type, record->handle);
    if (!object)
        return;
    if (type == FY_MEMORY && record->action == FY_SET_CALLBACK)
        ((struct fy_memory *)object)->root->has_callback = true;
    object->references += record->action == FY_RETAIN;
    if (record->action == FY_FREE_SVM || (record->action == FY_RELEASE && --object->references == 0)) {
        fy_released_add(process, type, object, &record->call);
        end(process, type, object);
    }
}

void fy_objects_end(struct fy_process *process) {
    FOR_EACH_SLOT (&process->objects[FY_MEMORY], slot) {
        ((struct fy_object *)slot->value)->references = 0;
        fy_memory_end(process, slot->value);
    }
    for (int type = 0; type < FY_HANDLE_TYPES; type++) {
        fy_table_clear(&process->objects[type], type == FY_MEMORY ? NULL : free);
        fy_table_clear(&process->released[type], free);
    }
}
