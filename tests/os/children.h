/* For tests that run a part in the child of a fork. */
#pragma once

#include "support/support.h"

#include <sys/wait.h>

/* Waits for the child, and gives the status as waitpid does. */
static inline int status_of(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}
