/* Numbers the call stacks from which the program calls. */
#pragma once

#include <stdint.h>

/* The number of this thread's stack, or 0 if there are too many. A new stack's frames go into the log first. */
uint64_t fy_stack_number(void);

/* The child of a fork has a new log, without the frames. */
void fy_stacks_after_fork(void);
