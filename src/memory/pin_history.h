/* Which host addresses have been transferred before, and when pinning them would pay. The caller locks. */
#pragma once

#include "memory/pin_cache.h"

struct fy_pin_history {
    uintptr_t start;
    uint64_t last_use;          /* on the cache's clock, which counts uses */
    unsigned uses_to_skip;      /* before the next try to pin */
    unsigned backoff;           /* what the latest failure has added to that */
    enum fy_pin_outcome reason; /* for skipping */
};

/* The address's entry. A new one replaces the least recently used of a few. */
struct fy_pin_history *fy_pin_history_of(uintptr_t start, size_t bytes);

/* After a failure to pin. Each in a row doubles the uses that pass before the next try. */
void fy_pin_history_back_off(struct fy_pin_history *history, enum fy_pin_outcome reason);

/* A pin has lost its pages after moving this much. */
void fy_pin_history_note_remap(uintptr_t start, size_t bytes, uint64_t moved_bytes);
