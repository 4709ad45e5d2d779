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

uint32_t fy_paused_devices(const struct fy_share_record *record) {
    uint32_t paused = 0;
    for (size_t d = 0; d < FERRY_MOST_DEVICES; d++)
        paused |= record->pauses[d] > 0 ? FERRY_BIT(d) : 0;
    return paused;
}

static void shorten_pauses(struct fy_share_record *record, double seconds) {
    for (size_t d = 0; d < FERRY_MOST_DEVICES; d++)
        record->pauses[d] -= record->pauses[d] > 0 ? seconds : 0;
}

static void note(struct fy_share_record *record, double times[2], uint64_t rows, double seconds) {
    bool was_shared = times == record->shared;
    bool was_trial = was_shared != is_sharing_faster(record);
    record->has_retried_sharing |= was_shared && was_trial;
    bool is_first_pause = !was_shared && time_of(times) > 0 && !record->has_retried_sharing;
    record->credit =
        was_trial ? 0 : record->credit + seconds / (is_first_pause ? FY_FIRST_PAUSE_PER_LOSS : FY_PAUSE_PER_LOSS);
    times[1] = times[0];
    times[0] = seconds / (double)rows;
}

void fy_note_run_alone(struct fy_share_record *record, uint64_t rows, double seconds) {
    shorten_pauses(record, seconds);
    note(record, record->alone, rows, seconds);
}

static bool was_too_slow(const struct fy_shared_run *run, size_t device) {
    return run->only_band_seconds[device] > 0 && run->device_rows[device] <= run->rows / FY_NEGLIGIBLE_SHARE_PARTS;
}

/* Only where two others would still share; else running alone does better. True if a pause has begun. */
static bool pause_slow_devices(struct fy_share_record *record, const struct fy_shared_run *run) {
    static const double factors[] = {0, FY_FIRST_PAUSE_PER_LOSS, FY_PAUSE_PER_LOSS}; /* the first run may compile */
    size_t useful = 0;
    for (size_t d = 0; d < FERRY_MOST_DEVICES; d++)
        useful += run->device_rows[d] && !was_too_slow(run, d);
    bool has_begun = false;
    for (size_t d = 0; d < FERRY_MOST_DEVICES; d++) {
        if (was_too_slow(run, d) && useful >= 2) {
            record->pauses[d] = factors[record->slow_runs[d]] * run->only_band_seconds[d] - run->seconds;
            record->slow_runs[d] = (uint8_t)fy_min(record->slow_runs[d] + 1U, FY_COUNT(factors) - 1);
            has_begun |= record->pauses[d] > 0;
        } else if (run->device_rows[d]) {
            record->slow_runs[d] = 0;
        }
    }
    return has_begun;
}

void fy_note_shared_run(struct fy_share_record *record, const struct fy_shared_run *run) {
    shorten_pauses(record, run->seconds);
    /* The time then says nothing of the next shared run. */
    if (pause_slow_devices(record, run))
        return;
    note(record, record->shared, run->rows, run->seconds);
    size_t busiest = 0;
    for (size_t d = 1; d < FERRY_MOST_DEVICES; d++)
        busiest = run->device_rows[d] > run->device_rows[busiest] ? d : busiest;
    /* A device that was compiling or busy at first may prove far the better one. */
    if (busiest != record->device && run->device_rows[busiest] > run->rows / 3 * 2)
        record->alone[0] = record->alone[1] = 0;
    if (time_of(record->shared) == 0 || record->alone[0] != 0)
        return;
    record->device = busiest;
    /* Where the first trials would lose much, an estimate stands in until they have been earned. */
    double estimate = time_of(record->shared) * (double)run->rows / (double)run->device_rows[busiest];
    if ((estimate - time_of(record->shared)) * (double)run->rows > FY_FREE_TRIAL_SECONDS)
        record->alone[0] = record->alone[1] = estimate;
}
