#include "layer/run/pins.h"

#include "layer/run/host_memory.h"
#include "layer/run/offload.h"
#include "layer/run/policy.h"

struct use {
    const struct fy_context *context;
    const struct fy_span *span;
    bool blocks;
    enum fy_pin_outcome outcome;
};

/* A program that allocates each frame's arrays anew would never transfer the same pages twice. */
static void keep_when_freed(const struct fy_context *context, const void *host, size_t bytes) {
    static _Atomic uint64_t seen_bytes; /* relaxed: blocks may be noted before the keeping has started */
    uint64_t earlier = atomic_fetch_add_explicit(&seen_bytes, bytes, memory_order_relaxed);
    if (!fy_keeps_freed_arrays(earlier) && fy_keeps_freed_arrays(earlier + bytes)) {
        uint64_t share = fy_memory_limit() / FY_MEMORY_PER_POOL;
        fy_keep_freed_blocks(share < context->cache_limit_bytes ? (size_t)share : context->cache_limit_bytes);
    }
    fy_keep_block_at(host, bytes);
}

static void use_cache(void *argument) {
    struct use *use = argument;
    const struct fy_span *span = use->span;
    /* Counting idle cores takes system calls, which a hit must not pay for. */
    bool has_cores = !use->blocks || span->bytes < FY_PIN_AT_ONCE_BYTES ||
                     fy_is_pinned(NULL, span->host, fy_span_host_extent(span)) || fy_has_cores_for_ring();
    unsigned flags = fy_pin_flags_for(fy_span_skips_pages(span), use->blocks, has_cores);
    keep_when_freed(use->context, span->host, span->bytes);
    use->outcome = fy_pin_cache_use(&use->context->pins, span->host, fy_span_host_extent(span), flags);
}

enum fy_pin_outcome fy_pins_use(const struct fy_context *context, const struct fy_span *span, bool blocks) {
    if (!context->pins.limit_bytes || span->bytes < FY_SMALLEST_CACHED_PIN_BYTES || span->is_direct_only ||
        fy_host_memory_is_pinned(span->host, fy_span_host_extent(span)))
        return FY_PIN_OFF;
    struct use use = {context, span, blocks, FY_PIN_OFF};
    fy_call_with_stack(use_cache, &use);
    fy_count(FY_PIN_USES + use.outcome, 1);
    return use.outcome;
}
