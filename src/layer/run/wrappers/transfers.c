/* Reads and writes. `dispatch` chooses among a deferred write, the pin cache, the engine and the driver alone. */
#include "layer/run/aligned_read.h"
#include "layer/run/deferred_writes.h"
#include "layer/run/host_memory.h"
#include "layer/run/pins.h"
#include "layer/run/transfer.h"
#include "layer/run/wrappers/wrappers.h"

enum { WIDEST_PIXEL_BYTES = 16 };

/* A driver need not check a marker's wait list as it does a transfer's; NVIDIA's hangs on another context's event. */
static bool has_valid_wait_list(const struct fy_request *request, cl_context context) {
    if (!request->wait_count != !request->wait_list)
        return false;
    for (cl_uint i = 0; i < request->wait_count; i++) {
        cl_event event = request->wait_list[i];
        cl_context owner = NULL;
        if (!event || fy_next.clGetEventInfo(event, CL_EVENT_CONTEXT, sizeof(cl_context), &owner, NULL) != CL_SUCCESS ||
            owner != context || fy_event_status(event) < 0)
            return false;
    }
    return true;
}

/* One that is older than a layer that has joined late has not been counted. */
static bool waits_for_user_event(const struct fy_request *request) {
    for (cl_uint i = 0; fy_is_late && i < request->wait_count; i++) {
        cl_command_type type = 0;
        fy_next.clGetEventInfo(request->wait_list[i], CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL);
        if (type == CL_COMMAND_USER && fy_event_status(request->wait_list[i]) != CL_COMPLETE)
            return true;
    }
    return false;
}

static bool waits_only_on_own_queue(const struct fy_request *request) {
    for (cl_uint i = 0; i < request->wait_count; i++) {
        cl_command_queue owner = NULL;
        fy_next.clGetEventInfo(request->wait_list[i], CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &owner, NULL);
        if (owner != request->queue && fy_event_status(request->wait_list[i]) != CL_COMPLETE)
            return false;
    }
    return true;
}

static bool follows_only_transfers(const struct fy_run_transfer *transfer) {
    const struct fy_queue *queue = transfer->queue;
    uint64_t previous = transfer->turn - 1;
    return queue->is_in_order && !transfer->request->wait_count &&
           (previous == queue->latest_idle_transfer ||
            previous == atomic_load_explicit(&queue->ended, memory_order_relaxed));
}

/* A non-blocking call may wait only for what the driver's own has been seen to wait for. `reason` is the engine's. */
static enum fy_reason check_non_blocking(struct fy_run_transfer *transfer, enum fy_reason reason) {
    const struct fy_request *request = transfer->request;
    struct fy_blocking_scores *scores =
        fy_blocking_find(fy_engines_blocking(transfer->device), request->type, transfer->span.bytes);
    if (!fy_driver_blocks(&scores->any)) {
        if (!fy_blocking_is_known(&scores->any) && waits_only_on_own_queue(request))
            transfer->to_score = &scores->any;
        return reason ? reason : FY_PASS_ASYNCHRONOUS;
    }
    if (reason || !waits_only_on_own_queue(request))
        return reason ? reason : FY_PASS_QUEUE_BUSY;
    bool is_in_order = transfer->queue->is_in_order;
    bool blocks_behind_work = is_in_order && fy_driver_blocks(&scores->behind_work);
    /* On a busy machine the marker of an idle queue is slow too, which says nothing of calls behind work. */
    bool is_idle = follows_only_transfers(transfer);
    transfer->timeout_seconds =
        blocks_behind_work || is_idle ? FY_RUN_MARKER_BEHIND_WORK_SECONDS : FY_RUN_MARKER_SECONDS;
    if (is_in_order && !is_idle && !fy_blocking_is_known(&scores->behind_work))
        transfer->to_score = &scores->behind_work;
    return FY_NO_REASON;
}

/* Fills in the decision. Returns why the call passes through, or FY_NO_REASON for the engine. */
static enum fy_reason decide(struct fy_run_transfer *transfer) {
    const struct fy_request *request = transfer->request;
    struct fy_queue *queue = transfer->queue;
    if (!fy_request_span(request, queue->context->handle, &transfer->span))
        return FY_PASS_UNUSUAL;
    /* What stands in for a marker in OpenCL 1.1 would hold up later commands. */
    if (queue->context->lacks_opencl_12 && !queue->is_in_order)
        return FY_PASS_UNUSUAL;
    if (fy_is_small(transfer->span.bytes))
        return FY_PASS_SMALL;
    enum fy_reason reason =
        fy_engines_check(queue->context, queue->device, &transfer->span, request->blocks, &transfer->device);
    if (reason == FY_PASS_NO_GAIN)
        atomic_store_explicit(&queue->smallest_gain_bytes, fy_engines_smallest_gain(transfer->device),
                              memory_order_relaxed);
    /* The calls of the warm-up are scored too. */
    if (reason && reason != FY_PASS_WARMING_UP)
        return reason;
    if (!has_valid_wait_list(request, queue->context->handle))
        return FY_PASS_UNUSUAL;
    if (waits_for_user_event(request))
        return FY_PASS_USER_EVENT;

    /* Out of order, a marker without a wait list waits for more than the transfer would. */
    transfer->may_block = request->blocks && (request->wait_count || queue->is_in_order);
    transfer->timeout_seconds = fy_timeout((double)transfer->span.bytes / FY_RUN_DRIVER_BYTES_A_SECOND);
    if (!request->blocks && !fy_is_forced)
        reason = check_non_blocking(transfer, reason);
    if (reason || transfer->may_block || !queue->backoff)
        return reason;
    queue->backoff--;
    transfer->to_score = NULL;
    return FY_PASS_QUEUE_BUSY;
}

static cl_int decide_and_run(const struct fy_request *request, struct fy_queue *queue, uint64_t turn) {
    struct fy_run_transfer transfer = {.request = request, .queue = queue, .turn = turn};
    fy_critical_begin();
    fy_lock();
    queue->references++;
    queue->context->references++;
    fy_unlock();
    transfer.reason = decide(&transfer);
    if (follows_only_transfers(&transfer))
        queue->latest_idle_transfer = turn;
    cl_int code = fy_run_transfer(&transfer);
    fy_context_put_with_queue(queue);
    fy_critical_end();
    return code;
}

/* The reasons to pass that need no query of the driver. Small calls end here, without a lock or a system call. */
static enum fy_reason precheck(const struct fy_request *request, size_t most_bytes, const struct fy_queue *queue,
                               uint64_t turn) {
    enum fy_reason reason = fy_is_small(most_bytes) ? FY_PASS_SMALL : fy_passthrough_reason();
    if (reason)
        return reason;
    if (!queue)
        return request->queue ? FY_PASS_UNSEEN_WORK : FY_PASS_UNUSUAL;
    if (most_bytes < atomic_load_explicit(&queue->smallest_gain_bytes, memory_order_relaxed))
        return FY_PASS_NO_GAIN;
    if (request->bytes && fy_host_memory_is_pinned(request->host, request->bytes))
        return FY_PASS_PINNED;
    bool is_alone = turn && !atomic_load_explicit(&queue->is_contended, memory_order_relaxed);
    return is_alone ? FY_NO_REASON : FY_PASS_QUEUE_SHARED;
}

/* False if the request has yet to be made. Not inlined, to keep its span off the stack of other calls. */
static __attribute__((noinline)) bool pass_if_cached(const struct fy_request *request, struct fy_queue *queue,
                                                     uint64_t turn, cl_int *code) {
    const struct fy_context *context = queue->context;
    struct fy_span span;
    if (fy_passthrough_reason() || !fy_may_call_driver() || !fy_request_span(request, context->handle, &span))
        return false;
    enum fy_pin_outcome outcome = fy_pins_use(context, &span, request->blocks);
    if (!fy_outcome_is_pinned(outcome))
        return false;
    if (!fy_read_aligned(request, &span, queue, turn, code))
        *code = fy_request_pass(request, request->blocks, request->event);
    if (outcome == FY_PIN_ONCE)
        fy_pin_cache_evict(span.host, fy_span_host_extent(&span));
    if (*code == CL_SUCCESS)
        fy_count_cached(span.bytes);
    else
        fy_count(FY_PASS_DRIVER_ERROR, 1);
    return true;
}

static cl_int dispatch(const struct fy_request *request, size_t most_bytes, struct fy_queue *queue, uint64_t turn) {
    cl_int code = CL_SUCCESS;
    if (queue && fy_defer_write(request, queue, turn)) {
        fy_count_accelerated(request->bytes);
        fy_count(FY_DEFERRED_WRITES, 1);
        return code;
    }
    if (queue && most_bytes >= FY_SMALLEST_CACHED_PIN_BYTES && queue->context->pins.limit_bytes &&
        pass_if_cached(request, queue, turn, &code))
        return code;
    enum fy_reason reason = precheck(request, most_bytes, queue, turn);
    if (queue && !reason)
        return decide_and_run(request, queue, turn);
    fy_count(reason, 1);
    return fy_request_pass(request, request->blocks, request->event);
}

static cl_int submit(const struct fy_request *request, size_t most_bytes) {
    uint64_t turn = 0;
    struct fy_queue *queue = fy_queue_enter(request->queue, request->blocks, &turn);
    bool is_in_order = queue && queue->is_in_order;
    cl_int code = dispatch(request, most_bytes, queue, turn);
    /* Only reads: an OpenCL 1.2 driver may return from a blocking write as soon as it has copied the source. */
    if (turn && code == CL_SUCCESS && request->blocks && fy_request_reads(request) && is_in_order)
        fy_queue_end_calls(queue, turn);
    fy_queue_leave(queue);
    if (request->blocks)
        fy_callbacks_drain();
    return code;
}

static size_t volume(fy_sizes region) {
    return region ? region[0] * region[1] * region[2] : 0;
}

#define SUBMIT(type, most_bytes, ...)                                                                               \
    submit(&(struct fy_request){type, queue, mem, blocks, (void *)host, __VA_ARGS__, wait_count, wait_list, event}, \
           most_bytes)

#define DEFINE_LINEAR(name, type, pointer)                                           \
    static cl_int name(TARGET, size_t offset, size_t bytes, pointer host, WAITS) {   \
        return SUBMIT(type, bytes, offset, bytes, NULL, NULL, NULL, {0, 0}, {0, 0}); \
    }
#define DEFINE_RECTANGLE(name, type, pointer)                                                                         \
    static cl_int name(TARGET, fy_sizes origin, fy_sizes host_origin, fy_sizes region, size_t row, size_t slice,      \
                       size_t host_row, size_t host_slice, pointer host, WAITS) {                                     \
        return SUBMIT(type, volume(region), 0, 0, origin, host_origin, region, {row, slice}, {host_row, host_slice}); \
    }
#define DEFINE_IMAGE(name, type, pointer)                                                                           \
    static cl_int name(TARGET, fy_sizes origin, fy_sizes region, size_t row, size_t slice, pointer host, WAITS) {   \
        return SUBMIT(type, WIDEST_PIXEL_BYTES * volume(region), 0, 0, origin, NULL, region, {0, 0}, {row, slice}); \
    }

DEFINE_LINEAR(read_buffer, CL_COMMAND_READ_BUFFER, void *)
DEFINE_LINEAR(write_buffer, CL_COMMAND_WRITE_BUFFER, const void *)
DEFINE_RECTANGLE(read_rectangle, CL_COMMAND_READ_BUFFER_RECT, void *)
DEFINE_RECTANGLE(write_rectangle, CL_COMMAND_WRITE_BUFFER_RECT, const void *)
DEFINE_IMAGE(read_image, CL_COMMAND_READ_IMAGE, void *)
DEFINE_IMAGE(write_image, CL_COMMAND_WRITE_IMAGE, const void *)

void fy_wrap_transfers(cl_icd_dispatch *table) {
    table->clEnqueueReadBuffer = read_buffer;
    table->clEnqueueWriteBuffer = write_buffer;
    table->clEnqueueReadBufferRect = read_rectangle;
    table->clEnqueueWriteBufferRect = write_rectangle;
    table->clEnqueueReadImage = read_image;
    table->clEnqueueWriteImage = write_image;
}
