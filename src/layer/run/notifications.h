#pragma once

#include "layer/run/layer.h"

/* Replaces the callback that a new context is to report errors to, and its argument, by the layer's. */
void fy_wrap_error_callback(fy_context_notice **callback, void **user);
