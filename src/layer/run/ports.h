/* The library's engine, opened for a device of a context once the program has moved enough there to pay for that. */
#pragma once

#include "layer/run/contexts.h"
#include "transfer/span.h"

/* Counts the span towards that, and tells why it should pass, if it should. It makes no OpenCL call that waits. */
enum fy_reason fy_port_judge(struct fy_context *context, cl_device_id id, const struct fy_span *span, bool blocks,
                             struct fy_port **judged);

/* No smaller span gains in either direction. 0 while the port is closed. */
size_t fy_port_smallest_gain(const struct fy_port *port);

/* Moves the span at once, on private queues. Call between fy_work_begin and fy_work_end. If it gives a reason,
 * nothing is in flight, but a part may have moved. */
enum fy_reason fy_port_move(struct fy_port *port, const struct fy_span *span);

/* Tells whether any was open. */
bool fy_ports_close(struct fy_port *ports);
