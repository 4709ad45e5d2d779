/* The counters, and failures on demand. */
#include "state.h"

#include <stdio.h>
#include <string.h>

struct tallies tallies;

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

static struct strict_counts counts(void) {
    return (struct strict_counts){tallies.moved_bytes,     tallies.pageable_bytes, tallies.waits,   tallies.violations,
                                  tallies.created_buffers, tallies.live_objects,   tallies.failures};
}

const struct strict_controls strict_controls = {counts, inject};
