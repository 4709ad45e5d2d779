/* Decides whether a flow on several devices is shared, and by which, or runs on one alone, from the times of its
 * earlier runs. Sharing costs threads and small bands, and a slow device's smallest band can outlast the whole of a
 * short run. It calls nothing and takes no lock. */
#pragma once

#include "base/tuning.h"

#include <clferry.h>

/* Runs with one key count as the same work. Times are for one row. */
struct fy_share_record {
    uint64_t key;
    double shared[2], alone[2]; /* the latest two, or 0. The lesser counts, since either may have been held up */
    double credit;              /* the seconds that a trial of the slower way may lose */
    size_t device;              /* that runs alone */
    bool has_retried_sharing;

    /* For each device: the seconds for which it stays out of shared runs, and how often in a row it was too slow. */
    double pauses[FERRY_MOST_DEVICES];
    uint8_t slow_runs[FERRY_MOST_DEVICES];
};

struct fy_share_history {
    struct fy_share_record records[FY_SHARE_RECORDS];
    size_t next; /* to be replaced */
};

/* A new key takes the place of the oldest. */
struct fy_share_record *fy_share_record_of(struct fy_share_history *history, uint64_t key);

bool fy_should_share(const struct fy_share_record *record, uint64_t rows);

void fy_note_run_alone(struct fy_share_record *record, uint64_t rows, double seconds);

/* A bit for each device that takes no part in a shared run. */
uint32_t fy_paused_devices(const struct fy_share_record *record);

struct fy_shared_run {
    uint64_t rows;
    double seconds;
    uint64_t device_rows[FERRY_MOST_DEVICES];
    double only_band_seconds[FERRY_MOST_DEVICES]; /* 0 unless the device had just one band, and can be left out */
};

void fy_note_shared_run(struct fy_share_record *record, const struct fy_shared_run *run);
