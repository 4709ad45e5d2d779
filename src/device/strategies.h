/* The names of the strategies, which params, the environment and profiles use. buffer/strategy.h chooses among them. */
#pragma once

#include "base/error.h"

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
