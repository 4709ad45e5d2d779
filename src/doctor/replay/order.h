/* Vector clocks. A lane is a chain of commands that each come after the last, so one number tells how much of it lies
 * before a point. Lanes are reused, which keeps clocks short however many queues come and go.
 *
 * The host has one clock for all its threads, since their locks and joins are unseen. */
#pragma once

#include "base/base.h"

enum { FY_LANES = 32 };

struct fy_clock {
    uint32_t numbers[FY_LANES];
};

struct fy_stamp {
    uint32_t lane, number;
};

struct fy_order {
    struct fy_clock host; /* what the program knows to have ended */
    struct fy_clock issued;
};

struct fy_queue_order {
    struct fy_clock floor; /* what its next command waits for */
    struct fy_clock all;
    uint32_t lane;
    bool is_out_of_order;
};

static inline void fy_clock_join(struct fy_clock *restrict clock, const struct fy_clock *restrict other) {
    for (int lane = 0; lane < FY_LANES; lane++)
        clock->numbers[lane] =
            clock->numbers[lane] > other->numbers[lane] ? clock->numbers[lane] : other->numbers[lane];
}

static inline bool fy_is_before(struct fy_stamp stamp, const struct fy_clock *clock) {
    return clock->numbers[stamp.lane] >= stamp.number;
}

/* Puts a command that comes after `before` on a lane. If none is free, it adds to `before` to make one so. */
struct fy_stamp fy_order_place(struct fy_order *order, struct fy_queue_order *queue, struct fy_clock *before,
                               uint32_t number);
