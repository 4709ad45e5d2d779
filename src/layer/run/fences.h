/* A released buffer may still be in use on any queue of its context. Fences are markers that tell when it no longer
 * is. They are numbered, and pass in that order. */
#pragma once

#include "layer/run/queues.h"

/* Puts a fence behind the queue's commands, unless they need none. The caller holds a pin. False on failure. */
bool fy_fence_queue(struct fy_queue *queue);

/* The same for every queue. `last` gets the number of fences that then have to pass. */
bool fy_fence_context(struct fy_context *context, uint64_t *last);

/* Brings `passed` up to date, without waiting. */
void fy_fences_poll(struct fy_fences *fences);

void fy_fences_drop(struct fy_fences *fences);
