/* A small blocking write waits about 8 us for the device, and nothing needs that wait if the queue was idle: the bytes
 * are copied aside and sent without blocking. Later commands on the queue follow them anyway, and a command on any
 * other queue first waits for them. One queue at a time has such writes. */
#pragma once

#include "layer/run/records.h"
#include "layer/run/request.h"

/* The queue that has them, or NULL. Written under a critical section with release, and read with acquire. */
extern _Atomic(struct fy_queue *) fy_deferring_queue;

/* `turn` is from fy_queue_enter. False if the request has to go to the driver as it is. */
bool fy_defer_write(const struct fy_request *request, struct fy_queue *queue, uint64_t turn);

/* Waits for the deferred writes, and releases their event. */
void fy_deferred_writes_finish(void);

/* The same, and defers no more. For a program with callbacks, which may enqueue but must not wait. */
void fy_deferred_writes_stop(void);
