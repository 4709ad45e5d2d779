/* The strategies, and the one function that chooses among them. */
#pragma once

#include "core/lease.h"

enum fy_strategy {
    FY_SHARED,
    FY_SVM,
    FY_HOST,
    FY_IMPORT,
    FY_PINNED,
    FY_STAGED,
    FY_STRATEGIES,
    FY_AUTO = FY_STRATEGIES
};

const char *fy_strategy_name(enum fy_strategy strategy);
ferry_status fy_strategy_parse(const char *text, enum fy_strategy *strategy, ferry_error *err);

/* What a param names, or without one CLFERRY_STRATEGY. */
ferry_status fy_strategy_forced(const ferry_device *dev, const char *given, enum fy_strategy *strategy,
                                ferry_error *err);

struct fy_request {
    size_t bytes;
    void *adopt;
    enum ferry_use use;
    size_t type_bytes;
    enum fy_strategy forced;
    bool is_for_kernels_only;
    bool is_recyclable;
    bool is_dma_buf;
};

struct fy_choice {
    enum fy_strategy strategy;
    const char *reason;
    const char *obstacle;    /* why the forced strategy gave way, or NULL */
    enum fy_block_kind kind; /* what kernels work on, unless it is the adopted memory itself */
    enum fy_loan loan;       /* how adopted memory is lent, for kernels or to pin it */
    bool maps_copy;          /* in place by name only: this driver copies behind a map */
    bool pins_when_it_pays;
};

static inline bool fy_is_in_place(enum fy_strategy strategy) {
    return strategy < FY_PINNED;
}

/* Depends only on the request, the device's capabilities, its profile and the allowance of maps. */
struct fy_choice fy_choose_strategy(const ferry_device *dev, const struct fy_request *request);
