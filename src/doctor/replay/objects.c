/* The lives of OpenCL objects. */
#include "doctor/replay/timing.h"
#include "doctor/rules.h"

#include <stdlib.h>

/* Further ones count as made and are otherwise unknown, which bounds the memory that a leak takes to analyse. */
static const size_t most_alive[FY_HANDLE_TYPES] = {
    [FY_CONTEXT] = 1 << 16, [FY_QUEUE] = 1 << 16, [FY_MEMORY] = 1 << 17, [FY_KERNEL] = 1 << 16, [FY_EVENT] = 1 << 20};

void *fy_thing_find(struct fy_process *process, enum fy_handle_type type, uint64_t handle) {
    struct fy_thing *thing = fy_table_get(&process->things[type], handle);
    if (thing)
        thing->used_at = process->commands;
    return thing;
}

static void open_gate(struct fy_process *process, struct fy_event *event) {
    process->gates -= event->is_gate;
    event->is_gate = event->is_unset = false;
    event->clock = process->order.host;
}

static void end(struct fy_process *process, enum fy_handle_type type, struct fy_thing *thing) {
    fy_table_remove(&process->things[type], thing->handle);
    thing->handles = 0;
    thing->stack->releases++;
    if (type == FY_MEMORY)
        fy_memory_end(process, (struct fy_memory *)thing);
    else
        free(thing);
}

void *fy_thing_add(struct fy_process *process, enum fy_handle_type type, uint64_t handle, uint64_t stack_number,
                   size_t bytes) {
    if (!handle)
        return NULL;
    /* Its release went unseen. */
    struct fy_thing *thing = fy_table_get(&process->things[type], handle);
    if (thing)
        end(process, type, thing);
    struct fy_stack *stack = fy_stack_of(process, stack_number);
    if (!stack->first_made_at)
        stack->first_made_at = process->commands;
    stack->last_made_at = process->commands;
    if (process->things[type].count == most_alive[type]) {
        process->diagnosis->caveats.lost_objects = true;
        process->is_blind |= type != FY_EVENT;
        return NULL;
    }
    thing = fy_allocate(bytes);
    *thing = (struct fy_thing){handle, 1, process->commands, process->commands, stack};
    fy_table_put(&process->things[type], handle, thing);
    return thing;
}

void fy_replay_queue(struct fy_process *process, const struct fy_queue_record *record) {
    struct fy_queue *queue = fy_thing_add(process, FY_QUEUE, record->queue, record->call.stack, sizeof *queue);
    fy_thing_find(process, FY_CONTEXT, record->context);
    if (!queue)
        return;
    queue->order.is_out_of_order = record->is_out_of_order;
    queue->device = fy_table_get(&process->devices, record->device);
    queue->number = ++process->queues_made;
}

void fy_replay_kernel(struct fy_process *process, const struct fy_record *record) {
    size_t count =
        record->kernel.argument_count < FY_MOST_ARGUMENTS ? (size_t)record->kernel.argument_count : FY_MOST_ARGUMENTS;
    struct fy_kernel *kernel = fy_thing_add(process, FY_KERNEL, record->kernel.kernel, record->call.stack,
                                            sizeof *kernel + count * sizeof *kernel->arguments);
    if (!kernel)
        return;
    const struct fy_kernel *original = fy_thing_find(process, FY_KERNEL, record->kernel.original);
    process->is_blind |= record->kernel.argument_count > count;
    kernel->name = fy_kernel_name_of(process, record->text);
    kernel->count = count;
    kernel->is_described = true;
    for (size_t i = 0; i < count; i++) {
        if (original && i < original->count)
            kernel->arguments[i] = original->arguments[i];
        uint64_t qualifiers = kernel->arguments[i].qualifiers = record->kernel.qualifiers[i];
        kernel->is_described &= qualifiers & FY_IS_DESCRIBED;
    }
}

void fy_replay_argument(struct fy_process *process, const struct fy_argument_record *record) {
    struct fy_kernel *kernel = fy_thing_find(process, FY_KERNEL, record->kernel);
    if (record->form == FY_ARGUMENT_INDIRECT) {
        process->has_indirect_svm = true;
    } else if (kernel && record->index < kernel->count && !record->call.refusal) {
        kernel->arguments[record->index].value = record->value;
        kernel->arguments[record->index].is_svm = record->form == FY_ARGUMENT_SVM;
    }
}

static void act_on_event(struct fy_process *process, struct fy_event *event, const struct fy_handle_record *record) {
    if (record->action == FY_SET_USER_EVENT && event)
        open_gate(process, event);
    else if (record->action == FY_SEE_COMPLETE)
        fy_replay_completion(process, &record->call, record->handle);
    else if (record->action == FY_SET_CALLBACK) /* it can tell the program of the end at any time */
        fy_assume_over(process, event ? &event->clock : &process->order.issued);
}

void fy_replay_handle(struct fy_process *process, const struct fy_handle_record *record) {
    if (record->type >= FY_HANDLE_TYPES)
        return;
    enum fy_handle_type type = (enum fy_handle_type)record->type;
    if (record->action == FY_CREATE_USER_EVENT) {
        struct fy_event *event = fy_thing_add(process, FY_EVENT, record->handle, record->call.stack, sizeof *event);
        if (event)
            event->is_unset = true;
        return;
    }
    struct fy_thing *thing = fy_thing_find(process, type, record->handle);
    if (type == FY_EVENT)
        act_on_event(process, (struct fy_event *)thing, record);
    if (!thing)
        return;
    if (type == FY_MEMORY && record->action == FY_SET_CALLBACK)
        ((struct fy_memory *)thing)->root->has_callback = true;
    if (type == FY_MEMORY && record->action == FY_FREE_SVM)
        FY_RUN_HOOKS(process, on_svm_free, (struct fy_memory *)thing, fy_stack_of(process, record->call.stack));
    thing->handles += record->action == FY_RETAIN;
    if (record->action == FY_FREE_SVM || (record->action == FY_RELEASE && --thing->handles == 0))
        end(process, type, thing);
}

void fy_things_end(struct fy_process *process) {
    for (int type = 0; type < FY_HANDLE_TYPES; type++) {
        FOR_EACH_SLOT (&process->things[type], slot) {
            if (slot->key && type == FY_MEMORY) {
                ((struct fy_thing *)slot->value)->handles = 0;
                fy_memory_end(process, slot->value);
            }
        }
        fy_table_clear(&process->things[type], type == FY_MEMORY ? NULL : free);
    }
}
