/* The lifetime of a context's record, and of the cached buffers and engines that the layer holds in that context. They
 * go as soon as the program has released the context and its queues. */
#pragma once

#include "layer/run/records.h"

/* Takes a reference. NULL for a context that the program no longer holds. */
struct fy_context *fy_context_get(cl_context handle);

/* The same, but it adds a record if there is none. Call in a critical section. */
struct fy_context *fy_context_get_or_add(cl_context handle);

void fy_context_put(struct fy_context *context);

/* Makes the record of a new queue. */
void fy_context_add_queue(cl_context owner, cl_command_queue handle, cl_device_id device);

/* The same for a queue that is older than the layer. NULL if that fails. */
struct fy_queue *fy_adopt_queue(cl_command_queue handle);

/* Drops a reference to the context and one to its queue. Returns the code of the queue's release, if that was due. */
cl_int fy_context_put_with_queue(struct fy_queue *queue);

/* Releases the layer's own objects in the context. They are made again on demand. */
void fy_context_trim(struct fy_context *context);

/* Whether every command that the program has given the context's devices, in any context, ends within about this time.
 * Call in a critical section. */
bool fy_device_is_idle(struct fy_context *context, double seconds);

/* Frees the pins, the buffer cache and all engines. True if there were any. */
bool fy_release_all_memory(void);

/* Does that if the code may mean that memory is short. */
bool fy_reclaim_memory(cl_int code);

/* Evaluates `call`, which sets `code`, and once more if the layer's own memory may have made it fail. */
#define FY_RETRY_AFTER_RECLAIM(code, call) ((void)(call), fy_reclaim_memory(code) ? (void)(call) : (void)0)

bool fy_has_seen_context(void);

/* For exit: disables the layer, and waits a while until none of its threads is in the driver. */
void fy_contexts_stop(void);
