#include "device/strategies.h"

#include "base/base.h"
#include "base/text.h"

#include <strings.h>

static const char *const names[] = {"shared", "svm", "host", "import", "pinned", "staged", "auto"};

const char *fy_strategy_name(enum fy_strategy strategy) {
    return names[strategy];
}

ferry_status fy_strategy_parse(const char *text, enum fy_strategy *strategy, ferry_error *err) {
    char name[32];
    fy_copy_trimmed(name, sizeof name, text);
    for (size_t i = 0; i < FY_COUNT(names); i++)
        if (!strcasecmp(*name ? name : names[FY_AUTO], names[i])) {
            *strategy = (enum fy_strategy)i;
            return FERRY_OK;
        }
    return fy_fail(err, FERRY_INVALID, "\"%s\" is no strategy; use shared, svm, host, import, pinned, staged or auto",
                   name);
}
