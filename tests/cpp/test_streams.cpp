// Streams, with their slots and items.
#include "harness.hpp"

#include <algorithm>
#include <numeric>

using ferry::band;
using ferry::device_view;
using input = ferry::host_view<const cl_uint>;
using output = ferry::host_view<cl_uint>;

static_assert(is_move_only<ferry::stream> && is_move_only<ferry::slot>);

namespace {

constexpr std::size_t width = 8, rows = 4, depth = 3;

// A stream that steps its items on the device, and then runs a CPU stage on the results.
struct stepper {
    ferry::array<cl_uint> in = ferry::in<cl_uint>(width), out = ferry::out<cl_uint>(width);
    ferry::stream flow;

    void start(const ferry::device_list &devices, const std::vector<ferry::stage> &later = {}) {
        std::vector<ferry::stage> stages = {ferry::device_stage(step_stage, reads(in), writes(out))};
        stages.insert(stages.end(), later.begin(), later.end());
        flow = ferry::stream(devices, rows, stages, {0, depth});
    }

    ferry::slot fill(const words &contents) {
        auto slot = flow.acquire();
        CHECK(slot);
        std::copy(contents.begin(), contents.end(), (*slot)[in].elements().begin());
        return std::move(*slot);
    }

    words next() {
        const auto item = flow.collect();
        CHECK(item);
        return copy_of((*item)[out].elements());
    }
};

void add_up(const band &, const input &values, const output &sum) {
    sum.elements()[0] = std::accumulate(values.elements().begin(), values.elements().end(), sum.elements()[0]);
}

} // namespace

FLOW_TEST(items_come_back_in_order) {
    stepper steps;
    steps.start(devices);
    std::vector<words> sent, received;
    while (sent.size() < 10) {
        if (steps.flow.in_flight() == depth) {
            CHECK(!steps.flow.acquire());
            received.push_back(steps.next());
        }
        const words contents = random_words(width * rows);
        steps.fill(contents).submit();
        sent.push_back(stepped(contents));
    }
    received.push_back(steps.next());
    while (steps.flow.in_flight())
        if (const auto item = steps.flow.try_collect()) {
            CHECK(item->index() == received.size() && item->rows() == rows);
            received.push_back(copy_of((*item)[steps.out].elements()));
        }
    CHECK(received == sent && !steps.flow.collect() && steps.flow.info().done_rows == 10 * rows);
}

FLOW_TEST(an_item_may_be_short) {
    stepper steps;
    steps.start(devices);
    const words two_rows = random_words(2 * width), few = random_words(11);
    ferry::slot slot = steps.fill(two_rows);
    REFUSED(FERRY_OUT_OF_RANGE, "5 rows", slot.submit(rows + 1));
    REFUSED(FERRY_INVALID, "0 rows", slot.submit(0));
    slot.submit(2);

    slot = steps.fill(few);
    REFUSED(FERRY_INVALID, "nothing", slot.shorten(steps.in, 0));
    REFUSED(FERRY_INVALID, "not among", slot.shorten(ferry::in<cl_uint>(width), 1));
    slot.shorten(steps.in, few.size());
    slot.shorten(steps.out, few.size());
    slot.submit();
    CHECK(steps.next() == stepped(two_rows) && steps.next() == stepped(few));
}

FLOW_TEST(a_slot_that_ends_unsubmitted_goes_back) {
    stepper steps;
    steps.start(devices);
    for (std::size_t round = 0; round <= depth; round++) {
        const ferry::slot unused = steps.fill({1});
        REFUSED(FERRY_INVALID, "previous slot", steps.flow.acquire());
    }
    CHECK(!steps.flow.in_flight() && !steps.flow.collect());
    const words contents = random_words(width * rows);
    steps.fill(contents).submit();
    CHECK(steps.next() == stepped(contents));
}

TEST(a_stale_slot_or_item_throws) {
    stepper steps;
    steps.start(open_device());
    ferry::slot first = steps.fill(words(width * rows));
    REFUSED(FERRY_INVALID, "inputs", first[steps.out]);
    REFUSED(FERRY_INVALID, "inputs", first[ferry::in<cl_uint>(width)]);
    first.submit();
    const ferry::item item = *steps.flow.collect();
    REFUSED(FERRY_INVALID, "outputs", item[steps.in]);

    const ferry::slot second = steps.fill({});
    REFUSED(FERRY_INVALID, "was submitted", first[steps.in]);
    REFUSED(FERRY_INVALID, "was submitted", first.submit());
    REFUSED(FERRY_INVALID, "is gone", item[steps.out]);

    ferry::stream moved = std::move(steps.flow);
    CHECK(second[steps.in].rows() == rows);
    REFUSED(FERRY_INVALID, "moved from", steps.flow.acquire());
    moved = {};
    REFUSED(FERRY_INVALID, "ended", second[steps.in]);
}

TEST(a_stream_needs_items) {
    const words data(4);
    const auto ignore = [](const band &, const input &) {};
    REFUSED(FERRY_INVALID, "without memory",
            ferry::stream(open_device(), 4, {ferry::host_stage(ignore, reads(ferry::in(data)))}));
}

FLOW_TEST(a_stream_that_ends_finishes_its_items) {
    words total(1);
    {
        stepper steps;
        steps.start(devices, {ferry::host_stage(add_up, reads(steps.out), updates(ferry::accumulator(total)))});
        for (std::size_t item = 0; item < depth; item++)
            steps.fill(words(width * rows, 2)).submit();
    }
    CHECK(total[0] == depth * width * rows * 7);
}

TEST(a_stream_holds_its_buffers_while_it_uses_them) {
    const ferry::device dev = open_device();
    words total(1);
    auto sum = ferry::adopt(dev, total);
    const auto items = ferry::in<cl_uint>(1);
    const auto step_sum = [](const band &current, const device_view &, const device_view &value) {
        step_stage(current, value, value);
    };
    ferry::stream flow(dev, 1, {ferry::device_stage(step_sum, reads(items), updates(ferry::accumulator(sum)))});
    flow.acquire()->submit();
    REFUSED(FERRY_INVALID, "a flow is using", sum.map());
    flow.finish();
    {
        const auto mapped = sum.map();
        CHECK(mapped[0] == 1);
        mapped[0] = 10;
        REFUSED(FERRY_INVALID, "still mapped", flow.acquire());
    }
    flow.acquire()->submit();
    sum = {};
    flow = {};
    CHECK(total[0] == 31);
}

TEST(a_discarded_stream_brings_nothing_back) {
    const ferry::device dev = open_device();
    ferry::buffer<cl_uint> table(dev, 1);
    table.map_overwrite()[0] = 0;
    const auto items = ferry::in<cl_uint>(1);
    const auto idle = [](const band &, const device_view &, const device_view &) {};
    ferry::stream flow(dev, 1, {ferry::device_stage(idle, reads(items), reads(ferry::table(table)))});
    flow.acquire()->submit();
    const auto slot = flow.acquire();
    flow.discard();
    CHECK(!flow && table.map_read()[0] == 0);
    REFUSED(FERRY_INVALID, "ended", (*slot)[items]);
}

FLOW_TEST(an_exception_drops_the_items_and_the_stream_starts_afresh) {
    for (const bool is_threaded : {false, true}) {
        const auto judge = [](const band &current, const input &values) {
            if (values.elements()[0] == 1)
                throw stage_failure{current.index()};
        };
        stepper steps;
        ferry::stage stage = ferry::host_stage(judge, reads(steps.out));
        steps.start(devices, {is_threaded ? stage.threaded() : stage});
        const words good(width * rows, 5), bad(width * rows, 0);
        steps.fill(good).submit();
        CHECK(steps.next() == stepped(good));
        CHECK(THROWN(stage_failure, steps.fill(bad).submit(); steps.flow.finish()).band == 1);
        CHECK(!steps.flow.in_flight() && !steps.flow.collect());
        steps.fill(good).submit();
        CHECK(steps.next() == stepped(good));
    }
}

TEST(an_exception_during_destruction_goes_to_the_log) {
    const ferry::device dev = open_device();
    const auto refuse = [](const band &, const input &) { throw std::runtime_error("too late to throw"); };
    stepper steps;
    steps.start(dev, {ferry::host_stage(refuse, reads(steps.out)).threaded()});
    // The gate holds the kernel back, and so the stage, until submit has returned.
    gate closed(dev);
    ferry::slot slot = steps.fill(words(width * rows));
    cl_event held = closed.get();
    CL(clEnqueueBarrierWithWaitList(dev.queue(), 1, &held, nullptr));
    slot.submit();
    closed.open();
    try {
        throw stage_failure{};
    } catch (const stage_failure &) {
        steps.flow = {};
    }
    CHECK(was_logged("too late to throw"));
}
