/* Decides whether a flow on several devices is shared or runs on one alone, from the times of its earlier runs. Sharing
 * costs threads and small bands, and a slow device's smallest band can outlast the whole of a short run. It calls
 * nothing and takes no lock. */
#pragma once

#include "base/tuning.h"

/* Runs with one key count as the same work. Times are for one row. */
struct fy_share_record {
    uint64_t key;
    double shared[2], alone[2]; /* the latest two, or 0. The lesser counts, since either may have been held up */
    double credit;              /* the seconds that a trial of the slower way may lose */
    size_t device;              /* that runs alone */
};

struct fy_share_history {
    struct fy_share_record records[FY_SHARE_RECORDS];
    size_t next; /* to be replaced */
};

/* A new key takes the place of the oldest. */
struct fy_share_record *fy_share_record_of(struct fy_share_history *history, uint64_t key);

bool fy_should_share(const struct fy_share_record *record, uint64_t rows);

void fy_note_run_alone(struct fy_share_record *record, uint64_t rows, double seconds);

/* `device` did the most rows: `its_rows`. */
void fy_note_shared_run(struct fy_share_record *record, uint64_t rows, double seconds, size_t device,
                        uint64_t its_rows);
