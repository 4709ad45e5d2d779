/* Finds a path by which every process of a run can load our libraries. */
#pragma once

#include "os/os.h"

#include <limits.h>
#include <stdbool.h>

/* LD_PRELOAD and OPENCL_LAYERS have no quoting, and a child of root may become a user who cannot read `folder`. In
 * those cases this replaces `folder` with another path that has the preloaded library and `layer`. Returns false, with
 * errno set, if there is none. */
bool make_loadable(char folder[FY_PATH_BYTES], const char *layer);
