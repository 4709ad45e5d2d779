/* The library's calls as movers, on the harness's queue. The first call opens the library's device. */
#pragma once

#include "mover.h"

enum { BY_TRANSFERS, BY_TICKETS, BY_CALL, BY_ADOPTION, LIBRARY_MOVERS };

extern const struct mover library_movers[LIBRARY_MOVERS];

/* Call before the harness opens its device: makes it the library's, which CLFERRY_DEVICE names. */
void choose_device(void);
void close_library(void);
