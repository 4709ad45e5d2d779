/* Notices when the program frees memory that OpenCL has been given. */
#pragma once

#include <stddef.h>

/* Only the latest ranges are watched. The analysis decides whether a command was still using one. */
void fy_watch_for_free(const void *start, size_t bytes);
