#include "layer/run/deferred_writes.h"

#include "layer/run/host_memory.h"
#include "layer/run/mem_objects.h"
#include "layer/run/offload.h"
#include "layer/run/policy.h"
#include "layer/run/reentry.h"

#include <string.h>

_Atomic(struct fy_queue *) fy_deferring_queue;

/* Held, in a critical section, across calls of the driver that depend on no command of the program's. */
static fy_mutex lock = FY_MUTEX_INIT;
static atomic_bool is_stopped; /* relaxed: its writer takes the lock next */
static cl_event latest;
static uint64_t latest_turn;
static size_t used_bytes;
/* The cache pins no page of a file, and a library's zeroed data starts in one. So the largest page is left unused. */
static struct {
    char gap[64 * KiB];
    char bytes[FY_RUN_DEFERRED_BYTES];
} copies;

static void finish(void) {
    fy_critical_begin();
    fy_mutex_lock(&lock);
    if (latest) {
        fy_next.clWaitForEvents(1, &latest);
        fy_next.clReleaseEvent(latest);
    }
    latest = NULL;
    used_bytes = 0;
    atomic_store_explicit(&fy_deferring_queue, NULL, memory_order_release);
    fy_mutex_unlock(&lock);
    fy_critical_end();
}

void fy_deferred_writes_finish(void) {
    if (atomic_load_explicit(&fy_deferring_queue, memory_order_acquire) && fy_may_call_driver())
        finish();
}

void fy_deferred_writes_stop(void) {
    if (!atomic_exchange_explicit(&is_stopped, true, memory_order_relaxed) && fy_may_call_driver())
        finish();
}

/* The host could look into any other buffer without a command. */
static bool is_in_device_memory(cl_mem mem, size_t offset, size_t bytes) {
    const struct fy_mem_object *object = fy_mem_object_lock(mem);
    if (!object)
        return false;
    struct fy_buffer_key key = object->traits.key;
    bool is_unmapped = !object->mappings;
    fy_unlock();
    return is_unmapped && !(key.flags & CL_MEM_ALLOC_HOST_PTR) && offset <= key.bytes && bytes <= key.bytes - offset;
}

struct offer {
    const struct fy_pin_client *pins;
    enum fy_pin_outcome outcome;
};

static void offer_copies(void *argument) {
    struct offer *offer = argument;
    offer->outcome = fy_pin_cache_use(offer->pins, copies.bytes, sizeof copies.bytes, 0);
}

/* Without the lock, since pinning may wait for the program's kernels. A pin that is lost later only costs time. */
static bool pin_copies(const struct fy_queue *queue, uint64_t turn) {
    struct offer offer = {&queue->context->pins, FY_PIN_OFF};
    bool may_be_idle = atomic_load_explicit(&queue->ended, memory_order_acquire) == turn - 1 ||
                       atomic_load_explicit(&fy_deferring_queue, memory_order_acquire) == queue;
    if (may_be_idle && offer.pins->limit_bytes)
        fy_call_with_stack(offer_copies, &offer);
    return fy_outcome_is_pinned(offer.outcome);
}

static bool enqueue(const struct fy_request *request, struct fy_queue *queue, uint64_t turn) {
    const struct fy_queue *owner = atomic_load_explicit(&fy_deferring_queue, memory_order_relaxed);
    uint64_t ended = atomic_load_explicit(&queue->ended, memory_order_acquire);
    if (atomic_load_explicit(&is_stopped, memory_order_relaxed) || (owner && owner != queue) ||
        (ended != turn - 1 && !(owner && latest_turn == turn - 1)))
        return false;
    if (owner && ended >= latest_turn)
        used_bytes = 0;
    if (request->bytes > sizeof copies.bytes - used_bytes)
        return false;
    struct fy_request aside = *request;
    aside.host = memcpy(copies.bytes + used_bytes, request->host, request->bytes);
    cl_event event;
    if (fy_request_pass(&aside, CL_FALSE, &event) != CL_SUCCESS)
        return false;
    if (latest)
        fy_next.clReleaseEvent(latest);
    latest = event;
    latest_turn = turn;
    used_bytes += request->bytes;
    atomic_store_explicit(&fy_deferring_queue, queue, memory_order_release);
    return true;
}

bool fy_defer_write(const struct fy_request *request, struct fy_queue *queue, uint64_t turn) {
    if (atomic_load_explicit(&is_stopped, memory_order_relaxed) ||
        !fy_is_deferrable(request->type, request->bytes, request->blocks,
                          request->event || request->wait_count || request->wait_list) ||
        !request->host || !turn || !queue->is_in_order || !queue->context->defers_writes || fy_passthrough_reason() ||
        !fy_may_call_driver())
        return false;
    fy_critical_begin();
    bool is_deferred = is_in_device_memory(request->mem, request->offset, request->bytes) &&
                       !fy_host_memory_overlaps_svm(request->host, request->bytes) &&
                       (!fy_deferral_needs_pin(request->bytes) || pin_copies(queue, turn));
    if (is_deferred) {
        fy_mutex_lock(&lock);
        is_deferred = enqueue(request, queue, turn);
        fy_mutex_unlock(&lock);
    }
    fy_critical_end();
    return is_deferred;
}
