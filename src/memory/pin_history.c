#include "memory/pin_history.h"

enum { WAYS = 4 };

static struct fy_pin_history entries[FY_PIN_HISTORY_ENTRIES];

void fy_pin_history_start(struct fy_pin_history *history, uintptr_t start, size_t bytes) {
    size_t uses = fy_max(fy_divide_up(FY_PIN_PAYBACK_BYTES, bytes), 2);
    *history = (struct fy_pin_history){start, history->last_use, (unsigned)uses - 1, 0, FY_PIN_NEW};
}

struct fy_pin_history *fy_pin_history_of(uintptr_t start, size_t bytes) {
    uint64_t hash = fy_scramble(start);
    struct fy_pin_history *set = entries + (hash >> 32) % (FY_COUNT(entries) / WAYS) * WAYS;
    struct fy_pin_history *oldest = set;
    for (struct fy_pin_history *entry = set; entry < set + WAYS; entry++) {
        if (entry->start == start)
            return entry;
        if (entry->last_use < oldest->last_use)
            oldest = entry;
    }
    oldest->last_use = 0;
    fy_pin_history_start(oldest, start, bytes);
    return oldest;
}

bool fy_pin_history_skips(struct fy_pin_history *history, size_t bytes, unsigned flags) {
    bool is_hurried = (fy_pin_pays_at_once(bytes, flags) && history->reason <= FY_PIN_REMAPPED) ||
                      (fy_pin_may_be_unwatched(bytes, flags) && history->reason == FY_PIN_UNWATCHED);
    bool skips = history->uses_to_skip && !is_hurried;
    history->uses_to_skip -= skips;
    return skips;
}

void fy_pin_history_back_off(struct fy_pin_history *history, enum fy_pin_outcome reason) {
    history->backoff = (unsigned)fy_clamp((size_t)history->backoff * 2, FY_PIN_LEAST_BACKOFF, FY_PIN_MOST_BACKOFF);
    history->uses_to_skip = history->backoff;
    history->reason = reason;
}

void fy_pin_history_note_remap(struct fy_pin_history *history, size_t bytes, uint64_t moved_bytes) {
    if (moved_bytes >= (uint64_t)FY_PIN_PAYBACK_BYTES + bytes && moved_bytes / 2 >= bytes)
        fy_pin_history_start(history, history->start, bytes);
    else
        fy_pin_history_back_off(history, FY_PIN_REMAPPED);
}
