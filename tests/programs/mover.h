/* One way to move bytes, so that a program can run through plain OpenCL or through a library. */
#pragma once

#include "harness.h"

/* Each call returns when it is done, and may be NULL. Addresses and sizes are multiples of 4. */
struct mover {
    const char *name;
    void (*write)(cl_mem to, const char *from, size_t bytes);
    void (*read)(cl_mem from, char *to, size_t bytes);
    void (*add_one)(char *host, size_t bytes); /* to each word, on the device */
};
