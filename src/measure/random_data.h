/* Random data that can be checked without keeping a copy. Sizes are multiples of 64 bytes. */
#pragma once

#include "base/error.h"

void fy_random_data_fill(void *memory, size_t bytes, uint32_t seed);

/* Succeeds if `memory` is the seed's data with `added` added to each 32-bit word. The error blames `what`. */
ferry_status fy_random_data_check(const void *memory, size_t bytes, uint32_t seed, uint32_t added, const char *what,
                                  ferry_error *err);
