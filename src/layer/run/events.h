/* An accelerated call returns the marker that it waited for. That is a real event of the program's queue, so only its
 * type and times have to be answered here. */
#pragma once

#include "layer/run/layer.h"

bool fy_has_unset_user_event(void);

/* Makes `marker` pass for a command of this type, until its last release. False without memory. */
bool fy_event_disguise(cl_event marker, cl_command_type type, bool has_blocked);
void fy_event_set_duration(cl_event marker, double seconds);

/* clReleaseEvent, for an event that may be in disguise. */
cl_int fy_event_release(cl_event event);
