/* The library's engine, opened for a device of a context once the program has moved enough there to pay for that. */
#pragma once

#include "layer/run/blocking.h"
#include "layer/run/contexts.h"
#include "transfer/span.h"

struct fy_port;

/* Counts the span towards that, and tells why it should pass, if it should. It makes no OpenCL call that waits. */
enum fy_reason fy_port_judge(struct fy_context *context, cl_device_id id, const struct fy_span *span, bool blocks,
                             struct fy_port **judged);

/* No smaller span gains in either direction. 0 while the port is closed. */
size_t fy_port_smallest_gain(const struct fy_port *port);

struct fy_blocking *fy_port_blocking(struct fy_port *port);

/* Wakes the threads that a move of the span will need first. Call in a critical section. */
void fy_port_prepare(struct fy_port *port, const struct fy_span *span);

/* Moves the span at once, on private queues. Call in an offloaded job, between fy_work_begin and fy_work_end. If it
 * gives a reason, nothing is in flight, but a part may have moved. */
enum fy_reason fy_port_move(struct fy_port *port, const struct fy_span *span, bool blocks);

bool fy_ports_are_open(const struct fy_context *context);

/* Starts to close the engines of a context, or of all for NULL, each after its transfers. Tells whether any was open.
 * Call in a critical section. */
bool fy_ports_close(const struct fy_context *context);

/* Waits for that, though not for long. */
void fy_ports_await_closing(void);

/* Call as the context's record ends. An engine that is still open is left to the end of the process. */
void fy_ports_free(const struct fy_context *context);
