/* Non-blocking writes, reads and maps, whose host memory the recorder looks at again after their call has returned. */
#pragma once

#include "layer/record/digest.h"

struct fy_in_flight {
    enum fy_operation operation;
    uint64_t command, stack;
    struct fy_digest digest; /* of a write's source */
    cl_command_queue queue;
    cl_mem mem;
    cl_event event;
    struct fy_rows rows;
    bool is_for_reading;            /* a map */
    bool is_read_back;              /* the recorder's own read, into memory from malloc */
    struct fy_destination *samples; /* of a read, or NULL */
};

bool fy_in_flight_has_room(void);

/* Call before a non-blocking read is enqueued. NULL if the destination cannot be sampled; otherwise pass it to
 * fy_in_flight_add or to free. */
struct fy_destination *fy_destination_sample(const struct fy_rows *rows);

/* Takes over one reference to the event, the samples, and the memory of a read-back. */
void fy_in_flight_add(const struct fy_in_flight *command);

/* Looks at the sources of writes and the destinations of reads again, and logs those that the program has changed.
 * Call before anything by which it could learn of a command's end, or cause it. */
void fy_in_flight_check_sources(void);

/* Call after a wait. Logs the hashes of the reads that have ended, and takes snapshots of such maps. */
void fy_in_flight_collect(void);

/* Call before an unmap, so that the memory is not touched again. A NULL pointer stands for all maps of `mem`. */
void fy_in_flight_drop_map(cl_mem mem, const void *pointer);

/* Releases the events of this queue, or with NULL of all. */
void fy_in_flight_drop_queue(cl_command_queue queue);

void fy_in_flight_after_fork(void);
