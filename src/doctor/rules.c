#include "doctor/rules.h"

/* clang-format off */
#define RULES(X) \
    X(result_never_mapped) \
    X(kernel_on_mapped_buffer) \
    X(host_changed_in_flight) \
    X(freed_in_flight) \
    X(unordered_access) \
    X(misaligned_sub_buffer) \
    X(access_flags_contradicted) \
    X(leak) \
    X(pageable_transfer) \
    X(hidden_copy) \
    X(avoidable_copy) \
    X(misaligned_host_pointer) \
    X(map_without_invalidate) \
    X(buffer_churn) \
    X(redundant_upload) \
    X(round_trip) \
    X(copy_back) \
    X(small_transfers) \
    X(untouched_destination) \
    X(unqualified_input)
/* clang-format on */

#define DECLARE(name) extern const struct fy_rule fy_rule_##name;
RULES(DECLARE)

#define LIST(name) &fy_rule_##name,
const struct fy_rule *const fy_rules[FY_RULES] = {RULES(LIST)};
