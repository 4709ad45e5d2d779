// The header, used from C++.
#include <clferry.h>

#include <cstdio>
#include <vector>

int main() {
    std::vector<int> data(1000, 7);
    ferry_buffer_params params = FERRY_INIT(ferry_buffer_params);
    params.bytes = data.size() * sizeof data[0];
    params.adopt = data.data();

    ferry_device *dev = nullptr;
    ferry_buffer *buf = nullptr;
    ferry_error err;
    cl_mem mem = nullptr;
    const int zero = 0;
    if (ferry_open(nullptr, &dev, &err) || ferry_buffer_create(dev, &params, &buf, &err) ||
        ferry_buffer_device(buf, FERRY_READ_WRITE, &mem, &err) || ferry_write(dev, mem, 0, sizeof zero, &zero, &err) ||
        ferry_buffer_detach(buf, &err)) {
        std::puts(err.text);
        return 1;
    }
    ferry_buffer_destroy(&buf);
    ferry_close(&dev);
    return data.front() == 0 && data.back() == 7 ? 0 : 1;
}
