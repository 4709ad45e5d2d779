/* Finds or joins a queue, settles the device's profile, and puts the rooms' state together. */
#include "open/open.h"

#include "base/params.h"
#include "device/discover.h"
#include "driver/opencl_11.h"
#include "driver/serial_commands.h"
#include "flow/share_history.h"
#include "memory/experiment.h"
#include "memory/heap.h"
#include "memory/pool.h"
#include "transfer/engine.h"

#include <stdio.h>
#include <stdlib.h>

/* One allocation, which the device's pointer frees. */
struct whole_device {
    ferry_device dev;
    struct fy_pool pool;
    struct fy_heap heap;
    struct fy_share_history share_history;
};

static ferry_status check_usable(const struct fy_caps *caps, ferry_error *err) {
    if (!caps->meets_floor)
        return fy_fail(
            err, FERRY_UNSUPPORTED, "%s offers %s, and clferry needs OpenCL 1.1%s", caps->name, caps->version,
            fy_version_number(caps->version) < 11 ? "" : ", whose markers the OpenCL library does not export");
    if (!caps->available)
        return fy_fail(err, FERRY_NO_DEVICE, "%s is not available", caps->name);
    return FERRY_OK;
}

static ferry_status ask_queue(const ferry_device *dev, cl_command_queue queue, cl_command_queue_info what, size_t bytes,
                              void *value, ferry_error *err) {
    return fy_cl(dev->cl->clGetCommandQueueInfo(queue, what, bytes, value, NULL), "describe the queue", err);
}

static ferry_status join_queue(ferry_device *dev, const struct ferry_open_params *params, ferry_error *err) {
    cl_context context;
    cl_device_id id;
    cl_command_queue_properties properties;
    if (params->device)
        return fy_fail(err, FERRY_INVALID, "both a queue and a device are given, but a queue has its own device");
    FY_TRY(ask_queue(dev, params->queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, err));
    FY_TRY(ask_queue(dev, params->queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &id, err));
    FY_TRY(ask_queue(dev, params->queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, err));
    if (params->context && params->context != context)
        return fy_fail(err, FERRY_INVALID, "the queue belongs to another context than the one given");
    dev->is_out_of_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    FY_TRY(fy_caps_query(dev->cl, id, &dev->caps, err));
    FY_TRY(check_usable(&dev->caps, err));
    FY_TRY(fy_cl(dev->cl->clRetainContext(context), "retain the context", err));
    dev->context = context;
    FY_TRY(fy_cl(dev->cl->clRetainCommandQueue(params->queue), "retain the queue", err));
    dev->queue = params->queue;
    return FERRY_OK;
}

static ferry_status pick_device(ferry_device *dev, cl_context context, ferry_error *err) {
    /* CLFERRY_DEVICE counts through the whole machine, so it does not apply within a caller's context. */
    bool from_environment = dev->settings.device_is_from_environment;
    struct fy_device_list list;
    size_t index;
    FY_TRY(fy_devices_list(dev->cl, context, &list, err));
    ferry_status status =
        fy_devices_pick(&list, context && from_environment ? NULL : dev->settings.device, &index, err);
    if (status == FERRY_OK)
        dev->caps = list.devices[index];
    else if (from_environment)
        fy_error_prefix(err, "CLFERRY_DEVICE");
    fy_devices_free(&list);
    return status;
}

static ferry_status create_queue(ferry_device *dev, cl_context context, cl_device_id id, ferry_error *err) {
    FY_TRY(id ? fy_caps_query(dev->cl, id, &dev->caps, err) : pick_device(dev, context, err));
    FY_TRY(check_usable(&dev->caps, err));
    cl_int code;
    if (context) {
        code = dev->cl->clRetainContext(context);
    } else {
        cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)dev->caps.platform_id, 0};
        context = dev->cl->clCreateContext(properties, 1, &dev->caps.id, NULL, NULL, &code);
    }
    FY_TRY(fy_cl(code, "provide a context", err));
    dev->context = context;
    dev->queue = dev->cl->clCreateCommandQueue(context, dev->caps.id, 0, &code);
    return fy_cl(code, "create a queue", err);
}

/* Says in `profile_note` what it found, and returns how much that matters. Leaves the path in the settings. */
static ferry_log_level load_profile(ferry_device *dev) {
    char *note = dev->profile_note;
    const size_t capacity = sizeof dev->profile_note;
    char *path = dev->settings.profile;
    bool is_named = *path;
    ferry_error cause;
    if (dev->settings.profile_is_off) {
        snprintf(note, capacity, "the profile is switched off");
        return FERRY_LOG_INFO;
    }
    if (!is_named && fy_profile_path(&dev->caps, path, &cause) != FERRY_OK) {
        *path = '\0';
        snprintf(note, capacity, "no profile: %s", cause.text);
        return FERRY_LOG_INFO;
    }
    struct fy_profile_remarks remarks;
    ferry_status status = fy_profile_load(path, &dev->caps, &dev->profile, &remarks, &cause);
    if (status == FERRY_ENDED && !is_named) {
        snprintf(note, capacity, "no profile yet: `clferry probe` makes one");
        return FERRY_LOG_INFO;
    }
    if (status != FERRY_OK) {
        snprintf(note, capacity, "ignored the profile %.480s: %s", path, cause.text);
        return FERRY_LOG_WARNING;
    }
    dev->profile_loaded = true;
    if (*remarks.skipped.text) {
        snprintf(note, capacity, "loaded the profile %.480s, but skipped %s", path, remarks.skipped.text);
        return FERRY_LOG_WARNING;
    }
    snprintf(note, capacity, "loaded the profile %.480s%s%s", path, remarks.contradiction ? ", but " : "",
             remarks.contradiction ? remarks.contradiction : "");
    return FERRY_LOG_INFO;
}

static void settle(ferry_device *dev, enum fy_purpose purpose) {
    fy_device_recount_cpus(dev);
    dev->pool->limit_bytes = fy_pool_limit(dev->settings.pool_bytes, dev->caps.memory_bytes);

    ferry_log_level level = load_profile(dev);
    fy_log(dev, level, "%s", dev->profile_note);
    ferry_error cause;
    /* Every route of a transfer is right by the specification, so transfers alone need no claim checked. */
    if (!dev->profile_loaded)
        dev->is_profile_guessed = fy_quick_profile(dev, purpose, &dev->profile, &cause) != FERRY_OK;
    else if (purpose == FY_FOR_EVERYTHING)
        dev->is_profile_guessed = fy_check_profile(dev, &cause) != FERRY_OK;
    if (dev->is_profile_guessed)
        fy_fallback(dev, "taking the device to copy where that could not be tested: %s", cause.text);
}

static void allow_threads(ferry_device *dev) {
    if (!fy_needs_serial_commands(dev->caps.platform, dev->caps.name))
        return;
    const char *failure = fy_serialise_commands(dev->cl, dev->queue, dev->caps.id);
    if (failure)
        fy_fallback(dev, "only one thread at a time may use this device, a stream's included: %s", failure);
}

/* `id` picks the device of `params->context` for the accelerator. */
static ferry_status set_up(ferry_device *dev, const struct ferry_open_params *params, cl_device_id id,
                           ferry_error *err) {
    FY_TRY(fy_settings_read(params, &dev->settings, err));
    FY_TRY(params->queue ? join_queue(dev, params, err) : create_queue(dev, params->context, id, err));
    dev->cl = fy_patched_dispatch(dev->cl, &dev->caps.workarounds);
    /* The queue is no caller's then, and each further one costs NVIDIA's driver 0.4 ms. */
    if (id && dev->cl->clRetainCommandQueue(dev->queue) == CL_SUCCESS)
        dev->private_queues[FY_QUEUE_SERVICE] = dev->queue;
    if (!id)
        allow_threads(dev);
    settle(dev, id ? FY_FOR_TRANSFERS : FY_FOR_EVERYTHING);
    FY_TRY(fy_engine_create(dev, err));
    /* The accelerator asks the pin cache itself, before it opens any device. */
    if (!id)
        dev->engine->pins = fy_pin_client_for(dev->cl, dev->context, dev->caps.id, &dev->settings);
    return FERRY_OK;
}

static void destroy(ferry_device *dev) {
    fy_engine_destroy(dev->engine);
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
    fy_mutex_destroy(&dev->pool->lock);
    fy_mutex_destroy(&dev->lock);
    free(dev);
}

static ferry_status open_device(const cl_icd_dispatch *cl, const struct ferry_open_params *params, cl_device_id id,
                                ferry_device **dev, ferry_error *err) {
    struct whole_device *whole = calloc(1, sizeof *whole);
    if (!whole)
        return fy_no_host_memory(sizeof *whole, err);
    ferry_device *made = &whole->dev;
    made->pool = &whole->pool;
    made->heap = &whole->heap;
    made->share_history = &whole->share_history;
    made->destroy = destroy;
    made->cl = cl;
    made->log = params->log;
    made->log_user = params->log_user;
    atomic_init(&made->references, 1);
    fy_mutex_init(&made->lock);
    fy_mutex_init(&made->pool->lock);

    ferry_status status = set_up(made, params, id, err);
    if (status == FERRY_OK)
        *dev = made;
    else
        fy_device_release(made);
    return status;
}

ferry_status fy_device_open(const cl_icd_dispatch *cl, const struct ferry_open_params *params, ferry_device **dev,
                            ferry_error *err) {
    if (!dev)
        return fy_fail(err, FERRY_INVALID, "open: the place for the device is NULL");
    *dev = NULL;
    FY_TRY(fy_refuse_if_forked(err));
    FY_TRY(fy_watch_forks(err));
    struct ferry_open_params given = {0};
    if (params)
        FY_TRY(fy_params_read(FY_LAYOUT(ferry_open_params, log_user), params, &given, err));
    return open_device(cl, &given, NULL, dev, err);
}

ferry_status fy_device_open_for_transfers(const cl_icd_dispatch *cl, cl_context context, cl_device_id id,
                                          ferry_device **dev, ferry_error *err) {
    *dev = NULL;
    return open_device(cl, &(struct ferry_open_params){.context = context}, id, dev, err);
}

void ferry_trim(ferry_device *dev) {
    if (!dev || fy_is_forked)
        return;
    fy_pin_cache_release(dev->context);
    fy_pool_empty(dev);
}

void ferry_close(ferry_device **dev) {
    if (!dev || !*dev)
        return;
    if (!fy_is_forked)
        fy_device_release(*dev);
    *dev = NULL;
}
