/* Runs the library's code on threads of the layer's own. The program's thread then needs little stack, and holds none
 * of the library's locks when a signal stops it. Each job has a thread to itself, and runs in a critical section. */
#pragma once

#include "layer/run/callbacks.h"

/* Wakes an idle thread, for a job that is likely to follow. */
void fy_offload_prepare(void);

/* Call in a critical section, without the lock. It waits for the job, and lets signals in meanwhile. False, with
 * nothing done, if no thread can start. */
bool fy_offload(void (*run)(void *), void *argument);

/* The same without waiting. */
bool fy_offload_start(struct fy_job *job);

/* For short work that calls the driver where the program's own call would not. That may need far more stack, so it is
 * offloaded unless this thread has plenty left. Either way it runs in a critical section. */
void fy_call_with_stack(void (*run)(void *), void *argument);

/* Call at the start, and in the child of a fork. */
void fy_offload_reset(void);
