/* Measures whether the driver's non-blocking call blocks for most of its transfer, as NVIDIA's does with hundreds of
 * MiB of pageable memory. Only such a transfer may be carried out before its call returns. */
#pragma once

#include "layer/run/state.h"

enum { FY_TRANSFER_CALLS = 6, FY_SIZE_CLASSES = 14 };

/* Calls that blocked, less those that did not. Relaxed: it publishes nothing. */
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

/* Scores a non-blocking call that has just returned this event. It may poll for a fraction of the call's time. */
void fy_blocking_score_call(fy_blocking_score *score, cl_event event, size_t bytes, double began, double returned);
