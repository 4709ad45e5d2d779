/* What becomes of the layer in the child of a fork. */
#pragma once

#include "layer/common/entry.h"

/* Call once the table has all its wrappers. It puts an entry before each, by which a child can bypass the layer. */
void fy_fork_watch(cl_icd_dispatch *table);
