#include "buffer/strategy.h"

#include "base/tuning.h"
#include "memory/experiment.h"
#include "memory/registry.h"

ferry_status fy_strategy_forced(const ferry_device *dev, const char *given, enum fy_strategy *strategy,
                                ferry_error *err) {
    *strategy = FY_AUTO;
    if (!given && !*dev->settings.strategy)
        return FERRY_OK;
    ferry_status status = fy_strategy_parse(given ? given : dev->settings.strategy, strategy, err);
    if (status != FERRY_OK && !given)
        fy_error_prefix(err, "CLFERRY_STRATEGY");
    return status;
}

static bool is_aligned(const struct fy_request *request, size_t alignment) {
    return ((uintptr_t)request->adopt | request->bytes) % alignment == 0;
}

static bool shares_adopted(const struct fy_profile *profile, const struct fy_request *request) {
    return fy_shares_lent_pages(profile) && is_aligned(request, profile->shares_use_alignment);
}

static bool is_pinned_already(const ferry_device *dev, const struct fy_request *request) {
    return fy_registry_pinner(dev->context, request->adopt, request->bytes) == FY_HOST_HEAP;
}

/* ---- Obstacles: each of these returns why a strategy cannot work, or NULL ---- */

/* `alignment` is the cache line, or 1. */
static const char *obstacle_of_alignment(const struct fy_request *request, size_t alignment) {
    if ((uintptr_t)request->adopt % alignment)
        return "the address is not a multiple of the cache line; align it, or use ferry_alloc";
    return request->bytes % alignment ? "the size is not a multiple of the cache line; round it up" : NULL;
}

static const char *obstacle_to_arm_import(const ferry_device *dev, const struct fy_request *request) {
    if (dev->caps.imports_are_ordinary || request->is_for_kernels_only)
        return NULL;
    return "this driver's imports serve only as kernel arguments; promise that with FERRY_KERNELS_ONLY";
}

static const char *obstacle_to_importing(const ferry_device *dev, const struct fy_request *request) {
    if (!dev->caps.import_host)
        return "the driver cannot import host memory";
    const char *obstacle = request->adopt ? obstacle_of_alignment(request, fy_import_alignment(&dev->caps)) : NULL;
    return obstacle ? obstacle : obstacle_to_arm_import(dev, request);
}

static const char *obstacle_to_staying_in_host(const ferry_device *dev, const struct fy_request *request) {
    if (shares_adopted(&dev->profile, request))
        return NULL;
    if (!dev->caps.forces_host_memory)
        return "the driver cannot keep this adopted memory on the host's side";
    return obstacle_of_alignment(request, dev->caps.cache_line_bytes);
}

/* For a driver that fy_keeps_released_pages has ruled out. A profile holds the verdict without its cause. */
static const char *obstacle_to_lending(const ferry_device *dev) {
    if (atomic_load_explicit(&dev->lacks_destructor_callbacks, memory_order_relaxed))
        return "this driver cannot tell when it is done with lent memory, so it is never lent any";
    return atomic_load_explicit(&dev->release_proof, memory_order_relaxed) == FY_DISPROVED
               ? "this driver damages lent memory when it is taken back, so it is never lent any"
               : "this driver is not known to give lent memory back intact, so it is never lent any";
}

static const char *obstacle_to_adopting(ferry_device *dev, const struct fy_request *request,
                                        enum fy_strategy strategy) {
    if (strategy == FY_SVM)
        return "it works only on memory that the driver allocates, not on adopted memory";
    if (strategy == FY_STAGED)
        return NULL;
    if (is_pinned_already(dev, request))
        return strategy == FY_PINNED ? NULL : "the memory is pinned for transfers, and cannot back a second buffer";
    if (strategy != FY_IMPORT && !fy_keeps_released_pages(dev))
        return obstacle_to_lending(dev);
    const char *obstacle = strategy == FY_IMPORT ? obstacle_to_importing(dev, request)
                           : strategy == FY_HOST ? obstacle_to_staying_in_host(dev, request)
                                                 : NULL;
    if (!obstacle && fy_is_in_place(strategy) && (uintptr_t)request->adopt % request->type_bytes)
        return "the address is not aligned for the widest type that kernels may use; align it, use ferry_alloc, or "
               "name a narrower type in type_bytes";
    return obstacle;
}

static const char *obstacle_for_dma_buf(const ferry_device *dev, const struct fy_request *request,
                                        enum fy_strategy strategy) {
    if (strategy != FY_IMPORT)
        return strategy == FY_STAGED ? NULL : "a dma-buf can only be imported or staged";
    if (dev->caps.imports_external)
        return NULL;
    return dev->caps.import_dma_buf ? obstacle_to_arm_import(dev, request) : "the driver cannot import a dma-buf";
}

#define OWN_LAYOUT "the device keeps an image in a layout of its own"

static const char *obstacle_for_image(const ferry_device *dev, const struct fy_request *request,
                                      enum fy_strategy strategy) {
    if (fy_is_in_place(strategy))
        return OWN_LAYOUT;
    bool has_gaps = fy_device_block_for(request).bytes < request->bytes;
    return strategy == FY_PINNED && request->adopt && has_gaps && !is_pinned_already(dev, request)
               ? "pinning would take the bytes between the rows too"
               : NULL;
}

static const char *obstacle_to(ferry_device *dev, const struct fy_request *request, enum fy_strategy strategy) {
    const char *obstacle = fy_is_image(&request->image) ? obstacle_for_image(dev, request, strategy) : NULL;
    if (obstacle)
        return obstacle;
    if (request->is_dma_buf)
        return obstacle_for_dma_buf(dev, request, strategy);
    if (request->adopt)
        return obstacle_to_adopting(dev, request, strategy);
    if (strategy == FY_SVM && !dev->caps.fine_svm)
        return "the device has no fine-grained SVM";
    if (strategy == FY_HOST && !fy_has_vendor_host(&dev->caps) && !dev->profile.shares_alloc)
        return "the driver has no way to keep a buffer in host memory";
    return strategy == FY_IMPORT ? obstacle_to_importing(dev, request) : NULL;
}

/* ---- Choosing ---- */

static struct fy_choice because(enum fy_strategy strategy, const char *reason) {
    return (struct fy_choice){.strategy = strategy, .reason = reason};
}

static struct fy_choice or_else_staged(ferry_device *dev, const struct fy_request *request, enum fy_strategy strategy,
                                       const char *reason) {
    const char *obstacle = obstacle_to(dev, request, strategy);
    return obstacle ? because(FY_STAGED, obstacle) : because(strategy, reason);
}

#define ACROSS_THE_BUS "a kernel that touches the data once does so fastest across the bus"

static bool would_gain_from_host(const ferry_device *dev, const struct fy_request *request) {
    bool in = request->bytes >= dev->profile.host_min_bytes[FY_TO_DEVICE];
    bool out = request->bytes >= dev->profile.host_min_bytes[FY_TO_HOST];
    return (request->use == FERRY_USE_STREAM_IN && in) || (request->use == FERRY_USE_STREAM_OUT && out) ||
           (request->use == FERRY_USE_STREAM_BOTH && in && out);
}

static const char *hazard_of_atomics(const ferry_device *dev) {
    return fy_has_host_atomics(&dev->caps) ? NULL : "a kernel's atomics may fail in this device's host memory";
}

const char *fy_strategy_hazard(ferry_device *dev, enum fy_strategy strategy) {
    /* NVIDIA's driver 580 loses 32 bytes each time, which no release frees. */
    if (strategy == FY_HOST && dev->caps.create_buffer_nv && !fy_host_buffers_alias(dev))
        return "buffers in host memory would need maps, and the driver leaks with each";
    return fy_is_in_place(strategy) ? hazard_of_atomics(dev) : NULL;
}

static bool streams_best_from_host(ferry_device *dev, const struct fy_request *request) {
    return would_gain_from_host(dev, request) && !obstacle_to(dev, request, FY_HOST) &&
           !fy_strategy_hazard(dev, FY_HOST);
}

/* Why kernels should not get host memory even where they can, or NULL. On an integrated GPU it is the same RAM, but
 * accesses to it snoop the CPU's caches and may bypass the GPU's. */
static const char *reason_for_device_memory(const ferry_device *dev, const struct fy_request *request) {
    if (request->use == FERRY_USE_RESIDENT && !fy_is_cpu(&dev->caps))
        return "data that lives on the device belongs in its own memory";
    if (request->use == FERRY_USE_REUSED && request->bytes >= dev->profile.reuse_device_min_bytes)
        return "kernels that reuse data gain more in device memory than the copies cost";
    return hazard_of_atomics(dev);
}

static struct fy_choice mirror_adopted(ferry_device *dev, const struct fy_request *request, const char *reason) {
    if (!dev->profile.pins_in_place || request->bytes < FY_ADOPTED_PIN_MIN_BYTES ||
        obstacle_to(dev, request, FY_PINNED))
        return because(FY_STAGED, reason);
    struct fy_choice choice =
        because(FY_STAGED, "the adopted pages get pinned once they have moved often enough to pay");
    choice.pins_when_it_pays = true;
    return choice;
}

static struct fy_choice choose_for_adopted(ferry_device *dev, const struct fy_request *request) {
    const struct fy_profile *profile = &dev->profile;
    if (is_pinned_already(dev, request))
        return because(FY_PINNED, "the adopted memory is pinned already");
    const char *avoids_host = reason_for_device_memory(dev, request);
    if (avoids_host && (profile->zero_copy || fy_imports_pages(&dev->caps, profile)))
        return mirror_adopted(dev, request, avoids_host);
    if (profile->zero_copy && shares_adopted(profile, request))
        return or_else_staged(dev, request, FY_SHARED, "kernels work on the adopted pages at full speed");
    if (fy_imports_pages(&dev->caps, profile))
        return request->bytes < profile->import_min_bytes
                   ? because(FY_STAGED, "a copy is faster than an import at this size")
                   : or_else_staged(dev, request, FY_IMPORT, "the driver maps the adopted pages for kernels");
    if (profile->zero_copy && fy_shares_lent_pages(profile))
        return because(FY_STAGED, (uintptr_t)request->adopt % profile->shares_use_alignment
                                      ? "the driver shares only memory that is better aligned; use ferry_alloc"
                                      : "the driver shares only sizes that are a multiple of its alignment, which "
                                        "`clferry probe` gives");
    if (!avoids_host && request->bytes >= FY_ADOPTED_PIN_MIN_BYTES && streams_best_from_host(dev, request))
        return because(FY_HOST, ACROSS_THE_BUS);
    return mirror_adopted(dev, request,
                          "kernels cannot work on the adopted pages at full speed, and pinning them would not pay");
}

static struct fy_choice choose_for_own(ferry_device *dev, const struct fy_request *request) {
    const struct fy_profile *profile = &dev->profile;
    bool is_streamed = request->use != FERRY_USE_REUSED && request->use != FERRY_USE_RESIDENT;
    const char *avoids_host = reason_for_device_memory(dev, request);
    if (!avoids_host) {
        if (request->bytes <= profile->svm_max_bytes && dev->caps.fine_svm && (profile->zero_copy || is_streamed))
            return because(FY_SVM, "fine-grained SVM is shared and needs no map");
        if (profile->zero_copy && fy_shares_pages(profile))
            return because(FY_SHARED, "kernels and the host share pages at full speed");
        bool comes_and_goes =
            !request->is_recyclable &&
            atomic_load_explicit(&dev->dropped_host_buffers, memory_order_relaxed) >= FY_MOST_DROPPED_HOST_BUFFERS;
        if (streams_best_from_host(dev, request))
            return comes_and_goes
                       ? because(FY_PINNED,
                                 "buffers come and go, and without FERRY_RECYCLE each would pin host memory anew")
                       : because(FY_HOST, ACROSS_THE_BUS);
    }
    if (request->use == FERRY_USE_RESIDENT)
        return because(FY_STAGED, "it lives on the device, and the host seldom looks, so pinning a copy would not pay");
    if (dev->caps.claims_unified_memory && !profile->pins_in_place)
        return because(FY_STAGED,
                       avoids_host ? avoids_host : "the driver copies within one memory, so pinning would not pay");
    if (!is_streamed)
        return because(FY_PINNED, "data that is reused belongs in device memory");
    if (!avoids_host && would_gain_from_host(dev, request))
        avoids_host = fy_strategy_hazard(dev, FY_HOST);
    bool has_host_memory = fy_has_vendor_host(&dev->caps) || profile->shares_alloc;
    return because(FY_PINNED,
                   avoids_host && has_host_memory ? avoids_host : "a copy from pinned memory is fastest at this size");
}

static struct fy_choice choose_for_image(ferry_device *dev, const struct fy_request *request) {
    if (request->adopt)
        return is_pinned_already(dev, request) ? because(FY_PINNED, "the adopted memory is pinned already")
                                               : mirror_adopted(dev, request, OWN_LAYOUT);
    bool has_bus = !dev->profile.zero_copy && !dev->caps.claims_unified_memory;
    return because(has_bus && request->use != FERRY_USE_RESIDENT ? FY_PINNED : FY_STAGED, OWN_LAYOUT);
}

static void choose_allocator(ferry_device *dev, const struct fy_request *request, struct fy_choice *choice) {
    const struct fy_profile *profile = &dev->profile;
    if (choice->strategy == FY_SHARED && request->adopt) {
        choice->maps_copy = !shares_adopted(profile, request);
    } else if (choice->strategy == FY_SHARED) {
        choice->kind = fy_shares_lent_pages(profile) ? FY_BLOCK_USE_HOST : FY_BLOCK_ALLOC_HOST;
        choice->maps_copy = !fy_shares_pages(profile);
    } else if (choice->strategy == FY_HOST) {
        choice->kind = fy_has_vendor_host(&dev->caps) ? FY_BLOCK_VENDOR_HOST : FY_BLOCK_ALLOC_HOST;
        if (!request->adopt && fy_host_buffers_alias(dev))
            choice->kind = FY_BLOCK_ALIASED;
        choice->lend_mode = shares_adopted(profile, request) ? FY_LEND_USE : FY_LEND_FORCED_HOST;
    } else if (choice->strategy == FY_IMPORT) {
        choice->kind = FY_BLOCK_IMPORTED;
        choice->lend_mode = FY_LEND_IMPORT;
    } else {
        if (dev->caps.forces_host_memory && is_aligned(request, dev->caps.cache_line_bytes))
            choice->lend_mode = FY_LEND_FORCED_HOST;
        choice->kind = choice->strategy == FY_SVM ? FY_BLOCK_SVM : FY_BLOCK_DEVICE;
    }
}

static struct fy_choice choose_automatically(ferry_device *dev, const struct fy_request *request) {
    if (request->is_dma_buf)
        return or_else_staged(dev, request, FY_IMPORT, "the driver maps the dma-buf for kernels");
    if (fy_is_image(&request->image))
        return choose_for_image(dev, request);
    return request->adopt ? choose_for_adopted(dev, request) : choose_for_own(dev, request);
}

struct fy_choice fy_choose_strategy(ferry_device *dev, const struct fy_request *request) {
    struct fy_choice choice = because(request->forced, "it was asked for");
    const char *obstacle = request->forced == FY_AUTO ? NULL : obstacle_to(dev, request, request->forced);
    if (request->forced == FY_AUTO || obstacle)
        choice = choose_automatically(dev, request);
    choice.obstacle = obstacle;
    choose_allocator(dev, request, &choice);
    return choice;
}
