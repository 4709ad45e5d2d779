/* Host memory that a command uses after its call has returned, and mappings. */
#pragma once

#include "layer/record/contents.h"

struct fy_flight {
    enum fy_operation operation; /* a write, a read or a map */
    uint64_t command, hash;
    cl_command_queue queue;
    cl_mem mem;
    cl_event event; /* NULL for a blocking map */
    struct fy_rows rows;
};

/* Whether one more can be followed. */
bool fy_flights_have_room(void);

/* Takes over one handle of the event. */
void fy_flight_begin(const struct fy_flight *flight);

/* Call before anything by which the program could learn of a command's end, or cause it. Looks for sources that have
 * changed. */
void fy_flights_review(void);

/* Call after a wait. Logs what reads have brought, and copies what maps show. */
void fy_flights_land(void);

/* Call before the unmap, whose marks it returns. A NULL pointer forgets a mapping of an object that is being released.
 */
uint64_t fy_flight_unmap(cl_mem mem, const void *pointer);

/* Those of a queue, or with NULL all. */
void fy_flights_abandon(cl_command_queue queue);

/* In the child of a fork, with the lock held. */
void fy_flights_forget(void);
