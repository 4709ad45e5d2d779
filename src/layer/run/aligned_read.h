/* A large blocking read into pinned memory, made in two commands so that nearly all of it starts at a cache line. */
#pragma once

#include "layer/run/records.h"
#include "layer/run/request.h"

/* `turn` is from fy_queue_enter. False if the request has to go to the driver as it is. Nothing is then in flight. */
bool fy_read_aligned(const struct fy_request *request, const struct fy_span *span, struct fy_queue *queue,
                     uint64_t turn, cl_int *code);
