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

/* Polls until so many have passed. False if that is not by the deadline. */
bool fy_fences_await(struct fy_fences *fences, uint64_t count, double deadline);

/* With the lock held. False if all of the context's commands are known to have ended. */
bool fy_context_may_be_busy(const struct fy_context *context);

void fy_fences_drop(struct fy_fences *fences);
