// Doubles a vector on the device. Uploads, kernels and downloads overlap, band by band.
#define CL_HPP_TARGET_OPENCL_VERSION 300
#define CL_HPP_ENABLE_EXCEPTIONS
#include <CL/opencl.hpp>
#include <clferry.hpp>

int main() {
    const ferry::device dev(cl::CommandQueue::getDefault());
    cl::KernelFunctor<cl::Buffer> twice({"kernel void f(global int *x) { x[get_global_id(0)] *= 2; }", true}, "f");
    std::vector<int> data(1 << 22, 21);
    const auto stage = [&](const ferry::band &, const ferry::device_view &x) {
        twice(cl::EnqueueArgs(x.size()), x.mem<cl::Buffer>());
    };
    ferry::call(dev, stage, ferry::in_out(data));
    return data != std::vector<int>(1 << 22, 42);
}
