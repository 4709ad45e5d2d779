/* The entry point of `clferry run`, which speeds up the transfers of an unmodified program.
 *
 * It never leaves a transfer behind: a call is either complete when it returns, or has gone to the driver as it is.
 * So it needs no user event. Each file calls only those after it in this list:
 *
 *   fork        the entries, and what a child resets
 *   wrappers/   the intercepted OpenCL calls
 *   services    transfer, aligned_read, queue_slot, deferred_writes, pins, request, contexts, engines, buffer_cache,
 *               fences, blocking
 *   tables      records (contexts and queues), events, mem_objects, host_memory
 *   threads     offload, callbacks, reentry, state, critical */
#include "base/text.h"
#include "layer/run/deferred_writes.h"
#include "layer/run/fork.h"
#include "layer/run/wrappers/wrappers.h"

#include <stdlib.h>
#include <strings.h>

const char fy_layer_name[] = "clferry run";

static bool owes_summary;

/* Once at most, and without stdio's buffers: exit may have come from a signal handler. */
static void print_summary(void) {
    static char text[FY_SUMMARY_BYTES];
    static char line[sizeof text + 16];
    if (!owes_summary)
        return;
    owes_summary = false;
    struct fy_totals totals = fy_stats_sum(&fy_private_row, 1);
    fy_totals_describe(&totals, text, sizeof text);
    fy_write_stderr(line, (size_t)snprintf(line, sizeof line, "clferry: %s\n", text));
}

void fy_layer_stop(void) {
    fy_contexts_stop();
    if (fy_loader_stops_layer)
        print_summary();
}

void fy_layer_switch(const struct fy_switch_request *request) {
    atomic_store_explicit(&fy_is_switched_off, !request->is_on, memory_order_relaxed);
    if (!request->is_on && !fy_is_bypassed && !fy_has_unset_user_event())
        fy_release_all_memory();
    *request->totals = fy_stats_sum(fy_row, 1);
}

static bool is_switched_on(const char *variable) {
    char value[16];
    fy_copy_trimmed(value, sizeof value, fy_getenv(variable));
    return !strcasecmp(value, "1") || !strcasecmp(value, "yes") || !strcasecmp(value, "true") ||
           !strcasecmp(value, "on");
}

static struct fy_stats_row *choose_row(void) {
    struct fy_stats *stats = fy_channel_map(FY_STATS_VARIABLE, sizeof *stats);
    if (!stats)
        return &fy_private_row;
    unsigned taken = atomic_fetch_add_explicit(&stats->rows_taken, 1, memory_order_relaxed);
    return &stats->rows[taken % fy_clamp(stats->row_count, 1, FY_COUNT(stats->rows))];
}

void fy_layer_start(cl_icd_dispatch *table) {
    fy_offload_reset();
    fy_is_forced = is_switched_on(FY_FORCE_VARIABLE);
    fy_row = choose_row();
    fy_count(FY_PROCESSES, 1);
    owes_summary = fy_row == &fy_private_row && is_switched_on("CLFERRY_SUMMARY");
    if (owes_summary && !fy_loader_stops_layer) {
        fy_fork_block();
        atexit(print_summary); /* on Windows, fy_at_exit misses a program that has its own C library */
        fy_fork_unblock();
    }
    /* A callback that it has not seen being set could notice them. */
    if (fy_is_late)
        fy_deferred_writes_stop();
    fy_wrap_callbacks(table);
    fy_wrap_commands(table);
    fy_wrap_contexts(table);
    fy_wrap_creation(table);
    fy_wrap_events(table);
    fy_wrap_mem_objects(table);
    fy_wrap_transfers(table);
    fy_fork_watch(table);
}
