#include "doctor/replay/order.h"

static uint32_t choose_lane(const struct fy_order *order, uint32_t own, const struct fy_clock *before) {
    const uint32_t *last = order->issued.numbers;
    if (before->numbers[own] >= last[own])
        return own;
    uint32_t chosen = 0;
    for (uint32_t lane = 1; lane < FY_LANES; lane++) {
        bool is_free = before->numbers[lane] >= last[lane];
        bool was_free = before->numbers[chosen] >= last[chosen];
        if (is_free != was_free ? is_free : last[lane] < last[chosen])
            chosen = lane;
    }
    return chosen;
}

struct fy_stamp fy_order_place(struct fy_order *order, struct fy_queue_order *queue, struct fy_clock *before,
                               uint32_t number) {
    uint32_t lane = queue->lane = choose_lane(order, queue->lane, before);
    before->numbers[lane] = order->issued.numbers[lane];
    order->issued.numbers[lane] = number;
    return (struct fy_stamp){lane, number};
}
