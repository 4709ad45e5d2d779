/* The header of bindings.cpp: the program's own, beside those of a binding. */
#pragma once

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>

/* A binding that was copied into the program's folder is known by its namespace. */
namespace cl {
template <typename Pixel> cl_int upload(CommandQueue &queue, Buffer &buffer, const std::vector<Pixel> &pixels) {
    cl_event never_released;
    return clEnqueueWriteBuffer(queue(), buffer(), CL_TRUE, 0, 4, pixels.data(), 0, nullptr, &never_released);
}
} // namespace cl

namespace app {
struct Filter {
    cl::CommandQueue queue;
    cl::Buffer buffer;
    std::vector<char> table = std::vector<char>(4096, 1);

    cl_int step() {
        cl_int code =
            queue.enqueueWriteBuffer(buffer, CL_TRUE, 1024, table.size(), table.data()); /* redundant-upload */
        return code | cl::upload(queue, buffer, table);                                  /* leak */
    }
};
} // namespace app
