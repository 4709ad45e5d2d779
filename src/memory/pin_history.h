/* Which host addresses have been transferred before, and when pinning them would pay. The caller locks. */
#pragma once

#include "base/tuning.h"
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

/* The others change only the entry that they are given, so the doctor's forecast uses them on entries of its own. */
void fy_pin_history_start(struct fy_pin_history *history, uintptr_t start, size_t bytes);

/* Counts a use that no pin covers, with its fy_pin_flags. False if it is time to pin. */
bool fy_pin_history_skips(struct fy_pin_history *history, size_t bytes, unsigned flags);

static inline bool fy_pin_pays_at_once(size_t bytes, unsigned flags) {
    return flags & FY_PIN_NO_RING && bytes >= FY_PIN_AT_ONCE_BYTES;
}

static inline bool fy_pin_may_be_unwatched(size_t bytes, unsigned flags) {
    return fy_pin_pays_at_once(bytes, flags) && flags & FY_PIN_MAY_ONCE;
}

/* After a failure to pin. Each in a row doubles the uses that pass before the next try. */
void fy_pin_history_back_off(struct fy_pin_history *history, enum fy_pin_outcome reason);

/* A pin has lost its pages after moving this much. */
void fy_pin_history_note_remap(struct fy_pin_history *history, size_t bytes, uint64_t moved_bytes);
