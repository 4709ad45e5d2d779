// One kernel, fed in four ways: transfers, a buffer, a pipeline and a stream.
#define CL_HPP_TARGET_OPENCL_VERSION 300
#define CL_HPP_ENABLE_EXCEPTIONS
#include <CL/opencl.hpp>
#include <clferry.hpp>

#include <algorithm>
#include <iostream>
#include <numeric>

namespace {

constexpr std::size_t width = 1024, height = 512, count = width * height;
constexpr char source[] = "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }";

using kernel = cl::KernelFunctor<cl::Buffer>;

// Each of these four doubles `count` ones, and returns the sum.

long with_transfers(const ferry::device &dev, kernel &twice) {
    auto queue = dev.queue<cl::CommandQueue>();
    const cl::Buffer mem(dev.context<cl::Context>(), CL_MEM_READ_WRITE, count * sizeof(int));
    ferry::vector<int> data(count, 1, dev); // A std::vector on pinned memory.
    dev.write(mem, data);
    twice(cl::EnqueueArgs(queue, count), mem);
    ferry::ticket reading = dev.read_async(mem, data);
    reading.wait();
    return std::accumulate(data.begin(), data.end(), 0L);
}

long with_a_buffer(const ferry::device &dev, kernel &twice) {
    auto queue = dev.queue<cl::CommandQueue>();
    ferry::buffer<int> data(dev, count, {FERRY_USE_STREAM_BOTH});
    for (int &value : data.map_overwrite())
        value = 1;
    twice(cl::EnqueueArgs(queue, count), data.to_device<cl::Buffer>());
    const ferry::mapping<const int> results = data.map_read();
    return std::accumulate(results.begin(), results.end(), 0L);
}

auto doubling(kernel &twice) {
    return [&twice](const ferry::band &band, const ferry::device_view &rows) {
        auto queue = band.queue<cl::CommandQueue>();
        twice(cl::EnqueueArgs(queue, rows.size()), rows.mem<cl::Buffer>());
    };
}

long with_a_pipeline(const ferry::device &dev, kernel &twice) {
    std::vector<int> image(count, 1);
    long sum = 0;
    const auto add_up = [&](const ferry::band &, const ferry::host_view<const int> &rows) {
        sum = std::accumulate(rows.elements().begin(), rows.elements().end(), sum);
    };
    const auto pixels = ferry::in_out(image, width);
    const auto first = ferry::device_stage(doubling(twice), ferry::updates(pixels));
    const auto second = ferry::host_stage(add_up, ferry::reads(pixels)).threaded();
    ferry::pipeline(dev, {first, second}).run();
    return sum;
}

long with_a_stream(const ferry::device &dev, kernel &twice) {
    long sum = 0;
    const auto line = ferry::in_out<int>(width);
    ferry::stream lines(dev, 1, {ferry::device_stage(doubling(twice), ferry::updates(line))});
    for (std::size_t sent = 0; sent < height || lines.in_flight();) {
        if (auto slot = sent < height ? lines.acquire() : std::nullopt) {
            std::fill_n((*slot)[line].elements().begin(), width, 1);
            slot->submit();
            sent++;
        } else if (const auto item = lines.collect()) {
            for (const int value : (*item)[line].elements())
                sum += value;
        }
    }
    return sum;
}

} // namespace

int main() try {
    const ferry::device dev;
    kernel twice(cl::Program(dev.context<cl::Context>(), source, true), "twice");
    int wrong = 0;
    for (const auto way : {with_transfers, with_a_buffer, with_a_pipeline, with_a_stream})
        wrong += way(dev, twice) != 2 * static_cast<long>(count);
    std::cout << "4 ways on " << dev.info().name << ", " << wrong << " wrong sums\n";
    return wrong;
} catch (const std::exception &failure) {
    std::cerr << failure.what() << '\n';
    return 1;
}
