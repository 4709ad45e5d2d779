/* Where the layers in a program and its children leave their results for the command. */
#pragma once

#include <limits.h>
#include <stdbool.h>

struct channel {
    char folder[PATH_MAX / 2];
};

/* Names it in the environment. Complains and returns false on failure. */
bool channel_open(struct channel *channel);
void channel_close(const struct channel *channel);
