/* Every constant that trades one cost against another, with its reason. None bears on correctness, and the profile
 * overrides those that `clferry probe` can measure. Unless a reason names a machine, it was seen on an NVIDIA H200. */
#pragma once

#include "base/base.h"

/* ---- Defaults of the profile ---- */

/* ---- Queues ---- */

/* ---- Memory ---- */

/* ---- Copy workers ---- */

/* ---- The staging ring ---- */

/* ---- Transfers and tickets ---- */

/* ---- Buffers ---- */

/* ---- Flows ---- */

/* ---- Measuring ---- */

/* ---- clferry run ---- */

/* ---- clferry doctor ---- */
