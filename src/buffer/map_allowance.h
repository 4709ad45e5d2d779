/* NVIDIA's driver leaks 32 bytes for each map of a buffer in host memory, whatever the flags, and no release frees
 * them. Such buffers are its fastest way to stream, so a process gets a number of these maps and then does without. */
#pragma once

#include "memory/block.h"

/* Threads that take the last at the same time bring it below 0. */
extern atomic_long fy_leaky_maps_left;

#define FY_OUT_OF_MAPS \
    "the driver leaks with each map of host memory, and this process has used the 64 MiB that clferry allows for that"

bool fy_is_out_of_maps(const struct fy_caps *caps);

/* Whether the block is of the kind that leaks, and the allowance has ended. */
bool fy_is_unmappable(const ferry_device *dev, const struct fy_block *block);

/* Counts a map of the block, if it leaks. The last one is reported as a fallback. */
void fy_count_map(ferry_device *dev, const struct fy_block *block);
