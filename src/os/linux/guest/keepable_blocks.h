/* The large heap blocks in use that may be kept when they are freed: their allocation was seen, and their mapping has
 * not changed since. The table is small, and a block that drops out of it is just not kept. Nothing here waits. */
#pragma once

#include "os/os.h"

enum fy_block_use { FY_BLOCK_UNKNOWN, FY_BLOCK_ALLOCATED, FY_BLOCK_TRANSFERRED };

void fy_keepable_add(const void *block, size_t bytes, enum fy_block_use use);
void fy_keepable_note_transfer(const void *address);

/* The first removes one block and tells what was known of it. The second removes all that overlap the range. */
enum fy_block_use fy_keepable_remove(const void *block);
void fy_keepable_remove_range(const void *start, size_t bytes);
