/* A ticket stands for transfers that run in the background. It is no user event: while a command waits on one of those,
 * the program may release nothing. */
#pragma once

#include "transfer/engine.h"

/* Work added to the ticket starts after the wait list and, if `follows_queue`, after what is on the device's queue when
 * the first transfer is added. */
ferry_status fy_ticket_create(ferry_device *dev, enum fy_lane lane, const cl_event *wait_list, uint32_t wait_count,
                              bool follows_queue, ferry_ticket **ticket, ferry_error *err);

/* Starts a transfer. */
ferry_status fy_ticket_add(ferry_ticket *ticket, const struct fy_span *span, ferry_error *err);

/* Starts a ticket's only transfer, of a span with `is_one_command`, and gives the driver's event. Only where the driver
 * would read the source early is it a user event, which the ticket's thread sets. */
ferry_status fy_ticket_add_with_event(ferry_ticket *ticket, const struct fy_span *span, enum fy_route route,
                                      cl_event *event, ferry_error *err);

/* Makes the ticket also stand for what is on the device's queue now. */
ferry_status fy_ticket_cover_queue(ferry_ticket *ticket, ferry_error *err);

/* Makes the ticket, and the transfers added from now on, wait for an earlier one of its lane and fail with it. On
 * success it takes over the handle. */
ferry_status fy_ticket_follow(ferry_ticket *ticket, ferry_ticket *earlier, ferry_error *err);

/* Call after fy_ticket_cover_queue. `step` runs on another thread once those commands have ended. */
typedef ferry_status fy_ticket_step(void *argument, ferry_error *err);
ferry_status fy_ticket_finish_with(ferry_ticket *ticket, fy_ticket_step *step, void *argument, ferry_error *err);

/* True if some of its work waits for what was on the device's queue. */
bool fy_ticket_depends_on_queue(const ferry_ticket *ticket);

/* Makes later commands on the device's queue wait for the ticket's uploads. That cannot be done for staged ones, which
 * `is_ordered` then says. */
ferry_status fy_ticket_precede_queue(ferry_ticket *ticket, bool *is_ordered, ferry_error *err);

/* Another handle, to be ended by ferry_ticket_wait. Handles may be waited for from different threads. */
ferry_ticket *fy_ticket_share(ferry_ticket *ticket);
