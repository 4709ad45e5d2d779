/* The program's memory in the pin cache. A transfer from pinned memory needs no help: the call passes as it is. */
#pragma once

#include "layer/run/records.h"
#include "transfer/span.h"

/* Call before a transfer, with a reference to the context or to one of its queues. After FY_PIN_ONCE, which only a
 * blocking transfer gets, call fy_pin_cache_evict once it has ended. */
enum fy_pin_outcome fy_pins_use(const struct fy_context *context, const struct fy_span *span, bool blocks);

/* Counts a transfer that the driver has made from or to such memory. */
static inline void fy_count_cached(uint64_t bytes) {
    fy_count_accelerated(bytes);
    fy_count(FY_CACHED_BYTES, bytes);
}
