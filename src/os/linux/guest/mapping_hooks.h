/* Hooks on the calls that replace pages, or give them a property that fresh anonymous memory lacks. */
#pragma once

#include <stddef.h>

/* From then on `observer` is called before each such call, perhaps in a signal handler or under the allocator's lock.
 * Call it once. A function that cannot be hooked is left out. */
void fy_observe_mapping_changes(void (*observer)(const void *start, size_t bytes));
