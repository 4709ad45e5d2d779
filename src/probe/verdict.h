/* What the figures of a report mean. Nothing here touches a device. */
#pragma once

#include "probe/probe.h"

/* Sets a path's `zero_copy`, `full_speed` and `reason` from its samples and those of rw-pageable and rw-pinned. */
void fy_judge_path(struct fy_probe_report *report, enum fy_data_path_id id);

/* Settles from the raw paths whether zero-copy is real, corrects the profile's facts on sharing, and gives it the
 * defaults that go with them. */
void fy_judge_sharing(struct fy_probe_report *report);

/* Fills in the advice, the best path and the drift. `dev` holds the finished profile. */
void fy_conclude(ferry_device *dev, struct fy_probe_report *report);
