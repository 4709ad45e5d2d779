/* The only file that names the OpenCL library's symbols. */
#include "core/device.h"
#include "core/dispatch.h"

#include <dlfcn.h>
#include <pthread.h>

#define LINKED(name) .name = (name),
static cl_icd_dispatch loader = {FY_REQUIRED_CALLS(LINKED)};

static void find_newer_calls(void) {
#define FIND(name) loader.name = (__typeof__(loader.name))dlsym(RTLD_DEFAULT, #name);
    FY_OPTIONAL_CALLS(FIND)
}

const cl_icd_dispatch *fy_loader_dispatch(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_newer_calls);
    return &loader;
}

ferry_status ferry_open(const struct ferry_open_params *params, ferry_device **dev, ferry_error *err) {
    return fy_device_open(fy_loader_dispatch(), params, dev, err);
}
