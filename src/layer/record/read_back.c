#include "layer/record/read_back.h"

#include "trace/hash.h"

#include <stdlib.h>

/* Direct-mapped, and under the lists' lock. */
static struct destination {
    uint64_t key, memory;
    struct fy_digest digest; /* of the latest write */
    uint64_t launches;       /* before that */
    uint64_t repeats, next_read;
    bool is_confirmed; /* by the latest two full hashes in a row */
} destinations[FY_RECORD_READ_BACK_PLACES];

/* Relaxed: they are hints, and a command can wait only for a user event whose creation is ordered before it. */
static _Atomic uint64_t launch_count;
static atomic_int unset_user_events;

static uint64_t key_of(const struct fy_place *place) {
    return XXH3_64bits(place, sizeof *place);
}

void fy_read_back_note_write(const struct fy_place *place, struct fy_digest digest) {
    uint64_t key = key_of(place);
    if (!fy_lists_lock())
        return;
    struct destination *last = &destinations[key % FY_COUNT(destinations)];
    bool has_both = digest.hash && last->digest.hash;
    if (last->key != key || (has_both ? digest.hash != last->digest.hash : digest.sample != last->digest.sample))
        *last = (struct destination){
            .key = key, .memory = place->memory, .next_read = last->key == key ? last->next_read : 0};
    else
        last->repeats++;
    last->is_confirmed |= last->repeats && has_both;
    last->digest = digest;
    last->launches = atomic_load_explicit(&launch_count, memory_order_relaxed);
    fy_lists_unlock();
}

void fy_read_back_note_launch(void) {
    atomic_fetch_add_explicit(&launch_count, 1, memory_order_relaxed);
}

void fy_read_back_count_user_events(int change) {
    atomic_fetch_add_explicit(&unset_user_events, change, memory_order_relaxed);
}

void fy_read_back_forget(const void *memory) {
    if (!fy_lists_lock())
        return;
    for (size_t i = 0; i < FY_COUNT(destinations); i++)
        if (destinations[i].memory == fy_number(memory))
            destinations[i] = (struct destination){0};
    fy_lists_unlock();
}

static bool take_turn(const struct fy_place *place) {
    uint64_t key = key_of(place);
    if (!fy_lists_lock())
        return false;
    struct destination *last = &destinations[key % FY_COUNT(destinations)];
    bool is_due = last->key == key && last->is_confirmed && last->repeats >= last->next_read &&
                  last->launches != atomic_load_explicit(&launch_count, memory_order_relaxed);
    if (is_due)
        last->next_read = last->repeats * FY_RECORD_READ_BACK_SPACING;
    fy_lists_unlock();
    return is_due;
}

/* The write has to come after the read, and the host has to be allowed to read. */
static bool is_allowed(cl_command_queue queue, cl_mem mem) {
    cl_command_queue_properties properties = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    cl_mem_flags flags = 0;
    fy_next.clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    if (mem)
        fy_next.clGetMemObjectInfo(mem, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    return !(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) &&
           !(flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS | CL_MEM_USE_HOST_PTR | CL_MEM_READ_ONLY));
}

static cl_int enqueue_read(cl_command_queue queue, const struct fy_command_record *write, void *memory, void *to,
                           const cl_event *wait_list, cl_event *event) {
    const struct fy_place *place = &write->place;
    const size_t origin[3] = {(size_t)place->start[0], (size_t)place->start[1], (size_t)place->start[2]};
    const size_t region[3] = {(size_t)place->size[0], (size_t)place->size[1], (size_t)place->size[2]};
    cl_uint count = (cl_uint)write->wait_count;
    switch (write->type) {
    case CL_COMMAND_WRITE_BUFFER:
        return fy_next.clEnqueueReadBuffer(queue, memory, CL_FALSE, origin[0], region[0], to, count, wait_list, event);
    case CL_COMMAND_WRITE_BUFFER_RECT:
        return fy_next.clEnqueueReadBufferRect(queue, memory, CL_FALSE, origin, (size_t[3]){0}, region,
                                               (size_t)place->row, (size_t)place->slice, 0, 0, to, count, wait_list,
                                               event);
    case CL_COMMAND_SVM_MEMCPY:
        return fy_next.clEnqueueSVMMemcpy(queue, CL_FALSE, to, memory, region[0], count, wait_list, event);
    default: /* an image's declaration tells whether a kernel writes it */
        return CL_INVALID_OPERATION;
    }
}

cl_event fy_read_back_start(cl_command_queue queue, const struct fy_command_record *write, const cl_event *wait_list,
                            const struct fy_rows *rows, void **copy) {
    void *memory = (void *)(uintptr_t)write->place.memory; /* NOLINT(performance-no-int-to-ptr) */
    size_t bytes = fy_rows_bytes(rows);
    /* Some drivers block in a read of pageable memory, which behind a user event could be for ever. */
    bool may_block = write->flags & FY_BLOCKS || !atomic_load_explicit(&unset_user_events, memory_order_relaxed);
    if (bytes < FY_SMALLEST_HASHED_BYTES || bytes > FY_RECORD_MOST_READ_BACK_BYTES || !may_block || !fy_may_poll() ||
        !take_turn(&write->place) || !is_allowed(queue, write->type == CL_COMMAND_SVM_MEMCPY ? NULL : memory) ||
        !(*copy = malloc(bytes)))
        return NULL;
    cl_event event = NULL;
    if (enqueue_read(queue, write, memory, *copy, wait_list, &event) == CL_SUCCESS)
        return event;
    free(*copy);
    return NULL;
}
