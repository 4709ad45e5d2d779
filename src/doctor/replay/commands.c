/* Works out which memory each command reads and writes. */
#include "doctor/replay/replay.h"

#include <stdlib.h>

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

static struct fy_memory *find_memory(struct fy_process *process, uint64_t handle, bool is_svm) {
    struct fy_memory *memory = is_svm ? fy_svm_find(process, handle) : fy_object_find(process, FY_MEMORY, handle);
    if (memory)
        memory->root->object.used_at = process->commands;
    return memory;
}

static struct fy_access *add_place(struct fy_process *process, struct fy_command *command, const struct fy_place *place,
                                   bool reads, bool writes) {
    struct fy_memory *memory = find_memory(process, place->memory, fy_is_svm_command(command->record->type));
    if (!memory)
        return NULL;
    struct fy_access *access = &command->accesses[command->access_count++];
    *access = (struct fy_access){memory, extent_of(memory, place), writes ? FY_WRITES : FY_NEVER_WRITES, reads, NULL};
    return access;
}

static bool may_be_memory(uint64_t qualifiers) {
    return !(qualifiers & FY_IS_DESCRIBED) || qualifiers & (FY_IS_POINTER | FY_IS_READ_IMAGE | FY_IS_WRITE_IMAGE);
}

static enum fy_writing writing_of(uint64_t qualifiers, uint64_t flags) {
    if (!fy_is_declared_writable(qualifiers) || flags & CL_MEM_READ_ONLY)
        return FY_NEVER_WRITES;
    return flags & CL_MEM_WRITE_ONLY || (qualifiers & (FY_IS_READ_IMAGE | FY_IS_WRITE_IMAGE)) == FY_IS_WRITE_IMAGE
               ? FY_WRITES
               : FY_MAY_WRITE;
}

static void add_arguments(struct fy_process *process, struct fy_command *command) {
    struct fy_kernel *kernel = command->kernel;
    size_t writable = 0;
    for (struct fy_argument *argument = kernel->arguments; argument < kernel->arguments + kernel->count; argument++) {
        /* It was set before the recording began. */
        process->misses_commands |=
            process->flags & FY_JOINED_LATE && !argument->is_set && may_be_memory(argument->qualifiers);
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
        writable += access->writing != FY_NEVER_WRITES;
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

bool fy_command_resolve(struct fy_process *process, const struct fy_command_record *record,
                        struct fy_command *command) {
    memset(command, 0, offsetof(struct fy_command, accesses));
    process->commands++;
    command->record = record;
    command->operation = record->operation < FY_OPERATIONS ? (enum fy_operation)record->operation : FY_OP_OTHER;
    command->stack = fy_stack_of(process, record->call.stack);
    command->queue = fy_object_find(process, FY_QUEUE, record->queue);
    if (command->operation == FY_OP_KERNEL)
        command->kernel = fy_object_find(process, FY_KERNEL, record->kernel);
    if (record->call.error) {
        find_memory(process, record->place.memory, false); /* a failed call counts as a use */
        return false;
    }
    if (!command->queue) {
        /* A queue that is inherited or released is no sign of an extension. */
        process->diagnosis->caveats.has_unseen_commands |=
            !(process->flags & FY_FORKED_AFTER_LOADING) && !fy_table_get(&process->released[FY_QUEUE], record->queue);
        process->misses_commands = true;
        return false;
    }
    process->misses_commands |= command->operation == FY_OP_KERNEL && !command->kernel;
    add_accesses(process, command);
    fy_order_enter(process, command);
    struct fy_extent host = fy_host_extent(record);
    command->is_pinned = fy_is_transfer(command) && fy_host_is_pinned(process, &host);
    fy_time_command(process, command);
    return true;
}

void fy_command_apply(struct fy_process *process, struct fy_command *command) {
    fy_host_note_command(process, command);
    fy_order_leave(process, command);
    FOR_EACH_ACCESS (command, access)
        access->memory->root->has_been_used = true;
    if (command->operation == FY_OP_MAP)
        fy_mapping_begin(process, command);
    free(command->mapping);
}
