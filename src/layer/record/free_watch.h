/* Notices when the program frees memory that OpenCL has been given. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Only the latest ranges are watched. The analysis decides whether a command was still using one. */
void fy_watch_for_free(const void *start, size_t bytes);

/* Call before and after a transfer. For a large array it logs what the forecast needs to tell the cost of new pages:
 * the page faults so far, and later the array's end. */
void fy_follow_array(const void *start, size_t bytes, bool is_after_call);
