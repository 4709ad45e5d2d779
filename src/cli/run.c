/* clferry run */
#include "cli/absence.h"
#include "cli/attach.h"
#include "cli/channel.h"
#include "cli/child.h"
#include "cli/command.h"
#include "cli/output.h"
#include "layer/attach/protocol.h"
#include "layer/run/tally.h"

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

static void summarise(const char *absence, const struct fy_totals *totals) {
    char line[256];
    fy_totals_describe(totals, line, sizeof line);
    if (!totals->counts[FY_PROCESSES])
        complain("no process attached: %s", absence);
    else
        complain("%s", line);
}

int run_program(const struct arguments *arguments) {
    if (!arguments->program) {
        complain("no program is given (see clferry run --help)");
        return EXIT_USAGE;
    }
    reserve_standard_files();
    struct channel channel;
    if (!are_settings_sound() ||
        !attach(FY_RUN_LIBRARY, arguments->skips_preload ? PRELOAD_NOTHING : PRELOAD_STAND_INS) ||
        !channel_open(&channel))
        return EXIT_FAILURE;
    const struct fy_tally *tally = fy_tally_map(channel.folder);
    FILE *stats = NULL;
    if (!tally)
        complain("cannot write to %s: %m", channel.folder);
    if (!tally || (arguments->json_path && !(stats = open_output(arguments->json_path)))) {
        channel_close(&channel);
        return EXIT_FAILURE;
    }
    setenv(FY_FORCE_VARIABLE, arguments->is_forced ? "1" : "0", 1);

    const char *absence = cause_of_absence(arguments);
    struct child child = run_child(arguments->program);
    struct fy_totals totals = fy_tally_sum(tally->rows, FY_COUNT(tally->rows));
    if (child.has_started && !arguments->is_quiet)
        summarise(absence, &totals);
    channel_close(&channel);
    bool is_saved = !stats || save_json(totals_json(&totals), stats, arguments->json_path);
    return is_saved || child.status ? end_like(child) : EXIT_FAILURE;
}
