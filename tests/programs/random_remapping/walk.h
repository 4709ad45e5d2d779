/* A seeded walk that remaps, discards, forks and transfers at random, and compares every byte with a model. */
#pragma once

#include "mover.h"

/* Needs the open device. The arguments are the first and the last seed. Plain OpenCL's movers take turns with `more`.
 * Prints a checksum for each seed, and with CASE_VERBOSE every step. */
int walk(int argc, char **argv, const struct mover *more, size_t more_count);
