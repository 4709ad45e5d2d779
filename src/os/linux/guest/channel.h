/* How a layer reaches the memory that it shares with the command. It sends a password and a socket of its own to the
 * command's socket, and gets a memfd back. So it needs no folder, no inherited descriptor and no right but to have
 * been given the environment, and it keeps no descriptor. */
#pragma once

#include "os/os.h"

#include <sys/socket.h>
#include <sys/un.h>

/* Repeats a call that a signal has interrupted. musl has no TEMP_FAILURE_RETRY. */
#define FY_RETRY(call)                                    \
    __extension__({                                       \
        long result;                                      \
        while ((result = (call)) < 0 && errno == EINTR) { \
        }                                                 \
        result;                                           \
    })

/* A variable holds these three random numbers in hexadecimal, with a "-" between them. Anyone can list the name. The
 * proof is never sent: it is the memory's first word, which another process that binds the name later cannot forge. */
struct fy_channel_key {
    uint64_t name, password, proof;
};

/* An abstract address needs no file system. A path is for a process in another network namespace. */
enum fy_address_kind { FY_ABSTRACT_ADDRESS, FY_PATH_ADDRESS, FY_ADDRESS_KINDS };
struct sockaddr_un fy_channel_address(enum fy_address_kind kind, uint64_t name);

/* A message is a number and one descriptor. `to` is NULL on a connected socket. */
int fy_channel_send(int socket, const struct sockaddr_un *to, uint64_t number, int descriptor);

/* Returns the descriptor, or -1. */
int fy_channel_receive(int socket, uint64_t *number);
