/* The only file that names the OpenCL library's symbols. */
#include "driver/dispatch.h"
#include "driver/recorder.h"
#include "os/os.h"

#define LINKED(name) .name = (name),
static cl_icd_dispatch loader = {FY_REQUIRED_CALLS(LINKED)};

static void tell_recorder(void) {
    if (!fy_getenv(FY_LOGS_VARIABLE) || !loader.clGetExtensionFunctionAddress ||
        clGetPlatformIDs(0, NULL, &(cl_uint){0}) != CL_SUCCESS)
        return;
    fy_call_marker *mark = (fy_call_marker *)loader.clGetExtensionFunctionAddress(FY_MARK_CALLS_NAME);
    if (mark)
        mark(&loader, sizeof loader);
}

static void complete_table(void) {
#define FIND(name) loader.name = (__typeof__(loader.name))fy_global_function(#name);
    FY_OPTIONAL_CALLS(FIND)
    tell_recorder();
}

const cl_icd_dispatch *fy_loader_dispatch(void) {
    static fy_once_flag once = FY_ONCE_INIT;
    fy_once(&once, complete_table);
    return &loader;
}
