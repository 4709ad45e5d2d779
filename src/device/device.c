/* An open device's lifetime, log and queries. */
#include "device/device.h"

#include "base/params.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *ferry_version(void) {
    return FERRY_VERSION;
}

ferry_device *fy_device_retain(ferry_device *dev) {
    atomic_fetch_add(&dev->references, 1);
    return dev;
}

void fy_device_release(ferry_device *dev) {
    if (atomic_fetch_sub(&dev->references, 1) != 1)
        return;
    if (dev->engine)
        dev->destroy_engine(dev->engine);
    fy_pool_empty(dev);
    if (dev->stalled)
        dev->cl->clReleaseEvent(dev->stalled);
    for (size_t role = 0; role < FY_QUEUE_ROLES; role++)
        if (dev->private_queues[role])
            dev->cl->clReleaseCommandQueue(dev->private_queues[role]);
    if (dev->queue)
        dev->cl->clReleaseCommandQueue(dev->queue);
    if (dev->context)
        dev->cl->clReleaseContext(dev->context);
    fy_mutex_destroy(&dev->pool.lock);
    fy_mutex_destroy(&dev->lock);
    free(dev);
}

void ferry_close(ferry_device **dev) {
    if (!dev || !*dev)
        return;
    if (!fy_is_forked)
        fy_device_release(*dev);
    *dev = NULL;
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

void fy_device_recount_cpus(ferry_device *dev) {
    if (dev->process_cpus && fy_thread_cpus() <= dev->process_cpus)
        return;
    dev->usable_cpus = fy_usable_cpus();
    dev->process_cpus = fy_process_cpus();
}

size_t fy_copy_threads(const ferry_device *dev) {
    /* A profile may come from a run that had more CPUs. A caller's own number is taken as given. */
    return dev->settings.copy_threads ? dev->settings.copy_threads
                                      : fy_min(dev->profile.copy_threads, dev->usable_cpus);
}

void fy_log(const ferry_device *dev, ferry_log_level level, const char *format, ...) {
    if (!dev->log)
        return;
    char text[sizeof dev->profile_note];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dev->log(dev->log_user, level, text);
}

void fy_fallback(ferry_device *dev, const char *format, ...) {
    char text[sizeof dev->last_fallback] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    fy_mutex_lock(&dev->lock);
    dev->fallbacks++;
    bool is_news = strcmp(text, dev->last_fallback) != 0;
    memcpy(dev->last_fallback, text, sizeof text);
    fy_mutex_unlock(&dev->lock);
    if (is_news)
        fy_log(dev, FERRY_LOG_WARNING, "%s", text);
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
        .direct_bytes = dev->moved_bytes[FY_ROUTE_DIRECT],
        .staged_bytes = dev->moved_bytes[FY_ROUTE_STAGED],
        .mapped_bytes = dev->moved_bytes[FY_ROUTE_MAPPED],
        .ring_bytes = dev->ring_bytes,
    };
    fy_mutex_lock(&dev->pool.lock);
    ours.pooled_bytes = dev->pool.bytes;
    fy_mutex_unlock(&dev->pool.lock);
    fy_mutex_lock(&dev->lock);
    ours.fallbacks = dev->fallbacks;
    memcpy(ours.last_fallback, dev->last_fallback, sizeof ours.last_fallback);
    fy_mutex_unlock(&dev->lock);
    return fy_info_write(FY_LAYOUT(ferry_device_info, last_fallback), &ours, info, err);
}
