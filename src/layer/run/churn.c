#include "layer/run/churn.h"

/* A driver may serve small buffers from a block that it keeps, in less time than it needs to clear a shelved one. So
 * those are shelved only after several slow releases in a row. */
#define ALWAYS_SLOW_BYTES (2 * MiB)
#define SLOW_RELEASE_SECONDS 12e-6
enum { SLOW_RELEASES = 3 };

enum { SET_BITS = 6, WAYS = 4 };

static struct set {
    struct history {
        struct fy_kind kind;
        unsigned slow_releases;
    } histories[WAYS];
    unsigned next;
} sets[1 << SET_BITS];

static struct set *set_of(struct fy_kind kind) {
    return &sets[(kind.bytes + kind.flags * 31 + kind.context_serial * 1021) * 0x9E3779B97F4A7C15U >> (64 - SET_BITS)];
}

static struct history *history_of(struct fy_kind kind) {
    struct set *set = set_of(kind);
    for (size_t way = 0; way < WAYS; way++)
        if (fy_is_same_kind(set->histories[way].kind, kind))
            return &set->histories[way];
    return NULL;
}

void fy_churn_note_release(struct fy_kind kind, double seconds) {
    fy_lock();
    struct history *history = history_of(kind);
    if (!history) {
        struct set *set = set_of(kind);
        history = &set->histories[set->next++ % WAYS];
        *history = (struct history){kind, 0};
    }
    if (fy_is_forced || kind.bytes >= ALWAYS_SLOW_BYTES)
        history->slow_releases = SLOW_RELEASES;
    else if (history->slow_releases < SLOW_RELEASES)
        history->slow_releases = seconds >= SLOW_RELEASE_SECONDS ? history->slow_releases + 1 : 0;
    fy_unlock();
}

bool fy_churn_expects(struct fy_kind kind) {
    fy_lock();
    const struct history *history = history_of(kind);
    bool expects = history && history->slow_releases == SLOW_RELEASES;
    fy_unlock();
    if (!history)
        fy_shelf_displace(kind.bytes);
    return expects;
}
