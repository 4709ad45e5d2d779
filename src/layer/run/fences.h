/* A released buffer may still be in use on any queue of its context. Fences are markers that tell when it no longer
 * is. Those of a context are numbered, and pass in that order. The caller holds a reference to the context. */
#pragma once

#include "layer/run/records.h"

/* Puts a fence behind the queue's commands, unless they need none. The caller holds a reference. False on failure. */
bool fy_fence_queue(struct fy_queue *queue);

/* The same for every queue. `last` gets the number of fences that then have to pass. */
bool fy_fence_context(struct fy_context *context, uint64_t *last);

/* Brings `passed` up to date without waiting, and returns it. */
uint64_t fy_fences_poll(struct fy_fences *fences);

/* Whether all commands that the program has enqueued in the context end by the deadline. */
bool fy_context_becomes_idle(struct fy_context *context, double deadline);

/* With the lock held. False if all of the context's commands are known to have ended. */
bool fy_context_may_be_busy(const struct fy_context *context);

void fy_fences_free(struct fy_fences *fences);
