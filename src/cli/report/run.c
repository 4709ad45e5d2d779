#include "cli/report/reports.h"

json_t *run_totals_json(const struct fy_totals *totals) {
    const uint64_t *counts = totals->counts;
    json_t *reasons = json_object();
    for (int reason = FY_NO_REASON + 1; reason < FY_REASON_END; reason++)
        json_object_set_new(reasons, fy_reason_texts[reason].key, json_count(counts[reason]));
    return json_pack("{sI sI sI sI sI sI so}", "processes", (json_int_t)counts[FY_PROCESSES], "accelerated_calls",
                     (json_int_t)counts[FY_ACCELERATED_CALLS], "accelerated_bytes",
                     (json_int_t)counts[FY_ACCELERATED_BYTES], "recycled_buffers",
                     (json_int_t)counts[FY_RECYCLED_BUFFERS], "pinned_bytes", (json_int_t)counts[FY_PINNED_BYTES],
                     "passed_calls", (json_int_t)totals->passed_calls, "passed_reasons", reasons);
}
