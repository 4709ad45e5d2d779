/* Reads and writes. One that gains waits for a marker in its place, and then moves on the spot. */
#include "layer/run/claims.h"
#include "layer/run/events.h"
#include "layer/run/host_memory.h"
#include "layer/run/offload.h"
#include "layer/run/ports.h"

/* For a marker that has nothing ahead of it. */
#define MARKER_SECONDS 50e-6

/* For earlier work that the driver's own non-blocking call is known to wait for too. */
#define MOST_PATIENCE_SECONDS 1.0

#define SPINNING_SECONDS 1e-3

/* Each wait in vain doubles the calls that pass without one, up to this. */
enum { MOST_CALLS_BETWEEN_WAITS = 63 };

enum { WIDEST_PIXEL_BYTES = 16 };

struct transfer {
    const struct fy_request *request;
    struct fy_queue *queue;
    struct fy_span span;
    struct fy_port *port;
    bool may_wait_for_good;
    double patience_seconds;    /* for the marker, otherwise */
    fy_blocking_score *unknown; /* what to measure if the call passes, or NULL */
    cl_event lead;              /* the marker */
    struct fy_claim claim;
    bool needs_concluding;
    enum fy_reason reason;
    cl_int code;
};

static bool poll_lead(const struct transfer *transfer) {
    double began = fy_seconds();
    while (fy_event_status(transfer->lead) > CL_COMPLETE) {
        double waited = fy_seconds() - began;
        if (waited > transfer->patience_seconds || transfer->claim.state != FY_CLAIM_WAITING || fy_standing_reason)
            return false;
        if (waited < SPINNING_SECONDS)
            fy_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
    return true;
}

static void wait_for_lead(void *argument) {
    struct transfer *transfer = argument;
    /* Polling alone does not synchronise memory, and NVIDIA's wait succeeds on a failed event. */
    if (fy_next.clWaitForEvents(1, &transfer->lead) != CL_SUCCESS || fy_event_status(transfer->lead) != CL_COMPLETE)
        transfer->reason = FY_PASS_DRIVER_ERROR;
}

static void back_off(const struct transfer *transfer) {
    struct fy_queue *queue = transfer->queue;
    if (transfer->reason != FY_PASS_QUEUE_BUSY) {
        queue->next_rest = 0;
    } else if (!transfer->unknown && !fy_is_forced && transfer->patience_seconds < MOST_PATIENCE_SECONDS) {
        queue->rest = queue->next_rest;
        queue->next_rest = (2 * queue->next_rest + 1) & MOST_CALLS_BETWEEN_WAITS;
    }
}

/* Completes a call that was enqueued without blocking, to keep its place. */
static void conclude_passed(void *argument) {
    struct transfer *transfer = argument;
    const struct fy_request *request = transfer->request;
    cl_event event = transfer->claim.event;
    if ((transfer->code = transfer->claim.code) != CL_SUCCESS)
        return;
    if (request->blocks)
        transfer->code = fy_next.clWaitForEvents(1, &event);
    if (request->event && transfer->code == CL_SUCCESS)
        *request->event = event;
    else
        fy_next.clReleaseEvent(event);
}

static void pass(void *argument) {
    struct transfer *transfer = argument;
    const struct fy_request *request = transfer->request;
    transfer->code = transfer->unknown ? fy_blocking_measure(transfer->unknown, request, transfer->span.bytes)
                                       : fy_request_pass(request, request->blocks, request->event);
}

static enum fy_reason move(struct transfer *transfer) {
    const struct fy_request *request = transfer->request;
    double began = fy_seconds();
    if (request->event && !fy_event_disguise(transfer->lead, request->type, request->blocks))
        return FY_PASS_NO_RESOURCES;
    enum fy_reason reason = fy_port_move(transfer->port, &transfer->span, request->blocks);
    if (!reason && request->event) {
        fy_event_set_duration(transfer->lead, fy_seconds() - began);
        *request->event = transfer->lead;
        transfer->lead = NULL;
    }
    return reason;
}

/* Ends the claim. The request passes if there is a reason or one turns up. Without one, this is an offloaded job. */
static void carry_out(void *argument) {
    struct transfer *transfer = argument;
    if (!transfer->reason && !transfer->may_wait_for_good) {
        if (poll_lead(transfer))
            wait_for_lead(transfer);
        else
            transfer->reason = FY_PASS_QUEUE_BUSY;
    }
    if (!fy_claim_hold(&transfer->claim)) {
        transfer->reason = FY_PASS_QUEUE_SHARED;
        transfer->needs_concluding = true;
        return;
    }
    bool is_working = !transfer->reason && !(transfer->reason = fy_work_begin());
    if (is_working)
        transfer->reason = move(transfer);
    /* A blocking call must not hold the queue while it may depend on the program. After an error it is made as it was,
     * for the driver's own code. */
    if (transfer->reason && transfer->request->blocks && !is_working && transfer->reason != FY_PASS_DRIVER_ERROR) {
        fy_claim_pass(transfer->queue, &transfer->claim);
        transfer->needs_concluding = true;
        return;
    }
    if (transfer->unknown && (transfer->reason != FY_PASS_QUEUE_BUSY || fy_event_status(transfer->lead) <= CL_COMPLETE))
        transfer->unknown = NULL;
    if (transfer->reason)
        pass(transfer);
    fy_claim_end(transfer->queue);
    if (is_working)
        fy_work_end();
}

/* This thread holds no more than a waiting claim while signals can reach it, and any other call settles that. */
static void follow_lead(struct transfer *transfer, uint64_t turn) {
    transfer->claim.request = transfer->request;
    if (!fy_claim_make(transfer->queue, &transfer->claim, turn))
        transfer->reason = FY_PASS_QUEUE_SHARED;
    else if (transfer->may_wait_for_good)
        fy_critical_suspend(wait_for_lead, transfer);
    else
        fy_queue_flush(transfer->queue);
    if (!fy_offload(carry_out, transfer)) {
        transfer->reason = FY_PASS_NO_RESOURCES;
        carry_out(transfer);
    }
    if (transfer->needs_concluding)
        fy_critical_suspend(conclude_passed, transfer);
    if (!transfer->may_wait_for_good)
        back_off(transfer);
    if (transfer->lead)
        fy_event_release(transfer->lead);
}

/* A driver need not check a marker's wait list as it does a transfer's; NVIDIA's hangs on another context's event. */
static bool has_sound_wait_list(const struct fy_request *request, cl_context context) {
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

/* Whether all that the request waits for is ahead of it in its own queue. */
static bool follows_its_queue(const struct fy_request *request) {
    for (cl_uint i = 0; i < request->wait_count; i++) {
        cl_command_queue owner = NULL;
        fy_next.clGetEventInfo(request->wait_list[i], CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &owner, NULL);
        if (owner != request->queue && fy_event_status(request->wait_list[i]) != CL_COMPLETE)
            return false;
    }
    return true;
}

/* A non-blocking call may wait only for what the driver's own has been seen to wait for. `reason` is the port's. */
static enum fy_reason judge_non_blocking(struct transfer *transfer, enum fy_reason reason) {
    const struct fy_request *request = transfer->request;
    struct fy_blocking_scores *scores =
        fy_blocking_find(fy_port_blocking(transfer->port), request->type, transfer->span.bytes);
    if (!fy_driver_blocks(&scores->any)) {
        if (!fy_blocking_is_known(&scores->any) && follows_its_queue(request))
            transfer->unknown = &scores->any;
        return reason ? reason : FY_PASS_ASYNCHRONOUS;
    }
    if (reason || !follows_its_queue(request))
        return reason ? reason : FY_PASS_QUEUE_BUSY;
    bool is_in_order = transfer->queue->is_in_order;
    transfer->patience_seconds =
        is_in_order && fy_driver_blocks(&scores->behind_work) ? MOST_PATIENCE_SECONDS : MARKER_SECONDS;
    if (is_in_order && !fy_blocking_is_known(&scores->behind_work))
        transfer->unknown = &scores->behind_work;
    return FY_NO_REASON;
}

static enum fy_reason judge(struct transfer *transfer) {
    const struct fy_request *request = transfer->request;
    struct fy_queue *queue = transfer->queue;
    if (!fy_request_span(request, queue->context->handle, &transfer->span))
        return FY_PASS_UNUSUAL;
    if (fy_is_small(transfer->span.bytes))
        return FY_PASS_SMALL;
    enum fy_reason reason =
        fy_port_judge(queue->context, queue->device, &transfer->span, request->blocks, &transfer->port);
    if (reason == FY_PASS_NO_GAIN)
        queue->smallest_gain_bytes = fy_port_smallest_gain(transfer->port);
    if (reason && reason != FY_PASS_WARMING_UP)
        return reason;
    if (!has_sound_wait_list(request, queue->context->handle))
        return FY_PASS_UNUSUAL;

    /* Out of order, a marker without a wait list waits for more than the transfer would. */
    transfer->may_wait_for_good = request->blocks && (request->wait_count || queue->is_in_order);
    transfer->patience_seconds =
        (double)transfer->span.bytes / FY_DRIVER_BYTES_A_SECOND + (fy_is_forced ? FY_FORCED_PATIENCE_SECONDS : 0);
    if (!request->blocks && !fy_is_forced)
        reason = judge_non_blocking(transfer, reason);
    if (reason || transfer->may_wait_for_good || queue->rest <= 0)
        return reason;
    queue->rest--;
    transfer->unknown = NULL;
    return FY_PASS_QUEUE_BUSY;
}

/* False if the driver has yet to get the request. */
static bool lead_and_follow(struct transfer *transfer, uint64_t turn) {
    const struct fy_request *request = transfer->request;
    fy_port_prepare(transfer->port, &transfer->span);
    /* As an enqueued command would, so that another thread may release the object meanwhile. */
    bool is_retained = fy_next.clRetainMemObject(request->mem) == CL_SUCCESS;
    bool has_lead =
        is_retained && fy_next.clEnqueueMarkerWithWaitList(request->queue, request->wait_count, request->wait_list,
                                                           &transfer->lead) == CL_SUCCESS;
    if (has_lead) {
        follow_lead(transfer, turn);
    } else {
        transfer->reason = is_retained ? FY_PASS_UNUSUAL : FY_PASS_DRIVER_ERROR;
        transfer->unknown = NULL;
    }
    if (is_retained)
        fy_next.clReleaseMemObject(request->mem);
    return has_lead;
}

static cl_int accelerate(const struct fy_request *request, struct fy_queue *queue, uint64_t turn) {
    struct transfer transfer = {.request = request, .queue = queue};
    struct fy_context *context = queue->context;
    fy_critical_begin();
    fy_lock();
    queue->pins++;
    context->calls++;
    fy_unlock();
    if ((transfer.reason = judge(&transfer)) || !lead_and_follow(&transfer, turn))
        fy_critical_suspend(pass, &transfer);
    if (transfer.reason)
        fy_count(transfer.reason, 1);
    else
        fy_count_accelerated(transfer.span.bytes);
    fy_context_end_call(context);
    fy_queue_unpin(queue);
    fy_critical_end();
    return transfer.code;
}

/* What can be told without asking the driver anything. */
static enum fy_reason screen(const struct fy_request *request, size_t most_bytes, const struct fy_queue *queue,
                             uint64_t turn) {
    enum fy_reason reason = fy_is_small(most_bytes) ? FY_PASS_SMALL : fy_passthrough_reason();
    if (reason)
        return reason;
    if (!queue)
        return request->queue ? FY_PASS_UNSEEN_WORK : FY_PASS_UNUSUAL;
    if (most_bytes < queue->smallest_gain_bytes)
        return FY_PASS_NO_GAIN;
    if (request->bytes && fy_passes_as_pinned(request->host, request->bytes))
        return FY_PASS_PINNED;
    bool is_alone = turn && !atomic_load_explicit(&queue->is_contended, memory_order_relaxed);
    return is_alone ? FY_NO_REASON : FY_PASS_QUEUE_SHARED;
}

static cl_int submit(const struct fy_request *request, size_t most_bytes) {
    uint64_t turn = 0;
    struct fy_queue *queue = fy_queue_enter(request->queue, request->blocks, &turn);
    bool is_in_order = queue && queue->is_in_order;
    enum fy_reason reason = screen(request, most_bytes, queue, turn);
    if (reason)
        fy_count(reason, 1);
    cl_int code = reason ? fy_request_pass(request, request->blocks, request->event) : accelerate(request, queue, turn);
    /* An OpenCL 1.2 driver may return from a blocking write as soon as it has copied the source. */
    if (turn && code == CL_SUCCESS && request->blocks && fy_request_reads(request) && is_in_order)
        fy_queue_cover(queue, turn);
    fy_queue_leave(queue);
    if (request->blocks)
        fy_relay_drain();
    return code;
}

static size_t volume(fy_sizes region) {
    return region ? region[0] * region[1] * region[2] : 0;
}

#define SUBMIT(type, most_bytes, ...)                                                                               \
    submit(&(struct fy_request){type, queue, mem, blocks, (void *)host, __VA_ARGS__, wait_count, wait_list, event}, \
           most_bytes)

#define DEFINE_LINE(name, type, pointer)                                             \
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

DEFINE_LINE(read_buffer, CL_COMMAND_READ_BUFFER, void *)
DEFINE_LINE(write_buffer, CL_COMMAND_WRITE_BUFFER, const void *)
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
