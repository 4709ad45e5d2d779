#include "cli/command.h"
#include "layer/common/stats.h"

/* Shares the counters that the layer fills. NULL if it cannot: the program then runs without them. */
static const struct fy_stats *share_stats(const struct arguments *arguments, struct fy_channel *channel) {
    struct fy_channel_params params = {FY_STATS_VARIABLE, offsetof(struct fy_stats, rows[1]), sizeof(struct fy_stats),
                                       sizeof(struct fy_stats)};
    if (!fy_channel_open(params, channel)) {
        if (!arguments->is_quiet || arguments->json_path)
            complain("the program runs without statistics: %s", channel->failure);
        return NULL;
    }
    struct fy_stats *stats = channel->start;
    stats->row_count = (uint32_t)((channel->bytes - offsetof(struct fy_stats, rows)) / sizeof *stats->rows);
    return stats;
}

static json_t *totals_json(const struct fy_totals *totals) {
    const uint64_t *counts = totals->counts;
    json_t *reasons = json_object();
    for (int reason = FY_NO_REASON + 1; reason < FY_REASON_END; reason++)
        json_object_set_new(reasons, fy_reason_texts[reason].key, json_count(counts[reason]));
#define KEY(name, key, sentence) key,
    static const char *const outcomes[] = {FY_PIN_OUTCOMES(KEY)};
    json_t *uses = json_object();
    for (int outcome = 0; outcome < FY_PIN_OFF; outcome++)
        json_object_set_new(uses, outcomes[outcome], json_count(counts[FY_PIN_USES + outcome]));
    return json_pack("{so so so so so so so so so so}", "processes", json_count(counts[FY_PROCESSES]),
                     "accelerated_calls", json_count(counts[FY_ACCELERATED_CALLS]), "accelerated_bytes",
                     json_count(counts[FY_ACCELERATED_BYTES]), "recycled_buffers",
                     json_count(counts[FY_RECYCLED_BUFFERS]), "pinned_bytes", json_count(counts[FY_PINNED_BYTES]),
                     "passed_calls", json_count(totals->passed_calls), "passed_reasons", reasons, "cached_bytes",
                     json_count(counts[FY_CACHED_BYTES]), "deferred_writes", json_count(counts[FY_DEFERRED_WRITES]),
                     "pin_cache", uses);
}

static bool report(const struct arguments *arguments, const struct fy_stats *stats, const char *absence,
                   struct output *output) {
    char line[FY_SUMMARY_BYTES];
    struct fy_totals totals = fy_stats_sum(stats->rows, fy_min(stats->row_count, FY_COUNT(stats->rows)));
    fy_totals_describe(&totals, line, sizeof line);
    if (!arguments->is_quiet && totals.counts[FY_PROCESSES])
        complain("%s", line);
    else if (!arguments->is_quiet)
        complain("no process attached: %s", absence);
    return !output->path || save_json(totals_json(&totals), output);
}

int run_program(const struct arguments *arguments) {
    fy_reserve_standard_files();
    struct output outputs[OUTPUT_KINDS];
    if (!attach_layer(FY_RUN_LIBRARY, arguments) || !open_outputs(arguments, outputs))
        return EXIT_FAILURE;
    struct fy_channel channel;
    const struct fy_stats *stats = share_stats(arguments, &channel);
    fy_setenv(FY_FORCE_VARIABLE, arguments->is_forced ? "1" : "0");

    const char *absence = why_unattached(arguments);
    struct fy_child child = launch_program(arguments);
    /* A program that was mistyped behind a wrapper is no reason to replace the old statistics. */
    bool has_run = stats && has_program_run(child, atomic_load_explicit(&stats->rows_taken, memory_order_relaxed));
    bool succeeded = has_run ? report(arguments, stats, absence, &outputs[JSON_OUTPUT]) : !arguments->json_path;
    fy_channel_close(&channel);
    discard_outputs(outputs);
    return pass_status_on(child, succeeded);
}
