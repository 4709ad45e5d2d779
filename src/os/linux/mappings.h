/* The process's mappings, from /proc/self/maps. */
#pragma once

#include "os/os.h"

/* Visits them upwards while `visit` returns true. It neither allocates nor locks. */
void fy_mappings_each(bool (*visit)(const struct fy_memory_area *mapping, void *argument), void *argument);
