#include "layer/record/in_flight.h"

#include "layer/record/callbacks.h"
#include "layer/record/snapshots.h"

#include <stdlib.h>

/* A driver stores to each byte of a destination once, at a time that nobody knows: not all report that a command is
 * running. So a byte that changes twice has been stored to by the program too. */
struct fy_destination {
    uint8_t latest[FY_SAMPLE_BYTES], next[FY_SAMPLE_BYTES];
    bool has_changed[FY_SAMPLE_BYTES];
};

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

struct fy_destination *fy_destination_sample(const struct fy_rows *rows) {
    struct fy_destination *samples = calloc(1, sizeof *samples);
    if (samples && fy_copy_sample(samples->latest, FY_RECORD_SAMPLE_PIECES, rows, FY_READ_SAFELY))
        return samples;
    free(samples);
    return NULL;
}

static bool has_changed_twice(const struct fy_in_flight *read) {
    struct fy_destination *samples = read->samples;
    size_t bytes = fy_copy_sample(samples->next, FY_RECORD_SAMPLE_PIECES, &read->rows, FY_READ_SAFELY);
    bool is_twice = false;
    for (size_t i = 0; i < bytes; i++) {
        bool differs = samples->next[i] != samples->latest[i];
        is_twice |= differs && samples->has_changed[i];
        samples->has_changed[i] |= differs;
        samples->latest[i] = samples->next[i];
    }
    return is_twice;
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
        fy_snapshot_take_late(entry->command.mem, &entry->command.rows, entry->command.is_for_reading,
                              entry->snapshot_generation);
    atomic_fetch_sub_explicit(&map_count, entry->command.operation == FY_OP_MAP, memory_order_release);
    free(entry->command.samples);
    free(entry);
}

void fy_in_flight_add(const struct fy_in_flight *command) {
    struct entry *entry = malloc(sizeof *entry);
    if (!entry) {
        fy_next.clReleaseEvent(command->event);
        free(command->samples);
        return;
    }
    /* Some drivers have finished a read by the time that its call returns. */
    if (command->samples)
        has_changed_twice(command);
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

static void log_change(const struct fy_in_flight *command, enum fy_host_change how, bool was_incomplete) {
    struct fy_host_change_record record = {.how = how,
                                           .command = command->command,
                                           .was_incomplete = was_incomplete,
                                           .host = fy_number(command->rows.start),
                                           .bytes = fy_rows_extent(&command->rows),
                                           .thread = fy_call_begin(false).thread};
    FY_LOG(FY_RECORD_HOST_CHANGE, &record);
}

static void check_destination(struct entry *entry) {
    struct fy_in_flight *read = &entry->command;
    if (!read->samples)
        return;
    bool is_last = ++entry->rehashes > FY_RECORD_MOST_REHASHES;
    bool is_changed = !is_last && has_changed_twice(read);
    if (is_changed)
        log_change(read, FY_HOST_CHANGED, fy_event_status(read->event) > CL_COMPLETE);
    if (is_changed || is_last) {
        free(read->samples);
        read->samples = NULL;
    }
}

static enum verdict check_source(struct entry *entry, const struct fy_in_flight *unused) {
    (void)unused;
    const struct fy_in_flight *write = &entry->command;
    /* A callback can tell the program of the end at any time, so no change would count as early. */
    if (write->operation != FY_OP_MAP && fy_has_callback(write->event))
        return DROP;
    if (write->operation != FY_OP_WRITE) {
        check_destination(entry);
        return KEEP;
    }
    bool is_changed = fy_has_changed(&write->rows, FY_READ_SAFELY, write->digest);
    bool is_gone = fy_is_unmapped(&(struct fy_rows){write->rows.start, {write->rows.size[0], 1, 1}, 0, 0});
    /* The status is asked for afterwards, so an incomplete command was incomplete when the bytes were read. */
    bool is_incomplete = fy_event_status(write->event) > CL_COMPLETE;
    if (is_gone || is_changed) {
        log_change(write, is_gone ? FY_HOST_FREED : FY_HOST_CHANGED, is_incomplete);
        return DROP;
    }
    return is_incomplete && ++entry->rehashes < FY_RECORD_MOST_REHASHES ? KEEP : DROP;
}

static void log_content(const struct fy_in_flight *read) {
    if (read->is_read_back) {
        FY_LOG(FY_RECORD_REPLACED, (&(struct fy_content_record){read->command, fy_hash(&read->rows, FY_READ_DIRECTLY),
                                                                fy_hash_sample(&read->rows, FY_READ_DIRECTLY)}));
        free((void *)read->rows.start);
        return;
    }
    /* If the data has replaced what the program stored, the program came first. */
    if (read->samples && has_changed_twice(read))
        log_change(read, FY_HOST_OVERWRITTEN, true);
    if (fy_rows_bytes(&read->rows) < FY_SMALLEST_HASHED_BYTES)
        return;
    struct fy_digest digest = fy_digest_transfer(&read->rows, FY_READ_SAFELY, FY_OP_READ, read->stack);
    FY_LOG(FY_RECORD_CONTENT, (&(struct fy_content_record){read->command, digest.hash, digest.sample}));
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
    if (command->operation == FY_OP_READ)
        log_content(command);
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
