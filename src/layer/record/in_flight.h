/* Non-blocking writes, reads and maps, whose host memory the recorder looks at again after their call has returned. */
#pragma once

#include "layer/record/host_memory.h"

struct fy_in_flight {
    enum fy_operation operation;
    uint64_t command, hash;
    cl_command_queue queue;
    cl_mem mem;
    cl_event event;
    struct fy_rows rows;
};

bool fy_in_flight_has_room(void);

/* Takes over one reference to the event. */
void fy_in_flight_add(const struct fy_in_flight *command);

/* Hashes the sources of writes again, and logs those that have changed. Call before anything by which the program
 * could learn of a command's end, or cause it. */
void fy_in_flight_check_sources(void);

/* Call after a wait. Logs the hashes of the reads that have ended, and takes snapshots of such maps. */
void fy_in_flight_collect(void);

/* Call before an unmap, so that the memory is not touched again. A NULL pointer stands for all maps of `mem`. */
void fy_in_flight_drop_map(cl_mem mem, const void *pointer);

/* Releases the events of this queue, or with NULL of all. */
void fy_in_flight_drop_queue(cl_command_queue queue);

void fy_in_flight_after_fork(void);
