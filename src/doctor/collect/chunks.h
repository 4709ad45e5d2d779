/* Finds the chunks of the logs in a run's shared memory, which the program may have damaged. */
#pragma once

#include "trace/logs.h"

struct fy_chunk {
    uint32_t log, page, pages;
};

struct fy_chunks {
    struct fy_chunk *list; /* log after log; to be freed */
    size_t count;
};

/* Processes that are still running get no further chunk. */
struct fy_chunks fy_chunks_collect(int memory, struct fy_logs_head *head);
