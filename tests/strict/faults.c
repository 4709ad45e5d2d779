/* The counters, and failures on demand. */
#include "state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct tallies tallies;
bool pins_small_transfers;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct strict_faults faults;

void violation(const char *what) {
    tallies.violations++;
    fprintf(stderr, "strict driver: %s\n", what);
}

cl_int injected_failure(const char *call) {
    cl_int code = CL_SUCCESS;
    pthread_mutex_lock(&lock);
    if (faults.call && faults.times && (!*faults.call || !strcmp(faults.call, call))) {
        if (faults.after) {
            faults.after--;
        } else {
            faults.times--;
            tallies.failures++;
            code = faults.code;
        }
    }
    pthread_mutex_unlock(&lock);
    return code;
}

struct strict_faults current_faults(void) {
    pthread_mutex_lock(&lock);
    struct strict_faults current = faults;
    pthread_mutex_unlock(&lock);
    return current;
}

static void inject(struct strict_faults wanted) {
    pthread_mutex_lock(&lock);
    faults = wanted;
    pthread_mutex_unlock(&lock);
}

/* A slow machine, on which what matters stands far above the noise of a real clock. */
static uint64_t modelled_nanoseconds(void) {
    return tallies.commands * 250000 + (tallies.moved_bytes + tallies.kernel_bus_bytes) * 8 + tallies.kernel_bytes / 4;
}

static bool is_paced;

void count_command(void) {
    static _Atomic uint64_t slept;
    tallies.commands++;
    uint64_t due = modelled_nanoseconds();
    uint64_t before = is_paced ? atomic_exchange(&slept, due) : due;
    if (before < due)
        usleep((useconds_t)((due - before) / 1000));
}

static struct strict_counts counts(void) {
    return (struct strict_counts){
        .moved_bytes = tallies.moved_bytes,
        .pageable_bytes = tallies.pageable_bytes,
        .waits = tallies.waits,
        .flushes = tallies.flushes,
        .violations = tallies.violations,
        .created_buffers = tallies.created_buffers,
        .live_objects = tallies.live_objects,
        .failures = tallies.failures,
        .kernel_bus_bytes = tallies.kernel_bus_bytes,
        .kernel_host_bytes = tallies.kernel_host_bytes,
        .uncached_bytes = tallies.uncached_bytes,
        .leaky_maps = tallies.leaky_maps,
        .misaligned_bytes = tallies.misaligned_bytes,
        .lent_map_bytes = tallies.lent_map_bytes,
        .polled_events = tallies.polled_events,
        .pins = tallies.pins,
        .useless_pins = tallies.useless_pins,
        .unheld_pins = tallies.unheld_pins,
        .pinned_bytes = tallies.pinned_bytes,
        .peak_pinned_bytes = tallies.peak_pinned_bytes,
        .pin_moved_bytes = tallies.pin_moved_bytes,
        .nanoseconds = modelled_nanoseconds(),
    };
}

const struct strict_controls strict_controls = {counts, inject, delay_pin_releases};

/* ---- The same controls, through the environment ---- */

static pid_t reporter;

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void parse_failure(const char *text, struct strict_faults *wanted) {
    static char call[64];
    size_t length = strcspn(text, ":");
    int code = 0;
    if (length >= sizeof call || sscanf(text + length, ":%zu:%zu:%d", &wanted->after, &wanted->times, &code) != 3) {
        fprintf(stderr, "strict driver: STRICT_FAIL is not CALL:AFTER:TIMES:CODE\n");
        abort();
    }
    wanted->call = memcpy(call, text, length);
    wanted->code = code;
}

void read_environment(void) {
    const char *limit = setting("STRICT_MEMORY_LIMIT");
    const char *refuses = setting("STRICT_REFUSES_PINNING");
    const char *failure = setting("STRICT_FAIL");
    struct strict_faults wanted = {.memory_limit = limit ? strtoull(limit, NULL, 10) : 0,
                                   .refuses_pinning = refuses && !strcmp(refuses, "1")};
    if (failure)
        parse_failure(failure, &wanted);
    inject(wanted);
    is_paced = setting("STRICT_PACED");
    pins_small_transfers = setting("STRICT_PINS_SMALL");
    reporter = getpid();
}

/* A destructor, so that what atexit handlers release is counted. A forked child does not report. */
__attribute__((destructor)) static void write_report(void) {
    const char *path = setting("STRICT_REPORT");
    FILE *file = path && reporter == getpid() ? fopen(path, "w") : NULL;
    if (!file)
        return;
    struct strict_counts last = counts();
#define REPORT(key) fprintf(file, #key " %" PRId64 "\n", (int64_t)last.key)
    REPORT(moved_bytes);
    REPORT(pageable_bytes);
    REPORT(waits);
    REPORT(violations);
    REPORT(created_buffers);
    REPORT(live_objects);
    REPORT(failures);
    REPORT(kernel_bus_bytes);
    REPORT(uncached_bytes);
    REPORT(pins);
    REPORT(useless_pins);
    REPORT(unheld_pins);
    REPORT(pinned_bytes);
    REPORT(peak_pinned_bytes);
    REPORT(pin_moved_bytes);
    fclose(file);
}
