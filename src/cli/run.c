#include "cli/launch/absence.h"
#include "cli/launch/attach.h"
#include "cli/launch/child.h"
#include "cli/report/files.h"
#include "cli/report/output.h"
#include "cli/report/reports.h"
#include "layer/common/protocol.h"

#include <stdlib.h>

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

static bool report(const struct arguments *arguments, const struct fy_stats *stats, const char *absence,
                   struct output *output) {
    char line[256];
    struct fy_totals totals = fy_stats_sum(stats->rows, fy_min(stats->row_count, FY_COUNT(stats->rows)));
    fy_totals_describe(&totals, line, sizeof line);
    if (!arguments->is_quiet && totals.counts[FY_PROCESSES])
        complain("%s", line);
    else if (!arguments->is_quiet)
        complain("no process attached: %s", absence);
    return !output->path || save_json(run_totals_json(&totals), output);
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
    const struct fy_stats *stats = share_stats(arguments, &channel);
    setenv(FY_FORCE_VARIABLE, arguments->is_forced ? "1" : "0", 1);

    const char *absence = cause_of_absence(arguments);
    struct child child = run_child(arguments->program);
    /* A program that was mistyped behind a wrapper is no reason to replace the old statistics. */
    bool has_run = child.has_started && stats && (stats->rows_taken || !has_failed_to_launch(child));
    bool succeeded = has_run ? report(arguments, stats, absence, &outputs[JSON_OUTPUT]) : !arguments->json_path;
    fy_channel_close(&channel);
    discard_outputs(outputs);
    return succeeded || child.status ? end_like(child) : EXIT_FAILURE;
}
