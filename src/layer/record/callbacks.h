/* The program's event callbacks. A driver may hold an event's lock while it runs one, as rusticl does, and the callback
 * may wait for the program. So the recorder makes no query of its own from within one, nor about an event whose
 * callback has yet to return. */
#pragma once

#include "layer/record/call.h"

/* As clSetEventCallback. */
cl_int fy_set_event_callback(cl_event event, cl_int status, fy_event_callback *callback, void *user);

/* Whether a callback of the event has yet to return. */
bool fy_has_callback(cl_event event);
