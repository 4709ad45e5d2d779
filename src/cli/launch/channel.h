/* The memory in which the layers in a program and its children leave their results, and the process that hands it to
 * them. layer/common/channel.h has the protocol. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

struct channel {
    int memory; /* a memfd that takes up only the pages that are written; -1 if the channel is not open */
    uint64_t bytes;
    void *start; /* a mapping of `mapped_bytes`, or NULL likewise */
    size_t mapped_bytes;
    pid_t server;
    int server_socket; /* the server ends when this closes, however the command ends */
};

struct channel_params {
    const char *variable;
    uint64_t least_bytes, most_bytes; /* the limit on a file's size applies to a memfd too */
    size_t mapped_bytes;
};

/* Names the channel in the environment. The first 8 bytes of the memory are the channel's. */
ferry_status channel_open(struct channel_params params, struct channel *channel, ferry_error *err);

/* No further process gets the memory. */
void channel_stop(struct channel *channel);

/* Frees the pages past `mapped_bytes`, also if a process that outlives the command still has the memory. */
void channel_close(struct channel *channel);
