/* Hooks on the calls that replace pages, lend them to a pipe, or give them a property that fresh memory lacks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* From then on `observer` is called before each such call, or after vmsplice, perhaps in a signal handler or under the
 * allocator's lock. Call it once. False if a function that exists cannot be hooked. */
bool fy_observe_mapping_changes(void (*observer)(const void *start, size_t bytes));

/* After that call: mprotect, unobserved. */
int fy_unobserved_mprotect(void *start, size_t bytes, int rights);
