/* What a redirected call arrives at. */
#include "layer/preload/libraries.h"

#define CALLER __builtin_return_address(0)

#define DEFINE_STUB(index, result, name, ...)                                           \
    static result CL_API_CALL stub_##index##_##name(FY_PARAMETERS(__VA_ARGS__)) {       \
        return fy_route(&fy_libraries[index], CALLER)->name(FY_ARGUMENTS(__VA_ARGS__)); \
    }
#define DEFINE_STUBS(...) FY_EACH_LIBRARY(DEFINE_STUB, __VA_ARGS__)
FY_OBJECT_CALLS(DEFINE_STUBS)
FY_CALLS_ON_PLATFORM(DEFINE_STUBS)

#define DEFINE_SPECIAL_STUBS(index, ...)                                                                          \
    static cl_int CL_API_CALL stub_##index##_clGetPlatformIDs(cl_uint room, cl_platform_id *to, cl_uint *count) { \
        return fy_list_platforms(&fy_libraries[index], room, to, count);                                          \
    }                                                                                                             \
    static void *CL_API_CALL stub_##index##_clGetExtensionFunctionAddress(const char *name) {                     \
        return fy_find_extension(&fy_libraries[index], CALLER, name);                                             \
    }
FY_EACH_LIBRARY(DEFINE_SPECIAL_STUBS, )

#define LIST_STUB(index, name) [index].name = stub_##index##_##name,
#define LIST_STUBS(result, name, ...) FY_EACH_LIBRARY(LIST_STUB, name)
const cl_icd_dispatch fy_stubs[FY_MOST_LIBRARIES] = {FY_EACH_LIBRARY(LIST_STUB, clGetPlatformIDs)
                                                         FY_WRAPPED_CALLS(LIST_STUBS)};
