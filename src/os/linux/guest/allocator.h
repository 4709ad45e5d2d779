/* What must be known of the program's allocator to give one of its freed blocks to another allocation. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Call it once, before the others. False for an allocator whose blocks cannot be passed on, such as a sanitizer's. */
bool fy_allocator_find(void);

extern size_t (*fy_allocator_usable_size)(void *block);

/* Whether a block may be freed as one of `bytes`. A sized free trusts that size where there are size classes. */
bool fy_allocator_has_class(size_t block_bytes, size_t bytes, size_t alignment);

/* Whether the program can end the block without freeing it, by destroying an arena that it has made. */
bool fy_allocator_may_discard(void *block);
