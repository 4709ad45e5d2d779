#include "layer/record/digest.h"

/* Both tables are direct-mapped, and under the lists' lock. A collision costs a confirmation, or adds one. */
static struct sighting {
    uint64_t sample;
    struct site *site;
    bool is_read;
    bool awaits_repeat; /* it was hashed in full, to be compared with the next write that has this sample */
} sightings[FY_RECORD_SIGHTINGS];

/* The transfers of about one size from one stack. */
static struct site {
    uint64_t repeats, next_confirmed;
    bool hashes_next_read;
} sites[FY_RECORD_SIGHTINGS];

/* In bytes of packed memory that take as long. */
static uint64_t cost_of(const struct fy_rows *rows) {
    uint64_t bytes = fy_rows_bytes(rows);
    bool has_gaps = fy_rows_extent(rows) != bytes;
    return bytes + (has_gaps ? (uint64_t)rows->size[1] * rows->size[2] * FY_RECORD_ROW_COST_BYTES : 0);
}

struct fy_digest fy_digest(const struct fy_rows *rows, enum fy_reading reading, enum fy_budget if_small) {
    uint64_t cost = cost_of(rows);
    if (fy_rows_bytes(rows) <= FY_SAMPLE_BYTES || cost <= FY_RECORD_ALWAYS_HASHED_BYTES)
        return (struct fy_digest){.hash = fy_hash(rows, reading)};
    uint64_t sample = fy_hash_sample(rows, reading);
    bool is_paid = sample && fy_budget_take(cost <= FY_RECORD_SMALL_HASH_BYTES ? if_small : FY_HASHING_LARGE, cost);
    return (struct fy_digest){.hash = is_paid ? fy_hash(rows, reading) : 0, .sample = sample};
}

bool fy_has_changed(const struct fy_rows *rows, enum fy_reading reading, struct fy_digest earlier) {
    uint64_t sample = earlier.sample ? fy_hash_sample(rows, reading) : 0;
    if (sample && sample != earlier.sample)
        return true;
    uint64_t hash = earlier.hash && !earlier.is_confirmation ? fy_hash(rows, reading) : 0;
    return hash && hash != earlier.hash;
}

static struct site *site_of(uint64_t stack, size_t bytes) {
    for (; bytes; bytes >>= 1)
        stack += 61;
    return &sites[stack % FY_COUNT(sites)];
}

/* A confirmation takes the full hashes of two transfers, and the first has passed by the time that its sample repeats.
 * So it is made on the next pair: this write and its next repetition, or the next read and the write that returns it.
 */
static bool needs_confirming(uint64_t sample, struct site *site, bool is_read) {
    struct sighting *seen = &sightings[sample / 2 % FY_COUNT(sightings)];
    bool repeats = !is_read && seen->sample == sample;
    bool ends_pair = repeats && seen->awaits_repeat;
    bool begins_pair = is_read && site->hashes_next_read;
    site->hashes_next_read &= !is_read;
    if (repeats && ++site->repeats >= site->next_confirmed && !ends_pair) {
        site->next_confirmed = site->repeats * FY_RECORD_CONFIRMATION_SPACING;
        seen->site->hashes_next_read |= seen->is_read;
        begins_pair = !seen->is_read;
    }
    /* A read of the same bytes must not come between a pair of writes. */
    if (!is_read || seen->sample != sample || !seen->awaits_repeat)
        *seen = (struct sighting){sample, site, is_read, begins_pair};
    return begins_pair || ends_pair;
}

struct fy_digest fy_digest_transfer(const struct fy_rows *rows, enum fy_reading reading, enum fy_operation operation,
                                    uint64_t stack) {
    struct fy_digest digest = fy_digest(rows, reading, FY_HASHING_SMALL);
    if (!digest.sample || !fy_lists_lock())
        return digest;
    bool confirms = needs_confirming(digest.sample, site_of(stack, fy_rows_bytes(rows)), operation == FY_OP_READ);
    fy_lists_unlock();
    digest.is_confirmation = confirms && !digest.hash;
    if (digest.is_confirmation)
        digest.hash = fy_hash(rows, reading);
    return digest;
}
