/* How devices share a flow, on a simulated clock. */
#include "flow/balance.h"
#include "support/support.h"

enum { ROWS = 65536, UNIT = ROWS / FY_UNITS_PER_RUN, MOST = 4, WINDOW = 8, ITEMS = 400 };
#define CALL_SECONDS 30e-6

struct model {
    double seconds;       /* that it would take for all rows alone, or for an item */
    double first_seconds; /* added to its first band */
    double ready_at;

    size_t started, finished;
    struct {
        uint64_t rows;
        size_t item;
        double ends;
    } bands[FY_DEVICE_DEPTH];
};

struct machine {
    struct fy_balance balance;
    struct model devices[MOST];
    double now;
    size_t taken;
    bool is_done[ITEMS];
};

static bool take(struct machine *machine, size_t d, uint64_t left, uint64_t *rows) {
    struct model *model = &machine->devices[d];
    if (machine->now < model->ready_at || model->started - model->finished == FY_DEVICE_DEPTH)
        return false;
    bool is_stream = machine->balance.is_stream;
    machine->balance.paces[d].band_rows = is_stream ? 1 : ROWS / 32;
    if (!(*rows = fy_balance_take(&machine->balance, d, left, machine->now)))
        return false;
    assert_true(*rows <= left && (is_stream || *rows % UNIT == 0));
    double begins =
        model->started > model->finished ? model->bands[(model->started - 1) % FY_DEVICE_DEPTH].ends : machine->now;
    double takes = CALL_SECONDS + model->seconds * (double)*rows / (is_stream ? 1 : ROWS);
    size_t slot = model->started % FY_DEVICE_DEPTH;
    model->bands[slot].ends = begins + takes + (model->started++ ? 0 : model->first_seconds);
    model->bands[slot].rows = *rows;
    model->bands[slot].item = machine->taken++;
    return true;
}

/* Moves on to the next band that ends, or to the next time that an idle device looks. Returns the rows finished. */
static uint64_t advance(struct machine *machine) {
    double next = machine->now + FY_RECONSIDER_SECONDS / 4;
    struct model *first = NULL;
    for (struct model *model = machine->devices; model < machine->devices + machine->balance.count; model++)
        if (model->started > model->finished && model->bands[model->finished % FY_DEVICE_DEPTH].ends <= next) {
            next = model->bands[model->finished % FY_DEVICE_DEPTH].ends;
            first = model;
        }
    machine->now = next;
    if (!first)
        return 0;
    size_t slot = first->finished++ % FY_DEVICE_DEPTH;
    fy_balance_finish(&machine->balance, (size_t)(first - machine->devices), first->bands[slot].rows, next);
    if (machine->balance.is_stream)
        machine->is_done[first->bands[slot].item] = true;
    return first->bands[slot].rows;
}

static double seconds_for_bands(struct machine machine, size_t count) {
    machine.balance = (struct fy_balance){.count = count, .all_rows = ROWS, .unit_rows = UNIT};
    machine.balance.are_alike = count == 2 && machine.devices[0].seconds == machine.devices[1].seconds;
    for (size_t d = 1; d < count; d++)
        machine.devices[d].ready_at += FY_JOIN_SECONDS;
    for (uint64_t left = ROWS, done = 0, rows; done < ROWS; done += advance(&machine)) {
        for (size_t d = 0; d < count; d++)
            while (take(&machine, d, left, &rows))
                left -= rows;
        REQUIRE(machine.now < 100, "no device takes the last %llu rows", (unsigned long long)left);
    }
    return machine.now;
}

/* The caller keeps every slot filled, and collects in order. */
static double seconds_for_items(struct machine machine, size_t count) {
    machine.balance = (struct fy_balance){.count = count, .all_rows = WINDOW, .unit_rows = 1, .is_stream = true};
    for (size_t collected = 0; collected < ITEMS;) {
        uint64_t rows;
        for (size_t d = 0; d < count; d++)
            while (take(&machine, d, fy_min(collected + WINDOW, ITEMS) - machine.taken, &rows))
                continue;
        for (advance(&machine); collected < ITEMS && machine.is_done[collected];)
            collected++;
        REQUIRE(machine.now < 100, "no device takes item %zu", machine.taken);
    }
    return machine.now;
}

static double ideal_seconds(const struct machine *machine, size_t count) {
    double rate = 0;
    for (size_t d = 0; d < count; d++)
        rate += 1 / machine->devices[d].seconds;
    return 1 / rate;
}

TEST(devices_of_any_speeds_finish_together) {
    for (int round = 0; round < 200; round++) {
        struct machine machine = {0};
        size_t count = 2 + random_below(MOST - 1);
        /* The leader is up to three times slower than another, or far faster. */
        machine.devices[0].seconds = 0.3;
        for (size_t d = 1; d < count; d++)
            machine.devices[d].seconds = 0.1 * (double)(1 + random_below((size_t)4 << random_below(8)));
        double share = ideal_seconds(&machine, count) / seconds_for_bands(machine, count);
        REQUIRE(share > 0.95, "round %d reached %.2f of the limit", round, share);
    }
}

TEST(a_slow_device_costs_a_fast_one_next_to_nothing) {
    for (size_t slowness = 10; slowness <= 1000; slowness *= 10)
        for (size_t delay = 0; delay < 3; delay++) {
            struct machine machine = {
                .devices = {{.seconds = 0.05, .ready_at = 0.02 * (double)delay}, {.seconds = 0.05 * (double)slowness}}};
            double ratio = seconds_for_bands(machine, 2) / seconds_for_bands(machine, 1);
            REQUIRE(ratio < 1.005, "a device %zu times slower makes it take %.3f times as long", slowness, ratio);
        }
}

TEST(a_leader_that_is_far_slower_costs_the_other_nothing) {
    for (size_t slowness = 5; slowness <= 25; slowness += 5) {
        struct machine machine = {.devices = {{.seconds = 0.5 * (double)slowness}, {.seconds = 0.5}}};
        double share = ideal_seconds(&machine, 2) / seconds_for_bands(machine, 2);
        REQUIRE(share > 0.95, "a leader %zu times slower makes it reach %.2f of the limit", slowness, share);
    }
}

TEST(a_device_that_compiles_first_still_gets_its_share) {
    for (size_t d = 0; d < 2; d++) {
        struct machine machine = {.devices = {{.seconds = 4}, {.seconds = 4}}};
        machine.devices[d].first_seconds = 0.4;
        assert_true(seconds_for_bands(machine, 2) < 2.2 * 1.05);
    }
}

TEST(a_stream_gains_from_a_second_device_or_leaves_it_out) {
    static const size_t slownesses[] = {1, 2, 3, 5, 10, 30};
    for (size_t i = 0; i < FY_COUNT(slownesses); i++)
        for (size_t slow = 0; slow < 2; slow++) {
            struct machine machine = {.devices = {{.seconds = 0.01}, {.seconds = 0.01}}};
            machine.devices[slow].seconds *= (double)slownesses[i];
            double seconds = seconds_for_items(machine, 2) / ITEMS;
            /* A device that is too slow costs the few items on which it is timed. */
            double expected =
                slownesses[i] <= 5 ? ideal_seconds(&machine, 2) * 1.1 : 0.01 * (1 + 0.005 * (double)slownesses[i]);
            REQUIRE(seconds < expected, "with device %zu %zu times slower an item takes %.4f s", slow, slownesses[i],
                    seconds);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(devices_of_any_speeds_finish_together),
        cmocka_unit_test(a_slow_device_costs_a_fast_one_next_to_nothing),
        cmocka_unit_test(a_leader_that_is_far_slower_costs_the_other_nothing),
        cmocka_unit_test(a_device_that_compiles_first_still_gets_its_share),
        cmocka_unit_test(a_stream_gains_from_a_second_device_or_leaves_it_out),
    };
    seed_random(1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
