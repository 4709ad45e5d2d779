/* An open device's references, CPUs and log. */
#include "device/device.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

ferry_device *fy_device_retain(ferry_device *dev) {
    atomic_fetch_add_explicit(&dev->references, 1, memory_order_relaxed);
    return dev;
}

void fy_device_release(ferry_device *dev) {
    if (atomic_fetch_sub_explicit(&dev->references, 1, memory_order_acq_rel) == 1)
        dev->destroy(dev);
}

void fy_device_recount_cpus(ferry_device *dev) {
    size_t counted = atomic_load_explicit(&dev->process_cpus, memory_order_relaxed);
    if (counted && fy_thread_cpus() <= counted)
        return;
    atomic_store_explicit(&dev->usable_cpus, fy_usable_cpus(), memory_order_relaxed);
    atomic_store_explicit(&dev->process_cpus, fy_process_cpus(), memory_order_relaxed);
}

size_t fy_copy_threads(const ferry_device *dev) {
    /* A profile may come from a run that had more CPUs. A caller's own number is taken as given. */
    return dev->settings.copy_threads ? dev->settings.copy_threads
                                      : fy_min(dev->profile.copy_threads, fy_device_cpus(dev));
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
