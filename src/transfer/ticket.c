#include "transfer/ticket.h"

#include "base/exit.h"

#include <stdlib.h>

/* The queues are in-order, so the last event on each stands for all of a ticket's commands there. */
enum { ON_DEVICE_QUEUE = FY_DIRECTIONS, QUEUES };

struct ferry_ticket {
    ferry_device *dev;
    enum fy_lane lane;
    struct fy_lane_state *lane_state; /* NULL while all its work is on the device's queue */
    atomic_size_t handles;            /* dropped with acquire-release, since the last one destroys the ticket */
    cl_event last_events[QUEUES];

    fy_mutex lock;
    fy_cond job_ended;
    size_t jobs; /* that a work queue has yet to finish */
    ferry_error failure;
    atomic_bool is_decided; /* set with release, after which `failure` is read without the lock */

    bool follows_queue, has_marker, has_staged, follows_ticket;
    uint32_t wait_count;
    cl_event dependencies[]; /* the wait list, then the marker */
};

/* A part of a ticket that a work queue runs: one of a transfer, the wait for an earlier ticket, and a last step. */
struct job {
    struct fy_work_item item; /* first, so that an item is its job */
    ferry_ticket *ticket;
    struct fy_span span;
    cl_event user_event; /* if set, the transfer's end is reported there too */
    ferry_ticket *earlier;
    fy_ticket_step *step;
    void *argument;
};

static bool is_decided(const ferry_ticket *ticket) {
    return atomic_load_explicit(&ticket->is_decided, memory_order_acquire);
}

static cl_uint dependency_count(const ferry_ticket *ticket) {
    return ticket->wait_count + ticket->has_marker;
}

static ferry_status await_dependencies(const ferry_ticket *ticket, ferry_error *err) {
    return fy_events_wait(ticket->dev, dependency_count(ticket), ticket->dependencies,
                          "complete what the transfer waits for", err);
}

static void destroy(ferry_ticket *ticket) {
    ferry_device *dev = ticket->dev;
    for (cl_uint i = 0; i < dependency_count(ticket); i++)
        dev->cl->clReleaseEvent(ticket->dependencies[i]);
    for (int i = 0; i < QUEUES; i++)
        if (ticket->last_events[i])
            dev->cl->clReleaseEvent(ticket->last_events[i]);
    if (ticket->lane_state)
        fy_lane_release(&dev->engine->lanes, ticket->lane, ticket->lane_state);
    fy_cond_destroy(&ticket->job_ended);
    fy_mutex_destroy(&ticket->lock);
    free(ticket);
    fy_device_release(dev);
}

ferry_status fy_ticket_create(ferry_device *dev, enum fy_lane lane, const cl_event *wait_list, uint32_t wait_count,
                              bool follows_queue, ferry_ticket **ticket, ferry_error *err) {
    size_t bytes = sizeof **ticket + ((size_t)wait_count + 1) * sizeof(cl_event);
    ferry_ticket *made = calloc(1, bytes);
    if (!made)
        return fy_no_host_memory(bytes, err);
    made->dev = fy_device_retain(dev);
    made->lane = lane;
    made->follows_queue = follows_queue;
    atomic_init(&made->handles, 1);
    fy_mutex_init(&made->lock);
    fy_cond_init(&made->job_ended);
    for (; made->wait_count < wait_count; made->wait_count++) {
        cl_event event = wait_list[made->wait_count];
        ferry_status status = fy_cl(dev->cl->clRetainEvent(event), "retain an event of the wait list", err);
        if (status != FERRY_OK) {
            destroy(made);
            return status;
        }
        made->dependencies[made->wait_count] = event;
    }
    *ticket = made;
    return FERRY_OK;
}

ferry_ticket *fy_ticket_share(ferry_ticket *ticket) {
    atomic_fetch_add_explicit(&ticket->handles, 1, memory_order_relaxed);
    return ticket;
}

static ferry_status flush(const ferry_ticket *ticket, cl_command_queue queue, ferry_error *err) {
    return fy_cl(ticket->dev->cl->clFlush(queue), "flush a queue", err);
}

static ferry_status enqueue_marker(const ferry_ticket *ticket, cl_event *event, ferry_error *err) {
    const ferry_device *dev = ticket->dev;
    return fy_cl(dev->cl->clEnqueueMarkerWithWaitList(dev->queue, 0, NULL, event), "enqueue a marker", err);
}

/* For work that runs off the device's queue. */
static ferry_status depend_on_queue(ferry_ticket *ticket, ferry_error *err) {
    if (!ticket->follows_queue || ticket->has_marker)
        return FERRY_OK;
    FY_TRY(enqueue_marker(ticket, &ticket->dependencies[ticket->wait_count], err));
    ticket->has_marker = true;
    return flush(ticket, ticket->dev->queue, err);
}

static ferry_status enter_lane(ferry_ticket *ticket, ferry_error *err) {
    if (ticket->lane_state)
        return FERRY_OK;
    return fy_lane_acquire(&ticket->dev->engine->lanes, ticket->lane, &ticket->lane_state, err);
}

static void set_last_event(ferry_ticket *ticket, int which, cl_event event) {
    if (ticket->last_events[which])
        ticket->dev->cl->clReleaseEvent(ticket->last_events[which]);
    ticket->last_events[which] = event;
}

ferry_status fy_ticket_cover_queue(ferry_ticket *ticket, ferry_error *err) {
    cl_event event;
    FY_TRY(enqueue_marker(ticket, &event, err));
    set_last_event(ticket, ON_DEVICE_QUEUE, event);
    return flush(ticket, ticket->dev->queue, err);
}

bool fy_ticket_depends_on_queue(const ferry_ticket *ticket) {
    return ticket->has_marker;
}

ferry_status fy_ticket_precede_queue(ferry_ticket *ticket, bool *is_ordered, ferry_error *err) {
    const ferry_device *dev = ticket->dev;
    *is_ordered = !ticket->has_staged;
    if (!*is_ordered || !ticket->last_events[FY_TO_DEVICE])
        return FERRY_OK;
    return fy_cl(dev->cl->clEnqueueBarrierWithWaitList(dev->queue, 1, &ticket->last_events[FY_TO_DEVICE], NULL),
                 "enqueue a barrier", err);
}

/* Only for flows. After a failure between the two commands the first has to be waited for, and a caller's own ticket
 * may be behind an event that the caller has yet to set. */
static bool may_align(const ferry_ticket *ticket) {
    return ticket->lane == FY_LANE_FLOWS && !ticket->dev->profile.zero_copy;
}

static ferry_status add_command(ferry_ticket *ticket, const struct fy_span *span, enum fy_route route,
                                ferry_error *err) {
    ferry_device *dev = ticket->dev;
    cl_event event;
    struct fy_command command = {.queue = dev->queue, .event = &event};
    /* A wait list on the device's queue would hold up the caller's later commands. */
    bool stays_on_queue = span->bytes < FY_SMALLEST_OVERLAP_BYTES && ticket->follows_queue && !ticket->wait_count;
    if (!stays_on_queue) {
        FY_TRY(enter_lane(ticket, err));
        FY_TRY(fy_lane_queue(&dev->engine->lanes, ticket->lane_state, span->direction, &command.queue, err));
        FY_TRY(depend_on_queue(ticket, err));
        command.wait_count = dependency_count(ticket);
        command.wait_list = command.wait_count ? ticket->dependencies : NULL;
    }
    struct fy_span parts[2];
    bool is_cut = may_align(ticket) && fy_span_align_download(span, FY_SMALLEST_ALIGNED_DOWNLOAD_BYTES, parts);
    for (size_t i = 0; i < (is_cut ? 2 : 1); i++) {
        FY_TRY(fy_move_with(dev, is_cut ? &parts[i] : span, route, command, err));
        set_last_event(ticket, stays_on_queue ? ON_DEVICE_QUEUE : (int)span->direction, event);
    }
    return flush(ticket, command.queue, err);
}

static void count_jobs(ferry_ticket *ticket, int change, const ferry_error *failure) {
    fy_mutex_lock(&ticket->lock);
    ticket->jobs += (size_t)change;
    if (failure && !ticket->failure.status)
        ticket->failure = *failure;
    fy_cond_broadcast(&ticket->job_ended);
    fy_mutex_unlock(&ticket->lock);
}

static bool has_failed(ferry_ticket *ticket) {
    fy_mutex_lock(&ticket->lock);
    bool result = ticket->failure.status;
    fy_mutex_unlock(&ticket->lock);
    return result;
}

static ferry_status run_job(struct job *job, ferry_error *err) {
    ferry_ticket *ticket = job->ticket;
    ferry_device *dev = ticket->dev;
    if (job->earlier)
        return ferry_ticket_wait(&job->earlier, err);
    if (job->step) {
        FY_TRY(
            fy_events_wait(dev, 1, &ticket->last_events[ON_DEVICE_QUEUE], "complete the commands on the queue", err));
        return job->step(job->argument, err);
    }
    FY_TRY(await_dependencies(ticket, err));
    /* After a failed download the host's bytes must not be uploaded. */
    if (has_failed(ticket))
        return FERRY_OK;
    return fy_move_with(dev, &job->span, FY_ROUTE_STAGED, (struct fy_command){.queue = NULL}, err);
}

/* Holds no handle: no handle can end before this does, so the work queue never has to close its own device. */
static void run_and_free_job(struct fy_work_item *item) {
    struct job *job = (struct job *)item;
    ferry_ticket *ticket = job->ticket;
    ferry_error failure;
    ferry_status status = run_job(job, &failure);
    const cl_icd_dispatch *cl = ticket->dev->cl;
    if (job->span.mem)
        cl->clReleaseMemObject(job->span.mem);
    if (job->user_event) {
        cl_int state = status == FERRY_OK ? CL_COMPLETE : failure.cl_code < 0 ? failure.cl_code : CL_OUT_OF_RESOURCES;
        /* Commands wait for it, so a refusal is worth a second try. */
        if (cl->clSetUserEventStatus(job->user_event, state) != CL_SUCCESS)
            cl->clSetUserEventStatus(job->user_event, state);
        cl->clReleaseEvent(job->user_event);
    }
    free(job);
    fy_exit_release();
    count_jobs(ticket, -1, status == FERRY_OK ? NULL : &failure);
}

static ferry_status submit(ferry_ticket *ticket, struct job work, ferry_error *err) {
    const ferry_device *dev = ticket->dev;
    if (dev->caps.workarounds.needs_one_thread)
        return fy_fail(err, FERRY_UNSUPPORTED, "%s takes calls from one thread at a time", dev->caps.platform);
    FY_TRY(enter_lane(ticket, err));
    FY_TRY(fy_exit_watch(err));
    struct job *job = malloc(sizeof *job);
    if (!job)
        return fy_no_host_memory(sizeof *job, err);
    *job = work;
    job->item.run = run_and_free_job;
    job->ticket = ticket;
    count_jobs(ticket, 1, NULL);
    fy_exit_hold();
    /* What has to follow the wait for an earlier ticket takes the same work queue. */
    enum fy_direction worker = work.span.mem && !ticket->follows_ticket ? work.span.direction : FY_TO_DEVICE;
    ferry_status status = fy_work_queue_submit(&ticket->lane_state->work_queues[worker], &job->item, err);
    if (status != FERRY_OK) {
        free(job);
        fy_exit_release();
        count_jobs(ticket, -1, NULL);
    }
    return status;
}

ferry_status fy_ticket_follow(ferry_ticket *ticket, ferry_ticket *earlier, ferry_error *err) {
    FY_TRY(submit(ticket, (struct job){.earlier = earlier}, err));
    ticket->follows_ticket = true;
    return FERRY_OK;
}

ferry_status fy_ticket_finish_with(ferry_ticket *ticket, fy_ticket_step *step, void *argument, ferry_error *err) {
    return submit(ticket, (struct job){.step = step, .argument = argument}, err);
}

static ferry_status add_staged(ferry_ticket *ticket, const struct fy_span *span, cl_event user_event,
                               ferry_error *err) {
    /* As with any non-blocking command, the caller may release the cl_mem straight away. */
    FY_TRY(fy_cl(ticket->dev->cl->clRetainMemObject(span->mem), "retain the cl_mem", err));
    ferry_status status = submit(ticket, (struct job){.span = *span, .user_event = user_event}, err);
    if (status != FERRY_OK)
        ticket->dev->cl->clReleaseMemObject(span->mem);
    ticket->has_staged |= status == FERRY_OK;
    return status;
}

/* Only a work queue can wait for a ticket, or keep the driver from such a source until its dependencies have ended. */
static bool must_wait_on_thread(const ferry_ticket *ticket, const struct fy_span *span, enum fy_route route) {
    return ticket->follows_ticket ||
           ((ticket->follows_queue || ticket->wait_count) && fy_would_be_read_early(ticket->dev, span, route));
}

static ferry_status add_with_user_event(ferry_ticket *ticket, const struct fy_span *span, cl_event *event,
                                        ferry_error *err) {
    const cl_icd_dispatch *cl = ticket->dev->cl;
    FY_TRY(depend_on_queue(ticket, err));
    cl_int code;
    cl_event made = cl->clCreateUserEvent(ticket->dev->context, &code);
    FY_TRY(fy_cl(code, "create an event", err));
    ferry_status status = fy_cl(cl->clRetainEvent(made), "retain an event", err);
    if (status == FERRY_OK && (status = add_staged(ticket, span, made, err)) != FERRY_OK)
        cl->clReleaseEvent(made);
    if (status == FERRY_OK)
        *event = made;
    else
        cl->clReleaseEvent(made);
    return status;
}

ferry_status fy_ticket_add_with_event(ferry_ticket *ticket, const struct fy_span *span, enum fy_route route,
                                      cl_event *event, ferry_error *err) {
    if (must_wait_on_thread(ticket, span, route))
        return add_with_user_event(ticket, span, event, err);
    FY_TRY(add_command(ticket, span, route, err));
    cl_event last = ticket->last_events[ticket->lane_state ? (int)span->direction : ON_DEVICE_QUEUE];
    FY_TRY(fy_cl(ticket->dev->cl->clRetainEvent(last), "retain an event", err));
    *event = last;
    return FERRY_OK;
}

ferry_status fy_ticket_add(ferry_ticket *ticket, const struct fy_span *span, ferry_error *err) {
    enum fy_route route = fy_choose_route(ticket->dev, span);
    bool needs_thread = must_wait_on_thread(ticket, span, route);
    if (needs_thread || route == FY_ROUTE_STAGED) {
        ferry_error refusal;
        FY_TRY(depend_on_queue(ticket, err));
        ferry_status status = add_staged(ticket, span, NULL, needs_thread ? err : &refusal);
        if (status == FERRY_OK || needs_thread)
            return status;
        fy_fallback(ticket->dev, "a transfer with a ticket is not staged: %s", refusal.text);
    }
    return add_command(ticket, span, fy_route_uses_workers(route) ? FY_ROUTE_DIRECT : route, err);
}

/* The outcome is decided once. A buffer undoes a failed hand-over, so it must never see another one than its user. */
static void decide(ferry_ticket *ticket) {
    ferry_error failure = {0};
    for (int i = 0; i < QUEUES; i++)
        if (ticket->last_events[i])
            fy_events_wait(ticket->dev, 1, &ticket->last_events[i], "complete a transfer", &failure);
    /* Not every driver fails a command whose wait list has failed. */
    if (ticket->wait_count)
        await_dependencies(ticket, &failure);
    fy_mutex_lock(&ticket->lock);
    while (ticket->jobs)
        fy_cond_wait(&ticket->job_ended, &ticket->lock);
    if (!is_decided(ticket) && !ticket->failure.status)
        ticket->failure = failure;
    atomic_store_explicit(&ticket->is_decided, true, memory_order_release);
    fy_mutex_unlock(&ticket->lock);
}

bool ferry_ticket_done(ferry_ticket *ticket) {
    if (!ticket || fy_is_forked || is_decided(ticket))
        return true;
    fy_mutex_lock(&ticket->lock);
    bool is_done = ticket->jobs == 0;
    fy_mutex_unlock(&ticket->lock);
    for (int i = 0; i < QUEUES && is_done; i++)
        is_done = !ticket->last_events[i] || fy_event_has_ended(ticket->dev, ticket->last_events[i]);
    for (uint32_t i = 0; i < ticket->wait_count && is_done; i++)
        is_done = fy_event_has_ended(ticket->dev, ticket->dependencies[i]);
    /* In OpenCL only a wait makes a command's stores visible. Polling its event does not. */
    if (is_done)
        decide(ticket);
    return is_done;
}

ferry_status ferry_ticket_wait(ferry_ticket **ticket, ferry_error *err) {
    if (!ticket || !*ticket)
        return FERRY_OK;
    ferry_ticket *waited = *ticket;
    *ticket = NULL;
    FY_TRY(fy_refuse_if_forked(err));

    if (!is_decided(waited))
        decide(waited);
    ferry_status status = (ferry_status)waited->failure.status;
    if (status != FERRY_OK && err)
        *err = waited->failure;
    if (atomic_fetch_sub_explicit(&waited->handles, 1, memory_order_acq_rel) == 1)
        destroy(waited);
    return status;
}
