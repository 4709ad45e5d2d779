// The objects of opencl.hpp serve wherever a handle does. The strict driver counts their references.
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#ifdef KHRONOS_COMES_FIRST
#include <CL/opencl.hpp>

#include "harness.hpp"
#else
#define CL_HPP_ENABLE_EXCEPTIONS
#include "harness.hpp"

#include <CL/opencl.hpp>
#endif

#include <algorithm>

constexpr std::size_t count = 256, bytes = count * sizeof(cl_uint);

TEST(a_device_joins_and_gives_khronos_objects) {
    const ferry::device first = open_device();
    const auto context = first.context<cl::Context>();
    const cl::CommandQueue queue(context, first.id<cl::Device>());
    const ferry::device joined(queue), beside(context);
    CHECK(joined.queue<cl::CommandQueue>()() == queue() && joined.id() == first.id());
    CHECK(beside.context() == context() && beside.queue() != queue());
    REFUSED(FERRY_INVALID, "queue", ferry::device(cl::CommandQueue()));
}

TEST(transfers_take_buffers_and_images) {
    const ferry::device dev = open_device(), other = open_device(1);
    const cl::Buffer near(dev.context<cl::Context>(), CL_MEM_READ_WRITE, bytes);
    const cl::Buffer far(other.context<cl::Context>(), CL_MEM_READ_WRITE, bytes);
    const cl::Image2D image(dev.context<cl::Context>(), CL_MEM_READ_WRITE, {CL_RGBA, CL_UNSIGNED_INT8}, 16, 16);
    const words data = random_words(count);
    words copied(count), pixels(count);
    dev.write(near, data);
    ferry::copy({dev, near}, {other, far}, bytes);
    other.read(far, copied);
    dev.write(image, data);
    dev.read(image, pixels);
    CHECK(copied == data && pixels == data);
    REFUSED(FERRY_INVALID, "NULL", dev.write(cl::Buffer(), data));
}

TEST(events_pass_both_ways) {
    const ferry::device dev = open_device();
    const cl::Buffer mem(dev.context<cl::Context>(), CL_MEM_READ_WRITE, bytes);
    const words data = random_words(count);
    words first(count), second(count), third(count);
    cl::UserEvent closed(dev.context<cl::Context>());
    cl::Event written;
    ferry::ticket writing = dev.write_async(mem, data, 0, closed, FERRY_UNORDERED, &written);
    const auto fetched = dev.enqueue_read<cl::Event>(mem, first, 0, {written, closed});
    const ferry::event own = dev.enqueue_read(mem, second, 0, std::vector<cl::Event>{written, fetched});
    CL(closed.setStatus(CL_COMPLETE));
    dev.read(mem, third, 0, {own, fetched, written()});
    CL(cl::Event::waitForEvents({fetched, own.get<cl::Event>()}));
    writing.wait();
    CHECK(first == data && second == data && third == data);
}

TEST(buffers_fields_and_stages_give_khronos_objects) {
    const ferry::device dev = open_device();
    const words data = random_words(count);
    words memory = data, result(count);
    ferry::field pair(ferry::adopt(dev, memory), ferry::buffer<cl_uint>(dev, count));
    ferry::swap_fields(pair);
    CL(dev.queue<cl::CommandQueue>().enqueueCopyBuffer(pair.in<cl::Buffer>(), pair.out<cl::Buffer>(), 0, 0, bytes));
    CHECK(pair.current().to_device<cl::Buffer>()() == pair.out());

    const auto copy_band = [](const ferry::band &band, const ferry::device_view &in, const ferry::device_view &out) {
        return band.queue<cl::CommandQueue>().enqueueCopyBuffer(
            in.mem<cl::Buffer>(), out.mem<cl::Buffer>(), in.offset() * sizeof(cl_uint), out.offset() * sizeof(cl_uint),
            in.size() * sizeof(cl_uint));
    };
    ferry::call(dev, {64}, copy_band, ferry::in(pair.current()), ferry::out(result));
    CHECK(result == data);
}

TEST(a_khronos_failure_in_a_stage_reaches_the_caller) {
    const ferry::device first = open_device(0), second = open_device(1);
    words data(count);
    const auto overrun = [](const ferry::band &band, const ferry::device_view &part) {
        return band.queue<cl::CommandQueue>().enqueueFillBuffer(part.mem<cl::Buffer>(), cl_uint{0}, 0, 1 << 30);
    };
#ifdef CL_HPP_ENABLE_EXCEPTIONS
    CHECK(THROWN(cl::Error, ferry::call({first, second}, {64}, overrun, ferry::out(data))).err() == CL_INVALID_VALUE);
#else
    CHECK(THROWN(ferry::error, ferry::call({first, second}, {64}, overrun, ferry::out(data))).cl_code() ==
          CL_INVALID_VALUE);
#endif
}

#if __cplusplus >= 202002L
static_assert(std::ranges::contiguous_range<ferry::mapping<int>> && !std::ranges::borrowed_range<ferry::mapping<int>>);
static_assert(std::ranges::contiguous_range<ferry::span<int>> && std::ranges::borrowed_range<ferry::span<int>>);

TEST(standard_spans_and_designated_initialisers_work) {
    const ferry::device dev = open_device();
    const words data = random_words(count);
    ferry::buffer<cl_uint> target(dev, count, {.strategy = "staged"});
    dev.write_async(target.to_device(FERRY_OVERWRITE), std::span(data)).wait();
    const auto mapped = target.map_read({.first = 6});
    const std::span<const cl_uint> rest = ferry::span(mapped);
    CHECK(std::ranges::equal(rest, std::span(data).subspan(6)));
}
#endif
