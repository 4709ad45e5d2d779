/* Numbers the call stacks from which the program calls. */
#pragma once

#include <stdint.h>

/* The number of this thread's stack, or 0 if there are too many. A new stack's frames go into the log first. */
uint64_t fy_stack_number(void);

/* In the child of a fork, whose log has none of the frames. */
void fy_stacks_forget(void);
