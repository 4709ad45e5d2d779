/* What becomes of the layer in the child of a fork. */
#pragma once

#include "layer/common/entry.h"

/* Call once the table has all its wrappers. It puts an entry before each, by which a child can bypass the layer. */
void fy_fork_watch(cl_icd_dispatch *table);

/* In a child whose records another thread was changing. Nothing may look at them. */
bool fy_is_bypassed(void);
