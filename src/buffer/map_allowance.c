#include "buffer/map_allowance.h"

enum { LEAKED_BYTES_A_MAP = 32 };

atomic_long fy_leaky_maps_left = 64 * MiB / LEAKED_BYTES_A_MAP;

bool fy_is_out_of_maps(const struct fy_caps *caps) {
    return caps->create_buffer_nv && fy_leaky_maps_left <= 0;
}

bool fy_is_unmappable(const ferry_device *dev, const struct fy_block *block) {
    return block->kind == FY_BLOCK_VENDOR_HOST && fy_is_out_of_maps(&dev->caps);
}

void fy_count_map(ferry_device *dev, const struct fy_block *block) {
    if (block->kind == FY_BLOCK_VENDOR_HOST && dev->caps.create_buffer_nv && --fy_leaky_maps_left == 0)
        fy_fallback(dev, "buffers are pinned instead of host from now on, and large ones slow until created anew: %s",
                    FY_OUT_OF_MAPS);
}
