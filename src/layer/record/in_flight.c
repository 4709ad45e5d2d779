#include "layer/record/in_flight.h"

#include "layer/record/callbacks.h"
#include "layer/record/snapshots.h"

#include <stdlib.h>

struct entry {
    struct fy_in_flight command;
    unsigned rehashes;
    size_t snapshot_generation;
    struct entry *next;
};

/* Under the lists' lock. A thread takes the entries out while it works on them, and holds `visiting` for that time.
 * Nobody waits for `visiting`. */
static struct entry *entries;
static fy_mutex visiting = FY_MUTEX_INIT;

/* Both include entries that are out of the list. `entry_count` is relaxed: it is a limit and a hint. `map_count` drops
 * with release once a map's snapshot is done, which pairs with the acquire before an unmap. */
static atomic_size_t entry_count, map_count;

enum verdict { KEEP, DROP, TAKE_SNAPSHOT };

static size_t count_entries(void) {
    return atomic_load_explicit(&entry_count, memory_order_relaxed);
}

bool fy_in_flight_has_room(void) {
    return count_entries() < FY_RECORD_MOST_IN_FLIGHT;
}

/* For an entry that is out of the list. */
static void apply(struct entry *entry, enum verdict verdict) {
    if (verdict == KEEP && fy_lists_lock()) {
        entry->next = entries;
        entries = entry;
        fy_lists_unlock();
        return;
    }
    fy_next.clReleaseEvent(entry->command.event);
    atomic_fetch_sub_explicit(&entry_count, 1, memory_order_relaxed);
    if (verdict == TAKE_SNAPSHOT)
        fy_snapshot_take_late(entry->command.mem, &entry->command.rows, entry->snapshot_generation);
    atomic_fetch_sub_explicit(&map_count, entry->command.operation == FY_OP_MAP, memory_order_release);
    free(entry);
}

void fy_in_flight_add(const struct fy_in_flight *command) {
    struct entry *entry = malloc(sizeof *entry);
    if (!entry) {
        fy_next.clReleaseEvent(command->event);
        return;
    }
    *entry = (struct entry){.command = *command, .snapshot_generation = fy_snapshots_generation()};
    atomic_fetch_add_explicit(&entry_count, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&map_count, command->operation == FY_OP_MAP, memory_order_relaxed);
    apply(entry, KEEP);
}

typedef enum verdict visitor(struct entry *entry, const struct fy_in_flight *wanted);

/* Returns false if the list could not be gone through. */
static bool visit_all(visitor *visit, const struct fy_in_flight *wanted) {
    if (!count_entries() || fy_is_nested_call() || !fy_mutex_lock_for(&visiting, 0))
        return false;
    struct entry *list = NULL;
    bool has_list = fy_lists_lock();
    if (has_list) {
        list = entries;
        entries = NULL;
        fy_lists_unlock();
    }
    for (struct entry *entry; (entry = list);) {
        list = entry->next;
        apply(entry, visit(entry, wanted));
    }
    fy_mutex_unlock(&visiting);
    return has_list;
}

/* For a visitor that asks the driver and reads memory. */
static void poll_all(visitor *visit) {
    if (!count_entries() || !fy_may_poll())
        return;
    uint64_t began = fy_run_time();
    visit_all(visit, NULL);
    fy_log_hashing(began);
}

static enum verdict check_source(struct entry *entry, const struct fy_in_flight *unused) {
    (void)unused;
    const struct fy_in_flight *write = &entry->command;
    if (write->operation != FY_OP_WRITE)
        return KEEP;
    /* A callback can tell the program of the end at any time, so no change would count as early. */
    if (fy_has_callback(write->event))
        return DROP;
    bool is_gone;
    uint64_t hash = fy_hash_if_readable(&write->rows, &is_gone);
    /* The status is asked for afterwards, so an incomplete command was incomplete when the bytes were read. */
    bool is_incomplete = fy_event_status(write->event) > CL_COMPLETE;
    if (is_gone || (hash && hash != write->hash)) {
        struct fy_host_change_record record = {.how = is_gone ? FY_HOST_FREED : FY_HOST_CHANGED,
                                               .command = write->command,
                                               .was_incomplete = is_incomplete,
                                               .host = fy_number(write->rows.start),
                                               .bytes = fy_rows_extent(&write->rows)};
        FY_LOG(FY_RECORD_HOST_CHANGE, &record);
        return DROP;
    }
    return hash && is_incomplete && ++entry->rehashes < FY_RECORD_MOST_REHASHES ? KEEP : DROP;
}

void fy_in_flight_check_sources(void) {
    poll_all(check_source);
}

static enum verdict collect(struct entry *entry, const struct fy_in_flight *unused) {
    (void)unused;
    const struct fy_in_flight *command = &entry->command;
    /* Its status must not be asked for now, and after the callback the program may have changed the memory. */
    if (fy_has_callback(command->event))
        return DROP;
    cl_int status = fy_event_status(command->event);
    if (status != CL_COMPLETE)
        return status < 0 ? DROP : KEEP;
    if (command->operation == FY_OP_MAP)
        return TAKE_SNAPSHOT;
    uint64_t hash = command->operation == FY_OP_READ ? fy_hash_if_readable(&command->rows, &(bool){false}) : 0;
    if (hash)
        FY_LOG(FY_RECORD_CONTENT, (&(struct fy_content_record){command->command, hash, 0}));
    return DROP;
}

void fy_in_flight_collect(void) {
    poll_all(collect);
}

static enum verdict drop_if_on_queue(struct entry *entry, const struct fy_in_flight *wanted) {
    return !wanted->queue || entry->command.queue == wanted->queue ? DROP : KEEP;
}

void fy_in_flight_drop_queue(cl_command_queue queue) {
    visit_all(drop_if_on_queue, &(struct fy_in_flight){.queue = queue});
}

static enum verdict drop_if_map(struct entry *entry, const struct fy_in_flight *wanted) {
    const struct fy_in_flight *map = &entry->command;
    bool is_wanted = map->mem == wanted->mem && (!wanted->rows.start || map->rows.start == wanted->rows.start);
    return map->operation == FY_OP_MAP && is_wanted ? DROP : KEEP;
}

void fy_in_flight_drop_map(cl_mem mem, const void *pointer) {
    /* If the list cannot be searched, another thread may be about to copy this very mapping. */
    if (atomic_load_explicit(&map_count, memory_order_acquire) &&
        !visit_all(drop_if_map, &(struct fy_in_flight){.mem = mem, .rows.start = pointer}))
        fy_snapshots_cancel_late();
}

void fy_in_flight_after_fork(void) {
    entries = NULL;
    atomic_store_explicit(&entry_count, 0, memory_order_relaxed);
    atomic_store_explicit(&map_count, 0, memory_order_relaxed);
    visiting = (fy_mutex)FY_MUTEX_INIT;
}
