/* Memory objects, SVM and mappings. */
#include "doctor/replay/replay.h"

#include <search.h>
#include <stdlib.h>

#define KERNEL_ACCESS (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY)
#define HOST_ACCESS (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS)
#define IN_HOST (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR)

/* Ranges that overlap compare equal. */
static int compare_svm(const void *left, const void *right) {
    const struct fy_memory *a = left;
    const struct fy_memory *b = right;
    if (a->host + a->bytes <= b->host)
        return -1;
    return b->host + b->bytes <= a->host;
}

struct fy_memory *fy_svm_find(struct fy_process *process, uint64_t address) {
    struct fy_memory key;
    key.host = address;
    key.bytes = 1;
    struct fy_memory **node = process->svms && address + 1 ? tfind(&key, &process->svms, compare_svm) : NULL;
    return node ? *node : NULL;
}

/* A sub-buffer, an image over a buffer, or a buffer over SVM. */
static void share_storage(struct fy_memory *memory, const struct fy_memory *parent, uint64_t origin) {
    memory->root = parent->root;
    memory->root->children++;
    memory->offset = parent->offset + origin;
    if (parent->form == FY_SVM)
        return;
    memory->flags |= parent->flags & (IN_HOST | (memory->flags & KERNEL_ACCESS ? 0 : KERNEL_ACCESS) |
                                      (memory->flags & HOST_ACCESS ? 0 : HOST_ACCESS));
    memory->host = parent->host ? parent->host + origin : 0;
}

static void add_wrapper(struct fy_process *process, struct fy_memory *root, const struct fy_memory_record *record) {
    uint64_t rows = record->size[1] * record->size[2];
    if (root->form != FY_IMAGE)
        root->host_extent = fy_extent_line(root->host, root->bytes);
    else if (record->host_row && rows)
        root->host_extent =
            fy_extent_box(root->host, &(struct fy_place){.size = {root->bytes / rows, record->size[1], record->size[2]},
                                                         .row = record->host_row,
                                                         .slice = record->host_slice});
    for (size_t i = 0; i < FY_REPLAY_WRAPPERS && i < process->wrapper_count; i++) {
        struct fy_memory *other = process->wrappers[i];
        if (other && fy_extents_overlap(&other->host_extent, &root->host_extent))
            other->is_aliased = root->is_aliased = true;
    }
    root->wrapper_number = ++process->wrapper_count;
    process->wrappers[(root->wrapper_number - 1) % FY_REPLAY_WRAPPERS] = root;
}

void fy_memory_begin(struct fy_process *process, struct fy_memory *memory, const struct fy_memory_record *record,
                     const struct fy_memory *parent) {
    memory->form = (enum fy_memory_form)record->form;
    memory->flags = record->flags;
    memory->bytes = record->bytes;
    memory->host = record->form == FY_SVM ? record->memory : record->flags & CL_MEM_USE_HOST_PTR ? record->host : 0;
    memory->context = record->context;
    memory->device = fy_table_get(&process->devices, record->device);
    memcpy(memory->size, record->size, sizeof memory->size);
    memory->root = memory;
    memory->cost = fy_seconds_of(record->call.duration);

    struct fy_memory *svm = memory->host ? fy_svm_find(process, memory->host) : NULL;
    if (memory->form == FY_SVM)
        tsearch(memory, &process->svms, compare_svm);
    else if (parent && parent != memory)
        share_storage(memory, parent, record->origin);
    else if (svm)
        share_storage(memory, svm, memory->host - svm->host);

    /* What the library lends to the driver, or merely pins, is its own to keep up to date and to take back. */
    if (memory->object.stack->is_library && memory->root == memory && memory->form != FY_SVM) {
        memory->host = 0;
        memory->flags &= ~(uint64_t)CL_MEM_USE_HOST_PTR;
    }
    if (memory->host && memory->root == memory && memory->form != FY_SVM)
        add_wrapper(process, memory, record);
    struct fy_extent contents = fy_extent_line(record->host, record->bytes);
    fy_forecast_memory(process, memory, record, record->host && fy_host_is_pinned(process, &contents));
}

static void forget_pinned(struct fy_process *process, uint64_t owner, const struct fy_mapping *mapping) {
    for (size_t i = 0; i < FY_REPLAY_PINNED_RANGES && i < process->pinned_count; i++)
        if (process->pinned[i].owner == owner && (!mapping || process->pinned[i].host.start == mapping->host))
            process->pinned[i] = (struct fy_pinned){0};
}

void fy_unpin_host(struct fy_process *process, uint64_t owner) {
    forget_pinned(process, owner, NULL);
}

static void add_pinned(struct fy_process *process, struct fy_pinned pinned) {
    for (size_t i = 0; i < FY_REPLAY_PINNED_RANGES && i < process->pinned_count; i++)
        if (!process->pinned[i].owner ||
            (process->pinned[i].owner == pinned.owner && fy_extent_covers(&pinned.host, &process->pinned[i].host))) {
            process->pinned[i] = pinned;
            return;
        }
    process->pinned[process->pinned_count++ % FY_REPLAY_PINNED_RANGES] = pinned;
}

static void end_root(struct fy_process *process, struct fy_memory *root) {
    process->latest_ended = root->object.stack;
    root->object.stack->latest_cost = root->cost;
    fy_forecast_memory_end(process, root);
    forget_pinned(process, root->object.handle, NULL);
    struct fy_memory **wrapper = &process->wrappers[(root->wrapper_number - 1) % FY_REPLAY_WRAPPERS];
    if (*wrapper == root)
        *wrapper = NULL;
    for (struct fy_mapping *mapping; (mapping = root->mappings); free(mapping))
        root->mappings = mapping->next;
    root->next_ended = process->ended;
    process->ended = root;
}

void fy_memory_end(struct fy_process *process, struct fy_memory *memory) {
    struct fy_memory *root = memory->root;
    if (memory->form == FY_SVM && fy_svm_find(process, memory->host) == memory)
        tdelete(memory, &process->svms, compare_svm);
    if (memory->form == FY_SVM)
        fy_host_note_free(process, memory->host, memory->bytes);
    if (memory != root) {
        root->children--;
        free(memory);
    }
    if (!root->children && !root->object.references)
        end_root(process, root);
}

void fy_mapping_begin(struct fy_process *process, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    const struct fy_access *access = command->accesses;
    struct fy_memory *root = command->access_count ? access->memory->root : NULL;
    /* A map of system SVM has no object, and pins nothing. */
    if (root || record->type != CL_COMMAND_SVM_MAP)
        add_pinned(process,
                   (struct fy_pinned){fy_host_extent(record), root ? root->object.handle : record->place.memory});
    if (!root)
        return;
    struct fy_mapping *mapping = fy_allocate(sizeof *mapping);
    *mapping = (struct fy_mapping){
        root->mappings, access->memory->object.handle, record->host,  record->map_flags, record->bytes,
        access->extent, fy_whole(access->memory),      command->stack};
    root->mappings = mapping;
    for (size_t count = 1; mapping->next; mapping = mapping->next)
        if (++count > FY_REPLAY_MAPPINGS) {
            free(mapping->next);
            mapping->next = NULL;
            break;
        }
}

struct fy_mapping *fy_mapping_end(struct fy_process *process, struct fy_memory *memory, uint64_t host) {
    struct fy_mapping **link = &memory->root->mappings;
    while (*link && ((*link)->handle != memory->object.handle || (*link)->host != host))
        link = &(*link)->next;
    struct fy_mapping *mapping = *link;
    if (!mapping)
        return NULL;
    *link = mapping->next;
    /* A buffer in host memory keeps its pages pinned. */
    if (!(memory->flags & IN_HOST))
        forget_pinned(process, memory->root->object.handle, mapping);
    return mapping;
}

bool fy_host_is_pinned(struct fy_process *process, const struct fy_extent *host) {
    for (size_t i = 0; i < FY_REPLAY_PINNED_RANGES && i < process->pinned_count; i++)
        if (fy_extents_meet(&process->pinned[i].host, host))
            return true;
    return fy_svm_find(process, host->start);
}
