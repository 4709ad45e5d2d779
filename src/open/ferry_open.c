/* Apart from open.c, so that a layer can link that without the OpenCL library. */
#include "open/open.h"

ferry_status ferry_open(const struct ferry_open_params *params, ferry_device **dev, ferry_error *err) {
    return fy_device_open(fy_loader_dispatch(), params, dev, err);
}
