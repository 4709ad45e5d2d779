/* The one function that chooses among the strategies. */
#pragma once

#include "device/strategies.h"
#include "memory/block.h"
#include "memory/lent_memory.h"

/* Parses `given`, or if that is NULL the value of CLFERRY_STRATEGY. FY_AUTO without either. */
ferry_status fy_strategy_forced(const ferry_device *dev, const char *given, enum fy_strategy *strategy,
                                ferry_error *err);

/* A ferry_buffer_params, checked. */
struct fy_request {
    size_t bytes;
    void *adopt;
    enum ferry_use use;
    size_t type_bytes;
    enum fy_strategy forced;
    bool is_for_kernels_only;
    bool is_recyclable;
    bool is_dma_buf;
    struct fy_image image; /* if it is one, `bytes` runs from the host side's first pixel to its last */
};

/* The device memory of a mirrored buffer, yet to be made. */
static inline struct fy_block fy_device_block_for(const struct fy_request *request) {
    return fy_is_image(&request->image) ? fy_block_for_image(request->image)
                                        : (struct fy_block){.kind = FY_BLOCK_DEVICE, .bytes = request->bytes};
}

struct fy_choice {
    enum fy_strategy strategy;
    const char *reason;
    const char *obstacle;        /* why the forced strategy was not possible, or NULL */
    enum fy_block_kind kind;     /* what kernels work on, unless it is the adopted memory itself */
    enum fy_lend_mode lend_mode; /* how adopted memory is lent, for kernels or to pin it */
    bool maps_copy;              /* `shared` was forced, but this driver copies behind each map */
    bool pins_when_it_pays;      /* `staged` for now, and `pinned` after enough transfers */
};

static inline bool fy_is_in_place(enum fy_strategy strategy) {
    return strategy < FY_PINNED;
}

/* Why clferry must not pick a strategy by itself, by a profile or by tuning, or NULL. A caller may still ask for it. */
const char *fy_strategy_hazard(ferry_device *dev, enum fy_strategy strategy);

/* The use of a flow's slots. A band is used once, so it stays shared where the profile moves reused data to the device.
 */
static inline enum ferry_use fy_band_use(const ferry_device *dev) {
    return dev->profile.reuse_device_min_bytes == FY_NEVER ? FERRY_USE_REUSED : FERRY_USE_STREAM_BOTH;
}

/* Depends only on the request, the device's capabilities, its profile and experiments. Like fy_strategy_hazard it may
 * run one, so hold no lock. */
struct fy_choice fy_choose_strategy(ferry_device *dev, const struct fy_request *request);
