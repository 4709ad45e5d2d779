#include "layer/common/stats.h"

#include "base/base.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

#define DESCRIBE(name, key, phrase, advice) [FY_PASS_##name] = {key, phrase, advice},
const struct fy_reason_text fy_reason_texts[FY_REASON_END] = {FY_REASONS(DESCRIBE)};

struct fy_totals fy_stats_sum(const struct fy_stats_row *rows, size_t count) {
    struct fy_totals totals = {0};
    for (size_t row = 0; row < count; row++)
        for (int counter = 0; counter < FY_COUNTERS; counter++)
            totals.counts[counter] += atomic_load_explicit(&rows[row].counts[counter], memory_order_relaxed);
    for (int reason = FY_NO_REASON + 1; reason < FY_REASON_END; reason++)
        totals.passed_calls += totals.counts[reason];
    return totals;
}

/* Small calls are the most frequent everywhere and the least telling, so any other reason comes before them. */
static int main_reason(const struct fy_totals *totals) {
    int main = FY_PASS_SMALL + 1;
    for (int reason = main; reason < FY_REASON_END; reason++)
        if (totals->counts[reason] > totals->counts[main])
            main = reason;
    return totals->counts[main] ? main : FY_PASS_SMALL;
}

/* The most frequent one that more use would not cure. */
static enum fy_pin_outcome main_miss(const uint64_t *uses) {
    int miss = FY_PIN_REMAPPED;
    for (int outcome = miss; outcome < FY_PIN_OFF; outcome++)
        miss = uses[outcome] > uses[miss] ? outcome : miss;
    return (enum fy_pin_outcome)miss;
}

static bool is_majority(const uint64_t *uses, enum fy_pin_outcome outcome) {
    uint64_t all = 0;
    for (int other = 0; other < FY_PIN_OFF; other++)
        all += uses[other];
    return uses[outcome] > all / 2;
}

static void advise(const struct fy_totals *totals, char *text, size_t capacity) {
    const uint64_t *uses = totals->counts + FY_PIN_USES;
    enum fy_pin_outcome miss = main_miss(uses);
    bool has_gained = totals->counts[FY_ACCELERATED_CALLS] != 0;
    const char *next_step = miss == FY_PIN_UNWATCHED && FY_CAN_PIN_IN_PLACE
                                ? "userfaultfd may be forbidden or in use, or MPI_Init came after the first context"
                                : FY_ASK_DOCTOR;
    if (!has_gained && !totals->passed_calls)
        snprintf(text, capacity, ": the program makes no read or write call; " FY_ASK_DOCTOR);
    else if (has_gained ? FY_CAN_PIN_IN_PLACE && is_majority(uses, miss) : uses[miss] != 0)
        snprintf(text, capacity, ": %sits memory is not pinned, since %s; %s", has_gained ? "in most transfers " : "",
                 fy_outcome_sentence(miss), next_step);
    else if (!has_gained)
        snprintf(text, capacity, ": %s", fy_reason_texts[main_reason(totals)].advice);
}

void fy_totals_describe(const struct fy_totals *totals, char *text, size_t capacity) {
    const uint64_t *counts = totals->counts;
    char cached[64] = "";
    char recycled[64] = "";
    char passed[128] = "";
    char advice[256] = "";
    int reason = main_reason(totals);
    advise(totals, advice, sizeof advice);
    if (counts[FY_RECYCLED_BUFFERS])
        snprintf(recycled, sizeof recycled, ", %" PRIu64 " recycled buffer%s", counts[FY_RECYCLED_BUFFERS],
                 counts[FY_RECYCLED_BUFFERS] == 1 ? "" : "s");
    if (counts[FY_CACHED_BYTES])
        snprintf(cached, sizeof cached, ", %s of it pinned in place", fy_format_size(counts[FY_CACHED_BYTES]).text);
    if (totals->passed_calls)
        snprintf(passed, sizeof passed, "; passed %" PRIu64 " through (%" PRIu64 " %s)", totals->passed_calls,
                 counts[reason], fy_reason_texts[reason].phrase);
    snprintf(text, capacity, "accelerated %" PRIu64 " call%s (%s%s%s)%s%s", counts[FY_ACCELERATED_CALLS],
             counts[FY_ACCELERATED_CALLS] == 1 ? "" : "s", fy_format_size(counts[FY_ACCELERATED_BYTES]).text, cached,
             recycled, passed, advice);
}
