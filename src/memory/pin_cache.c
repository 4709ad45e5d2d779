#include "memory/pin_cache.h"

#include "base/exit.h"
#include "base/tuning.h"
#include "driver/call_hooks.h"
#include "driver/opencl_11.h"
#include "driver/workarounds.h"
#include "memory/pin_history.h"
#include "memory/registry.h"

#include <stdatomic.h>
#include <stdlib.h>

/* A USE_HOST_PTR buffer that no command ever uses. */
struct pin {
    uintptr_t start, end;
    uintptr_t key; /* of its history */
    struct fy_pin_client client;
    cl_mem mem;
    struct fy_host_range *range; /* NULL once it is doomed */
    uint64_t last_use, moved_bytes;
    bool is_unwatched; /* its maker answers for the memory, and evicts it */
    bool is_remapped;
    bool is_busy; /* a thread is creating or releasing `mem`, without the lock */
    struct pin *next;
};

static fy_mutex lock = FY_MUTEX_INIT;
static fy_cond settled = FY_COND_INIT;
static struct pin *pins;
static uint64_t clock_of_uses, changes_seen;
static enum { UNSTARTED, STARTING, STARTED } state;
static bool can_watch, has_fork_handlers;
static double hurry_from; /* before this time nothing is pinned at its first use */
static bool is_forked;    /* written only in a new child, while that has one thread */

/* Written under the lock, and read without it by before_driver_call. Sequentially consistent: a pin is counted before
 * it exists, and is counted as doomed before the monitor forgets the report that doomed it. */
static atomic_size_t pinned_bytes, doomed_bytes;

/* Nothing is pinned on Windows, and nothing there may touch this: mingw frees it before a thread's last destructors. */
static _Thread_local struct {
    bool is_inside; /* so this thread's own calls of the driver pass the hook */
    bool is_in_hook, has_met_hook;
    int cancellation;
    fy_signal_mask signals;
} self;

#define LOAD(counter) atomic_load_explicit(&(counter), memory_order_seq_cst)
#define ADD(counter, amount) atomic_fetch_add_explicit(&(counter), (size_t)(amount), memory_order_seq_cst)

/* Other threads wait for this one, so neither a signal handler nor a cancellation may stop it. False inside
 * the cache's own call of the driver, and in the child of a fork. */
static bool enter(void) {
    if (self.is_inside || is_forked)
        return false;
    fy_signals_block(&self.signals);
    self.cancellation = fy_cancellation_disable();
    self.is_inside = true;
    fy_mutex_lock(&lock);
    return true;
}

static void leave(void) {
    fy_mutex_unlock(&lock);
    self.is_inside = false;
    fy_cancellation_restore(self.cancellation);
    fy_signals_restore(&self.signals);
}

/* ---- Ending pins. From here on the lock is held, unless a function enters. ---- */

static bool lies_in(const struct pin *pin, uintptr_t start, uintptr_t end, cl_context context) {
    return pin->start < end && start < pin->end && (!context || pin->client.context == context);
}

static bool overlaps(const struct pin *pin, uintptr_t start, uintptr_t end) {
    return pin->range && lies_in(pin, start, end, NULL);
}

/* No call reaches the driver until a doomed pin is gone. Even one on other memory could meet it, through memory that
 * the driver allocates at the same addresses. */
static void doom(struct pin *pin) {
    if (pin->range)
        ADD(doomed_bytes, pin->end - pin->start);
    fy_registry_remove(&pin->range);
}

static void doom_remapped(uintptr_t start, uintptr_t end) {
    changes_seen++;
    for (struct pin *pin = pins; pin; pin = pin->next)
        if (overlaps(pin, start, end)) {
            size_t bytes = pin->end - pin->start;
            fy_pin_history_note_remap(fy_pin_history_of(pin->key, bytes), bytes, pin->moved_bytes);
            pin->is_remapped = true;
            doom(pin);
        }
}

/* The driver releases a pin only when all kernels have ended, and holds up other calls meanwhile. A program that frees
 * its arrays while kernels run could lose more overlap by that than short-lived pins gain. */
static void weigh_release(const struct pin *pin, double began) {
    double now = fy_seconds();
    double loss = now - began - (double)pin->moved_bytes / FY_RUN_DRIVER_BYTES_A_SECOND;
    if (loss < FY_PIN_STALL_SECONDS || !(pin->is_remapped || pin->is_unwatched) || pin->client.ignores_load)
        return;
    hurry_from = now + FY_PAUSE_PER_STALL * loss;
    fy_pin_history_back_off(fy_pin_history_of(pin->key, pin->end - pin->start), FY_PIN_REMAPPED);
}

static void destroy(struct pin *pin) {
    pin->is_busy = true;
    fy_mutex_unlock(&lock);
    double began = fy_seconds();
    /* The hook runs below the layers, which would take a call from there for one from a signal handler. */
    if (pin->mem && self.is_in_hook)
        fy_release_below_hooks(pin->mem);
    else if (pin->mem)
        pin->client.cl->clReleaseMemObject(pin->mem);
    fy_mutex_lock(&lock);
    weigh_release(pin, began);
    struct pin **link = &pins;
    while (*link != pin)
        link = &(*link)->next;
    *link = pin->next;
    ADD(doomed_bytes, pin->start - pin->end);
    ADD(pinned_bytes, pin->start - pin->end);
    free(pin);
    fy_cond_broadcast(&settled);
}

/* Returns once no pin is doomed. It may drop the lock. */
static void settle(void) {
    for (;;) {
        fy_monitor_drain(doom_remapped);
        struct pin *pin = LOAD(doomed_bytes) ? pins : NULL;
        while (pin && pin->range)
            pin = pin->next;
        if (!pin)
            return;
        if (pin->is_busy)
            fy_cond_wait(&settled, &lock);
        else
            destroy(pin);
    }
}

static void evict(uintptr_t start, uintptr_t end, cl_context context) {
    if (!LOAD(pinned_bytes) || !enter())
        return;
    for (struct pin *pin = pins; pin; pin = pin->next)
        if (lies_in(pin, start, end, context))
            doom(pin);
    settle();
    leave();
}

static uintptr_t end_of(const void *memory, size_t bytes) {
    return (uintptr_t)memory + fy_min(bytes, UINTPTR_MAX - (uintptr_t)memory);
}

void fy_pin_cache_evict(const void *memory, size_t bytes) {
    evict((uintptr_t)memory, end_of(memory, bytes), NULL);
}

void fy_pin_cache_release(cl_context context) {
    evict(0, UINTPTR_MAX, context);
}

size_t fy_pin_cache_bytes(void) {
    return LOAD(pinned_bytes);
}

/* ---- What keeps pins from going stale ---- */

static void before_driver_call(bool has_host_pointer, const void *lent, size_t lent_bytes) {
    self.has_met_hook = true;
    if (self.is_inside || !LOAD(pinned_bytes))
        return;
    fy_monitor_sync(has_host_pointer);
    if (!(lent_bytes || fy_monitor_has_changes() || LOAD(doomed_bytes)) || !enter())
        return;
    /* A second pin of the same memory would gain the program nothing, so its own takes the place of ours. One that is
     * being made stays: its thread may be in the hook of another copy of clferry, and wait there for this call. */
    for (struct pin *pin = pins; pin && lent_bytes; pin = pin->next)
        if (!pin->is_busy && overlaps(pin, (uintptr_t)lent, end_of(lent, lent_bytes)))
            doom(pin);
    self.is_in_hook = true;
    settle();
    self.is_in_hook = false;
    leave();
}

/* The pages of a stale pin cannot be freed, and the program may never call the driver again. */
static void *release_in_background(void *unused) {
    fy_thread_reserve_arena();
    for (;;) {
        fy_monitor_wait();
        fy_exit_hold();
        if (!fy_is_exiting() && enter()) {
            settle();
            leave();
        }
        fy_exit_release();
    }
    return unused;
}

/* The kernel copies pinned pages during a fork, and a driver that pins in the old way loses them to the child. */
static void before_fork(void) {
    if (!fy_is_exiting())
        fy_pin_cache_release(NULL);
}

static void in_child(void) {
    atomic_store_explicit(&pinned_bytes, 0, memory_order_seq_cst);
    is_forked = true;
}

static void add_fork_handlers(void) {
    has_fork_handlers = fy_on_fork(before_fork, before_fork, in_child) == 0;
}

/* Once the driver is in use. Ours call it, so they have to run before its own. */
static bool watch_forks(void) {
    static fy_once_flag once = FY_ONCE_INIT;
    fy_once(&once, add_fork_handlers);
    return has_fork_handlers;
}

/* Without the lock, which the handlers of a fork on another thread may be waiting for. */
static void start(void) {
    state = STARTING;
    fy_mutex_unlock(&lock);
    bool is_watching =
        watch_forks() && !fy_monitor_start() && fy_thread_start_detached("clferry-unpin", release_in_background, NULL);
    fy_mutex_lock(&lock);
    can_watch = is_watching;
    state = STARTED;
}

/* ---- Making pins ---- */

static bool is_in_use(const struct pin *pin) {
    return pin->is_busy || pin->is_unwatched || fy_registry_is_held(pin->range);
}

static bool has_room(const struct pin *made, size_t bytes, size_t count) {
    return bytes + (made->end - made->start) <= made->client.limit_bytes && count < FY_MOST_PINS;
}

/* A pin used since `made` was last seen stays, or a loop over more memory than fits would pin at every step. */
static bool can_make_room(const struct pin *made, uint64_t last_seen) {
    size_t bytes = 0;
    size_t count = 0;
    for (const struct pin *pin = pins; pin; pin = pin->next) {
        bool is_replaced = overlaps(pin, made->start, made->end);
        if (is_replaced && is_in_use(pin))
            return false;
        if (pin->range && !is_replaced && (is_in_use(pin) || pin->last_use > last_seen)) {
            bytes += pin->end - pin->start;
            count++;
        }
    }
    return has_room(made, bytes, count);
}

/* Dooms the pins that `made` replaces: those that it overlaps, and the least recently used until it fits. */
static void make_room(const struct pin *made) {
    for (;;) {
        struct pin *oldest = NULL;
        size_t count = 0;
        for (struct pin *pin = pins; pin; pin = pin->next) {
            if (overlaps(pin, made->start, made->end))
                doom(pin);
            count += pin->range != NULL;
            if (pin->range && !is_in_use(pin) && (!oldest || pin->last_use < oldest->last_use))
                oldest = pin;
        }
        if (!oldest || has_room(made, LOAD(pinned_bytes) - LOAD(doomed_bytes), count))
            return;
        doom(oldest);
    }
}

/* A transfer that spans two pins gains nothing, so one pin takes the place of all that it has a byte in common with. */
static void widen(struct pin *made) {
    uintptr_t start = made->start;
    uintptr_t end = made->end;
    for (const struct pin *pin = pins; pin; pin = pin->next)
        if (overlaps(pin, start, end)) {
            made->start = fy_min(made->start, pin->start);
            made->end = fy_max(made->end, pin->end);
        }
}

static enum fy_pin_outcome create(const struct pin *wanted, char *memory) {
    size_t bytes = wanted->end - wanted->start;
    struct pin *pin = malloc(sizeof *pin);
    struct fy_host_range *range;
    if (!pin || fy_registry_add(FY_HOST_CACHED, memory, bytes, pin, &range) != FERRY_OK) {
        free(pin);
        return FY_PIN_NEW;
    }
    *pin = *wanted;
    pin->range = range;
    pin->is_busy = true;
    pin->next = pins;
    pins = pin;
    ADD(pinned_bytes, bytes);
    fy_mutex_unlock(&lock);
    self.has_met_hook = false;
    cl_mem mem = pin->client.cl->clCreateBuffer(pin->client.context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, bytes,
                                                memory, NULL);
    fy_mutex_lock(&lock);
    pin->mem = mem;
    pin->is_busy = false;
    fy_cond_broadcast(&settled);

    enum fy_pin_outcome outcome = !mem ? FY_PIN_REFUSED : pin->is_unwatched ? FY_PIN_ONCE : FY_PIN_MADE;
    /* This call has shown whether the loader goes through the table that was patched. The monitor may have stopped,
     * and said so, before the pin was listed. */
    if (outcome == FY_PIN_MADE && (!self.has_met_hook || fy_monitor_failure())) {
        can_watch = false;
        outcome = FY_PIN_UNWATCHED;
    }
    if (!fy_outcome_is_pinned(outcome))
        doom(pin);
    else if (pin->range)
        fy_registry_set_pinned(pin->range, true, NULL);
    settle();
    return outcome;
}

static enum fy_pin_outcome pin_memory(struct pin own, char *memory, bool may_be_unwatched, uint64_t last_seen) {
    if (state == UNSTARTED)
        start();
    if (state == STARTING)
        return FY_PIN_NEW;
    bool may_watch = can_watch && !fy_monitor_failure();
    struct fy_memory_area mapping;
    if (!may_watch && !may_be_unwatched)
        return FY_PIN_UNWATCHED;
    if (!fy_mapping_of(memory, own.end - own.start, &mapping))
        return may_watch ? FY_PIN_NOT_ANONYMOUS : FY_PIN_UNWATCHED;
    /* Pinning a file's pages would dirty them all, and the driver pins none that are read-only. */
    if (!mapping.is_anonymous || !mapping.is_writable)
        return FY_PIN_NOT_ANONYMOUS;
    own.is_unwatched = !may_watch || !fy_monitor_watch(&mapping);
    if (own.is_unwatched && !may_be_unwatched)
        return FY_PIN_UNWATCHED;

    fy_monitor_sync(true);
    fy_monitor_drain(doom_remapped);
    struct pin wide = own;
    if (!own.is_unwatched)
        widen(&wide);
    if (wide.end - wide.start > own.client.limit_bytes)
        wide = own;
    if (!can_make_room(&wide, last_seen))
        return FY_PIN_FULL;
    make_room(&wide);
    uint64_t changes = changes_seen;
    settle();
    /* The caller answers only for its own range. The rest may have changed while no pin stood for it. */
    const struct pin *wanted = changes == changes_seen ? &wide : &own;
    return create(wanted, memory - (own.start - wanted->start));
}

static enum fy_pin_outcome use(const struct fy_pin_client *client, char *memory, size_t bytes, unsigned flags) {
    fy_monitor_drain(doom_remapped);
    clock_of_uses++;
    const struct fy_host_range *range = fy_registry_find(FY_HOST_CACHED, memory, 1);
    if (range && fy_region_covers(&range->region, memory, bytes)) {
        struct pin *pin = range->owner;
        pin->last_use = clock_of_uses;
        pin->moved_bytes += bytes;
        return pin->is_busy ? FY_PIN_NEW : FY_PIN_HIT;
    }
    if (flags & FY_PIN_HAS_GAPS)
        return FY_PIN_GAPS;

    uintptr_t start = (uintptr_t)memory;
    struct fy_pin_history *history = fy_pin_history_of(start, bytes);
    uint64_t last_seen = history->last_use;
    history->last_use = clock_of_uses;
    if (flags & FY_PIN_NO_RING && fy_seconds() < hurry_from)
        flags &= ~(unsigned)FY_PIN_NO_RING;
    if (fy_pin_history_skips(history, bytes, flags))
        return history->reason;
    struct pin own = {start, start + bytes, start, *client, .last_use = clock_of_uses, .moved_bytes = bytes};
    enum fy_pin_outcome outcome = pin_memory(own, memory, fy_pin_may_be_unwatched(bytes, flags), last_seen);
    /* The lock has been dropped, so the entry may have moved. One that was too new to displace a pin may next time. */
    if (!fy_outcome_is_pinned(outcome) && outcome != FY_PIN_NEW && (outcome != FY_PIN_FULL || last_seen))
        fy_pin_history_back_off(fy_pin_history_of(start, bytes), outcome);
    return outcome;
}

enum fy_pin_outcome fy_pin_cache_use(const struct fy_pin_client *client, const void *memory, size_t bytes,
                                     unsigned flags) {
    if (!client->limit_bytes || bytes < FY_SMALLEST_CACHED_PIN_BYTES)
        return FY_PIN_OFF;
    if (!FY_CAN_PIN_IN_PLACE)
        return FY_PIN_UNWATCHED;
    if (!enter())
        return FY_PIN_OFF;
    enum fy_pin_outcome outcome = use(client, (char *)memory, bytes, flags);
    leave();
    return outcome;
}

struct fy_pin_client fy_pin_client_for(const cl_icd_dispatch *cl, cl_context context, cl_device_id id,
                                       const struct fy_settings *settings) {
    size_t wanted_bytes = settings->pin_cache_bytes;
    char version[128] = "";
    if (fy_workarounds_of(cl, id).pins_at_creation)
        cl->clGetDeviceInfo(id, CL_DEVICE_VERSION, sizeof version, version, NULL);
    /* An older driver's dispatch table is too short to patch. */
    bool can_patch = fy_version_number(version) >= 30;
    bool gains = can_patch && (!wanted_bytes || wanted_bytes >= FY_SMALLEST_CACHED_PIN_BYTES);
    /* Now, before the program takes the address of a function. A pin checks later that all has worked. */
    if (gains) {
        fy_monitor_hook_libc();
        watch_forks();
    }
    /* Also without a cache, for the sake of migrations. */
    if (can_patch && FY_CAN_PIN_IN_PLACE && enter()) {
        fy_hook_driver_calls(context, before_driver_call);
        leave();
    }
    uint64_t share = fy_physical_memory_bytes() / FY_MEMORY_PER_PIN_CACHE;
    size_t limit = wanted_bytes ? wanted_bytes : share < PTRDIFF_MAX ? (size_t)share : PTRDIFF_MAX;
    return (struct fy_pin_client){cl, context, gains ? limit : 0, settings->ignores_load};
}
