/* Sends the library's transfers through the careless cache. */
#include "harness.h"

#include <clferry.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(ferry_write) __wrap_ferry_write;

ferry_status __wrap_ferry_write(ferry_device *dev, cl_mem to, size_t offset, size_t bytes, const void *from,
                                ferry_error *err) {
    (void)err;
    OK(clEnqueueWriteBuffer(ferry_cl_queue(dev), to, CL_TRUE, offset, bytes, from, 0, NULL, NULL));
    return FERRY_OK;
}
/* NOLINTEND(bugprone-reserved-identifier) */
