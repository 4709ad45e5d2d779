#include "doctor/replay/costs.h"

static double column_of(const struct fy_costs_record *row, size_t column) {
    uint64_t nanoseconds;
    memcpy(&nanoseconds, (const char *)row + column, sizeof nanoseconds);
    return fy_seconds_of(nanoseconds);
}

/* Linear between the measured sizes, and in proportion above them. `column` is a member's offset. */
static double interpolate(const struct fy_device_facts *device, size_t column, uint64_t bytes) {
    if (!device || !device->cost_count)
        return 0;
    const struct fy_costs_record *row = device->costs;
    if (bytes <= row->bytes)
        return column_of(row, column);
    for (; row + 1 < device->costs + device->cost_count; row++)
        if (bytes <= row[1].bytes) {
            double share = (double)(bytes - row->bytes) / (double)(row[1].bytes - row->bytes);
            return column_of(row, column) * (1 - share) + column_of(row + 1, column) * share;
        }
    return column_of(row, column) * (double)bytes / (double)row->bytes;
}

double fy_transfer_seconds(const struct fy_device_facts *device, enum fy_transfer_kind way, enum fy_direction direction,
                           uint64_t bytes) {
    static const size_t columns[] = {
        offsetof(struct fy_costs_record, pageable), offsetof(struct fy_costs_record, pinned),
        offsetof(struct fy_costs_record, accelerated), offsetof(struct fy_costs_record, copy)};
    return interpolate(device, columns[way] + (way == FY_ON_DEVICE ? 0 : direction * sizeof(uint64_t)), bytes);
}

double fy_allocation_seconds(const struct fy_device_facts *device, bool with_copy, uint64_t bytes) {
    return interpolate(
        device, with_copy ? offsetof(struct fy_costs_record, fresh_with_copy) : offsetof(struct fy_costs_record, fresh),
        bytes);
}

double fy_pinning_seconds(const struct fy_device_facts *device, uint64_t bytes) {
    return interpolate(device, offsetof(struct fy_costs_record, pin), bytes);
}

double fy_pass_seconds(const struct fy_device_facts *device, bool is_pinned, uint64_t bytes) {
    return interpolate(device, offsetof(struct fy_costs_record, pass) + is_pinned * sizeof(uint64_t), bytes);
}

double fy_deferral_seconds(const struct fy_device_facts *device) {
    return interpolate(device, offsetof(struct fy_costs_record, deferral), 0);
}
