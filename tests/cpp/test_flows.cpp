// Calls, pipelines, and the ways in which a stage can end.
#include "harness.hpp"

#include <algorithm>
#include <future>
#include <pthread.h>
#include <thread>

using ferry::band;
using ferry::device_view;
using input = ferry::host_view<const cl_uint>;
using output = ferry::host_view<cl_uint>;

static_assert(is_move_only<ferry::pipeline>);

constexpr std::size_t width = 32, rows = 64;
constexpr ferry::flow_options eight_bands{8};

static void step_in_place(const band &current, const device_view &data) {
    step_stage(current, data, data);
}

TEST(a_call_runs_a_lambda_over_each_band) {
    const ferry::device dev = open_device();
    const words source = random_words(width * rows);
    words result(source.size());
    std::size_t next_row = 0;
    const auto stage = [&](const band &current, const device_view &in, const device_view &out) {
        CHECK(current.first_row() == next_row && in.first_row() == next_row && current.index() == next_row / 8);
        CHECK(in.rows() == 8 && in.width() == width && in.pitch() == width && out.size() == 8 * width);
        next_row += current.rows();
        step_stage(current, in, out);
    };
    const auto info = ferry::call(dev, eight_bands, stage, ferry::in(source, width), ferry::out(result, width));
    CHECK(result == stepped(source) && info.bands == 8 && info.done_rows == rows);

    ferry::call(dev, step_in_place, ferry::in_out(result));
    CHECK(result == stepped(stepped(source)));
}

TEST(arrays_that_would_be_unsafe_do_not_compile) {
    CHECK(COMPILES(const words &, ferry::in(FORWARDED)) && COMPILES(ferry::span<int>, ferry::out(FORWARDED)));
    CHECK(!COMPILES(words, ferry::in(FORWARDED)) && !COMPILES(words, ferry::table(FORWARDED)));
    CHECK(!COMPILES(words, ferry::out(FORWARDED)) && !COMPILES(ferry::buffer<int>, ferry::in(FORWARDED)));
    CHECK(!COMPILES(const words &, ferry::out(FORWARDED)) && !COMPILES(const words &, ferry::in_out(FORWARDED)));
    CHECK(!COMPILES(const words &, ferry::accumulator(FORWARDED)));
}

TEST(arrays_must_agree_on_the_rows) {
    const ferry::device dev = open_device();
    const words source = random_words(40);
    words shorter(36), ragged(41), tiny(3), none;
    const auto run = [&](const ferry::array<cl_uint> &result, const ferry::flow_options &options = {}) {
        ferry::call(dev, options, step_stage, ferry::in(source, 4), result);
    };
    REFUSED(FERRY_OUT_OF_RANGE, "array 0 has 40 elements, but the flow takes 9 rows of 4", run(ferry::out(shorter, 4)));
    REFUSED(FERRY_OUT_OF_RANGE, "array 1 (\"odd\") has 41", run(ferry::out(ragged, 4).name("odd")));
    REFUSED(FERRY_OUT_OF_RANGE, "elements", run(ferry::out(tiny, 4)));
    REFUSED(FERRY_OUT_OF_RANGE, "10 rows of 4", run(ferry::out(shorter, 4), {0, 0, nullptr, nullptr, 10}));
    REFUSED(FERRY_INVALID, "ferry::stream", run(ferry::out<cl_uint>(4)));
    REFUSED(FERRY_INVALID, "pitch", run(ferry::out(ragged, 4).pitch(3), {0, 0, nullptr, nullptr, 10}));
    REFUSED(FERRY_INVALID, "empty", ferry::out(none));
    REFUSED(FERRY_INVALID, "width is 0", ferry::out(shorter, 0));
    REFUSED(FERRY_INVALID, "ratio", ferry::out(shorter).ratio(1, 0));
    CHECK(shorter == words(36) && ragged == words(41));

    run(ferry::out(shorter, 4), {0, 0, nullptr, nullptr, 9});
    CHECK(shorter == stepped(words(source.begin(), source.begin() + 36)));
}

TEST(the_library_judges_the_stages) {
    const ferry::device dev = open_device();
    const words source(4);
    const auto ignore = [](const band &, auto...) {};
    REFUSED(FERRY_INVALID, "(\"writer\") writes array 0",
            ferry::pipeline(dev, {ferry::host_stage(ignore, writes(ferry::in(source))).name("writer")}));
    REFUSED(FERRY_INVALID, "only a CPU stage",
            ferry::pipeline(dev, {ferry::device_stage(ignore, reads(ferry::in(source))).threaded()}));
    REFUSED(FERRY_INVALID, "no array", ferry::pipeline(dev, {}));
    REFUSED(FERRY_INVALID, "needs a device", ferry::pipeline(std::vector<ferry::device>(), {}));
    std::vector<ferry::stage> many;
    while (many.size() < 40)
        many.push_back(ferry::host_stage(ignore, reads(ferry::in(source))));
    REFUSED(FERRY_OUT_OF_RANGE, "32 arrays", ferry::pipeline(dev, many));
}

// Adds up each row, its neighbours and the table.
static void blur(const band &, const input &in, const input &table, const output &out) {
    const auto count = static_cast<std::ptrdiff_t>(out.rows());
    const auto first = -static_cast<std::ptrdiff_t>(in.above()), end = count + static_cast<std::ptrdiff_t>(in.below());
    REFUSED(FERRY_OUT_OF_RANGE, "the view has rows", in.row(first - 1));
    REFUSED(FERRY_OUT_OF_RANGE, "the view has rows", in.row(end));
    REFUSED(FERRY_INVALID, "use row()", out.elements());
    for (std::ptrdiff_t y = 0; y < count; y++)
        for (std::size_t x = 0; x < width; x++)
            out.row(y)[x] = table.elements()[x] + in.row(y)[x] + (y > first ? in.row(y - 1)[x] : 0) +
                            (y + 1 < end ? in.row(y + 1)[x] : 0);
}

TEST(a_pipeline_passes_halos_tables_and_pitches_to_typed_stages) {
    const ferry::device dev = open_device();
    constexpr std::size_t pitch = width + 3;
    const words source = random_words(width * rows), offsets = random_words(width), middle = stepped(source);
    words result(pitch * (rows - 1) + width), expected = result;
    for (std::size_t i = 0; i < middle.size(); i++)
        expected[i / width * pitch + i % width] = offsets[i % width] + middle[i] +
                                                  (i >= width ? middle[i - width] : 0) +
                                                  (i + width < middle.size() ? middle[i + width] : 0);

    const auto between = ferry::scratch<cl_uint>(width).halo(1);
    ferry::pipeline flow(dev,
                         {ferry::device_stage(step_stage, reads(ferry::in(source, width)), writes(between)),
                          ferry::host_stage(blur, reads(between), reads(ferry::table(offsets)),
                                            writes(ferry::out(result, width).pitch(pitch)))},
                         eight_bands);
    flow.run();
    CHECK(result == expected && flow.info().bands == 8);
}

TEST(an_array_may_have_a_ratio_of_the_rows) {
    const ferry::device dev = open_device();
    const words source = {1, 2, 3, 4, 5, 6, 7};
    std::vector<cl_ulong> halves(4);
    const auto pick = [](const band &, const ferry::host_view<cl_ulong> &out, const input &in) {
        for (std::size_t y = 0; y < out.rows(); y++)
            out.row(y)[0] = in.row(2 * y)[0];
    };
    ferry::pipeline(dev, {ferry::host_stage(pick, writes(ferry::out(halves).ratio(1, 2)), reads(ferry::in(source)))},
                    {2})
        .run();
    CHECK(halves == std::vector<cl_ulong>{1, 3, 5, 7});
}

TEST(device_stages_get_images) {
    const ferry::device dev = open_device();
    words source = random_words(width * rows), result(source.size());
    auto pixels = ferry::adopt(dev, ferry::image{rgba, width, rows}, source);
    const auto copy_rows = [](const band &current, const device_view &in, const device_view &out) {
        const std::size_t from[] = {0, in.offset(), 0}, to[] = {0, out.offset(), 0},
                          size[] = {in.width(), in.rows(), 1};
        return clEnqueueCopyImage(current.queue(), in.mem(), out.mem(), from, to, size, 0, nullptr, nullptr);
    };
    ferry::call(dev, eight_bands, copy_rows, ferry::in(pixels), ferry::out(result, width).as_image(rgba));
    pixels.detach();
    CHECK(result == source);
}

TEST(a_flow_holds_its_buffer_only_while_it_runs) {
    const ferry::device dev = open_device();
    const words start = random_words(width * rows);
    words memory = start;
    auto data = ferry::adopt(dev, memory);
    const auto stage = [&](const band &current, const device_view &part) {
        REFUSED(FERRY_INVALID, "a flow is using", data.map());
        REFUSED(FERRY_INVALID, "a flow is using", data.detach());
        step_in_place(current, part);
    };
    ferry::pipeline flow(dev, {ferry::device_stage(stage, updates(ferry::in_out(data, width)))}, eight_bands);
    flow.run();
    CHECK(copy_of(data.map_read()) == stepped(start));
    words longer(2 * start.size());
    data.rebind(longer);
    REFUSED(FERRY_INVALID, "another size", flow.run());
    data.rebind(memory);
    flow.run();
    data = {};
    CHECK(memory == stepped(stepped(start)));
    REFUSED(FERRY_INVALID, "has been destroyed", flow.run());
}

TEST(a_moved_pipeline_keeps_its_lambdas_and_its_device) {
    words data(4);
    const auto alive = std::make_shared<int>();
    std::vector<ferry::pipeline> flows;
    for (cl_uint first = 10; first <= 50; first += 10) {
        auto count = [next = std::make_unique<cl_uint>(first), alive](const band &, const output &out) mutable {
            for (cl_uint &value : out.elements())
                value = (*next)++;
        };
        ferry::pipeline flow(open_device(), {ferry::host_stage(std::move(count), writes(ferry::out(data)))});
        flows.push_back(std::move(flow));
        // NOLINTNEXTLINE(bugprone-use-after-move)
        REFUSED(FERRY_INVALID, "moved from", flow.run());
    }
    flows.front().run();
    flows.front().run();
    CHECK(data == words{14, 15, 16, 17} && alive.use_count() == 6);
    flows.clear();
    CHECK(alive.use_count() == 1);
}

TEST(a_stage_may_destroy_but_not_run_its_own_pipeline) {
    const ferry::device dev = open_device();
    words data(rows);
    ferry::pipeline flow;
    const auto stage = [&flow, own = words(1, 7)](const band &current, const output &out) {
        if (!current.index())
            REFUSED(FERRY_INVALID, "its own pipeline", flow.run());
        flow = {};
        std::fill_n(out.elements().begin(), out.size(), own[0]);
    };
    flow = ferry::pipeline(dev, {ferry::host_stage(stage, writes(ferry::out(data)))}, eight_bands);
    flow.run();
    CHECK(!flow && data == words(rows, 7));
}

TEST(a_returned_code_becomes_the_error) {
    const ferry::device dev = open_device();
    words data(rows);
    const auto stage = [](const band &current, const device_view &) { return current.index() == 2 ? -5 : 0; };
    const auto failure = THROWN(ferry::error, ferry::call(dev, eight_bands, stage, ferry::in_out(data)));
    check_error(__FILE__, __LINE__, failure, FERRY_FAILED, "band 2");
    CHECK(failure.cl_code() == -5);
}

// A device stage, a CPU stage and a threaded one. The one at `position` calls `interrupt` on each band.
template <class Interrupt>
static ferry::pipeline three_stages(const ferry::device_list &devices, const words &source, words &result, int position,
                                    Interrupt interrupt) {
    const auto stage_at = [=](int own) {
        return [=](const band &current, const auto &...views) {
            if (own == position)
                interrupt(current.index());
            if constexpr (sizeof...(views) == 2)
                step_stage(current, views...);
        };
    };
    const auto out = ferry::out(result, width);
    return ferry::pipeline(devices,
                           {ferry::device_stage(stage_at(0), reads(ferry::in(source, width)), writes(out)),
                            ferry::host_stage(stage_at(1), reads(out)),
                            ferry::host_stage(stage_at(2), reads(out)).threaded()},
                           eight_bands);
}

FLOW_TEST(an_exception_from_any_stage_keeps_its_type) {
    const words source = random_words(width * rows);
    for (int position = 0; position < 3; position++) {
        words result(source.size());
        std::size_t failing = 0;
        ferry::pipeline flow = three_stages(devices, source, result, position, [&](std::size_t index) {
            if (index == failing)
                throw stage_failure{index};
        });
        for (failing = 0; failing < 8; failing += 7)
            CHECK(THROWN(stage_failure, flow.run()).band == failing);
        failing = 3;
        try {
            throw std::logic_error("being handled");
        } catch (const std::logic_error &) {
            CHECK(THROWN(stage_failure, flow.run()).band == 3);
        }
        failing = SIZE_MAX;
        flow.run();
        CHECK(result == stepped(source));
    }
}

TEST(several_devices_share_a_call_and_may_all_throw) {
    std::vector<ferry::device> devices;
    devices.push_back(open_device(0));
    devices.push_back(open_device(1));
    const words start = random_words(width * rows);
    words data = start;
    const auto caller = std::this_thread::get_id();
    const auto refuse = [&](const band &current, const device_view &) {
        CHECK(std::this_thread::get_id() != caller && current.queue() == devices[current.device_index()].queue());
        throw std::range_error("from a device's thread");
    };
    const auto failure = THROWN(std::range_error, ferry::call(devices, eight_bands, refuse, ferry::in(data, width)));
    CHECK(std::string(failure.what()) == "from a device's thread");

    const auto info = ferry::call(devices, eight_bands, step_in_place, ferry::in_out(data, width));
    CHECK(data == stepped(start) && info.device_rows[0] + info.device_rows[1] == rows);
}

TEST(lambdas_on_several_devices_have_names_of_their_own) {
    std::vector<ferry::device> devices;
    devices.push_back(open_device(0));
    devices.push_back(open_device(1));
    const words data(width);
    const auto name_of = [&](const ferry::device_list &list, auto function) {
        const ferry::detail::flow work(list, {ferry::device_stage(function, reads(ferry::in(data, width)))});
        const char *name = work.call_params(1, {}).name;
        return std::string(name ? name : "");
    };
    const auto first = [](const band &, const device_view &) { return CL_SUCCESS; };
    const auto second = [](const band &, const device_view &) { return CL_INVALID_VALUE; };
    CHECK(name_of(devices, first) == name_of(devices, first) && name_of(devices, first) != name_of(devices, second));
    CHECK(name_of(devices[0], first).empty());
}

TEST(an_exception_that_lost_to_another_is_not_thrown_later) {
    const ferry::device dev = open_device();
    const words source(2);
    std::promise<void> is_throwing;
    bool is_first_run = true;
    const auto early = [&](const band &current, const input &) {
        if (is_first_run && current.index() == 1) {
            is_throwing.get_future().wait();
            throw stage_failure{1};
        }
    };
    const auto late = [&](const band &, const input &) {
        if (!is_first_run)
            throw std::range_error("of the second run");
        is_throwing.set_value();
        throw std::domain_error("of the first run");
    };
    const auto in = ferry::in(source);
    ferry::pipeline flow(dev, {ferry::host_stage(early, reads(in)), ferry::host_stage(late, reads(in)).threaded()},
                         {1});
    // Either stage may be the first to stop the flow.
    try {
        flow.run();
        CHECK(false);
    } catch (const stage_failure &) {
    } catch (const std::domain_error &) {
    }
    is_first_run = false;
    THROWN(std::range_error, flow.run());
}

// Whether the body ends its thread by cancellation.
template <class Body> static bool is_cancelled(Body body) {
    pthread_t thread;
    void *result = nullptr;
    const auto start = [](void *argument) -> void * {
        (*static_cast<Body *>(argument))();
        return nullptr;
    };
    CHECK(!pthread_create(&thread, nullptr, start, &body) && !pthread_join(thread, &result));
    return result == PTHREAD_CANCELED;
}

static void cancel_this_thread() {
    pthread_cancel(pthread_self());
#ifdef SANITIZED
    // AddressSanitizer does not see a cancellation leave frames, but it sees this call, which unwinds the same way.
    pthread_exit(PTHREAD_CANCELED);
#endif
    pthread_testcancel();
}

static void check_cancellation(const ferry::device_list &devices, int position) {
    const words source = random_words(width * rows);
    words result(source.size());
    bool cancels = true;
    ferry::pipeline flow = three_stages(devices, source, result, position, [&](std::size_t index) {
        if (cancels && index == 4)
            cancel_this_thread();
    });
    CHECK(is_cancelled([&] { flow.run(); }));
    CHECK(is_cancelled([&] {
        try {
            throw stage_failure{};
        } catch (const stage_failure &) {
            flow.run();
        }
    }));
    cancels = false;
    flow.run();
    CHECK(result == stepped(source));
}

TEST(cancellation_in_a_device_stage_ends_the_callers_thread) {
    check_cancellation(open_device(), 0);
}

FLOW_TEST(cancellation_in_a_cpu_stage_ends_the_callers_thread) {
    check_cancellation(devices, 1);
}

FLOW_TEST(a_threaded_stage_that_ends_its_thread_fails_the_flow) {
    const words source = random_words(width * rows);
    words result(source.size());
    ferry::pipeline flow = three_stages(devices, source, result, 2, [](std::size_t) { pthread_exit(nullptr); });
    REFUSED(FERRY_FAILED, "ended its thread", flow.run());
}

TEST(a_destructor_puts_off_a_pending_cancellation) {
    const ferry::device dev = open_device();
    words total(1);
    const auto items = ferry::in<cl_uint>(1);
    const auto count = [](const band &, const input &, const output &sum) {
        pthread_testcancel();
        sum.elements()[0]++;
    };
    const auto idle = [](const band &, const device_view &) {};
    ferry::stream counter(dev, 1,
                          {ferry::device_stage(idle, reads(items)),
                           ferry::host_stage(count, reads(items), updates(ferry::accumulator(total)))});
    counter.acquire()->submit();
    CHECK(is_cancelled([&] {
        pthread_cancel(pthread_self());
        counter = {};
        cancel_this_thread();
    }));
    CHECK(total[0] == 1);
}

TEST(tuning_ranks_the_trials_and_restores_the_arrays) {
    const ferry::device dev = open_device();
    const words start = random_words(width * rows);
    words data = start;
    const ferry::flow_options named{0, 0, nullptr, "step"};
    const auto array = ferry::in_out(data, width);
    const auto trials = ferry::tune(dev, {ferry::device_stage(step_in_place, updates(array))}, named);
    CHECK(trials.size() > 1 && data == start);
    CHECK(std::is_sorted(trials.begin(), trials.end(), [](auto a, auto b) { return a.seconds < b.seconds; }));

    const auto refuse = [](const band &, const device_view &) { throw stage_failure{9}; };
    CHECK(THROWN(stage_failure, ferry::tune(dev, {ferry::device_stage(refuse, updates(array))}, named)).band == 9);
    CHECK(data == start);
}
