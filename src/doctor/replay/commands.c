/* Works out what each command touches and what it comes after, and shows it to the rules. */
#include "doctor/replay/timing.h"
#include "doctor/rules.h"

#include <stdlib.h>

/* ---- Accesses ---- */

static struct fy_extent extent_of(const struct fy_memory *memory, const struct fy_place *place) {
    if (memory->form == FY_SVM)
        return fy_extent_line(place->memory - memory->host, place->size[0]);
    if (!place->size[1])
        return fy_extent_line(memory->offset + place->start[0], place->size[0]);
    struct fy_place box = *place;
    uint64_t pixels = memory->size[0] * memory->size[1] * memory->size[2];
    if (memory->form == FY_IMAGE && pixels) {
        uint64_t element = memory->bytes / pixels;
        box.start[0] *= element;
        box.size[0] *= element;
        box.row = memory->size[0] * element;
        box.slice = box.row * memory->size[1];
    }
    return fy_extent_box(memory->offset, &box);
}

static bool is_svm_command(uint64_t type) {
    return type >= CL_COMMAND_SVM_FREE && type <= CL_COMMAND_SVM_UNMAP;
}

static struct fy_memory *find_memory(struct fy_process *process, uint64_t handle, bool is_svm) {
    struct fy_memory *memory = is_svm ? fy_svm_find(process, handle) : fy_thing_find(process, FY_MEMORY, handle);
    if (memory)
        memory->root->thing.used_at = process->commands;
    return memory;
}

static struct fy_access *add_place(struct fy_process *process, struct fy_command *command, const struct fy_place *place,
                                   bool reads, bool writes) {
    struct fy_memory *memory = find_memory(process, place->memory, is_svm_command(command->record->type));
    if (!memory)
        return NULL;
    struct fy_access *access = &command->accesses[command->access_count++];
    *access = (struct fy_access){memory, extent_of(memory, place), writes ? FY_WRITES : FY_WRITES_NOT, reads, NULL};
    return access;
}

static bool may_be_memory(uint64_t qualifiers) {
    return !(qualifiers & FY_IS_DESCRIBED) || qualifiers & (FY_IS_POINTER | FY_IS_READ_IMAGE | FY_IS_WRITE_IMAGE);
}

static enum fy_writing writing_of(uint64_t qualifiers, uint64_t flags) {
    if (!fy_is_declared_writable(qualifiers) || flags & CL_MEM_READ_ONLY)
        return FY_WRITES_NOT;
    return flags & CL_MEM_WRITE_ONLY || (qualifiers & (FY_IS_READ_IMAGE | FY_IS_WRITE_IMAGE)) == FY_IS_WRITE_IMAGE
               ? FY_WRITES
               : FY_MAY_WRITE;
}

static void add_arguments(struct fy_process *process, struct fy_command *command) {
    struct fy_kernel *kernel = command->kernel;
    size_t writable = 0;
    for (struct fy_argument *argument = kernel->arguments; argument < kernel->arguments + kernel->count; argument++) {
        if (!argument->value || !may_be_memory(argument->qualifiers))
            continue;
        struct fy_memory *memory = find_memory(process, argument->value, argument->is_svm);
        if (!memory) {
            writable += argument->qualifiers && fy_is_declared_writable(argument->qualifiers);
            continue;
        }
        struct fy_access *access = &command->accesses[command->access_count++];
        *access = (struct fy_access){memory, fy_whole(memory), writing_of(argument->qualifiers, memory->flags), false,
                                     argument};
        access->reads = access->writing != FY_WRITES;
        writable += access->writing != FY_WRITES_NOT;
        argument->seen_flags |= memory->flags;
    }
    process->diagnosis->caveats.lacks_qualifiers |= !kernel->is_described;
    for (size_t i = 0; i < command->access_count && writable == 1; i++)
        if (command->accesses[i].writing == FY_MAY_WRITE)
            command->accesses[i].writing = FY_LIKELY_WRITES;
}

static void add_unmap(struct fy_process *process, struct fy_command *command) {
    struct fy_access *access = add_place(process, command, &command->record->place, false, false);
    command->mapping = access ? fy_mapping_end(process, access->memory, command->record->host) : NULL;
    /* A mapping that was forgotten may have been for writing. */
    if (access && (!command->mapping || command->mapping->flags != CL_MAP_READ)) {
        access->writing = command->mapping ? FY_WRITES : FY_MAY_WRITE;
        access->extent = command->mapping ? command->mapping->mapped : fy_whole(access->memory);
    }
}

static void add_accesses(struct fy_process *process, struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    enum fy_operation operation = command->operation;
    if (operation == FY_OP_KERNEL && command->kernel)
        add_arguments(process, command);
    else if (operation == FY_OP_UNMAP)
        add_unmap(process, command);
    else if (operation == FY_OP_MAP)
        add_place(process, command, &record->place, record->map_flags != CL_MAP_WRITE_INVALIDATE_REGION, false);
    else if (operation != FY_OP_KERNEL && operation < FY_OP_MAP)
        add_place(process, command, &record->place, operation == FY_OP_READ, operation != FY_OP_READ);
    if (operation == FY_OP_COPY)
        add_place(process, command, &record->source, true, false);
}

/* ---- Order ---- */

static void follow_event(struct fy_process *process, uint64_t handle, struct fy_clock *clock) {
    struct fy_event *event = fy_thing_find(process, FY_EVENT, handle);
    fy_clock_join(clock, event ? &event->clock : &process->order.issued);
    if (event && event->is_unset && !event->is_gate) {
        event->is_gate = true;
        process->gates++;
    }
}

static void place_in_order(struct fy_process *process, struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    struct fy_queue_order *queue = &command->queue->order;
    bool waits_for_all =
        (command->operation == FY_OP_MARKER || command->operation == FY_OP_BARRIER) && !record->wait_count;
    command->before = record->marks & FY_LOST_WAITS ? process->order.issued : waits_for_all ? queue->all : queue->floor;
    fy_clock_join(&command->before, &process->order.host);
    for (size_t i = 0; i < record->wait_count && i < FY_MOST_WAITS; i++)
        follow_event(process, record->waits[i], &command->before);
    command->stamp = fy_order_place(&process->order, queue, &command->before, (uint32_t)process->commands);
}

static void note_wait(struct fy_process *process, const struct fy_call *call, const struct fy_clock *clock) {
    fy_clock_join(&process->order.host, clock);
    fy_clock_join(&process->waited[call->thread % FY_KEPT_THREADS], clock);
}

void fy_replay_completion(struct fy_process *process, const struct fy_call *call, uint64_t handle) {
    const struct fy_event *event = fy_thing_find(process, FY_EVENT, handle);
    if (event)
        note_wait(process, call, &event->clock);
    else
        fy_assume_over(process, &process->order.issued);
}

static void note_idle(struct fy_process *process, const struct fy_call *call, struct fy_queue *queue) {
    queue->is_busy = false;
    queue->idle_since = call->start + call->duration;
    fy_host_note_finish(process, call->thread, queue);
}

static void publish(struct fy_process *process, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    struct fy_queue_order *queue = &command->queue->order;
    struct fy_clock after = command->before;
    after.numbers[command->stamp.lane] = command->stamp.number;
    fy_clock_join(&queue->all, &after);
    if (!queue->is_out_of_order || command->operation == FY_OP_BARRIER)
        queue->floor = after;
    if (record->marks & FY_BLOCKS)
        note_wait(process, &record->call, &after);
    else if (command->operation == FY_OP_HOST_CODE)
        fy_assume_over(process, &after);
    command->queue->is_busy = !(record->marks & FY_BLOCKS) || queue->is_out_of_order;
    if (!command->queue->is_busy)
        note_idle(process, &record->call, command->queue);
    struct fy_event *event = fy_thing_add(process, FY_EVENT, record->event, record->call.stack, sizeof *event);
    if (event)
        event->clock = after;
}

/* ---- Both ---- */

static void replay_accepted(struct fy_process *process, struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    add_accesses(process, command);
    place_in_order(process, command);
    if (fy_is_transfer(command)) {
        struct fy_extent host = fy_extent_line(record->host, record->host_extent);
        command->is_pinned = fy_host_is_pinned(process, &host);
    }
    fy_time_command(process, command);
    FY_RUN_HOOKS(process, on_command, command);

    fy_host_note_command(process, command);
    publish(process, command);
    for (size_t i = 0; i < command->access_count; i++)
        command->accesses[i].memory->root->has_been_used = true;
    if (command->operation == FY_OP_MAP && command->access_count)
        fy_mapping_begin(process, command);
    free((void *)command->mapping);
}

void fy_replay_command(struct fy_process *process, const struct fy_command_record *record) {
    struct fy_command command;
    memset(&command, 0, offsetof(struct fy_command, accesses));
    process->commands++;
    command.record = record;
    command.operation = record->operation < FY_OPERATIONS ? (enum fy_operation)record->operation : FY_OP_OTHER;
    command.stack = fy_stack_of(process, record->call.stack);
    command.queue = fy_thing_find(process, FY_QUEUE, record->queue);
    if (command.operation == FY_OP_KERNEL)
        command.kernel = fy_thing_find(process, FY_KERNEL, record->kernel);

    if (record->call.refusal) {
        const struct fy_memory *memory = find_memory(process, record->place.memory, false);
        if (memory)
            FY_RUN_HOOKS(process, on_refusal, &command, memory);
    } else if (command.queue) {
        process->is_blind |= command.operation == FY_OP_KERNEL && !command.kernel;
        replay_accepted(process, &command);
    } else {
        process->is_blind = process->diagnosis->caveats.has_unseen_commands = true;
    }
}

void fy_replay_wait(struct fy_process *process, const struct fy_wait_record *record) {
    struct fy_queue *queue = fy_thing_find(process, FY_QUEUE, record->queue);
    if (queue) {
        note_wait(process, &record->call, &queue->order.all);
        note_idle(process, &record->call, queue);
    }
    for (size_t i = 0; i < record->wait_count && i < FY_MOST_WAITS; i++)
        fy_replay_completion(process, &record->call, record->waits[i]);
    fy_time_wait(process, record);
}
