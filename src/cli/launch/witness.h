/* A signal does not say whether it was sent to the command alone or to its whole group, the program included. A process
 * that only sits in the group does. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct witness {
    pid_t pid;
    int socket;
};

/* Call with all signals blocked. `words` are the last of the command's arguments. */
struct witness witness_start(char **words);

/* Whether it got the signal too. False if it could not start. */
bool witness_saw(struct witness witness, int number);

void witness_end(struct witness witness);
