/* Decides how many rows each of several devices takes next, from the rates that they have shown, so that all finish
 * together. A stream counts items instead of rows. It calls nothing and takes no lock. */
#pragma once

#include "base/base.h"

#include <clferry.h>

struct fy_pace {
    uint64_t band_rows; /* the most that it takes at once; 0 until it is ready, and once it has left */
    uint64_t in_flight;
    double since; /* when it last finished a band, or got one while it had none */

    /* What it has finished. The sums decay. */
    size_t bands;
    uint64_t largest_band;
    double rows, seconds;
    bool is_on_retry;
};

struct fy_balance {
    size_t count;
    size_t leader;      /* presumed the fastest until it has been timed */
    uint64_t all_rows;  /* of a stream, the items that may be in flight */
    uint64_t unit_rows; /* bands are this times a power of two */
    bool is_stream;
    bool are_alike; /* all are of one model, so the leader cannot be much slower */
    double began;
    struct fy_pace paces[FERRY_MOST_DEVICES];
};

/* The rows that the device takes now, of the `left` that none has taken, or 0 if others would finish them sooner.
 * While nothing is in flight, at least one device that is ready takes some. */
uint64_t fy_balance_take(struct fy_balance *balance, size_t device, uint64_t left, double now);

/* For each band that it took, in order. */
void fy_balance_finish(struct fy_balance *balance, size_t device, uint64_t rows, double now);
