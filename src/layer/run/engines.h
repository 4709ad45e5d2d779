/* The library's transfer engine, opened for a device of a context once the program has moved enough there to pay for
 * that. Only engines.c calls it. */
#pragma once

#include "layer/run/blocking.h"
#include "layer/run/records.h"
#include "transfer/span.h"

/* One device of one context. It lasts as long as the context's record. */
struct fy_device_record;

/* Finds the record and counts the span towards its warm-up. Tells why the engine should not move the span, if there is
 * a reason. It makes no OpenCL call that waits. */
enum fy_reason fy_engines_check(struct fy_context *context, cl_device_id id, const struct fy_span *span, bool blocks,
                                struct fy_device_record **found);

/* No smaller span gains in either direction. 0 while the engine is closed. */
size_t fy_engines_smallest_gain(const struct fy_device_record *device);

struct fy_blocking *fy_engines_blocking(struct fy_device_record *device);

/* Wakes the threads that a move of the span will need first. Call in a critical section. */
void fy_engines_prepare(struct fy_device_record *device, const struct fy_span *span);

/* Moves the span at once, on private queues. Call in an offloaded job, after fy_own_wait_begin. If it gives a reason,
 * nothing is in flight, but a part may have moved. */
enum fy_reason fy_engines_move(struct fy_device_record *device, const struct fy_span *span, bool blocks);

bool fy_engines_are_open(const struct fy_context *context);

/* Starts to close the engines of a context, or of all for NULL, each after its transfers. Tells whether any was open.
 * Call in a critical section. */
bool fy_engines_close(const struct fy_context *context);

/* Waits a while for that. */
void fy_engines_await_closing(void);

/* Call as the context's record ends. An engine that is still open is left to the end of the process. */
void fy_engines_free(const struct fy_context *context);
