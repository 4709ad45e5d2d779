/* The only file that names the OpenCL library's symbols. */
#include "driver/dispatch.h"
#include "driver/recorder.h"
#include "os/os.h"

#define LINKED(name) .name = (name),
static cl_icd_dispatch loader = {FY_REQUIRED_CALLS(LINKED)};

static void complete_table(void) {
#define FIND(name) loader.name = (__typeof__(loader.name))fy_global_function(#name);
    FY_OPTIONAL_CALLS(FIND)
    fy_tell_recorder(&loader);
}

const cl_icd_dispatch *fy_loader_dispatch(void) {
    static fy_once_flag once = FY_ONCE_INIT;
    fy_once(&once, complete_table);
    return &loader;
}
