/* Measures whether the driver's non-blocking call blocks for most of its transfer, as NVIDIA's does with hundreds of
 * MiB of pageable memory. Only such a transfer may be carried out before its call returns. */
#pragma once

#include "layer/run/request.h"

enum { FY_TRANSFER_CALLS = 6, FY_SIZE_CLASSES = 14 };

/* Calls that blocked, less those that did not. Accesses are relaxed: it publishes nothing. */
typedef _Atomic signed char fy_blocking_score;

/* A driver may treat each call and size in its own way, and may block only where nothing is ahead in the queue. */
struct fy_blocking {
    struct fy_blocking_scores {
        fy_blocking_score any, behind_work;
    } scores[FY_TRANSFER_CALLS][FY_SIZE_CLASSES];
};

struct fy_blocking_scores *fy_blocking_find(struct fy_blocking *blocking, cl_command_type type, size_t bytes);

bool fy_driver_blocks(fy_blocking_score *score);
bool fy_blocking_is_known(fy_blocking_score *score);

/* Gives a non-blocking request of so many bytes to the driver, and scores what that did. */
cl_int fy_blocking_measure(fy_blocking_score *score, const struct fy_request *request, size_t bytes);
