/* An open device: the caller's queue, what is known of the hardware, and the state that its children share. */
#pragma once

#include "base/fork.h"
#include "base/tuning.h"
#include "device/profile.h"
#include "device/settings.h"

#include <stdatomic.h>

/* Work on these never waits behind the caller's kernels. A pair is indexed by adding an fy_direction. */
enum fy_queue_role {
    FY_QUEUE_SERVICE, /* pinning and experiments */
    FY_QUEUE_STAGING, /* chunks of the rings */
    FY_QUEUE_ROLES = FY_QUEUE_STAGING + FY_DIRECTIONS,
};

/* What an experiment in this process has shown. */
enum fy_proof { FY_UNTESTED, FY_PROVED, FY_DISPROVED };

struct ferry_device {
    /* Fixed once the device is open. */
    const cl_icd_dispatch *cl;
    cl_context context;
    cl_command_queue queue;
    bool is_out_of_order; /* see fy_queue_order */
    struct fy_caps caps;
    struct fy_settings settings;
    struct fy_profile profile;
    bool profile_loaded;
    bool is_profile_guessed; /* an experiment failed */
    char profile_note[1024];
    ferry_log_fn *log;
    void *log_user;

    /* The state of the rooms above. src/open makes it, and `destroy` frees it with the last reference. */
    struct fy_pool *pool;
    struct fy_heap *heap;
    struct fy_engine *engine;
    struct fy_share_history *share_history; /* guarded by `lock` */
    void (*destroy)(ferry_device *dev);

    atomic_size_t references; /* dropped with acquire-release, so that `destroy` sees every user's stores */
    /* Raised with release after a wait and read with acquire, so that a reader sees what the commands stored. */
    _Atomic uint64_t marks_issued, marks_passed; /* see fy_queue_mark */

    /* Relaxed: these publish nothing else. */
    atomic_size_t process_cpus, usable_cpus; /* see fy_device_recount_cpus */
    atomic_bool lacks_destructor_callbacks;  /* as under Wine. Relaxed: it only words a reason */
    _Atomic(enum fy_proof) release_proof;    /* see fy_keeps_released_pages; threads that race find the same */
    _Atomic(enum fy_proof) alias_proof;      /* see fy_host_buffers_alias */
    atomic_bool is_host_buffer_refused;      /* to a small call. Each further try would empty the pool */
    atomic_uint dropped_host_buffers;        /* that the pool could not take */

    fy_mutex lock; /* guards what follows */
    cl_command_queue private_queues[FY_QUEUE_ROLES];
    cl_event stalled; /* the latest that fy_queue_is_stalled gave up on */
    uint64_t fallbacks;
    char last_fallback[sizeof((struct ferry_device_info *)NULL)->last_fallback];
};

ferry_device *fy_device_retain(ferry_device *dev);
void fy_device_release(ferry_device *dev);

/* Counts the process's CPUs, if the calling thread has more than the process had when they were last counted. A thread
 * that is pinned while it opens a device then costs no workers once it is free again. */
void fy_device_recount_cpus(ferry_device *dev);

/* How many CPUs the process could use when they were last counted. */
static inline size_t fy_device_cpus(const ferry_device *dev) {
    return atomic_load_explicit(&dev->usable_cpus, memory_order_relaxed);
}

/* How many threads may copy, the caller's included. */
size_t fy_copy_threads(const ferry_device *dev);

void fy_log(const ferry_device *dev, ferry_log_level level, const char *format, ...) FY_PRINTF(3);

/* Counts, keeps and logs the reason why a slower way was taken. */
void fy_fallback(ferry_device *dev, const char *format, ...) FY_PRINTF(2);

/* Creates the queue at the first call. */
ferry_status fy_private_queue(ferry_device *dev, enum fy_queue_role role, cl_command_queue *queue, ferry_error *err);

/* For undoing what was done on the service queue, which therefore exists. */
cl_command_queue fy_service_queue(ferry_device *dev);

/* Marks tell that a command on the device's queue has ended without an event, which costs NVIDIA's driver 2.5 us.
 * Take a mark after enqueueing the command. Before any call that waits for the whole queue read fy_queue_latest, and
 * after it report that value to fy_queue_passed. */
uint64_t fy_queue_mark(ferry_device *dev);
uint64_t fy_queue_latest(const ferry_device *dev);
void fy_queue_passed(ferry_device *dev, uint64_t mark);
bool fy_queue_has_passed(const ferry_device *dev, uint64_t mark);

/* Makes later commands on `queue` follow the earlier ones, which takes a barrier if it is the device's and out of
 * order. Call it before each command that may go there, and before the caller's commands may use what one has moved. */
ferry_status fy_queue_order(const ferry_device *dev, cl_command_queue queue, ferry_error *err);

/* Waits for every command on the device's queue. */
ferry_status fy_queue_finish(ferry_device *dev, ferry_error *err);

/* Polls, which synchronises no memory. An event that cannot be asked counts as ended, so that a wait reports why. */
bool fy_event_has_ended(const ferry_device *dev, cl_event event);

/* For a call that is faster after a wait, but must not hang behind an event that its caller has yet to set. Polls
 * `event` of the device's queue, or with NULL everything on it. True if that has not ended within a second, and at once
 * if what held up an earlier call is still there. */
bool fy_queue_is_stalled(ferry_device *dev, cl_event event);

/* Waits for all of the events, and fails if any has. `action` is as for fy_cl. */
ferry_status fy_events_wait(const ferry_device *dev, cl_uint count, const cl_event *events, const char *action,
                            ferry_error *err);

/* Also refuses an event that has failed already, which some drivers would wait for forever. */
ferry_status fy_wait_list_check(const ferry_device *dev, const cl_event *events, uint32_t count, ferry_error *err);
