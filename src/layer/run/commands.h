#pragma once

/* The layer's wrapper for a command that it only keeps in order, or NULL. */
void *fy_find_command(const char *name);
