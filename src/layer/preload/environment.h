/* What the command has left in the environment. */
#pragma once

#include <stdbool.h>

/* Call once, after the C library has started. */
void fy_read_environment(void);

/* The layer to start: the command's choice, or else the accelerator beside this library. */
const char *fy_layer_path(void);
