/* clferry run */
#include "cli/launch/absence.h"
#include "cli/launch/attach.h"
#include "cli/launch/child.h"
#include "cli/report/files.h"
#include "cli/report/output.h"
#include "layer/common/protocol.h"
#include "layer/common/stats.h"

#include <stdlib.h>

static json_t *totals_json(const struct fy_totals *totals) {
    const uint64_t *counts = totals->counts;
    json_t *reasons = json_object();
    for (int reason = FY_NO_REASON + 1; reason < FY_REASON_END; reason++)
        json_object_set_new(reasons, fy_reason_texts[reason].key, json_integer((json_int_t)counts[reason]));
    return json_pack("{sI sI sI sI sI sI so}", "processes", (json_int_t)counts[FY_PROCESSES], "accelerated_calls",
                     (json_int_t)counts[FY_ACCELERATED_CALLS], "accelerated_bytes",
                     (json_int_t)counts[FY_ACCELERATED_BYTES], "recycled_buffers",
                     (json_int_t)counts[FY_RECYCLED_BUFFERS], "pinned_bytes", (json_int_t)counts[FY_PINNED_BYTES],
                     "passed_calls", (json_int_t)totals->passed_calls, "passed_reasons", reasons);
}

/* Without a tally the program runs all the same, and NULL is returned. */
static const struct fy_stats *open_tally(const struct arguments *arguments, struct fy_channel *channel) {
    struct fy_channel_params params = {FY_STATS_VARIABLE, offsetof(struct fy_stats, rows[1]), sizeof(struct fy_stats),
                                       sizeof(struct fy_stats)};
    if (!fy_channel_open(params, channel)) {
        if (!arguments->is_quiet || arguments->json_path)
            complain("the program runs without statistics: %s", channel->failure);
        return NULL;
    }
    struct fy_stats *tally = channel->start;
    tally->row_count = (uint32_t)((channel->bytes - offsetof(struct fy_stats, rows)) / sizeof *tally->rows);
    return tally;
}

static bool report(const struct arguments *arguments, const struct fy_stats *tally, const char *absence,
                   struct output *stats) {
    char line[256];
    struct fy_totals totals = fy_stats_sum(tally->rows, fy_min(tally->row_count, FY_COUNT(tally->rows)));
    fy_totals_describe(&totals, line, sizeof line);
    if (!arguments->is_quiet && totals.counts[FY_PROCESSES])
        complain("%s", line);
    else if (!arguments->is_quiet)
        complain("no process attached: %s", absence);
    return !stats->path || save_json(totals_json(&totals), stats);
}

int run_program(const struct arguments *arguments) {
    if (!arguments->program) {
        complain("no program is given (see clferry run --help)");
        return EXIT_USAGE;
    }
    reserve_standard_files();
    struct output outputs[OUTPUT_KINDS];
    if (!are_settings_sound() || !attach(FY_RUN_LIBRARY, !arguments->skips_preload) ||
        !open_outputs(arguments, outputs))
        return EXIT_FAILURE;
    struct fy_channel channel;
    const struct fy_stats *tally = open_tally(arguments, &channel);
    setenv(FY_FORCE_VARIABLE, arguments->is_forced ? "1" : "0", 1);

    const char *absence = cause_of_absence(arguments);
    struct child child = run_child(arguments->program);
    /* A program that was mistyped behind a wrapper is no reason to replace the old statistics. */
    bool has_run = child.has_started && tally && (tally->rows_taken || !has_failed_to_launch(child));
    bool is_well = has_run ? report(arguments, tally, absence, &outputs[JSON_OUTPUT]) : !arguments->json_path;
    fy_channel_close(&channel);
    discard_outputs(outputs);
    return is_well || child.status ? end_like(child) : EXIT_FAILURE;
}
