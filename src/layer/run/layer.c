#include "layer/run/layer.h"

#include "base/text.h"
#include "layer/common/protocol.h"
#include "layer/run/callbacks.h"
#include "layer/run/contexts.h"
#include "layer/run/events.h"
#include "layer/run/offload.h"
#include "layer/run/shelf.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

const char fy_layer_name[] = "clferry run";

bool fy_is_forced, fy_is_orphan;
_Atomic enum fy_reason fy_standing_reason;

static bool owes_summary;
static struct fy_stats_row private_row;
struct fy_stats_row *fy_row = &private_row;

void fy_stand_down(enum fy_reason reason) {
    atomic_compare_exchange_strong(&fy_standing_reason, &(enum fy_reason){FY_NO_REASON}, reason);
}

enum fy_reason fy_passthrough_reason(void) {
    if (fy_standing_reason)
        return fy_standing_reason;
    if (fy_is_in_callback())
        return FY_PASS_CALLBACK;
    /* While a command waits on one, the layer may release nothing, and could not order its work behind a failure. */
    return fy_has_unset_user_event() ? FY_PASS_USER_EVENT : FY_NO_REASON;
}

bool fy_register_add(struct fy_register *records, struct fy_region *key, const void *handle) {
    *key = (struct fy_region){(uintptr_t)handle, 1};
    bool is_added = fy_regions_add(&records->keys, key) == key;
    records->count += is_added;
    return is_added;
}

void fy_register_remove(struct fy_register *records, struct fy_region *key) {
    fy_regions_remove(&records->keys, key);
    records->count--;
}

/* The child has none of our threads or the driver's. One that is forked before the first context starts afresh. */
static void in_child(void) {
    if ((fy_is_orphan = fy_has_seen_context()))
        fy_standing_reason = FY_PASS_LEAVING;
    fy_callbacks_forget();
    fy_offload_forget();
    private_row = (struct fy_stats_row){0};
    fy_unlock();
}

/* Once at most, and without stdio's buffers: exit may have come from a signal handler. */
static void print_summary(void) {
    static char text[256];
    static char line[sizeof text + 16];
    if (!owes_summary)
        return;
    owes_summary = false;
    struct fy_totals totals = fy_stats_sum(&private_row, 1);
    fy_totals_describe(&totals, text, sizeof text);
    size_t length = (size_t)snprintf(line, sizeof line, "clferry: %s\n", text);
    while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR)
        continue;
}

void fy_layer_stop(void) {
    fy_standing_reason = FY_PASS_LEAVING;
    fy_offload_drain();
    fy_relay_drain();
    if (!fy_is_orphan)
        fy_shelf_stop();
    if (fy_loader_stops_layer)
        print_summary();
}

void fy_watch_exit(void) {
    if (!fy_loader_stops_layer)
        atexit(fy_layer_stop);
}

static bool is_switched_on(const char *variable) {
    static const char *const ons[] = {"1", "yes", "true", "on"};
    char value[16];
    fy_copy_trimmed(value, sizeof value, fy_getenv(variable));
    for (size_t i = 0; i < FY_COUNT(ons); i++)
        if (!strcasecmp(value, ons[i]))
            return true;
    return false;
}

static void choose_row(void) {
    struct fy_stats *tally = fy_channel_map(FY_STATS_VARIABLE, sizeof *tally);
    if (tally)
        fy_row = &tally->rows[tally->rows_taken++ % fy_clamp(tally->row_count, 1, FY_COUNT(tally->rows))];
    fy_count(FY_PROCESSES, 1);
}

void fy_layer_start(cl_icd_dispatch *table) {
    if (fy_on_fork(fy_lock, fy_unlock, in_child) != 0)
        fy_stand_down(FY_PASS_NO_RESOURCES);
    fy_is_forced = is_switched_on(FY_FORCE_VARIABLE);
    choose_row();
    owes_summary = fy_row == &private_row && is_switched_on("CLFERRY_SUMMARY");
    if (owes_summary && !fy_loader_stops_layer)
        atexit(print_summary);
    fy_wrap_commands(table);
    fy_wrap_contexts(table);
    fy_wrap_creation(table);
    fy_wrap_events(table);
    fy_wrap_extensions(table);
    fy_wrap_host_memory(table);
    fy_wrap_notifications(table);
    fy_wrap_objects(table);
    fy_wrap_queues(table);
    fy_wrap_transfers(table);
}
