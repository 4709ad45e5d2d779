#include "layer/record/flights.h"

#include "layer/record/callbacks.h"

#include <signal.h>
#include <stdlib.h>

enum { MOST_FLIGHTS = 64, MOST_REVIEWS = 3 };

#define MOST_SNAPSHOT_BYTES (1 * GiB)

/* A thread takes an entry out of the list to work on it. */
struct entry {
    struct fy_flight flight;
    unsigned reviews;
    size_t missed_unmaps; /* as counted when it began */
    void *snapshot;
    struct entry *next;
};

static struct entry *flights, *mappings;
static atomic_size_t flight_count, mapping_count, snapshot_bytes;

/* Held while the list is gone through. Nobody waits for it. */
static fy_mutex visiting = FY_MUTEX_INIT;
static atomic_size_t maps_in_flight;

/* Held while a non-blocking map is copied, so that it is not unmapped meanwhile. An unmap that could not look for its
 * map in the list counts itself under this lock, and no earlier map is copied after that. Without the lock the count is
 * read relaxed: an old value only forgoes a copy. */
static fy_mutex copying = FY_MUTEX_INIT;
static atomic_size_t missed_unmaps;

/* With signals blocked, so that no handler can keep the lock for good. */
static void lock_copying(sigset_t *mask) {
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, mask);
    fy_mutex_lock(&copying);
}

static void unlock_copying(const sigset_t *mask) {
    fy_mutex_unlock(&copying);
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}

bool fy_flights_have_room(void) {
    return flight_count < MOST_FLIGHTS;
}

static bool push(struct entry **list, struct entry *entry) {
    if (!fy_lists_lock())
        return false;
    entry->next = *list;
    *list = entry;
    fy_lists_unlock();
    return true;
}

static void drop_mapping(struct entry *entry) {
    snapshot_bytes -= fy_rows_bytes(&entry->flight.rows);
    mapping_count--;
    free(entry->snapshot);
    free(entry);
}

static void take_snapshot(struct entry *entry) {
    size_t bytes = fy_rows_bytes(&entry->flight.rows);
    size_t count = ++mapping_count;
    bool fits = atomic_fetch_add(&snapshot_bytes, bytes) + bytes <= MOST_SNAPSHOT_BYTES && count <= MOST_FLIGHTS;
    if (!fits || !(entry->snapshot = fy_snapshot(&entry->flight.rows)) || !push(&mappings, entry))
        drop_mapping(entry);
}

static void take_late_snapshot(struct entry *entry) {
    sigset_t mask;
    lock_copying(&mask);
    if (entry->missed_unmaps == atomic_load_explicit(&missed_unmaps, memory_order_relaxed))
        take_snapshot(entry);
    else
        free(entry);
    unlock_copying(&mask);
}

enum fate { STAYS, ENDS, BECOMES_MAPPING };

/* For an entry that is counted, and out of the list. */
static void settle(struct entry *entry, enum fate fate) {
    if (fate == STAYS && push(&flights, entry))
        return;
    fy_next.clReleaseEvent(entry->flight.event);
    flight_count--;
    bool was_map = entry->flight.operation == FY_OP_MAP;
    if (fate == BECOMES_MAPPING)
        take_late_snapshot(entry);
    else
        free(entry);
    maps_in_flight -= was_map;
}

void fy_flight_begin(const struct fy_flight *flight) {
    struct entry *entry = malloc(sizeof *entry);
    if (!entry) {
        if (flight->event)
            fy_next.clReleaseEvent(flight->event);
        return;
    }
    *entry =
        (struct entry){.flight = *flight, .missed_unmaps = atomic_load_explicit(&missed_unmaps, memory_order_relaxed)};
    if (flight->event) {
        flight_count++;
        maps_in_flight += flight->operation == FY_OP_MAP;
        settle(entry, STAYS);
    } else {
        take_snapshot(entry);
    }
}

/* Returns false if the list could not be gone through. */
static bool visit_all(enum fate (*visit)(struct entry *, const void *), const void *argument) {
    if (!flight_count || fy_is_nested_call() || pthread_mutex_trylock(&visiting) != 0)
        return false;
    struct entry *list = NULL;
    bool has_list = fy_lists_lock();
    if (has_list) {
        list = flights;
        flights = NULL;
        fy_lists_unlock();
    }
    for (struct entry *entry; (entry = list);) {
        list = entry->next;
        settle(entry, visit(entry, argument));
    }
    fy_mutex_unlock(&visiting);
    return has_list;
}

static enum fate review(struct entry *entry, const void *unused) {
    (void)unused;
    const struct fy_flight *flight = &entry->flight;
    if (flight->operation != FY_OP_WRITE)
        return STAYS;
    /* The analysis takes such a command as ended from the start. */
    if (fy_has_callback(flight->event))
        return ENDS;
    bool is_gone;
    uint64_t hash = fy_hash_warily(&flight->rows, &is_gone);
    /* The status is asked for afterwards, so an incomplete command was incomplete when the bytes were read. */
    bool is_incomplete = fy_event_status(entry->flight.event) > CL_COMPLETE;
    if (is_gone || (hash && hash != flight->hash)) {
        struct fy_host_change_record record = {is_gone ? FY_HOST_FREED : FY_HOST_CHANGED,
                                               flight->command,
                                               is_incomplete,
                                               fy_number(flight->rows.start),
                                               fy_rows_extent(&flight->rows),
                                               0};
        FY_LOG(FY_RECORD_HOST_CHANGE, &record);
        return ENDS;
    }
    return hash && is_incomplete && ++entry->reviews < MOST_REVIEWS ? STAYS : ENDS;
}

void fy_flights_review(void) {
    if (!flight_count || !fy_may_poll())
        return;
    uint64_t began = fy_log_time();
    visit_all(review, NULL);
    fy_log_hashing(began);
}

static enum fate land(struct entry *entry, const void *unused) {
    (void)unused;
    const struct fy_flight *flight = &entry->flight;
    /* To come back after the callback would be to look at memory that the program has changed. */
    if (fy_has_callback(flight->event))
        return ENDS;
    cl_int status = fy_event_status(entry->flight.event);
    if (status != CL_COMPLETE)
        return status < 0 ? ENDS : STAYS;
    if (flight->operation == FY_OP_MAP)
        return BECOMES_MAPPING;
    bool is_gone;
    struct fy_content_record record = {flight->command,
                                       flight->operation == FY_OP_READ ? fy_hash_warily(&flight->rows, &is_gone) : 0};
    if (record.hash)
        FY_LOG(FY_RECORD_CONTENT, &record);
    return ENDS;
}

void fy_flights_land(void) {
    if (!flight_count || !fy_may_poll())
        return;
    uint64_t began = fy_log_time();
    visit_all(land, NULL);
    fy_log_hashing(began);
}

static enum fate end_on_queue(struct entry *entry, const void *queue) {
    return !queue || entry->flight.queue == queue ? ENDS : STAYS;
}

void fy_flights_abandon(cl_command_queue queue) {
    visit_all(end_on_queue, queue);
}

static bool is_mapping_of(const struct entry *entry, const struct fy_flight *wanted) {
    return entry->flight.operation == FY_OP_MAP && entry->flight.mem == wanted->mem &&
           (!wanted->rows.start || entry->flight.rows.start == wanted->rows.start);
}

static enum fate end_mapping(struct entry *entry, const void *wanted) {
    return is_mapping_of(entry, wanted) ? ENDS : STAYS;
}

uint64_t fy_flight_unmap(cl_mem mem, const void *pointer) {
    const struct fy_flight wanted = {.mem = mem, .rows.start = pointer};
    if (maps_in_flight && !visit_all(end_mapping, &wanted)) {
        sigset_t mask;
        lock_copying(&mask);
        atomic_fetch_add_explicit(&missed_unmaps, 1, memory_order_relaxed);
        unlock_copying(&mask);
    }
    if (!mapping_count || !fy_lists_lock())
        return 0;
    struct entry **link = &mappings;
    while (*link && !is_mapping_of(*link, &wanted))
        link = &(*link)->next;
    struct entry *entry = *link;
    if (entry)
        *link = entry->next;
    fy_lists_unlock();
    if (!entry)
        return 0;
    uint64_t began = fy_log_time();
    uint64_t marks = FY_WAS_COMPARED |
                     (pointer && fy_has_every_word_changed(&entry->flight.rows, entry->snapshot) ? FY_IS_REWRITTEN : 0);
    drop_mapping(entry);
    fy_log_hashing(began);
    return marks;
}

void fy_flights_forget(void) {
    flights = mappings = NULL;
    flight_count = mapping_count = snapshot_bytes = maps_in_flight = 0;
    visiting = (fy_mutex)FY_MUTEX_INIT;
    copying = (fy_mutex)FY_MUTEX_INIT;
}
