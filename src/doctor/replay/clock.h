/* Vector clocks over commands. A lane is a chain of commands that each come after the last, so one number tells how
 * much of it lies before a point. Lanes are reused, which keeps clocks short however many queues come and go. */
#pragma once

#include "base/tuning.h"

/* A set of commands: in each lane, those up to this number. */
struct fy_clock {
    uint32_t numbers[FY_REPLAY_LANES];
};

/* One command. */
struct fy_stamp {
    uint32_t lane, number;
};

static inline void fy_clock_join(struct fy_clock *restrict clock, const struct fy_clock *restrict other) {
    for (int lane = 0; lane < FY_REPLAY_LANES; lane++)
        clock->numbers[lane] =
            clock->numbers[lane] > other->numbers[lane] ? clock->numbers[lane] : other->numbers[lane];
}

static inline bool fy_clock_covers(const struct fy_clock *clock, const struct fy_clock *other) {
    bool lacks = false;
    for (int lane = 0; lane < FY_REPLAY_LANES; lane++)
        lacks |= clock->numbers[lane] < other->numbers[lane];
    return !lacks;
}

static inline bool fy_is_before(struct fy_stamp stamp, const struct fy_clock *clock) {
    return clock->numbers[stamp.lane] >= stamp.number;
}
