/* What is known of the large heap blocks in use. The table is small, and a block that drops out of it is just not kept
 * when it is freed. Nothing here waits. */
#pragma once

#include "os/os.h"

enum {
    FY_BLOCK_UNCHANGED = 1, /* its allocation was seen, and its mapping has not changed since */
    FY_BLOCK_TRANSFERRED = 2,
    /* It was a kept block, and no transfer has covered most of it since. Fresh pages might have stayed untouched, so it
     * still counts as memory that the keeping costs, even if it drops out. */
    FY_BLOCK_COUNTED = 4,
    FY_BLOCK_REUSED = 8,
};

/* False if there is no room, or `traits` is 0. */
bool fy_keepable_add(const void *block, size_t bytes, unsigned traits);

/* Returns the traits, which are 0 for an unknown block. */
unsigned fy_keepable_remove(const void *block);

void fy_keepable_note_transfer(const void *start, size_t bytes);
void fy_keepable_note_mapping_change(const void *start, size_t bytes);
size_t fy_keepable_counted_bytes(void);
