#include "flow/share_history.h"

struct fy_share_record *fy_share_record_of(struct fy_share_history *history, uint64_t key) {
    for (size_t i = 0; i < FY_SHARE_RECORDS; i++)
        if (history->records[i].key == key)
            return &history->records[i];
    struct fy_share_record *record = &history->records[history->next++ % FY_SHARE_RECORDS];
    *record = (struct fy_share_record){.key = key};
    return record;
}

/* 0 until the way has had two runs, so it counts as the faster one till then. The first may compile a kernel. */
static double time_of(const double times[2]) {
    return times[0] < times[1] ? times[0] : times[1];
}

static bool is_sharing_faster(const struct fy_share_record *record) {
    return time_of(record->shared) <= time_of(record->alone);
}

bool fy_should_share(const struct fy_share_record *record, uint64_t rows) {
    if (time_of(record->shared) == 0 || time_of(record->alone) == 0)
        return is_sharing_faster(record);
    double gain = (time_of(record->alone) - time_of(record->shared)) * (double)rows;
    return gain >= 0 ? record->credit < gain : record->credit >= -gain;
}

static void note(struct fy_share_record *record, double times[2], uint64_t rows, double seconds) {
    bool was_trial = (times == record->shared) != is_sharing_faster(record);
    record->credit = was_trial ? 0 : record->credit + seconds / FY_PAUSE_PER_LOSS;
    times[1] = times[0];
    times[0] = seconds / (double)rows;
}

void fy_note_run_alone(struct fy_share_record *record, uint64_t rows, double seconds) {
    note(record, record->alone, rows, seconds);
}

void fy_note_shared_run(struct fy_share_record *record, uint64_t rows, double seconds, size_t device,
                        uint64_t its_rows) {
    note(record, record->shared, rows, seconds);
    /* A device that was compiling or busy at first may prove far the better one. */
    if (device != record->device && its_rows > rows / 3 * 2)
        record->alone[0] = record->alone[1] = 0;
    if (time_of(record->shared) == 0 || record->alone[0] != 0)
        return;
    record->device = device;
    /* Where the first trials would lose much, an estimate stands in until they have been earned. */
    double estimate = time_of(record->shared) * (double)rows / (double)its_rows;
    if ((estimate - time_of(record->shared)) * (double)rows > FY_FREE_TRIAL_SECONDS)
        record->alone[0] = record->alone[1] = estimate;
}
