#include "flow/balance.h"

#include "base/tuning.h"

#include <float.h>

/* Keeps a rate finite on a coarse clock. */
#define LEAST_SECONDS 1e-7

static double lesser(double a, double b) {
    return a < b ? a : b;
}

static double greater(double a, double b) {
    return a > b ? a : b;
}

/* Rows a second; 0 if nothing is known. What is still in flight bounds it, for a device that is new or has stalled. */
static double rate_of(const struct fy_pace *pace, double now) {
    if (!pace->band_rows || (!pace->bands && !pace->in_flight))
        return 0;
    double bound = pace->in_flight ? (double)pace->in_flight / greater(now - pace->since, LEAST_SECONDS) : DBL_MAX;
    return pace->bands ? lesser(pace->rows / pace->seconds, bound) : bound;
}

/* The rows in flight that it has yet to get through. */
static double backlog_of(const struct fy_pace *pace, double now) {
    return pace->bands ? greater((double)pace->in_flight - rate_of(pace, now) * (now - pace->since), 0)
                       : (double)pace->in_flight;
}

/* When it would finish one more unit. */
static double seconds_for_unit(const struct fy_balance *balance, const struct fy_pace *pace, double now) {
    return (backlog_of(pace, now) + (double)balance->unit_rows) / rate_of(pace, now);
}

struct others {
    double rate, backlog;
    double soonest;      /* that one of them would finish one more unit */
    double soonest_idle; /* the same among those with nothing in flight */
};

static struct others others_of(const struct fy_balance *balance, const struct fy_pace *own, double now) {
    struct others others = {.soonest = DBL_MAX, .soonest_idle = DBL_MAX};
    for (const struct fy_pace *pace = balance->paces; pace < balance->paces + balance->count; pace++) {
        bool is_leader = pace == &balance->paces[balance->leader];
        /* The bound on a new device's rate says little, and only the leader gets the benefit of the doubt. */
        if (pace == own || rate_of(pace, now) == 0 || (!pace->bands && !is_leader))
            continue;
        double seconds = seconds_for_unit(balance, pace, now);
        others.rate += rate_of(pace, now);
        others.backlog += backlog_of(pace, now);
        others.soonest = lesser(others.soonest, seconds);
        if (!pace->in_flight)
            others.soonest_idle = lesser(others.soonest_idle, seconds);
    }
    return others;
}

/* Whether one more unit would be done by the time that the others had got through `rows`. */
static bool is_in_time(const struct fy_balance *balance, const struct fy_pace *pace, struct others others, double rows,
                       double now) {
    return others.rate == 0 || seconds_for_unit(balance, pace, now) <= greater(rows / others.rate, others.soonest);
}

/* The leader fills its slots at once, within a part of its equal share. The others start with one unit. */
static uint64_t first_rows(const struct fy_balance *balance, const struct fy_pace *pace) {
    if (pace != &balance->paces[balance->leader])
        return pace->in_flight ? 0 : balance->unit_rows;
    bool is_in_doubt = !balance->are_alike && !balance->is_stream;
    uint64_t room = balance->all_rows / balance->count / (is_in_doubt ? FY_UNTIMED_SHARE_PARTS : 2);
    uint64_t rows = pace->band_rows;
    while (is_in_doubt && rows > balance->unit_rows && rows * FY_DEVICE_DEPTH > room)
        rows /= 2;
    return pace->in_flight + rows <= room || !pace->in_flight ? rows : 0;
}

static uint64_t band_rows(const struct fy_balance *balance, const struct fy_pace *pace, uint64_t left, double now) {
    struct others others = others_of(balance, pace, now);
    if (!is_in_time(balance, pace, others, (double)left + others.backlog, now))
        return 0;
    double rate = rate_of(pace, now);
    double backlog = backlog_of(pace, now);
    double share = rate / (rate + others.rate);
    double fair = share * ((double)left + backlog + others.backlog) - backlog;
    /* Part of it only, which leaves room to correct a wrong rate. The less the others do, the less that matters. */
    double wanted = greater(fair * greater(share, 0.5), lesser(fair, rate * FY_SHORTEST_BAND_SECONDS));

    /* The leader may be about to show that it is far faster. */
    const struct fy_pace *leader = &balance->paces[balance->leader];
    if (!leader->bands) {
        wanted = lesser(wanted, rate * (now - balance->began) / 2 - backlog);
        if (wanted < (double)balance->unit_rows && pace->in_flight)
            return 0;
    }
    uint64_t rows = balance->unit_rows;
    while ((double)(2 * rows) <= wanted && 2 * rows <= pace->band_rows &&
           2 * rows <= FY_BAND_GROWTH * pace->largest_band)
        rows *= 2;
    return rows;
}

/* Results leave in order, so a device takes an item only if the others would not run out of slots meanwhile. */
static bool takes_item(const struct fy_balance *balance, struct fy_pace *pace, double now) {
    struct others others = others_of(balance, pace, now);
    if (seconds_for_unit(balance, pace, now) <= others.soonest_idle &&
        is_in_time(balance, pace, others, (double)(balance->all_rows - pace->in_flight - 1), now))
        return true;
    /* Its first item may have included compiling the kernel, and its load may have changed. */
    bool is_due = pace->bands == 1 || now - pace->since > FY_ITEM_TIMES_PER_RETRY * pace->seconds / pace->rows;
    if (pace->in_flight || !is_due)
        return false;
    pace->is_on_retry = true;
    return true;
}

uint64_t fy_balance_take(struct fy_balance *balance, size_t device, uint64_t left, double now) {
    struct fy_pace *pace = &balance->paces[device];
    if (!left)
        return 0;
    uint64_t rows = !pace->bands         ? first_rows(balance, pace)
                    : balance->is_stream ? takes_item(balance, pace, now)
                                         : band_rows(balance, pace, left, now);
    rows = rows < left ? rows : left;
    if (rows && !pace->in_flight)
        pace->since = now;
    pace->in_flight += rows;
    return rows;
}

void fy_balance_finish(struct fy_balance *balance, size_t device, uint64_t rows, double now) {
    struct fy_pace *pace = &balance->paces[device];
    double kept = pace->is_on_retry ? 0 : FY_RATE_DECAY;
    /* The first band may have included compiling the kernel. A second that overlapped with it cannot stand alone. */
    if (pace->bands == 1 && pace->in_flight == rows)
        kept = 0;
    pace->rows = pace->rows * kept + (double)rows;
    pace->seconds = pace->seconds * kept + greater(now - pace->since, LEAST_SECONDS);
    pace->largest_band = rows > pace->largest_band ? rows : pace->largest_band;
    pace->bands++;
    pace->in_flight -= rows;
    pace->since = now;
    pace->is_on_retry = false;
}
