/* What the hook on free needs of the table of heap blocks. */
#pragma once

#include "os/os.h"

/* Call once free is hooked. False if some or all blocks will be unknown. */
bool fy_heap_hook(void);

void fy_heap_forget(const void *block, size_t usable_bytes);
