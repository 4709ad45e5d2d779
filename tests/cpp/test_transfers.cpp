// Devices, transfers, tickets, events and the allocator.
#include "harness.hpp"

#include <algorithm>
#include <list>
#include <sys/wait.h>
#include <unistd.h>

static_assert(is_move_only<ferry::device> && is_move_only<ferry::ticket> && is_move_only<ferry::event>);

constexpr std::size_t word = sizeof(cl_uint);

TEST(an_error_has_the_status_and_the_sentence) {
    REFUSED(FERRY_NO_DEVICE, "no such name", ferry::device("no such name"));
    REFUSED(FERRY_INVALID, "queue", ferry::device(cl_command_queue{}));
    REFUSED(FERRY_INVALID, "context", ferry::device(cl_context{}));
}

STRICT_TEST(an_error_has_the_drivers_code) {
    const ferry::device dev = open_device();
    words data = random_words(16);
    const plain_mem mem = new_buffer(dev, data);
    strict->inject({"clEnqueueReadBuffer", 0, 1, CL_INVALID_OPERATION, false, 0});
    const auto failure = THROWN(ferry::error, dev.read(mem, data));
    CHECK(failure.status() == FERRY_FAILED && failure.cl_code() == CL_INVALID_OPERATION);
}

TEST(a_device_opens_by_name_queue_or_context) {
    const ferry::device named("0");
    const ferry::device on_queue(named.queue());
    const ferry::device in_context(named.context());
    CHECK(on_queue.queue() == named.queue() && on_queue.id() == named.id());
    CHECK(in_context.context() == named.context() && in_context.queue() != named.queue());
    CHECK(std::string(named.info().name) == on_queue.info().name);
}

TEST(a_moved_device_is_empty_and_says_so) {
    ferry::device first = open_device();
    const words data = random_words(8);
    const plain_mem mem = new_buffer(first, words(8));
    const ferry::device second = std::move(first);
    // NOLINTBEGIN(bugprone-use-after-move)
    CHECK(!first && !first.get() && second);
    REFUSED(FERRY_INVALID, "moved from", first.write(mem, data));
    REFUSED(FERRY_INVALID, "moved from", first.queue());
    REFUSED(FERRY_INVALID, "moved from", ferry::buffer<int>(first, 1));
    REFUSED(FERRY_INVALID, "moved from", ferry::allocator<int>(first));
    // NOLINTEND(bugprone-use-after-move)
    second.write(mem, data);
    CHECK(contents_of(second, mem.get(), 8) == data);
}

TEST(any_contiguous_range_is_transferred) {
    const ferry::device dev = open_device();
    const plain_mem mem = new_buffer(dev, words(8));
    const cl_uint plain[] = {1, 2};
    const words longer = {9, 5, 6, 9};
    dev.write(mem, plain);
    dev.write(mem, std::array<cl_uint, 2>{3, 4}, 2 * word);
    dev.write(mem, ferry::span(longer).subspan(1, 2), 4 * word);
    dev.write(mem.get(), words{7, 8}, 6 * word);
    CHECK(contents_of(dev, mem.get(), 8) == words{1, 2, 3, 4, 5, 6, 7, 8});

    words found(4);
    dev.read(mem, ferry::span(found.data() + 1, 2), 5 * word);
    CHECK(found == words{0, 6, 7, 0});
}

TEST(ranges_that_would_be_unsafe_do_not_compile) {
    using ferry::span;
    static const ferry::device *const dev = nullptr;
    CHECK(COMPILES(words &, dev->write_async(cl_mem{}, FORWARDED)));
    CHECK(COMPILES(span<cl_uint>, dev->read_async(cl_mem{}, FORWARDED)));
    CHECK(COMPILES(const words &, dev->enqueue_write(cl_mem{}, FORWARDED)));
    CHECK(COMPILES(words &, span<const cl_uint>(FORWARDED)));
    CHECK(!COMPILES(words, dev->write_async(cl_mem{}, FORWARDED)));
    CHECK(!COMPILES(const words, dev->write_async(cl_mem{}, FORWARDED)));
    CHECK(!COMPILES(words, dev->read_async(cl_mem{}, FORWARDED)));
    CHECK(!COMPILES(words, dev->enqueue_write(cl_mem{}, FORWARDED)));
    CHECK(!COMPILES(words, dev->enqueue_read(cl_mem{}, FORWARDED)));
    CHECK(!COMPILES(words, span<const cl_uint>(FORWARDED)));
    CHECK(!COMPILES(ferry::mapping<cl_uint>, dev->write_async(cl_mem{}, FORWARDED)));
    CHECK(!COMPILES(const words &, dev->read(cl_mem{}, FORWARDED)));
    CHECK(!COMPILES(std::list<int> &, dev->write(cl_mem{}, FORWARDED)));
    CHECK(!COMPILES(std::vector<bool> &, dev->write(cl_mem{}, FORWARDED)));
    CHECK(!COMPILES(std::vector<std::string> &, dev->write(cl_mem{}, FORWARDED)));
}

TEST(a_range_of_the_wrong_size_is_refused) {
    const ferry::device dev = open_device();
    const words before = random_words(8);
    const plain_mem mem = new_buffer(dev, before);
    words nine(9), none;
    REFUSED(FERRY_OUT_OF_RANGE, "36 bytes", dev.write(mem, nine));
    REFUSED(FERRY_OUT_OF_RANGE, "offset 4", dev.read(mem, words(8), word));
    REFUSED(FERRY_INVALID, "empty", dev.write(mem, none));
    REFUSED(FERRY_INVALID, "NULL", dev.write(cl_mem{}, nine));
    REFUSED(FERRY_INVALID, "region is empty", dev.write(mem, nine, ferry::box{{}, {8, 2}}));
    REFUSED(FERRY_OUT_OF_RANGE, "overflows", dev.write(mem, nine, ferry::box{{}, {4, 3, 1}, SIZE_MAX / 2}));
    REFUSED(FERRY_OUT_OF_RANGE, "overflows", dev.write(mem, ferry::span(nine.data(), SIZE_MAX / 2)));
    REFUSED(FERRY_OUT_OF_RANGE, "pass the end of 9", ferry::span(nine).subspan(8, 2));
    REFUSED(FERRY_OUT_OF_RANGE, "past the end of 9", ferry::span(nine).subspan(10));
    CHECK(contents_of(dev, mem.get(), 8) == before);
}

TEST(a_box_needs_exactly_its_extent) {
    const ferry::device dev = open_device();
    const plain_mem mem = new_buffer(dev, words(24));
    // Two slices of two rows of two words. The host has rows of 3 and slices of 9, and the buffer 4 and 12.
    const ferry::box box{{word, 1, 0}, {2 * word, 2, 2}, 3 * word, 9 * word, 4 * word, 12 * word};
    const words source = {1, 2, 0, 3, 4, 0, 0, 0, 0, 5, 6, 0, 7, 8};
    dev.write(mem, source, box);
    CHECK(contents_of(dev, mem.get(), 24) ==
          words{0, 0, 0, 0, 0, 1, 2, 0, 0, 3, 4, 0, 0, 0, 0, 0, 0, 5, 6, 0, 0, 7, 8, 0});
    words found(source.size());
    dev.read(mem, found, box);
    CHECK(found == source);
    found.pop_back();
    REFUSED(FERRY_OUT_OF_RANGE, "has 52 bytes, but the box spans 56", dev.read(mem, found, box));
}

TEST(an_image_of_each_kind_needs_exactly_its_pixels) {
    const ferry::device dev = open_device();
    const struct {
        cl_mem_object_type type;
        std::size_t height, depth;
    } kinds[] = {{CL_MEM_OBJECT_IMAGE1D, 1, 1},
                 {CL_MEM_OBJECT_IMAGE1D_ARRAY, 3, 1},
                 {CL_MEM_OBJECT_IMAGE2D, 3, 1},
                 {CL_MEM_OBJECT_IMAGE2D_ARRAY, 3, 2},
                 {CL_MEM_OBJECT_IMAGE3D, 3, 2}};
    for (const auto &kind : kinds) {
        const plain_mem image = new_image(dev, kind.type, 5, kind.height, kind.depth);
        const words pixels = random_words(5 * kind.height * kind.depth);
        words found(pixels.size());
        dev.write(image, pixels);
        dev.read(image, found);
        CHECK(found == pixels);
        REFUSED(FERRY_OUT_OF_RANGE, "the image has", dev.read(image, words(pixels.size() - 1)));
        REFUSED(FERRY_OUT_OF_RANGE, "the image has", dev.write(image, words(pixels.size() + 1)));
        REFUSED(FERRY_INVALID, "is an image", dev.write(image, pixels, word));
    }
}

TEST(a_part_of_an_image_counts_pixels) {
    const ferry::device dev = open_device();
    const plain_mem image = new_image(dev, CL_MEM_OBJECT_IMAGE2D, 3, 2, 1);
    dev.write(image, words{1, 2, 3, 0, 4, 5, 6}, ferry::box{{}, {}, 4 * word});
    words found(4);
    dev.read(image, found, ferry::box{{1, 0, 0}, {2, 2, 1}});
    CHECK(found == words{2, 3, 5, 6});
    REFUSED(FERRY_OUT_OF_RANGE, "the box spans 24", dev.read(image, found, ferry::box{{}, {3, 2, 1}}));
}

TEST(a_ticket_follows_its_wait_list_and_survives_moves) {
    ferry::device dev = open_device();
    const words data = random_words(5000);
    words found(data.size());
    const plain_mem mem = new_buffer(dev, data);
    ferry::ticket moved;
    gate closed(dev);
    {
        ferry::ticket first = dev.read_async(mem, found, 0, closed, FERRY_UNORDERED);
        moved = std::move(first);
    }
    CHECK(moved && !moved.done());
    closed.open();
    dev = open_device();
    moved.wait();
    CHECK(found == data && !moved && moved.done());
    moved.wait();
}

TEST(a_ticket_or_an_event_that_ends_has_waited) {
    const ferry::device dev = open_device();
    const words data = random_words(5000);
    const plain_mem mem = new_buffer(dev, words(data.size()));
    words first(data.size()), second = first, third = first;
    static_cast<void>(dev.write_async(mem, data));
    static_cast<void>(dev.enqueue_read(mem, first));
    CHECK(first == data);

    ferry::ticket reused = dev.read_async(mem, second);
    reused = dev.read_async(mem, third);
    CHECK(second == data);
    reused = {};
    CHECK(third == data);
}

TEST(events_order_transfers) {
    const ferry::device dev = open_device();
    const words data = random_words(5000);
    const plain_mem mem = new_buffer(dev, words(data.size()));
    words first(data.size()), second = first;
    ferry::event written, fetched;
    ferry::ticket writing;
    gate closed(dev);
    writing = dev.write_async(mem, data, 0, {closed}, FERRY_UNORDERED, &written);
    fetched = dev.enqueue_read(mem, first, 0, {written, closed.get()});
    CHECK(written && !writing.done());
    closed.open();
    dev.read(mem, second, 0, std::vector<cl_event>{fetched.get(), written.get()});
    fetched.wait();
    CHECK(first == data && second == data && fetched);
}

STRICT_TEST(a_failed_transfer_is_thrown_by_wait_and_logged_by_a_destructor) {
    const ferry::device dev = open_device();
    words data = random_words(100);
    const plain_mem mem = new_buffer(dev, data);
    cl_event doomed = clCreateUserEvent(dev.context(), nullptr);
    {
        ferry::event waited_event, dropped_event;
        ferry::ticket waited = dev.read_async(mem, data, 0, doomed, FERRY_UNORDERED, &waited_event);
        const ferry::ticket dropped = dev.read_async(mem, data, 0, doomed, FERRY_UNORDERED, &dropped_event);
        CL(clSetUserEventStatus(doomed, CL_INVALID_OPERATION));
        CHECK(THROWN(ferry::error, waited.wait()).cl_code() < 0 && !waited);
        CHECK(THROWN(ferry::error, waited_event.wait()).cl_code() < 0);
        waited_event = {};
        CHECK(!was_logged("not waited for"));
    }
    CL(clReleaseEvent(doomed));
    CHECK(was_logged("a ticket that was not waited for") && was_logged("an event that was not waited for"));
}

TEST(bytes_are_copied_between_devices) {
    const ferry::device first = open_device(0), second = open_device(1);
    const plain_mem from = new_buffer(first, {1, 2, 3, 4}), to = new_buffer(second, words(4));
    ferry::copy({first, from, word}, {second, to, 2 * word}, 2 * word);
    CHECK(contents_of(second, to.get(), 4) == words{0, 0, 2, 3});
    REFUSED(FERRY_OUT_OF_RANGE, "destination", ferry::copy({first, from}, {second, to, word}, 4 * word));
}

TEST(a_vector_is_pinned_and_aligned) {
    const ferry::device dev = open_device();
    const words data = random_words(50000);
    const plain_mem mem = new_buffer(dev, data);
    ferry::vector<cl_uint> pinned(data.size(), dev);
    const std::uint64_t pageable = strict ? strict->counts().pageable_bytes : 0;
    dev.read(mem, pinned);
    CHECK(copy_of(pinned) == data);
    CHECK(!strict || strict->counts().pageable_bytes == pageable);
    CHECK(reinterpret_cast<std::uintptr_t>(pinned.data()) % sizeof(cl_double16) == 0);
}

TEST(a_vector_outlives_its_device) {
    const words data = random_words(20000);
    ferry::vector<cl_uint> first(open_device());
    for (const cl_uint value : data)
        first.push_back(value);
    ferry::vector<cl_uint> second(open_device(1));
    second = std::move(first);
    first.assign(3, 7);
    first.swap(second);
    const ferry::vector<cl_uint> third = first;
    CHECK(copy_of(third) == data && copy_of(second) == words{7, 7, 7});

    const std::list<cl_uint, ferry::allocator<cl_uint>> nodes({4, 5}, third.get_allocator());
    CHECK(copy_of(nodes) == words{4, 5});
}

TEST(the_allocator_reports_what_it_cannot_do) {
    const ferry::device dev = open_device();
    const ferry::allocator<cl_uint> allocator(dev);
    THROWN(std::bad_alloc, static_cast<void>(allocator.allocate(SIZE_MAX / 2)));
    const auto failure = THROWN(ferry::bad_alloc, static_cast<void>(allocator.allocate(SIZE_MAX / 8)));
    CHECK(std::string(failure.what()).find("alloc: ") == 0);
    allocator.deallocate(allocator.allocate(0), 0);
    CHECK(!was_logged("stays allocated"));

    cl_uint *memory = allocator.allocate(64);
    auto adopter = ferry::adopt(dev, ferry::span(memory, 64));
    allocator.deallocate(memory, 64);
    CHECK(was_logged("stays allocated"));
    adopter.discard();
    allocator.deallocate(memory, 64);
}

// A sanitizer's allocator may be locked in the child.
#ifndef SANITIZED
TEST(the_child_of_a_fork_is_refused_and_can_end_its_objects) {
    const ferry::device dev = open_device();
    words data = random_words(100);
    const plain_mem mem = new_buffer(dev, data);
    ferry::event reading;
    gate closed(dev);
    reading = dev.enqueue_read(mem, data, 0, closed);
    const pid_t child = fork();
    if (!child) {
        try {
            REFUSED(FERRY_UNSUPPORTED, "fork", dev.write(mem, data));
            REFUSED(FERRY_UNSUPPORTED, "fork", reading.wait());
            reading = {};
            _exit(0);
        } catch (...) {
            _exit(1);
        }
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}
#endif
