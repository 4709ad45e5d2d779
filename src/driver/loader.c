/* The only file that names the OpenCL library's symbols. */
#include "driver/dispatch.h"
#include "driver/recorder.h"
#include "os/os.h"

#define LINKED(name) .name = (name),
static cl_icd_dispatch loader = {FY_REQUIRED_CALLS(LINKED)};

/* A static OpenCL library has no symbols to look up. Beside a shared one, even a weak reference needs its version. */
#ifdef FY_MAY_LINK_STATIC_OPENCL
#define DECLARE(name) FY_WEAK(linked_##name, #name, void);
FY_OPTIONAL_CALLS_TO_12(DECLARE)
#endif

static void complete_table(void) {
#define FIND(name) loader.name = (__typeof__(loader.name))fy_global_function(#name);
    FY_OPTIONAL_CALLS(FIND)
#ifdef FY_MAY_LINK_STATIC_OPENCL
#define PREFER(name) loader.name = linked_##name ? (__typeof__(loader.name))linked_##name : loader.name;
    FY_OPTIONAL_CALLS_TO_12(PREFER)
#endif
    fy_tell_recorder(&loader);
}

const cl_icd_dispatch *fy_loader_dispatch(void) {
    static fy_once_flag once = FY_ONCE_INIT;
    fy_once(&once, complete_table);
    return &loader;
}
