/* The public calls that describe an open device. */
#include "base/params.h"
#include "memory/pool.h"
#include "transfer/engine.h"

#include <string.h>

const char *ferry_version(void) {
    return FERRY_VERSION;
}

cl_context ferry_cl_context(const ferry_device *dev) {
    return dev && !fy_is_forked ? dev->context : NULL;
}

cl_device_id ferry_cl_device(const ferry_device *dev) {
    return dev && !fy_is_forked ? dev->caps.id : NULL;
}

cl_command_queue ferry_cl_queue(const ferry_device *dev) {
    return dev && !fy_is_forked ? dev->queue : NULL;
}

ferry_status ferry_device_query(ferry_device *dev, struct ferry_device_info *info, ferry_error *err) {
    FY_TRY(fy_refuse_if_forked(err));
    if (!dev)
        return fy_fail(err, FERRY_INVALID, "query: the device is NULL");
    struct ferry_device_info ours = {
        .name = dev->caps.name,
        .profile_note = dev->profile_note,
        .copy_threads = fy_copy_threads(dev),
        .zero_copy = dev->profile.zero_copy,
        .profile_loaded = dev->profile_loaded,
        .direct_bytes = fy_moved_bytes(dev, FY_ROUTE_PINNED) + fy_moved_bytes(dev, FY_ROUTE_CACHED) +
                        fy_moved_bytes(dev, FY_ROUTE_BOUNCED) + fy_moved_bytes(dev, FY_ROUTE_DIRECT),
        .staged_bytes = fy_moved_bytes(dev, FY_ROUTE_STAGED),
        .mapped_bytes = fy_moved_bytes(dev, FY_ROUTE_MAPPED),
        .ring_bytes = fy_ring_bytes(dev),
        .cached_bytes = fy_moved_bytes(dev, FY_ROUTE_CACHED),
        .pin_cache_bytes = fy_pin_cache_bytes(),
    };
    fy_describe_pin_miss(dev, ours.pin_cache_note, sizeof ours.pin_cache_note);
    fy_mutex_lock(&dev->pool->lock);
    ours.pooled_bytes = dev->pool->bytes;
    fy_mutex_unlock(&dev->pool->lock);
    fy_mutex_lock(&dev->lock);
    ours.fallbacks = dev->fallbacks;
    memcpy(ours.last_fallback, dev->last_fallback, sizeof ours.last_fallback);
    fy_mutex_unlock(&dev->lock);
    return fy_info_write(FY_LAYOUT(ferry_device_info, last_fallback), &ours, info, err);
}
