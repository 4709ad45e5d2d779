/* Makes its mistakes in its own header, through C++ bindings. */
#include "bindings.h"

int main() {
    cl::Context context(CL_DEVICE_TYPE_ALL);
    app::Filter filter{cl::CommandQueue(context), cl::Buffer(context, CL_MEM_READ_WRITE, 8192)};
    cl_int code = CL_SUCCESS;
    for (int round = 0; round < 200; round++)
        code |= filter.step(); /* caller */
    return code != CL_SUCCESS;
}
