/* The only file that names the OpenCL library's symbols. */
#include "driver/dispatch.h"
#include "os/os.h"

#define LINKED(name) .name = (name),
static cl_icd_dispatch loader = {FY_REQUIRED_CALLS(LINKED)};

static void find_newer_calls(void) {
#define FIND(name) loader.name = (__typeof__(loader.name))fy_global_function(#name);
    FY_OPTIONAL_CALLS(FIND)
}

const cl_icd_dispatch *fy_loader_dispatch(void) {
    static fy_once_flag once = FY_ONCE_INIT;
    fy_once(&once, find_newer_calls);
    return &loader;
}
