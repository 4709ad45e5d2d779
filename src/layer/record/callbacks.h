/* The program's event callbacks. A driver may hold an event's lock while it runs one, as rusticl does, and the callback
 * may wait for the program. So the recorder asks nothing of its own from within one, nor about an event that has one to
 * come. */
#pragma once

#include "layer/record/recorder.h"

/* As clSetEventCallback. */
cl_int fy_set_event_callback(cl_event event, cl_int status, fy_event_callback *callback, void *user);

/* Whether a callback of the event has yet to return. */
bool fy_has_callback(cl_event event);
