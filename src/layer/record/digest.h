/* Decides how much of a transfer to hash. Hashing every byte would take longer than a GPU's bus takes to move it, so
 * each transfer is sampled, and hashed in full only while a budget lasts or to confirm that its sample repeats. */
#pragma once

#include "layer/record/budget.h"
#include "layer/record/host_memory.h"

/* Either is 0 if it was not taken. */
struct fy_digest {
    uint64_t hash, sample;
    bool is_confirmation; /* the hash was taken outside the budget */
};

/* Of memory that will be compared with itself later. `if_small` pays for the full hash, unless that is large. */
struct fy_digest fy_digest(const struct fy_rows *rows, enum fy_reading reading, enum fy_budget if_small);

/* Reads no more of it than the budget allowed the earlier digest. A part that cannot be read counts as unchanged. */
bool fy_has_changed(const struct fy_rows *rows, enum fy_reading reading, struct fy_digest earlier);

/* Of what a write sends or a read has brought, for comparing with other transfers. */
struct fy_digest fy_digest_transfer(const struct fy_rows *rows, enum fy_reading reading, enum fy_operation operation,
                                    uint64_t stack);
