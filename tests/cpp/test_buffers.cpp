// Buffers, mappings, fields and snapshots.
#include "harness.hpp"

#include <algorithm>
#include <future>
#include <sys/mman.h>
#include <unistd.h>

using buffer = ferry::buffer<cl_uint>;

static_assert(is_move_only<buffer> && is_move_only<ferry::mapping<int>> && is_move_only<ferry::field<int>>);
static_assert(is_move_only<ferry::snapshot<int>> && is_move_only<ferry::picture<int>>);
static_assert(std::is_same_v<decltype(std::declval<buffer>().map_read()[0]), const cl_uint &>);

static buffer filled(const ferry::device &dev, const words &contents, const ferry::buffer_options &options = {}) {
    buffer made(dev, contents.size(), options);
    std::copy(contents.begin(), contents.end(), made.map_overwrite().begin());
    return made;
}

static void step(const ferry::device &dev, buffer &changed) {
    cl_mem mem = changed.to_device();
    enqueue_step(dev.queue(), mem, 0, mem, 0, changed.size());
}

TEST(maps_and_kernels_take_turns_under_each_strategy) {
    const ferry::device dev = open_device();
    for (const char *strategy : {"auto", "shared", "svm", "host", "pinned", "staged"}) {
        words expected = random_words(3000);
        buffer data = filled(dev, expected, {FERRY_USE_REUSED, strategy});
        step(dev, data);
        for (cl_uint &value : data.map({1000, 10}))
            value++;
        step(dev, data);
        expected = stepped(expected);
        std::for_each_n(expected.begin() + 1000, 10, [](cl_uint &value) { value++; });
        CHECK(copy_of(data.map_read()) == stepped(expected));
        CHECK(data.map_read({2990}).size() == 10);
    }
    CHECK(std::string(buffer(dev, 1, {FERRY_USE_REUSED, "staged"}).info().strategy) == "staged");
}

TEST(a_bad_size_or_part_is_refused) {
    const ferry::device dev = open_device();
    REFUSED(FERRY_INVALID, "\"tiny\": the size is 0", buffer(dev, 0, {FERRY_USE_REUSED, nullptr, "tiny"}));
    REFUSED(FERRY_OUT_OF_RANGE, "overflows", buffer(dev, SIZE_MAX / 4 + 2));
    const words contents = random_words(10);
    buffer data = filled(dev, contents);
    REFUSED(FERRY_OUT_OF_RANGE, "pass the end of 10", data.map({5, 6}));
    REFUSED(FERRY_OUT_OF_RANGE, "past the end of 10", data.map({SIZE_MAX / 4 + 2, 1}));
    REFUSED(FERRY_INVALID, "empty", data.map_overwrite({5, 0}));
    REFUSED(FERRY_INVALID, "empty", data.to_device(FERRY_OVERWRITE, {0, 0}));
    CHECK(copy_of(data.map_read()) == contents);
}

TEST(nothing_takes_the_memory_from_under_a_mapping) {
    const ferry::device dev = open_device();
    words memory = random_words(1000), other(1000), output(1000);
    const words contents = memory;
    ferry::field<cl_uint> pair(ferry::adopt(dev, memory), buffer(dev, 1000));
    buffer &data = pair.current();
    ferry::snapshot<cl_uint> camera(dev);
    auto mapped = data.map_read();
    REFUSED(FERRY_INVALID, "still mapped", data.map_read({0, 1}));
    REFUSED(FERRY_INVALID, "still mapped", data.to_device());
    REFUSED(FERRY_INVALID, "still mapped", data.to_external());
    REFUSED(FERRY_INVALID, "still mapped", data.prefetch(FERRY_DEVICE));
    REFUSED(FERRY_INVALID, "still mapped", data.detach());
    REFUSED(FERRY_INVALID, "still mapped", data.rebind(other));
    REFUSED(FERRY_INVALID, "still mapped", data.discard());
    REFUSED(FERRY_INVALID, "still mapped", ferry::swap_fields(pair));
    REFUSED(FERRY_INVALID, "still mapped", camera.take(0, data));
    REFUSED(FERRY_INVALID, "still mapped", ferry::call(dev, step_stage, ferry::in(data), ferry::out(output)));
    CHECK(copy_of(mapped) == contents);

    mapped.reset();
    CHECK(!mapped && mapped.empty() && !mapped.data());
    CHECK(contents_of(dev, data.to_device(), 1000) == contents);
}

TEST(a_mapping_outlives_its_buffer_and_its_device) {
    const words contents = random_words(1000);
    ferry::mapping<cl_uint> kept;
    {
        const ferry::device dev = open_device();
        buffer data = filled(dev, contents);
        step(dev, data);
        kept = data.map();
    }
    CHECK(copy_of(kept) == stepped(contents));
}

TEST(a_mapping_follows_moves_of_itself_and_of_its_buffer) {
    const ferry::device dev = open_device();
    buffer first = filled(dev, {1, 2}), other = filled(dev, {3});
    auto mapped = first.map();
    buffer second = std::move(first);
    auto moved = std::move(mapped);
    // NOLINTBEGIN(bugprone-use-after-move)
    CHECK(!first && !first.size() && !first.get() && mapped.begin() == mapped.end());
    REFUSED(FERRY_INVALID, "moved from", first.map());
    // NOLINTEND(bugprone-use-after-move)
    REFUSED(FERRY_INVALID, "still mapped", second.map());
    moved[1] = 9;
    moved = other.map();
    CHECK(copy_of(second.map()) == words{1, 9} && copy_of(moved) == words{3});
}

TEST(adopted_memory_gets_the_results_however_the_buffer_ends) {
    const ferry::device dev = open_device();
    const words start = random_words(1000);
    words unwound = start, assigned = start, rebound = start, detached = random_words(500);
    const words shorter = detached;
    THROWN(stage_failure, buffer data = ferry::adopt(dev, unwound); step(dev, data); throw stage_failure{});
    CHECK(unwound == stepped(start));

    buffer data = ferry::adopt(dev, assigned);
    step(dev, data);
    data = ferry::adopt(dev, rebound);
    CHECK(assigned == stepped(start));
    step(dev, data);
    data.rebind(detached);
    CHECK(rebound == stepped(start) && data.size() == 500);
    step(dev, data);
    data.detach();
    CHECK(detached == stepped(shorter));
    REFUSED(FERRY_INVALID, "detached", data.map());
    data.discard();
    CHECK(!data);
}

TEST(only_lasting_and_writable_memory_is_adopted) {
    static const ferry::device *const some = nullptr;
    CHECK(COMPILES(words &, ferry::adopt(*some, FORWARDED)));
    CHECK(!COMPILES(words, ferry::adopt(*some, FORWARDED)));
    CHECK(!COMPILES(const words &, ferry::adopt(*some, FORWARDED)));
    CHECK(!COMPILES(words, std::declval<buffer>().rebind(FORWARDED)));
    const ferry::device dev = open_device();
    words none;
    REFUSED(FERRY_INVALID, "empty", ferry::adopt(dev, none));
    REFUSED(FERRY_INVALID, "empty", buffer(dev, 4).rebind(none));
}

TEST(a_prefetch_waits_for_events_and_leaves_nothing_to_move) {
    const ferry::device dev = open_device();
    const words contents = random_words(1000);
    buffer data = filled(dev, contents, {FERRY_USE_REUSED, "staged"});
    data.prefetch(FERRY_DEVICE).wait();
    CHECK(data.info().copied_bytes == 4000);
    step(dev, data);
    ferry::ticket fetching;
    gate closed(dev);
    fetching = data.prefetch(FERRY_HOST, {}, closed);
    CHECK(!fetching.done());
    closed.open();
    fetching.wait();
    CHECK(data.info().copied_bytes == 8000);
    CHECK(copy_of(data.map_read({}, closed)) == stepped(contents) && data.info().copied_bytes == 8000);
}

TEST(an_image_buffer_has_pixels_for_elements) {
    const ferry::device dev = open_device();
    words rows = {1, 2, 0, 3, 4, 0}, other = {5, 6, 0, 7, 8, 0}, found(4);
    const ferry::image shape{rgba, 2, 2, 3};
    buffer pixels = ferry::adopt(dev, shape, rows);
    dev.read(pixels.to_device(FERRY_READ), found);
    CHECK(found == words{1, 2, 3, 4} && pixels.size() == 5);
    REFUSED(FERRY_OUT_OF_RANGE, "2 rows of 3", pixels.rebind(found));
    pixels.rebind(other);

    ferry::snapshot<cl_uint> camera(dev);
    CHECK(camera.take(0, pixels));
    const auto taken = camera.view();
    CHECK(copy_of(taken->get()) == words{5, 6, 7, 8});

    REFUSED(FERRY_OUT_OF_RANGE, "2 rows of 3", ferry::adopt(dev, shape, found));
    REFUSED(FERRY_INVALID, "pixels have 4 bytes", ferry::buffer<cl_ulong>(dev, shape));
    REFUSED(FERRY_INVALID, "pixels have 4 bytes", ferry::buffer<cl_uchar>(dev, ferry::image{rgba, 2, 2, 8}));
}

TEST(a_dma_buf_goes_back_to_its_other_users) {
    const ferry::device dev = open_device();
    const words frame = random_words(1024);
    words found(frame.size());
    const int descriptor = memfd_create("frame", 0);
    CHECK(pwrite(descriptor, frame.data(), 4096, 0) == 4096);
    buffer shared(dev, ferry::dma_buf{descriptor}, frame.size(), {FERRY_USE_REUSED, "staged"});
    step(dev, shared);
    shared.to_external(FERRY_READ);
    CHECK(pread(descriptor, found.data(), 4096, 0) == 4096 && !close(descriptor));
    CHECK(found == stepped(frame));
}

TEST(fields_swap_together_or_not_at_all) {
    const ferry::device dev = open_device();
    const words start = random_words(100);
    ferry::field heat(filled(dev, start), buffer(dev, 100));
    ferry::field other(ferry::buffer<float>(dev, 7), ferry::buffer<float>(dev, 7));
    ferry::field uneven(buffer(dev, 1), buffer(dev, 2));
    for (int round = 0; round < 3; round++) {
        ferry::swap_fields(heat, other);
        enqueue_step(dev.queue(), heat.in(), 0, heat.out(), 0, 100);
    }
    REFUSED(FERRY_INVALID, "swap of field 1", ferry::swap_fields(heat, uneven));
    CHECK(copy_of(heat.spare().map_read()) == stepped(stepped(start)));
    CHECK(copy_of(heat.current().map_read()) == stepped(stepped(stepped(start))));
}

TEST(a_picture_is_typed_and_holds_up_the_next) {
    const ferry::device dev = open_device();
    buffer small = filled(dev, {1, 2}), large = filled(dev, {3, 4, 5});
    ferry::buffer<char> letter(dev, 1);
    letter.map_overwrite()[0] = 'x';
    ferry::snapshot<cl_uint, char> camera(dev);
    CHECK(!camera.try_view() && !camera.exhausted());
    CHECK(camera.take(70, small, letter));
    step(dev, small);
    CHECK(!camera.try_take(71, large, letter) && !camera.try_take(72, large, letter));

    auto viewed = camera.view();
    CHECK(viewed->step() == 70 && copy_of(viewed->get<0>()) == words{1, 2} && viewed->get<1>()[0] == 'x');
    REFUSED(FERRY_INVALID, "wait for itself", camera.take(73, large, letter));
    viewed.reset();
    CHECK(camera.try_take(74, large, letter));
    camera.end();
    viewed = camera.view();
    CHECK(!camera.take(75, small, letter));

    camera = {};
    CHECK(viewed->step() == 74 && copy_of(viewed->get()) == words{3, 4, 5});
    REFUSED(FERRY_INVALID, "moved from", camera.view());
}

TEST(one_thread_views_what_another_takes) {
    const ferry::device dev = open_device();
    ferry::snapshot<cl_uint> camera(dev);
    std::promise<void> has_polled;
    auto viewer = std::async(std::launch::async, [&] {
        // From its first call on, the library knows that this thread will view, however long it takes to get a CPU.
        const bool found_none = !camera.try_view();
        has_polled.set_value();
        std::size_t right = 0;
        while (const auto viewed = camera.view())
            right += copy_of(viewed->get()) == words(viewed->step(), 5);
        return found_none && camera.exhausted() ? right : 0;
    });
    has_polled.get_future().wait();
    for (std::size_t size = 1; size <= 20; size++) {
        buffer data = filled(dev, words(size, 5));
        CHECK(camera.take(size, data));
    }
    camera.end();
    CHECK(viewer.get() == 20);
}
